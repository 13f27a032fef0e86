"""The kinds of data, by the name that their formats give and that exports keep.

Importing them does not import JAX, matplotlib or TFDS.
"""

from mcm.kinds import images, sets, tables

# A source is of the first kind that recognises it.
KINDS = {kind.format.kind: kind for kind in (images.KIND, tables.KIND, sets.KIND)}
