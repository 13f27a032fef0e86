"""Tables with typed columns: frames of pandas, Polars or Arrow, and Parquet files.

Names and ids count as they do in a text file.
"""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from mcm.errors import InputError
from mcm.io.libraries import explained
from mcm.io.options import UnsettledError, flag
from mcm.io.table import (
    Chunk,
    Expected,
    ReadOptions,
    Table,
    bad_cell,
    first_bad,
    listing,
    rows_per_chunk,
)
from mcm.io.text.cells import SAMPLE_ROWS
from mcm.io.text.columns import choose_columns, describe
from mcm.io.text.header import Header, Row
from mcm.io.text.numbers import is_missing

_CHUNKS_PER_BATCH = 16  # Each column of a batch costs a few calls.

Batch = Sequence[nw.Series]


class _Places(NamedTuple):
    """Those of the table's `others` among its source's columns, and any column of whole vectors."""

    others: list[int]
    vectors: str
    schema: Any = None


def is_frame(items: Any) -> bool:
    return nw.dependencies.is_into_dataframe(items) or nw.dependencies.is_polars_lazyframe(items)


def open_frame(
    native: Any, *, source: str, options: ReadOptions, expected: Expected | None
) -> Table:
    frame = _wrapped(native, source)
    labels, series = frame.columns, list(frame.iter_columns())
    if is_numbered := set(labels) == set(range(len(labels))):  # as made from an array
        labels, series = sorted(labels), sorted(series, key=lambda each: each.name)
        expected = expected and expected._replace(columns=())
    names, index = list(map(str, labels)), nw.maybe_get_index(frame)
    if index is not None:  # It comes last, so that the columns keep their numbers.
        series.append(nw.from_native(index.to_flat_index().to_series(), series_only=True))
        names.append(str(index.name or ""))
    step = _CHUNKS_PER_BATCH * rows_per_chunk(len(series) or 1)
    batches = ([each[at : at + step] for each in series] for at in range(0, len(frame), step))
    levels = list(range(len(labels), len(names)))
    table = _open(names, series, batches, levels, source, options, expected)
    return table._replace(length=len(frame), columns=() if is_numbered else table.columns)


def like_input(native: Any, table: Table, values: np.ndarray) -> Any:
    """A frame of the same library, with its index, ids and other columns around the `values`."""
    frame, places = _wrapped(native, table.source), table.template
    backend, index = frame.implementation, nw.maybe_get_index(frame)
    if places.vectors:
        rows = list(values) if index is not None else values.tolist()
        vectors = nw.new_series(places.vectors, rows, backend=backend)
        return frame.with_columns(vectors).to_native()
    mapped = nw.from_numpy(values, table.value_names, backend=backend)
    if index is not None:
        mapped.to_native().index = index
    names = table.label_names(table.value_names)
    labels = [
        [frame[:, at].alias(name).to_frame()] if at < len(frame.columns) else []
        for name, at in zip(names, places.others, strict=True)
    ]
    parts = [part for each in table.in_order(labels, [[mapped]]) for part in each]
    return nw.concat(parts, how="horizontal").to_native()


