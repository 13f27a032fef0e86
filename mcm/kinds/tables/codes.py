"""Finds the numbers in two tables that measure nothing, and so must be neither fitted nor moved.

A *code* is a whole column, such as sex as 0 and 1. A *mark* is one value far from the rest of its
column, such as -999 for a missing one. A *heap* is a value among the rest that many rows of both
sides have, such as 0 for a marker that was not detected. A *placeholder* is a row of zeros.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from mcm.io.options import flag
from mcm.io.table import listing
from mcm.kinds.tables import names
from mcm.kinds.tables.format import WIDE, Mark, column_name
from mcm.kinds.tables.levels import MOST_LEVELS, Column, columns_of, is_usual_mark
from mcm.kinds.tables.names import DoubtfulColumnsError

_UNSHARED = 0.05  # of a side's rows, that may have a level which the other side lacks
_FAR = 10  # widths of a column, beyond which a mark needs no name to confirm it
_FEWEST_ZEROS, _NAMED = 3, 20
_EXACT = 2**53  # below which a float holds every whole number
_CHANCE = 1e-3  # that a table has a row of zeros by accident


class Unmeasured(NamedTuple):
    """One side's part. Columns count from 0.

    Attributes:
        codes: Each column of codes, with the other side's.
        heaps: Each column that has a heap, with its value.
    """

    codes: tuple[tuple[int, int], ...] = ()
    marks: tuple[Mark, ...] = ()
    heaps: tuple[tuple[int, float], ...] = ()


class Side(NamedTuple):
    """A table's rows and names, with the columns that the user called codes or measurements."""

    values: np.ndarray
    columns: tuple[str, ...]
    source: str
    codes: Collection[int] = ()
    measured: Collection[int] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]


def find(
    a: Side, b: Side, *, asks_about_ids: bool, anchors: Sequence[np.ndarray] = ()
) -> tuple[Unmeasured, Unmeasured]:
    """Stops with a question where a column may or may not be a measurement."""
    ours, theirs = columns_of(a.values, a.columns), columns_of(b.values, b.columns)
    pairing = names.pair_columns(a, b)
    named = names.match_names(a.columns, b.columns) if pairing.by_name else {}
    are_counts = _are_counts(ours) and _are_counts(theirs)
    codes, measured, doubts = [], [], {}
    for i, j in zip(pairing.source, pairing.target, strict=True):
        x, y = ours[i], theirs[j]
        if i in a.codes or j in b.codes:
            codes.append((i, j))
            continue
        if i in a.measured or j in b.measured:
            continue
        is_refuted = bool(anchors) and (anchors[0][:, i] != anchors[1][:, j]).any()
        if not (are_counts or is_refuted):
            if _are_codes(x, y, is_named=j in named):
                codes.append((i, j))
                continue
            if _may_be_codes(x, y, is_narrow=len(ours) < WIDE):
                doubts[i] = x, y
                continue
        measured.append((i, j))
    _check_doubts(a, doubts)
    found = {(i, j): _marks(ours[i], theirs[j], is_named=j in named) for i, j in measured}
    # A table that writes -999 in one column means the same by it in any other.
    usual = {mark for each in found.values() for mark in each if mark[0] and is_usual_mark(mark[0])}
    marks, heaps = [], []
    for (i, j), own in found.items():
        x, y = _without(ours[i], theirs[j], own)
        for value, other in sorted(usual):
            rest_x, rest_y = _without(x, y, [(value, other)])
            if value not in dict(own) and rest_x.gap_to(value) and rest_y.gap_to(other):
                own.append((value, other))
                x, y = rest_x, rest_y
        marks += [Mark(i, value, j, other) for value, other in own]
        heaps += [(i, j, value) for value in _shared_heap(x, y)]
    forward = Unmeasured(tuple(codes), tuple(marks), tuple((i, value) for i, _, value in heaps))
    backward = Unmeasured(
        tuple((j, i) for i, j in codes),
        tuple(Mark(j, other, i, own) for i, own, j, other in marks),
        tuple((j, value) for _, j, value in heaps),
    )
    for side, columns, found_here in ((a, ours, forward), (b, theirs, backward)):
        settled = {*dict(found_here.codes), *side.measured}
        _check_codes(side, dict(found_here.codes))
        if asks_about_ids and not are_counts:
            _check_ids(side, {at: each for at, each in enumerate(columns) if at not in settled})
    return forward, backward


def placeholders(values: np.ndarray) -> np.ndarray:
    """Which rows are all zeros, where the zeros in the other rows would never line up so."""
    is_empty = ~values.any(axis=1)
    if values.shape[1] < 2 or is_empty.all() or not is_empty.any():
        return np.zeros(len(values), bool)
    others = np.count_nonzero(~is_empty)
    zeros = others - np.count_nonzero(values, axis=0)
    expected = len(values) * np.prod((zeros + 1) / (others + 1))
    has_near_misses = np.count_nonzero(values, axis=1)[~is_empty].min() <= values.shape[1] / 2
    is_no_accident = expected < _CHANCE * is_empty.sum() and not has_near_misses
    return np.logical_and(is_empty, is_no_accident)


def describe(found: Unmeasured, columns: tuple[str, ...]) -> str:
    """The run's note on them, from A's side."""
    parts = []
    if found.codes:
        parts.append(f"the codes in {_listed([at for at, _ in found.codes], columns)}")
    by_value: dict[float, list[int]] = {}
    for at, value in (*found.heaps, *(mark[:2] for mark in found.marks)):
        by_value.setdefault(value, []).append(at)
    parts += [f"{value:g} in {_listed(at, columns)}" for value, at in list(by_value.items())[:3]]
    if not parts:
        return ""
    return (
        f"Not measurements, and so neither fitted nor moved: {'; '.join(parts)}. To have a column "
        f"mapped all the same, name it in {flag('measured', 'NAMES')}."
    )


