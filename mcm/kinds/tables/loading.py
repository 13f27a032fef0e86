"""Reads tables: two into a task, the built-in ones, or one to go with a training table."""

import collections
import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcm.data import splits
from mcm.data.builtin import synthetic
from mcm.data.domains import Anchors, Domain, Pairs, Task, array_digest
from mcm.errors import InputError
from mcm.io import formats, objects
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Expected, ReadOptions, Table, listing, rows_per_chunk, transposed
from mcm.kinds.kind import Loaded, Source, Sources
from mcm.kinds.tables import constraints, outliers
from mcm.kinds.tables.format import WIDE, TableFormat, column_name, ranges
from mcm.kinds.tables.rows import Rows, read_all, read_sample, sample_size

MAX_COLUMNS = 4096
_DEAD = 1e-11  # of the median variance
_GENERATED_ROWS = 5000
_MAX_ANCHORS = 5000
_NAMED_CELLS = 3


@dataclasses.dataclass(frozen=True)
class TableOptions(ReadOptions):
    """How the files are read, and what training makes of their rows.

    Attributes:
        standardize: Scale each column on its own, for columns with unrelated units.
        paired: Whether rows of A and B with one id, or number, are the same item.
    """

    standardize: bool = False
    paired: splits.Paired = "auto"


def takes_path(path: Path) -> bool:
    """A file that may hold any array is told by its shape instead."""
    return path.is_file() and formats.codecs(path).keys() == {"table"}


def load_sides(sources: Sources, options: TableOptions, *, native: bool = False) -> Loaded:
    """Each source is a path or a table in memory. Domains, anchors and pairs keep its units.

    With `native`, for the full ladder, a long table is sampled, wild cells are replaced, each
    column is scaled on its own, and the formats keep what every row satisfies.
    """
    # Both are opened before either is read, so that a mistake in B does not wait for a long A.
    for_a, for_b = _of_side(options, "a"), _of_side(options, "a" if sources.one_sided else "b")
    table_a = open_table(sources.a, for_a, label="A")
    table_b = open_table(sources.b, for_b, label="B")
    _check_named_columns(options, table_a, table_b)
    rows_a, rows_b = (
        read_sample(table, sample_size(table.width), seed=seed) if native else read_all(table)
        for seed, table in enumerate((table_a, table_b), start=1)
    )
    sampled = [_describe_sample(side, rows) for side, rows in (("A", rows_a), ("B", rows_b))]
    evidence = "one side" if sources.one_sided else splits.evidence(rows_a.all_ids, rows_b.all_ids)
    disjoint, note = splits.needs_disjoint_split(options.paired, evidence)
    hint = _describe_orientation(table_a, table_b, evidence, options)
    if options.drop_missing:
        (rows_a, rows_b), dropped = zip(*map(_complete, (rows_a, rows_b)), strict=True)
        sampled += dropped
    if disjoint:
        rows_a, rows_b = _disjoint_halves(rows_a, rows_b)
    try:
        a, wild_a = _load_domain("a", rows_a, table_a, for_a, native)
        b, wild_b = _load_domain("b", rows_b, table_b, for_b, native)
    except InputError as error:
        raise type(error)(f"{error} {hint}".strip()) from None
    notes = [_describe("A", table_a, a), _describe("B", table_b, b), *sampled, hint, note, wild_a]
    notes += [] if sources.one_sided else [wild_b]

    def matched(key: str, given: tuple[Source, Source]) -> tuple[Rows, Rows]:
        formats: tuple[Any, Any] = a.format, b.format
        inputs, targets = _pair_up(
            *(
                read_all(open_table(source, _of_side(options, side), trained, f"{key}_{side}"))
                for source, trained, side in zip(given, formats, "ab", strict=True)
            )
        )
        kept = np.flatnonzero(inputs.is_complete & targets.is_complete)
        if not len(kept):
            raise InputError(f"Each of the {key} lacks a value. Fill some in.")
        if lost := len(inputs.values) - len(kept):
            notes.append(f"Missing values: {lost:,} of the {key} were left out.")
        return inputs.take(kept), targets.take(kept)

    pairs = anchors = None
    if sources.pairs:
        inputs, targets = matched("pairs", sources.pairs)
        kept = splits.scored_pairs(len(inputs.values))
        pairs = Pairs(inputs.values[kept], targets.values[kept])
    if sources.anchors:
        anchors, remarks = _anchors(matched("anchors", sources.anchors), (a, b), native)
        notes += [*remarks, _describe_overlap(anchors, pairs)]
    told = tuple(filter(None, notes))
    return Task(sources.name, a, b, told, anchors, for_full_ladder=native), pairs