def _wrapped(native: Any, source: str) -> nw.DataFrame:
    try:
        frame = nw.from_native(native)
    except nw.exceptions.DuplicateError:
        raise InputError(f"{source} repeats a column's name. Give each its own name.") from None
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def open_parquet(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    import pyarrow as pa  # slow to import
    from pyarrow import parquet

    def batches(size: int) -> Iterator[Batch]:
        with explained(path, "Parquet"), parquet.ParquetFile(path, pre_buffer=False) as file:
            done = 0
            for batch in file.iter_batches(size, use_threads=False):
                if counted:
                    ids = counted["start"] + counted["step"] * (done + np.arange(len(batch)))
                    batch, done = batch.append_column(counted["name"], ids), done + len(batch)
                yield list(nw.from_native(pa.table(batch)).iter_columns())

    with explained(path, "Parquet"), parquet.ParquetFile(path) as file:
        (schema, counted), length = _with_counted_ids(file.schema_arrow), file.metadata.num_rows
        empty = list(nw.from_native(schema.empty_table()).iter_columns())
    head = next(batches(SAMPLE_ROWS), empty)
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    levels = [schema.names.index(name) for name in stored if name in schema.names]
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    width = sum(np.size(each[0]) if _holds_vectors(each) else 1 for each in head)
    rest = batches(_CHUNKS_PER_BATCH * rows_per_chunk(width or 1))
    table = _open(names, head, rest, levels, str(path), options, expected)
    return table._replace(length=length, template=table.template._replace(schema=schema))


def _with_counted_ids(schema: Any) -> tuple[Any, dict[str, Any]]:
    """Gives a column to a named index that counts evenly, of which pandas stores only the range."""
    import pyarrow as pa

    metadata = schema.pandas_metadata or {}
    index = next(iter(metadata.get("index_columns", ())), None)
    if not isinstance(index, dict) or not (name := index["name"]) or name in schema.names:
        return schema, {}
    entry = {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64"}
    columns = [*metadata["columns"], entry | {"metadata": None}]
    changed = {"pandas": json.dumps(metadata | {"index_columns": [name], "columns": columns})}
    return schema.append(pa.field(name, pa.int64())).with_metadata(changed), index


def write_parquet(table: Table, path: Path) -> int:
    """The ids and other columns keep their types, and an index of pandas stays an index."""
    import pyarrow as pa
    from pyarrow import parquet

    given = table.template if isinstance(table.template, _Places) else _Places([], "")
    names, number = [given.vectors] if given.vectors else table.value_names, table.dtype
    kind = pa.from_numpy_dtype(number)
    fields = [pa.field(name, pa.list_(kind) if given.vectors else kind) for name in names]
    labels, metadata = [pa.field(name, pa.string()) for name in table.label_names(names)], None
    if given.schema:
        kept = [given.schema.field(at) for at in given.others]
        labels = [
            old if old.name not in names else old.with_name(new.name)
            for old, new in zip(kept, labels, strict=True)
        ]
        metadata = _pandas_metadata(given.schema, labels)
    schema, count = pa.schema(table.in_order(labels, fields), metadata), 0
    with parquet.ParquetWriter(path, schema) as writer:
        for chunk in table.chunks:
            values, beside = chunk.values.astype(number), table.labels(chunk)
            if not given.schema:
                beside = [[None if x is None else str(x) for x in column] for column in beside]
            columns = table.in_order(beside, [list(values)] if given.vectors else values.T)
            writer.write_table(pa.table(columns, schema=schema))
            count += len(values)
    return count


def _pandas_metadata(schema: Any, kept: Sequence[Any]) -> dict[str, str] | None:
    if not (metadata := schema.pandas_metadata):
        return None
    names = {field.name for field in kept}
    index = [each for each in metadata["index_columns"] if isinstance(each, dict) or each in names]
    columns = [each for each in metadata["columns"] if each["field_name"] in names]
    changed = {"index_columns": index, "columns": columns, "column_indexes": []}
    return {"pandas": json.dumps(metadata | changed)}


def _open(
    names: list[str],
    head: Batch,
    batches: Iterable[Batch],
    levels: list[int],
    source: str,
    options: ReadOptions,
    expected: Expected | None,
) -> Table:
    """`levels` are the places of pandas' index. One of unnamed whole numbers only counts rows."""
    shown = [at for at in range(len(names)) if at not in levels]
    has_index = any(levels[1:] or names[at] or not head[at].dtype.is_integer() for at in levels)
    index = levels[0] if has_index else None
    lists = [
        names[at] for at in shown if _holds_vectors(head[at]) and names[at] not in options.ignored
    ]
    if expected and not set(expected.columns).isdisjoint(names):
        lists = []  # They only accompany the columns that were trained on.
    vectors = options.part_among(lists, source) if lists[1:] else "".join(lists)
    if lists and not vectors:
        raise UnsettledError(
            f"{source} has several columns of vectors: {listing(lists)}. Choose one, as in "
            f"{flag('array', lists[0])}."
        )
    if vectors:
        expected = Expected(1, (vectors,), expected.id_column if expected else "")
    samples = [list(map(_as_text, head[at][:SAMPLE_ROWS].to_list())) for at in shown]
    body = [Row(line, list(cells)) for line, cells in enumerate(zip(*samples, strict=True), 1)]
    if index is not None and options.id_column == names[index]:
        options = dataclasses.replace(options, id_column="auto")
    header = Header([names[at] for at in shown], len(shown), body, 0)
    chosen = choose_columns(header, options=options, expected=expected, source=source)
    places, id_place = [shown[at] for at in chosen.values], None
    if chosen.id is not None:
        id_place = shown[chosen.id]
    elif options.id_column != "none":
        id_place = index
    rest = sorted(set(range(len(names))) - {*places, id_place})
    others = rest if id_place is None else [id_place, *rest]
    width = len(head[places[0]][0]) if vectors else len(places)

    def chunks() -> Iterator[Chunk]:
        done = 0
        for batch in batches:
            lines = range(done + 1, (done := done + len(batch[0])) + 1)
            values = np.column_stack(
                [_numbers(batch[at], lines, source, describe(at, names), width) for at in places]
            )
            if bad := first_bad(values, options):
                column = describe(places[0 if vectors else bad[1]], names)
                where, is_nan = f"{source}, row {lines[bad[0]]}, {column}", np.isnan(values[bad])
                raise bad_cell(where, f"is {values[bad]}", is_missing=bool(is_nan))
            beside = np.empty((len(lines), len(others)), object)
            for slot, at in enumerate(others):
                beside[:, slot] = np.fromiter(batch[at].to_list(), object, len(lines))
            ids = [] if id_place is None else list(map(str, beside[:, 0]))
            if id_place == index and levels[1:]:  # as a frame's index gives them
                ids = [str(tuple(row)) for row in beside[:, list(map(others.index, levels))]]
            yield Chunk(values, ids, lines, beside)

    notes = list(chosen.notes(header.names, header.width))
    notes[1] = "ids in the index" if id_place == index and has_index else notes[1]
    return Table(
        source=source,
        width=width,
        chunks=chunks(),
        columns=() if vectors else tuple(names[at] for at in places),
        id_name=None if id_place is None else names[id_place],
        headings=tuple(names),
        notes=tuple(notes),
        others=tuple(names[at] for at in others),
        template=_Places(others, vectors),
    )


def _holds_vectors(column: nw.Series) -> bool:
    if not len(column) or column.dtype not in (nw.List, nw.Array, nw.Object):
        return False
    first = np.asarray(column[:1].to_list()[0], object)
    return first.ndim == 1 and len(first) > 0 and isinstance(first[0], float | np.floating)


def _as_text(value: Any) -> str:
    if isinstance(value, list | np.ndarray):
        return "..."
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)


def _numbers(column: nw.Series, lines: range, source: str, name: str, width: int) -> np.ndarray:
    """A missing value becomes NaN. A column of vectors gives `width` values a row."""
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return column.cast(nw.Float64).to_numpy().astype(float)
    cells = column.to_numpy()
    shape = (width,) if any(np.ndim(cell) for cell in cells[:SAMPLE_ROWS]) else ()
    values = np.full((len(cells), *shape), np.nan)
    for at, cell in enumerate(cells):
        if np.ndim(cell) or not is_missing(_as_text(cell)):
            try:
                values[at] = np.reshape(np.asarray(cell, float), shape)
            except (TypeError, ValueError):
                wanted = f"{width} numbers" if shape else "a number"
                problem = f"is {str(cell)[:40]!r}, not {wanted}"
                where = f"{source}, row {lines[at]}, {name}"
                raise bad_cell(where, problem, is_missing=False) from None
    return values