def _listed(places: Sequence[int], columns: tuple[str, ...]) -> str:
    if not columns:
        return listing([f"column {at + 1}" for at in places], _NAMED).replace("'", "")
    return listing([columns[at] for at in places], _NAMED)


def _are_counts(columns: Sequence[Column]) -> bool:
    """Genes' counts and pixels: a column with few values is only a faint one among its like."""
    is_graded = max(len(column.levels) for column in columns) > MOST_LEVELS
    is_whole = all(column.is_whole for column in columns)
    binary = sum(len(column.levels) == 2 for column in columns)
    return len(columns) >= WIDE and is_whole and is_graded and binary < len(columns) / 2


def _are_codes(x: Column, y: Column, *, is_named: bool) -> bool:
    has_one_unit = is_named and not names.differ_in_unit(x.name, y.name)
    if has_one_unit and x.is_labelled and y.is_labelled:
        return bool(max(x.levels[-1], y.levels[-1]) < _EXACT)
    fewest, most = sorted((len(x.levels), len(y.levels)))
    if has_one_unit and fewest == 1:  # One value shows nothing of how the sides are related.
        return True
    unshared = sorted((x.share_outside(y), y.share_outside(x)))
    return most <= MOST_LEVELS and (unshared[0] == 0 or unshared[1] <= _UNSHARED)


def _may_be_codes(x: Column, y: Column, *, is_narrow: bool) -> bool:
    """No unpaired data can say which code stands for which, or what a constant does."""
    if len(y.levels) == 1:  # In a wide table, that is a dead unit or a blank pixel.
        return is_narrow
    most = max(len(x.levels), len(y.levels))
    are_levels = all(each.is_whole and np.median(each.counts) > 1 for each in (x, y))
    return most == 2 or (is_narrow and most <= MOST_LEVELS and are_levels)


def _marks(x: Column, y: Column, *, is_named: bool) -> list[tuple[float, float]]:
    """Each mark of A, with what stands for it in B: B's own at that end, or else the same."""
    found = []
    for end in (0, -1):
        (ours, our_gap), (theirs, their_gap) = x.far_values(end), y.far_values(end)
        if len(ours) == len(theirs) == 1:
            found.append((ours[0], theirs[0]))
        elif (ours and theirs) or max(our_gap, their_gap) > (0 if is_named else _FAR):
            for value in sorted({*ours, *theirs}):
                # One side may measure where the other has its mark.
                rests = (each.without([*ours, *theirs]).levels for each in (x, y))
                is_outside = all(len(rest) and not rest[0] < value < rest[-1] for rest in rests)
                if is_outside and is_usual_mark(value):
                    found.append((value, value))
    return found


def _without(x: Column, y: Column, marks: list[tuple[float, float]]) -> tuple[Column, Column]:
    return x.without([ours for ours, _ in marks]), y.without([theirs for _, theirs in marks])


def _shared_heap(x: Column, y: Column) -> list[float]:
    """A 0 that both sides stop at comes first, if either has it repeatedly."""
    fewest, most = sorted((x.zeros, y.zeros))
    return [0.0] if fewest and most >= _FEWEST_ZEROS else list(x.heaps() & y.heaps())


def _check_doubts(side: Side, doubts: dict[int, tuple[Column, Column]]) -> None:
    if not doubts:
        return
    at, columns = next(iter(doubts.items()))
    ours, theirs = (
        ", ".join(f"{level:g}" for level in each.levels)
        if len(each.levels) <= MOST_LEVELS
        else "many values"
        for each in columns
    )
    more = " Other columns are as doubtful." if len(doubts) > 1 else ""
    listed = _as_option(doubts, side.columns)
    raise DoubtfulColumnsError(
        f"In {column_name(side.columns, at)}, A has {ours} and B has {theirs}.{more} If those are "
        f"codes, recode one table, or keep A's with {flag('codes', listed)}. If they are "
        f"measurements, set {flag('measured', listed)}."
    )


def _as_option(places: Collection[int], columns: tuple[str, ...]) -> str:
    return ",".join(columns[at] if columns else str(at + 1) for at in places)


def _check_codes(side: Side, codes: Collection[int]) -> None:
    for at in side.codes:
        if at not in codes:
            name = side.columns[at] if side.columns else at + 1
            raise DoubtfulColumnsError(
                f"{side.source} has {column_name(side.columns, at)}, which the other table lacks. "
                f"Set {flag('ignore_columns', name)} in place of data.codes."
            )
    if len(codes) == side.shape[0]:
        raise DoubtfulColumnsError(
            f"Every column of {side.source} is constant or holds codes that both tables share, so "
            f"there is nothing to map. If they are measurements, set {flag('measured', 'all')}."
        )


def _check_ids(side: Side, columns: dict[int, Column]) -> None:
    suspects = [at for at, column in columns.items() if column.may_be_ids]
    if not suspects or len(suspects) > side.shape[0] / 2:  # Ids are a small part of a table.
        return
    listed = _as_option(suspects, side.columns)
    raise DoubtfulColumnsError(
        f"In {side.source}, the whole numbers in {_listed(suspects, side.columns)} look like ids "
        f"or dates. To carry them through unchanged, set {flag('ignore_columns', listed)}. If they "
        f"are measurements, set {flag('measured', listed)}."
    )
