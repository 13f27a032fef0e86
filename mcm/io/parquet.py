"""Parquet files, and folders of parts. An output is its input with the mapped columns replaced."""

import contextlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import narwhals as nw
import numpy as np

from mcm.errors import InputError
from mcm.io import carrying, frames
from mcm.io.libraries import explained
from mcm.io.table import Chunk, Expected, ReadOptions, Table, listing, rows_per_chunk, whole
from mcm.io.text.cells import SAMPLE_ROWS

if TYPE_CHECKING:  # Arrow is slow to import.
    import pyarrow as pa

# Metadata by which other programs only repeat the columns' names and types.
_OF_SCHEMA = (b"org.apache.spark.", b"parquet.avro.", b"avro.", b"writer.", b"huggingface")


class _Source(NamedTuple):
    """An input. `counted` describes a named index of which pandas stored only the range."""

    path: Path
    schema: "pa.Schema"
    counted: dict[str, Any]
    batch_size: int = SAMPLE_ROWS
    is_vectors: bool = False

    def batches(self) -> Iterator["pa.Table"]:
        """With a last column for a `counted` index."""
        import pyarrow as pa

        done, index = 0, self.counted
        with explained(self.path, "Parquet"):
            for batch in self._stored():
                if index:
                    ids = index["start"] + index["step"] * (done + np.arange(len(batch)))
                    batch, done = batch.append_column(index["name"], ids), done + len(batch)
                if len(batch):
                    yield pa.table(batch)

    def _stored(self) -> Iterator["pa.RecordBatch"]:
        from pyarrow import parquet

        if self.path.is_dir():
            for part in _parts(self.path).get_fragments():
                yield from part.to_batches(self.schema, batch_size=self.batch_size)
            return
        with parquet.ParquetFile(self.path, pre_buffer=False) as file:
            yield from file.iter_batches(self.batch_size, use_threads=False)


def _parts(folder: Path) -> Any:
    from pyarrow import dataset

    return dataset.dataset(folder, partitioning="hive")