def open_table(
    source: Source, options: ReadOptions, trained: TableFormat | None = None, label: str = ""
) -> Table:
    """With `trained`, the table comes with the training table's columns, in their order.

    `label` is what messages call an array.
    """
    expected = trained.expected if trained else None
    options = trained.reading(options) if trained else options
    if options.transpose in ("a", "b"):
        raise UnsettledError(
            f"{flag('transpose', options.transpose)} is for training. Set it to yes or no."
        )
    if options.transpose == "yes":
        stored = dataclasses.replace(options, ignore_columns="")
        table = transposed(_open(source, stored, None, label), options=options, expected=expected)
    else:
        table = _open(source, options, expected, label)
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
            f"If each column is an item, set {flag('transpose', 'yes')}. Otherwise reduce the "
            f"columns first, as with PCA; {flag('array', 'X_pca')} reads those that AnnData holds."
        )
    return table


def _open(source: Any, options: ReadOptions, expected: Expected | None, label: str) -> Table:
    if isinstance(source, str | os.PathLike):
        return formats.read(source, "table", options=options, expected=expected)
    return objects.open_object(source, label=label, options=options, expected=expected)


def _of_side(options: TableOptions, side: str) -> TableOptions:
    is_transposed = options.transpose in ("yes", side)
    return dataclasses.replace(options, transpose="yes" if is_transposed else "no")


