"""Reads tables: two into a task, the built-in ones, or files to be mapped."""

import array
import collections
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcm.data import splits
from mcm.data.builtin import synthetic
from mcm.data.domains import Domain, Pairs, Task, array_digest
from mcm.errors import InputError
from mcm.io import formats
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Chunk, Expected, ReadOptions, Table, listing, open_array, rows_per_chunk
from mcm.kinds.kind import MAX_CELLS, Loaded, Mapper, Source, Sources
from mcm.kinds.tables.format import TableFormat

MAX_COLUMNS = 4096
_GENERATED_ROWS = 5000


@dataclasses.dataclass(frozen=True)
class TableOptions(ReadOptions):
    """How the files are read, and what training makes of their rows.

    Attributes:
        standardize: Scale each column on its own, for columns with unrelated units.
        paired: Whether rows of A and B with one id, or number, are the same item.
    """

    standardize: bool = False
    paired: splits.Paired = "auto"


class _Rows(NamedTuple):
    """A table that has been read. `ids` is empty if it has none."""

    source: str
    values: np.ndarray
    ids: list[str]


def takes_path(path: Path) -> bool:
    """A file that may hold any array is told by its shape instead."""
    return path.is_file() and formats.codecs(path).keys() == {"table"}


def load_sides(sources: Sources, options: TableOptions) -> Loaded:
    """Each source is a path or a 2-D array. Domains and pairs are in the user's units."""
    # Both are opened before either is read, so that a mistake in B does not wait for a long A.
    table_a = open_table(sources.a, options, label="A")
    table_b = open_table(sources.b, options, label="B")
    _check_named_columns(options, table_a, table_b)
    rows_a, rows_b = _read(table_a), _read(table_b)
    evidence = "one side" if sources.one_sided else splits.evidence(rows_a.ids, rows_b.ids)
    disjoint, note = splits.needs_disjoint_split(options.paired, evidence)
    if disjoint:
        rows_a, rows_b = _disjoint_halves(rows_a, rows_b)
    domain_a, format_a = _load_domain("a", rows_a, table_a, options)
    domain_b, format_b = _load_domain("b", rows_b, table_b, options)
    notes = (_describe("A", table_a, domain_a), _describe("B", table_b, domain_b), note)
    task = Task(sources.name, domain_a, domain_b, tuple(filter(None, notes)))
    if not sources.pairs:
        return task, None
    inputs = _read(open_table(sources.pairs[0], options, format_a, "pairs_a"))
    targets = _read(open_table(sources.pairs[1], options, format_b, "pairs_b"))
    return task, _true_pairs(inputs, targets)


def convert(
    mapper: Mapper, folder: Path, names: list[str], options: TableOptions
) -> Iterator[tuple[str, Table]]:
    """Maps each table a chunk at a time, and keeps its ids."""
    function, source, target = mapper
    for name in names[1:]:  # A wrong layout is reported before anything is written.
        open_table(folder / name, options, source)
    for name in names:
        table = open_table(folder / name, options, source)
        chunks = (Chunk(np.asarray(function(rows), np.float64), ids) for rows, ids in table.chunks)
        yield name, Table(table.source, target.shape[0], chunks, target.columns, table.id_name)


def open_table(
    source: Source, options: ReadOptions, trained: TableFormat | None = None, label: str = ""
) -> Table:
    """With `trained`, the table comes with the training table's columns, in their order.

    `label` is what messages call an array.
    """
    expected = None
    if trained:
        expected = Expected(len(trained.mean), trained.columns, trained.id_column)
        as_trained: dict[str, Any] = {
            key: getattr(trained, key)
            for key in ("decimal", "ignore_columns", "npz_key")
            if getattr(options, key) == getattr(ReadOptions, key)
        }
        options = dataclasses.replace(options, **as_trained)
    if isinstance(source, np.ndarray):
        table = open_array(source, source=f"Array {label}", options=options, expected=expected)
    else:
        table = formats.read(source, "table", options=options, expected=expected)
    if expected and table.width != expected.width:
        raise UnsettledError(
            f"{table.source} has {table.width} columns of numbers, but the training table had "
            f"{expected.width}. Give the same columns in the same order, and name any others "
            f"with {flag('id_column', 'NUMBER')} or {flag('ignore_columns', 'NUMBERS')}."
        )
    if table.width == 0:
        raise InputError(f"{table.source} has no columns but ids and ignored ones. Keep some.")
    if table.width > MAX_COLUMNS:
        raise InputError(
            f"{table.source} has {table.width:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Check that each item is a row, or reduce the columns first, as with PCA."
        )
    return table


def _check_named_columns(options: TableOptions, *tables: Table) -> None:
    names = dict.fromkeys(name for table in tables for name in table.headings if name)
    known = {*names, *(str(at + 1) for table in tables for at in range(len(table.headings)))}
    id_column = [] if options.id_column in ("auto", "none", "") else [options.id_column]
    for key, wanted in (("id_column", id_column), ("ignore_columns", options.ignored)):
        if unknown := [name for name in wanted if name not in known]:
            raise InputError(
                f"data.{key} names {listing(unknown)}, which neither table has. Give a column's "
                f"number from 1{f', or its name: {listing(list(names))}' if names else ''}."
            )


