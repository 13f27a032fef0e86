"""The kinds of data, by the name that their formats give."""

from mcm.kinds import images, sets, vectors

KINDS = {"images": images.KIND, "vectors": vectors.KIND, "sets": sets.KIND}
