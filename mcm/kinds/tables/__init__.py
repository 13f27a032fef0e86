"""Tables, in which an item is a row of numbers. Exports call this kind "vectors"."""

from mcm.io.table import ReadOptions
from mcm.kinds.kind import Kind, ladder_of
from mcm.kinds.tables import applying, loading, matches
from mcm.kinds.tables.format import TableFormat

KIND = Kind(
    format=TableFormat,
    name="tables",
    item="row",
    ladder=ladder_of(__name__),
    load_sides=loading.load_sides,
    content="table",
    convert=applying.convert,
    mapper_of=applying.mapper_of,
    match_files=matches.match_files,
    convert_flags=("float32", "keep_columns"),
    options=loading.TableOptions,
    apply_options=tuple(vars(ReadOptions())),
    takes_shape=lambda shape: len(shape) <= 2,
    takes_path=loading.takes_path,
    tasks=loading.TASKS,
    has_full_ladder=True,
)
