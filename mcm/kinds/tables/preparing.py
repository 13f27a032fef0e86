"""Makes two tables' rows ready for training: splits, cleans and scales them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from mcm.data import splits
from mcm.data.domains import Domain, array_digest
from mcm.errors import InputError
from mcm.io.table import ReadOptions, Table, rows_per_chunk
from mcm.kinds.tables import constraints, names, outliers
from mcm.kinds.tables.codes import Unmeasured
from mcm.kinds.tables.format import WIDE, Mark, TableFormat, column_name, ranges
from mcm.kinds.tables.rows import Rows

_DEAD = 1e-11  # of the median variance
_NAMED_CELLS = 3


@dataclasses.dataclass(frozen=True)
class TableOptions(ReadOptions):
    """How the files are read, and what training makes of their rows."""

    standardize: bool = False
    paired: splits.Paired = "auto"
    codes: str = ""
    measured: str = ""
    same_columns: Literal["auto", "yes", "no"] = "auto"
    labels: str = ""
    as_stored: bool = False


def layout(table: Table, options: TableOptions) -> TableFormat:
    """A format that reads other files as this table was read, and scales nothing."""
    return TableFormat(
        columns=table.columns,
        mean=(0.0,) * table.width,
        scale=1.0,
        id_column="" if table.id_name is None else table.id_name or options.id_column,
        decimal=options.decimal,
        ignore_columns=options.ignore_columns,
        array=options.array,
        transposed=options.transpose == "yes",
    )


def domains(
    rows: Sequence[Rows],
    tables: Sequence[Table],
    options: Sequence[TableOptions],
    unmeasured: Sequence[Unmeasured],
    *,
    native: bool,
    least: int,
) -> tuple[list[Domain], list[str]]:
    """Each sequence has A's and then B's, of `least` rows or more. Also notes their wild cells."""
    split = [_split(side, own, least) for side, own in zip("ab", rows, strict=True)]
    rows, counts = zip(*split, strict=True)
    digests = list(map(_digest, rows, counts, tables, options, unmeasured))
    for own, found in zip(rows, unmeasured, strict=True):
        _hide(own.values, found)
    wild, grouped = _wild_cells(rows, tables, options)
    outcome = "Each was replaced by its column's median"
    if not native:
        outcome = "They were kept, and can ruin the mapping. Correct them or remove their rows"
    made, notes = [], []
    for side, table in enumerate(tables):
        values, count, cells = rows[side].values, counts[side], wild[side]
        named = rows[side]._replace(source=table.source)
        notes.append(describe_wild(named, cells, table.columns, outcome))
        if native:
            values[cells.rows, cells.columns] = cells.medians
        form = dataclasses.replace(
            _fit_format(values[:count], table, options[side], native, grouped[side]),
            codes=unmeasured[side].codes,
            marks=unmeasured[side].marks,
            has_placeholders=rows[side].has_placeholders,
            as_stored=options[side].as_stored,
            checked=True,
        )
        if native:
            rules = constraints.find(values, cells.rows)
            form = dataclasses.replace(form, heaps=unmeasured[side].heaps, **rules)
        numbers = rows[side].labels
        labels = None if numbers is None else (numbers[:count], numbers[count:])
        made.append(Domain(values[:count], values[count:], form, digests[side], labels=labels))
    return made, notes


def _split(side: str, rows: Rows, least: int) -> tuple[Rows, int]:
    """The rows with those for training first, and how many those are."""
    train, held_out = splits.split_rows(
        len(rows.values), source=rows.source, side=side, least=least
    )
    return rows.reorder(np.concatenate([train, held_out])), len(train)


def _digest(rows: Rows, count: int, table: Table, options: TableOptions, found: Unmeasured) -> str:
    """Exports keep the names, the scaling and the codes, so a change to those is one of data."""
    reading = [*table.columns, f"standardize={options.standardize}"]
    if any(found):
        reading.append(repr(tuple(found)))
    if options.same_columns != "auto":
        reading.append(f"same_columns={options.same_columns}")
    if rows.labels is not None:
        reading.append(array_digest(rows.labels))
    return array_digest(rows.values[:count], rows.values[count:], np.array(reading))


def _hide(values: np.ndarray, found: Unmeasured) -> None:
    """Makes codes constant, and puts a draw from the rest of its column in place of each mark."""
    values[:, [at for at, _ in found.codes]] = 0
    generator = np.random.default_rng(0)
    for at in sorted({mark.column for mark in found.marks}):
        is_mark = np.isin(values[:, at], _marked_values(found.marks, at))
        values[is_mark, at] = generator.choice(values[~is_mark, at], is_mark.sum())


def _marked_values(marks: Sequence[Mark], column: int) -> list[float]:
    return [mark.value for mark in marks if mark.column == column]


def _wild_cells(
    rows: Sequence[Rows], tables: Sequence[Table], options: Sequence[TableOptions]
) -> tuple[list[outliers.Wild], list[set[int]]]:
    """Also returns each side's columns in which both sides have a rare group."""
    pairing = names.pair_columns(*map(layout, tables, options))
    found, grouped = [], [set[int](), set[int]()]
    for side, paired in enumerate((pairing, pairing.reversed())):
        values, others = rows[side].values, rows[1 - side].values
        wild = outliers.find(values)
        if len(wild.rows) and any(map(constraints.find(values).get, ("row_sum", "row_length"))):
            wild = outliers.Wild(*(part[:0] for part in wild))  # A slip would break that rule.
        if not options[side].as_stored:
            twins = dict(zip(paired.source, paired.target, strict=True))
            is_data = outliers.shared_groups(wild, values, others, twins)
            columns = set(wild.columns[is_data].tolist())
            grouped[side] |= columns
            grouped[1 - side] |= {twins[at] for at in columns if at in twins}
            wild = outliers.Wild(*(part[~is_data] for part in wild))
        found.append(wild)
    return found, grouped