def _describe_orientation(a: Table, b: Table, evidence: str, options: TableOptions) -> str:
    """Tables of genes by cells share their row names, and none of their columns' names."""
    if options.transpose != "auto" or evidence not in ("paired", "counted"):
        return ""
    if min(len(a.columns), len(b.columns)) < splits.MIN_ITEMS or set(a.columns) & set(b.columns):
        return ""
    return (
        "A and B share their rows' names, but none of their columns' names. Each row was taken for "
        f"an item. If each column is one, as with genes in rows, set {flag('transpose', 'yes')}."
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


def _describe_sample(side: str, rows: Rows) -> str:
    if len(rows.values) == rows.total:
        return ""
    return f"{side} has {rows.total:,} rows, of which a random {len(rows.values):,} were read."


def _complete(rows: Rows) -> tuple[Rows, str]:
    """Those that lack no value, and a note on the rest."""
    kept, name = rows.take(np.flatnonzero(rows.is_complete)), Path(rows.source).name
    lost = f"{len(rows.values) - len(kept.values):,} of the {len(rows.values):,} rows read"
    kept = kept._replace(source=f"{rows.source}, without its incomplete rows,")
    return kept, f"Missing values: {lost} from {name} lack one, and were left out."


def _load_domain(
    side: str, rows: Rows, table: Table, options: TableOptions, native: bool
) -> tuple[Domain, str]:
    """Also returns the note on its wild cells."""
    train_rows, held_out = splits.split_rows(len(rows.values), source=rows.source, side=side)
    rows = rows.reorder(np.concatenate([train_rows, held_out]))
    values = rows.values
    train, validation = values[: len(train_rows)], values[len(train_rows) :]
    # Exports keep the names and the choice of scaling, so a change to either is a change of data.
    reading = np.array([*table.columns, f"standardize={options.standardize}"])
    digest = array_digest(train, validation, reading)
    wild = outliers.find(values)
    if len(wild.rows) and any(map(constraints.find(values).get, ("row_sum", "row_length"))):
        wild = outliers.Wild(*(part[:0] for part in wild))  # A slip would have broken that rule.
    outcome = "Each was replaced by its column's median"
    if not native:
        outcome = "They were kept, and can ruin the mapping. Correct them or remove their rows"
    note = _describe_wild(rows._replace(source=table.source), wild, table.columns, outcome)
    if native:
        values[wild.rows, wild.columns] = wild.medians
    table_format = _fit_format(train, table, options, native)
    if native:
        table_format = dataclasses.replace(table_format, **constraints.find(values, wild.rows))
    return Domain(train, validation, table_format, digest), note


def _describe_wild(rows: Rows, wild: outliers.Wild, columns: tuple[str, ...], outcome: str) -> str:
    if not (count := len(wild.rows)):
        return ""
    cells = []
    for at in np.argsort(rows.lines[wild.rows], kind="stable")[:_NAMED_CELLS]:
        row, column = wild.rows[at], wild.columns[at]
        name = f" (id {rows.all_ids[rows.places[row]][:40]!r})" if rows.all_ids else ""
        value = rows.values[row, column]
        cells.append(f"row {rows.lines[row]}{name}, {column_name(columns, column)} is {value:g}")
    cells += [f"and {count - len(cells):,} more"] if count > len(cells) else []
    found = "1 cell far from the rest of its column"
    if count > 1:
        found = f"{count:,} cells far from the rest of their columns"
    return f"Outliers: {Path(rows.source).name} has {found}: {'; '.join(cells)}. {outcome}."


def _fit_format(
    train: np.ndarray, table: Table, options: TableOptions, native: bool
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
    return TableFormat(
        columns=table.columns,
        mean=tuple(mean.tolist()),
        scale=scale,
        column_scales=tuple(column_scales.tolist()) if options.standardize or native else (),
        id_column="" if table.id_name is None else table.id_name or options.id_column,
        decimal=options.decimal,
        ignore_columns=options.ignore_columns,
        npz_key=options.npz_key,
        array=options.array,
        transposed=options.transpose == "yes",
        deviations=tuple(deviations.tolist()),
        **ranges(train),
    )


def _disjoint_halves(a: Rows, b: Rows) -> Iterator[Rows]:
    """Gives each pair that was read to one side only. Without shared ids, rows pair up in order."""
    ids = [a.ids, b.ids]
    if set(a.all_ids).isdisjoint(b.all_ids):
        both = f"{a.source} and {b.source} share no id, and"
        otherwise = "give each pair one id, or set --config.data.paired=no"
        items = range(a.total), range(b.total)
        splits.check_paired(*items, names=both, items="rows", otherwise=otherwise)
        ids = [list(map(str, side.places)) for side in (a, b)]
    for rows, keep in zip((a, b), splits.disjoint_names(*ids), strict=True):
        yield rows.take(np.flatnonzero(keep))._replace(source=f"Half of {rows.source}")


def _pair_up(a: Rows, b: Rows) -> tuple[Rows, Rows]:
    """Matches rows by id if both tables have ids, and otherwise in order."""
    both = f"{a.source} and {b.source}"
    if a.all_ids and b.all_ids:
        for side in (a, b):
            counts = collections.Counter(side.all_ids)
            if repeated := [name for name, count in counts.items() if count > 1]:
                raise InputError(
                    f"{side.source} repeats the id {listing(repeated)}. Give each pair its own id."
                )
        rows_a, rows_b = ({name: row for row, name in enumerate(side.ids)} for side in (a, b))
        shared = [name for name in rows_a if name in rows_b]
        if not shared:
            raise InputError(
                f"{both} share no id ({a.ids[0]!r}, {b.ids[0]!r}, ...). Give each pair one id, "
                "or remove the ids to pair the rows in order."
            )
        a = a.take(np.array([rows_a[name] for name in shared]))
        b = b.take(np.array([rows_b[name] for name in shared]))
    splits.check_paired(a.values, b.values, names=both, items="rows", otherwise="give both ids")
    return a, b


def _anchors(
    sides: tuple[Rows, Rows], domains: tuple[Domain, Domain], native: bool
) -> tuple[Anchors, list[str]]:
    """Also returns the notes on them."""
    given, notes = len(sides[0].values), []
    kept = splits.evenly_spaced(given, _MAX_ANCHORS)
    is_sound = np.ones(len(kept), bool)
    for rows, domain in zip((side.take(kept) for side in sides), domains, strict=True):
        # A few anchors do not show what is usual, so they are judged among training rows.
        usual = domain.train[np.arange(min(len(domain.train), 2000))]
        wild = outliers.find(np.concatenate([rows.values, usual]))
        wild = outliers.Wild(*(part[wild.rows < len(kept)] for part in wild))
        outcome = "Such anchors were left out" if native else "Correct them or remove their rows"
        notes.append(_describe_wild(rows, wild, getattr(domain.format, "columns", ()), outcome))
        is_sound[wild.rows] = not native
    if not len(kept := kept[is_sound]):
        raise InputError(f"No anchor is left. Correct them. {' '.join(filter(None, notes))}")
    count = f"{len(kept):,}{f' of {given:,}' if len(kept) < given else ''}"
    order = "by id" if all(side.all_ids for side in sides) else "in order"
    note = f"Anchors: {count} known pair{'s' * (given > 1)}, matched {order}."
    return Anchors(sides[0].values[kept], sides[1].values[kept]), [note, *notes]


def _describe_overlap(anchors: Anchors, pairs: Pairs | None) -> str:
    if pairs is None:
        return ""
    known = {row.tobytes() for row in np.c_[anchors.a, anchors.b].astype(np.float32)}
    scored = np.c_[pairs.inputs, pairs.targets].astype(np.float32)
    if not (count := sum(row.tobytes() in known for row in scored)):
        return ""
    return (
        f"The anchors include {count:,} of the {len(scored):,} true pairs, which flatters the "
        "score on them. Score other pairs than the anchors."
    )


def _generated(name: str, options: TableOptions) -> Loaded:
    """A built-in task: small tables whose linear symmetries are known."""
    a, b, inputs, targets = synthetic.ROWS[name].draw(_GENERATED_ROWS)
    task, _ = load_sides(Sources(a, b), options)
    count = synthetic.ROWS[name].symmetries
    note = f"Generated rows. Affine maps that preserve A's law, with the identity: {count}."
    return Task(name, task.a, task.b, (note,)), Pairs(inputs, targets)


TASKS = {name: functools.partial(_generated, name) for name in synthetic.ROWS}