def _describe(side: str, table: Table, domain: Domain) -> str:
    split = f"{len(domain.train):,} training and {len(domain.validation):,} held-out rows"
    details = "; ".join((f"{split} of {table.width:,} columns", *table.notes))
    return f"{side} ({Path(table.source).name}): {details}."


def _read(table: Table) -> _Rows:
    cells = array.array("d")  # Grows in place, where joining chunks would need twice the memory.
    ids: list[str] = []
    for chunk in table.chunks:
        if len(cells) + chunk.values.size > MAX_CELLS:
            raise InputError(
                f"{table.source} has over {MAX_CELLS:,} values, the limit for training. "
                "Train on a random sample of its rows; mcm.apply maps any number."
            )
        try:
            cells.frombytes(chunk.values.tobytes())
        except MemoryError:
            raise InputError(
                f"{table.source} does not fit in memory. Train on a random sample of its rows."
            ) from None
        ids += chunk.ids
    return _Rows(table.source, np.frombuffer(cells).reshape(-1, table.width), ids)


def _load_domain(
    side: str, rows: _Rows, table: Table, options: TableOptions
) -> tuple[Domain, TableFormat]:
    values = rows.values
    train_rows, validation_rows = splits.split_rows(len(values), source=rows.source, side=side)
    order = np.concatenate([train_rows, validation_rows])
    step = max(1, table.width // 16)
    for start in range(0, table.width, step):  # A few columns at a time spares a second copy.
        values[:, start : start + step] = values[order, start : start + step]
    train, validation = values[: len(train_rows)], values[len(train_rows) :]
    table_format = _fit_format(train, table, options)
    # Exports keep the names and the choice of scaling, so a change to either is a change of data.
    reading = np.array([*table.columns, f"standardize={options.standardize}"])
    digest = array_digest(train, validation, reading)
    return Domain(train, validation, table_format, digest), table_format


def _fit_format(train: np.ndarray, table: Table, options: TableOptions) -> TableFormat:
    varies = train.max(axis=0) > train.min(axis=0)
    if not varies.any():
        raise InputError(
            f"{table.source} is constant: all its training rows are equal. Give rows that differ."
        )
    step = rows_per_chunk(table.width)
    with np.errstate(all="ignore"):
        mean = np.where(varies, train.mean(axis=0), train[0])
        variance = np.zeros(table.width)
        for start in range(0, len(train), step):
            variance += np.square(train[start : start + step] - mean).sum(axis=0) / len(train)
        column_scales = np.sqrt(np.where(varies & options.standardize, variance, 1.0))
        scale = float(np.sqrt(np.mean(variance / column_scales**2)))
    if not 0 < scale < np.inf:
        raise InputError(
            f"{table.source} has values too large or too small to square. Change their units."
        )
    return TableFormat(
        columns=table.columns,
        mean=tuple(mean.tolist()),
        scale=scale,
        column_scales=tuple(column_scales.tolist()) if options.standardize else (),
        id_column="" if table.id_name is None else table.id_name or options.id_column,
        decimal=options.decimal,
        ignore_columns=options.ignore_columns,
        npz_key=options.npz_key,
    )


def _disjoint_halves(a: _Rows, b: _Rows) -> Iterator[_Rows]:
    """Gives each pair to one side only. Tables that share no id pair up row by row."""
    ids = a.ids, b.ids
    if set(a.ids).isdisjoint(b.ids):
        both = f"{a.source} and {b.source} share no id, and"
        otherwise = "give each pair one id, or set --config.data.paired=no"
        splits.check_paired(a.values, b.values, names=both, items="rows", otherwise=otherwise)
        ids = ([str(row) for row in range(len(a.values))],) * 2
    for rows, keep in zip((a, b), splits.disjoint_names(*ids), strict=True):
        yield _Rows(f"Half of {rows.source}", rows.values[keep], [])


def _true_pairs(a: _Rows, b: _Rows) -> Pairs:
    inputs, targets, both = a.values, b.values, f"{a.source} and {b.source}"
    if a.ids and b.ids:
        for source, _, ids in (a, b):
            if repeated := [name for name, count in collections.Counter(ids).items() if count > 1]:
                raise InputError(
                    f"{source} repeats the id {listing(repeated)}. Give each pair its own id."
                )
        rows_a, rows_b = ({name: row for row, name in enumerate(side.ids)} for side in (a, b))
        shared = [name for name in rows_a if name in rows_b]
        if not shared:
            raise InputError(
                f"{both} share no id ({a.ids[0]!r}, {b.ids[0]!r}, ...). Give each pair one id, "
                "or remove the ids to pair the rows in order."
            )
        inputs = inputs[[rows_a[name] for name in shared]]
        targets = targets[[rows_b[name] for name in shared]]
    splits.check_paired(inputs, targets, names=both, items="rows", otherwise="give both ids")
    kept = splits.scored_pairs(len(inputs))
    return Pairs(inputs[kept], targets[kept])


def _generated(name: str, options: TableOptions) -> Loaded:
    """A built-in task: small tables whose linear symmetries are known."""
    a, b, inputs, targets = synthetic.ROWS[name].draw(_GENERATED_ROWS)
    task, _ = load_sides(Sources(a, b), options)
    count = synthetic.ROWS[name].symmetries
    note = f"Generated rows. Affine maps that preserve A's law, with the identity: {count}."
    return Task(name, task.a, task.b, (note,)), Pairs(inputs, targets)


TASKS = {name: functools.partial(_generated, name) for name in synthetic.ROWS}