def describe_wild(rows: Rows, wild: outliers.Wild, columns: tuple[str, ...], outcome: str) -> str:
    if not (count := len(wild.rows)):
        return ""
    cells = []
    for at in np.argsort(rows.lines[wild.rows], kind="stable")[:_NAMED_CELLS]:
        # A report is passed on, and so names no id and no value.
        cells.append(f"row {rows.lines[wild.rows[at]]}, {column_name(columns, wild.columns[at])}")
    cells += [f"and {count - len(cells):,} more"] if count > len(cells) else []
    found = "1 cell far from the rest of its column"
    if count > 1:
        found = f"{count:,} cells far from the rest of their columns"
    return f"Outliers: {Path(rows.source).name} has {found}: {'; '.join(cells)}. {outcome}."


def _fit_format(
    train: np.ndarray, table: Table, options: TableOptions, native: bool, grouped: set[int]
) -> TableFormat:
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
        for at in grouped if native else ():  # Beside a far group, the rest would seem one value.
            cells = train[:, at]
            bulk = cells[~(outliers.is_far_above(cells) | outliers.is_far_above(-cells))]
            variance[at] = bulk.var() or variance[at]
            mean[at] = bulk.mean()
        # A constant column has no scale of its own, and takes a usual one.
        usual = np.median(variance[varies])
        # So does an embedding's dead unit, whose rounding errors would otherwise count in full.
        is_live = varies & ((variance > _DEAD * usual) | (table.width < WIDE) | (not native))
        deviations = np.sqrt(np.where(is_live, variance, usual))
        column_scales = np.where(native | (varies & options.standardize), deviations, 1.0)
        scale = float(np.sqrt(np.mean(variance / column_scales**2)))
    if not 0 < scale < np.inf:
        raise InputError(
            f"{table.source} has values too large or too small to square. Change their units."
        )
    return dataclasses.replace(
        layout(table, options),
        mean=tuple(mean.tolist()),
        scale=scale,
        column_scales=tuple(column_scales.tolist()) if options.standardize or native else (),
        deviations=tuple(deviations.tolist()),
        **ranges(train),
    )