def open_parquet(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    with explained(path, "Parquet"):
        stored, length = _describe_parts(path) if path.is_dir() else _describe(path)
        schema, counted = _with_counted_ids(stored)
    source = _Source(path, stored, {} if path.is_dir() else counted)
    schema = schema if source.counted else stored
    empty = schema.empty_table()
    with explained(path, "Parquet"):  # as when a name repeats
        frames.check_schema(nw.from_native(empty), str(path), options, expected)
    head = _series(next(source.batches(), empty))
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    levels = [schema.names.index(name) for name in index if name in schema.names]
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    width = sum(frames.vector_width(each) or 1 for each in head)
    source = source._replace(batch_size=frames.CHUNKS_PER_BATCH * rows_per_chunk(width or 1))
    batches = map(_series, source.batches())
    table = frames.open_batches(names, head, batches, levels, str(path), options, expected)
    own = (*_OF_SCHEMA, b"pandas")
    keys = [
        key.decode(errors="replace") for key in stored.metadata or () if not key.startswith(own)
    ]
    return table._replace(
        length=length,
        template=source._replace(is_vectors=table.template == frames.VECTORS),
        extras=lambda: [f"the metadata {listing(keys)}"] if keys else [],
    )


def _series(batch: "pa.Table") -> frames.Batch:
    return list(nw.from_native(batch).iter_columns())


def _describe(path: Path) -> tuple["pa.Schema", int]:
    """Some programs add metadata that is not in Arrow's schema."""
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        metadata = (file.metadata.metadata or {}) | (file.schema_arrow.metadata or {})
        metadata.pop(b"ARROW:schema", None)
        return file.schema_arrow.with_metadata(metadata), file.metadata.num_rows


def _describe_parts(folder: Path) -> tuple["pa.Schema", int]:
    import pyarrow as pa

    if (folder / "_delta_log").exists():
        raise InputError(
            f"{folder} is a Delta table, whose parts include deleted rows. Export it as Parquet."
        )
    parts = _parts(folder)
    schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
    return pa.unify_schemas(schemas, promote_options="permissive"), parts.count_rows()


def _with_counted_ids(schema: "pa.Schema") -> tuple["pa.Schema", dict[str, Any]]:
    """Gives a column to a named index that counts evenly."""
    import pyarrow as pa

    metadata = schema.pandas_metadata or {}
    index = next(iter(metadata.get("index_columns", ())), None)
    if not isinstance(index, dict) or not (name := index["name"]) or name in schema.names:
        return schema, {}
    entry = {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64"}
    columns = [*metadata["columns"], entry | {"metadata": None}]
    changed = {b"pandas": json.dumps(metadata | {"index_columns": [name], "columns": columns})}
    return schema.append(pa.field(name, pa.int64())).with_metadata(schema.metadata | changed), index


def write_parquet(table: Table, path: Path) -> int:
    if not isinstance(table.template, _Source):
        return _write_new(table, path)
    # The schema is written first, but only the last row shows which columns stay as they were.
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        is_kept = np.zeros(table.length or 0, bool)
        for chunk in table.chunks:
            is_kept[np.asarray(chunk.lines, int) - 1] = True
            spool.write(np.ascontiguousarray(chunk.values, np.float64).data)
        _write_like_input(table, spool, is_kept, path)
    return int(is_kept.sum())


def _write_like_input(table: Table, spool: IO[bytes], is_kept: np.ndarray, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    source = table.template
    given = source.schema
    if source.counted and not is_kept.all():
        given, _ = _with_counted_ids(given)
    places = list(table.places) if source.is_vectors else carrying.value_places(table)
    moved = _moved(_paired(table, spool, is_kept), places)
    fields = _value_fields(table, given, places, moved)
    others = _other_fields(table, given)
    if source.is_vectors:
        order = np.argsort([*places, *others]).tolist()
    else:
        order = carrying.order(table, list(others))
    fields = [[*fields, *others.values()][at] for at in order]
    schema = pa.schema(fields, _metadata(given, fields))
    with parquet.ParquetWriter(path, schema) as writer:
        for batch, values in _paired(table, spool, is_kept):
            columns = [batch.column(place) for place in (*places, *others)]
            for at in moved:
                new = values[at].astype(table.dtype)
                columns[at] = list(new) if source.is_vectors else new
            writer.write_table(pa.table([columns[at] for at in order], schema=schema))


def _paired(
    table: Table, spool: IO[bytes], is_kept: np.ndarray
) -> Iterator[tuple["pa.Table", np.ndarray]]:
    """The input's rows that were mapped, with the values for each of the output's columns."""
    spool.seek(0)
    done = 0
    for batch in table.template.batches():
        kept = is_kept[done : done + len(batch)]
        done += len(batch)
        values = np.frombuffer(spool.read(8 * table.width * int(kept.sum())))
        values = values.reshape(-1, table.width)
        if kept.any():
            batch = batch if kept.all() else batch.filter(kept)
            yield batch, values[None] if table.template.is_vectors else values.T


def _moved(pairs: Iterable[tuple["pa.Table", np.ndarray]], places: list[int]) -> set[int]:
    """The output's columns that differ from the input's in their places."""
    same = set(range(len(places)))
    for batch, values in pairs:
        columns = {at: nw.from_native(batch.column(places[at]), series_only=True) for at in same}
        same = {at for at in same if frames.is_same(columns[at], values[at])}
        if not same:
            break
    return set(range(len(places))) - same


def _value_fields(
    table: Table, given: "pa.Schema", places: list[int], moved: set[int]
) -> list["pa.Field"]:
    import pyarrow as pa

    fields, kind = [given.field(place) for place in places], pa.from_numpy_dtype(table.dtype)
    if table.template.is_vectors:
        old = fields[0].type
        if pa.types.is_large_list(old):
            kind = pa.large_list(kind)
        else:
            kind = pa.list_(kind, table.width if pa.types.is_fixed_size_list(old) else -1)
    else:
        fields = [
            old if old.name == name else pa.field(name, old.type)
            for old, name in zip(fields, table.value_names, strict=True)
        ]
    return [field.with_type(kind) if at in moved else field for at, field in enumerate(fields)]


def _other_fields(table: Table, given: "pa.Schema") -> dict[int, "pa.Field"]:
    """By their places. An index of pandas is kept in any case."""
    index = (given.pandas_metadata or {}).get("index_columns", ())
    names = dict(zip(table.other_places, carrying.other_names(table), strict=True))
    of_b = set() if table.template.is_vectors else set(table.value_names)
    fields = {}
    for place, field in enumerate(given):
        if place in names or field.name in index:
            is_taken = field.name in of_b
            fields[place] = field.with_name(names.get(place, "index")) if is_taken else field
    return fields


def _metadata(given: "pa.Schema", fields: list["pa.Field"]) -> dict[bytes, Any]:
    """All of the input's, except what would now misdescribe a column."""
    metadata = given.metadata or {}
    if fields == list(given):
        return metadata
    metadata = {key: value for key, value in metadata.items() if not key.startswith(_OF_SCHEMA)}
    if pandas := given.pandas_metadata:
        types = {field.name: field.type for field in given}
        same = {field.name for field in fields if field.type == types.get(field.name)}
        index = [each for each in pandas["index_columns"] if isinstance(each, dict) or each in same]
        columns = [each for each in pandas["columns"] if each["field_name"] in same]
        pandas |= {"index_columns": index, "columns": columns}
        if not {field.name for field in fields} <= types.keys():
            pandas["column_indexes"] = []  # which may say that every name is a number
        metadata[b"pandas"] = json.dumps(pandas)
    return metadata


def _write_new(table: Table, path: Path) -> int:
    import pyarrow as pa
    from pyarrow import parquet

    def as_batch(chunk: Chunk) -> "pa.Table":
        others = map(_as_column, carrying.other_columns(table, chunk))
        return pa.table(carrying.in_order(table, chunk.values.astype(table.dtype).T, others), names)

    carrying.check_nothing_lost(table, "A new .parquet file")
    names = carrying.in_order(table, table.value_names, carrying.other_names(table))
    chunks = iter([whole(table)]) if table.has_mixed_types else table.chunks
    first = as_batch(next(chunks, Chunk(np.empty((0, table.width)), [])))
    count = len(first)
    with parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for chunk in chunks:
            writer.write_table(as_batch(chunk))
            count += len(chunk.values)
    return count


def _as_column(cells: list[Any]) -> "pa.Array":
    """In the cells' own type, or as text if they have several."""
    import pyarrow as pa

    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) == 1 or kinds == {int, float}:
        with contextlib.suppress(pa.ArrowInvalid, OverflowError):  # a number too long for its type
            return pa.array(cells)
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
