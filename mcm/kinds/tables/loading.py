"""Reads two tables into a task, and true pairs apart from it."""

import array
from pathlib import Path

import numpy as np

from mcm.data.domains import Domain, Pairs, Task, array_digest, split_rows
from mcm.data.inputs import MAX_CELLS, Source, has_pairs, task_name
from mcm.data.tables import pairing
from mcm.data.tables.format import TableFormat
from mcm.data.tables.options import TableOptions
from mcm.data.tables.reading import open_table
from mcm.data.tables.table import Table, listing, rows_per_chunk
from mcm.errors import InputError


def load_sides(
    a: Source, b: Source, *, options: TableOptions, pairs_a: Source = "", pairs_b: Source = ""
) -> tuple[Task, Pairs | None]:
    """Each source is a path or a 2-D array. Domains and pairs are in the user's units."""
    scored = has_pairs(pairs_a, pairs_b)
    # Both are opened before either is read, so that a mistake in B does not wait for a long A.
    table_a = open_table(a, options=options, array_name="Array A")
    table_b = open_table(b, options=options, array_name="Array B")
    _check_named_columns(options, table_a, table_b)
    rows_a, rows_b, note = pairing.unpaired(_read(table_a), _read(table_b), paired=options.paired)
    domain_a, format_a = _load_domain("a", rows_a, table_a, options)
    domain_b, format_b = _load_domain("b", rows_b, table_b, options)
    notes = (_describe("A", table_a, domain_a), _describe("B", table_b, domain_b), note)
    task = Task(task_name(a, b), domain_a, domain_b, tuple(filter(None, notes)))
    if not scored:
        return task, None
    return task, pairing.true_pairs(
        _read(open_table(pairs_a, options=options, expected=format_a, array_name="Array pairs_a")),
        _read(open_table(pairs_b, options=options, expected=format_b, array_name="Array pairs_b")),
    )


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


def _read(table: Table) -> pairing.Rows:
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
    return pairing.Rows(table.source, np.frombuffer(cells).reshape(-1, table.width), ids)


def _load_domain(
    side: str, rows: pairing.Rows, table: Table, options: TableOptions
) -> tuple[Domain, TableFormat]:
    values = rows.values
    train_rows, validation_rows = split_rows(len(values), source=rows.source, side=side)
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
