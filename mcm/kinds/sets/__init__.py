"""Collections of sets: N x n x D arrays, in which the order of a set's n rows means nothing."""

from mcm.kinds.kind import Kind, ladder_of
from mcm.kinds.sets import loading
from mcm.kinds.sets.format import SetFormat

KIND = Kind(
    format=SetFormat,
    name="sets",
    item="set",
    ladder=ladder_of(__name__),
    load_sides=loading.load_sides,
    content="array",
    convert=loading.convert,
    options=loading.SetOptions,
    apply_options=("npz_key",),
    takes_shape=lambda shape: len(shape) == 3,
    tasks=loading.TASKS,
)
