"""Finds the numbers in two tables that measure nothing, and so must be neither fitted nor moved.

A *code* is a whole column, such as sex as 0 and 1. A *mark* is one value far from the rest of its
column, such as -999 for a missing one. A *heap* is a value among the rest that many rows of both
sides have, such as 0 for a marker that was not detected. A *placeholder* is a row of zeros.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from mcm.io.options import flag
from mcm.kinds.tables import names
from mcm.kinds.tables.format import WIDE, Mark, column_name
from mcm.kinds.tables.names import DoubtfulColumnsError

_MOST_LEVELS = 12  # of a code
_UNSHARED = 0.05  # of a side's rows, that may have a level which the other side lacks
_HEAP_SHARE, _HEAP_RATIO = 0.05, 5  # of the rows, and times the count of a value beside it
_FEWEST_OTHERS = 8  # distinct values, beside which one can stand out as a mark
_FAR = 10  # widths of a column, beyond which a mark needs no name to confirm it
_ID_DIGITS, _ID_NEIGHBOURS = 5, 15
_LONGEST, _EXACT = 1e20, 2**53  # whole numbers that can be ids, and that a float holds
_CHANCE = 1e-3  # that a table has a row of zeros by accident
_SAMPLED_CELLS, _FEWEST_SAMPLED = 2**23, 2000
_LABEL_WORDS = {
    *("id", "code", "mrn", "barcode", "accession", "serial", "zip", "zipcode", "postcode"),
    *("label", "class", "category", "type", "group", "cluster", "cohort"),
    *("batch", "plate", "lot", "site", "patient", "subject", "donor", "participant"),
}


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


class _Column(NamedTuple):
    """Its distinct values in rising order, and how many rows have each."""

    name: str
    levels: np.ndarray
    counts: np.ndarray

    @property
    def is_whole(self) -> bool:
        return bool(((self.levels == self.levels.round()) & (abs(self.levels) < _LONGEST)).all())

    def share_outside(self, other: "_Column") -> float:
        return float(self.counts[~np.isin(self.levels, other.levels)].sum() / self.counts.sum())


def find(
    a: Side, b: Side, *, asks_about_ids: bool, anchors: Sequence[np.ndarray] = ()
) -> tuple[Unmeasured, Unmeasured]:
    """Stops with a question where a column may or may not be a measurement."""
    ours, theirs = _columns(a), _columns(b)
    pairing = names.pair_columns(a, b)
    named = names.match_names(a.columns, b.columns) if pairing.by_name else {}
    are_counts = _are_counts(ours) and _are_counts(theirs)
    codes: list[tuple[int, int]] = []
    marks: tuple[list[Mark], list[Mark]] = [], []
    heaps: tuple[list[tuple[int, float]], list[tuple[int, float]]] = [], []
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
            _check_two_levels(x, y, column_name(a.columns, i), x.name or i + 1)
        found = _marks(x, y, is_named=j in named)
        for own, other in found:
            marks[0].append(Mark(i, own, j, other))
            marks[1].append(Mark(j, other, i, own))
        heap = None if found else _shared_heap(x, y)
        if heap is not None:
            heaps[0].append((i, heap))
            heaps[1].append((j, heap))
    forward = Unmeasured(tuple(codes), tuple(marks[0]), tuple(heaps[0]))
    backward = Unmeasured(tuple((j, i) for i, j in codes), tuple(marks[1]), tuple(heaps[1]))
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
    more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
    return ", ".join(column_name(columns, at) for at in places[:5]) + more


def _columns(side: Side) -> list[_Column]:
    count, width = side.values.shape
    size = min(count, max(_SAMPLED_CELLS // width, _FEWEST_SAMPLED))
    sample = side.values[np.random.default_rng(0).choice(count, size, replace=False)]
    headings = side.columns or ("",) * width
    return [
        _Column(name, *np.unique(cells, return_counts=True))
        for name, cells in zip(headings, sample.T, strict=True)
    ]


def _are_counts(columns: Sequence[_Column]) -> bool:
    """Genes' counts and pixels: a column with few values is only a faint one among its like."""
    is_graded = max(len(column.levels) for column in columns) > _MOST_LEVELS
    is_whole = all(column.is_whole for column in columns)
    binary = sum(len(column.levels) == 2 for column in columns)
    return len(columns) >= WIDE and is_whole and is_graded and binary < len(columns) / 2


