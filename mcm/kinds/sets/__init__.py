"""Collections of sets, such as point clouds: n x D arrays whose rows' order means nothing."""

from mcm.kinds.kind import Kind, ladder_of
from mcm.kinds.sets import applying, loading
from mcm.kinds.sets.format import SetFormat

KIND = Kind(
    format=SetFormat,
    name="sets",
    item="set",
    ladder=ladder_of(__name__),
    load_sides=loading.load_sides,
    content="cloud",
    convert=applying.convert,
    mapper_of=applying.mapper_of,
    options=loading.SetOptions,
    apply_options=("array",),
    takes_shape=lambda shape: len(shape) == 3,
    takes_path=loading.takes_path,
    tasks=loading.TASKS,
)