def _are_codes(x: _Column, y: _Column, *, is_named: bool) -> bool:
    if is_named and _is_labelled(x) and _is_labelled(y):
        return bool(max(x.levels[-1], y.levels[-1]) < _EXACT)
    fewest, most = sorted((len(x.levels), len(y.levels)))
    if is_named and fewest == 1:  # One value shows nothing of how the sides are related.
        return True
    if most > _MOST_LEVELS:
        return False
    unshared = sorted((x.share_outside(y), y.share_outside(x)))
    return unshared[0] == 0 if fewest == 1 else unshared[1] <= _UNSHARED


def _is_labelled(column: _Column) -> bool:
    words = names.words(column.name)
    words = words[:-1] if words[-1:] in (["no"], ["nr"], ["num"], ["number"]) else words
    return bool(words) and words[-1] in _LABEL_WORDS and column.is_whole


def _check_two_levels(x: _Column, y: _Column, described: str, name: object) -> None:
    """No unpaired data can say which of two codes stands for which."""
    if len(x.levels) == len(y.levels) == 2:
        ours, theirs = (" and ".join(f"{level:g}" for level in each.levels) for each in (x, y))
        raise DoubtfulColumnsError(
            f"In {described}, A has only {ours}, and B only {theirs}. If those are codes, recode "
            f"one table, or keep A's with {flag('codes', name)}. If they are measurements, set "
            f"{flag('measured', name)}."
        )


def _marks(x: _Column, y: _Column, *, is_named: bool) -> list[tuple[float, float]]:
    """Each mark of A, with what stands for it in B: B's own at that end, or else the same."""
    found = []
    for end in (0, -1):
        gaps = [_gap_of_mark(column, end) for column in (x, y)]
        if min(gaps) > 1:
            found.append((float(x.levels[end]), float(y.levels[end])))
        elif max(gaps) > (1 if is_named else _FAR):
            value = float((x if gaps[0] > gaps[1] else y).levels[end])
            other = y if gaps[0] > gaps[1] else x
            # The other side may measure where this one has its mark.
            inner = other.levels[other.levels != value]
            if len(inner) and not inner[0] < value < inner[-1]:
                found.append((value, value))
    return found


def _gap_of_mark(column: _Column, end: int) -> float:
    """How many widths of the rest lie between them and a repeated value at one end, or else 0."""
    count = column.counts[end]
    if len(column.levels) <= _FEWEST_OTHERS or not 2 <= count < column.counts.sum() / 2:
        return 0
    rest, counts = np.delete(column.levels, end), np.delete(column.counts, end)
    low, high = np.quantile(rest, (0.05, 0.95), weights=counts, method="inverted_cdf")
    # A long tail has gaps too, and so the rest's own reach counts as well.
    width = max(high - low, abs(rest[end] - (low + high) / 2))
    return float(abs(column.levels[end] - rest[end]) / width)


def _shared_heap(x: _Column, y: _Column) -> float | None:
    shared = _heaps(x) & _heaps(y)
    return min(shared, key=abs) if shared else None


def _heaps(column: _Column) -> set[float]:
    """Values that are far more common than those beside them, and a common 0 with none below."""
    beside = np.pad(column.counts, 1)
    is_common = column.counts >= max(_HEAP_SHARE * column.counts.sum(), 3)
    stands_out = column.counts >= _HEAP_RATIO * np.maximum(beside[:-2], beside[2:])
    stands_out[0] |= column.levels[0] == 0
    return set(column.levels[is_common & stands_out].tolist())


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


def _check_ids(side: Side, columns: dict[int, _Column]) -> None:
    suspects = [at for at, column in columns.items() if _may_be_ids(column)]
    if not suspects or len(suspects) > side.shape[0] / 2:  # Ids are a small part of a table.
        return
    listed = ",".join(side.columns[at] if side.columns else str(at + 1) for at in suspects)
    raise DoubtfulColumnsError(
        f"In {side.source}, the whole numbers in {_listed(suspects, side.columns)} look like ids "
        f"or dates. To carry them through unchanged, set {flag('ignore_columns', listed)}. If they "
        f"are measurements, set {flag('measured', listed)}."
    )


def _may_be_ids(column: _Column) -> bool:
    if not column.is_whole or len(column.levels) <= _MOST_LEVELS:
        return False
    repeats = column.counts.sum() - len(column.levels)
    # Measurements are equal half as often as they differ by one. Ids are not.
    neighbours = np.count_nonzero(np.diff(column.levels) == 1)
    avoid_each_other = neighbours >= max(_ID_NEIGHBOURS, 10 * repeats)
    shortest, longest = (len(f"{level:.0f}") for level in column.levels[[0, -1]])
    have_one_length = column.levels[0] > 0 and shortest == longest >= _ID_DIGITS
    return bool(avoid_each_other or (have_one_length and not repeats) or _is_labelled(column))
