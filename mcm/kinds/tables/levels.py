"""What one column's name and distinct values show, before it is compared with the other side's."""

import re
from typing import NamedTuple

import numpy as np

from mcm.kinds.tables import names

MOST_LEVELS = 12  # of a code that no name vouches for

_HEAP_SHARE, _HEAP_RATIO = 0.05, 5  # of the rows, and times the count of any other value
_FEWEST_OTHERS, _MOST_MARKS = 8, 3  # distinct values that a mark stands out from, and at one end
_CLEAR_GAP = 0.25  # widths of a column, which suffice for a mark at or below 0 of a positive one
_ID_DIGITS, _DATE_DIGITS, _ID_NEIGHBOURS = 5, 8, 15
_LONGEST = 1e20  # of whole numbers that can be ids
_SAMPLED_CELLS, _FEWEST_SAMPLED = 2**23, 2000
_USUAL_MARK = re.compile(r"0|-[1-9]|-?(9[9.]*[6-9]|7[7.]+|8[8.]+|3276[78])|255|65535|.*e\+[2-9]\d")
_CALENDAR_WORDS = {"year", "month", "day", "weekday", "hour"}
_COUNTING_WORDS = {"per", "n", "count", "total"}
_LABEL_WORDS = {
    *("id", "code", "mrn", "chart", "barcode", "accession", "serial", "date"),
    *("zip", "zipcode", "postcode", "fips", "region", "county", "station"),
    *("label", "class", "category", "type", "group", "cluster", "cohort", "batch", "plate"),
    *("site", "hospital", "clinic", "ward", "patient", "subject", "donor", "participant"),
}


class Column(NamedTuple):
    """Its distinct values in rising order, and how many rows have each."""

    name: str
    levels: np.ndarray
    counts: np.ndarray

    @property
    def is_whole(self) -> bool:
        return bool(((self.levels == self.levels.round()) & (abs(self.levels) < _LONGEST)).all())

    @property
    def is_labelled(self) -> bool:
        """Whether it holds whole numbers under a name like site, zip_code or Order No."""
        words = names.words(self.name)
        if not (words and self.is_whole) or _COUNTING_WORDS & set(words):
            return False
        if len(words) == 1:
            return words[0] in _LABEL_WORDS | _CALENDAR_WORDS
        if words[-1] in ("num", "number"):  # A cell number is a count.
            return words[-2] in _LABEL_WORDS
        return words[-1] in {*_LABEL_WORDS, "no", "nr"}

    @property
    def may_be_ids(self) -> bool:
        if not self.is_whole or len(self.levels) <= MOST_LEVELS:
            return False
        # Measurements are equal half as often as they differ by one. Ids avoid each other, or
        # recur with every visit.
        repeats = self.counts.sum() - len(self.levels)
        neighbours = np.count_nonzero(np.diff(self.levels) == 1)
        if self.is_labelled or neighbours >= max(_ID_NEIGHBOURS, 10 * repeats):
            return True
        shortest, longest = (len(f"{level:.0f}") for level in self.levels[[0, -1]])
        is_rounded = np.mean(self.levels % 10 == 0) > 1 / 3  # as prices are
        if self.levels[0] <= 0 or is_rounded or not shortest == longest >= _ID_DIGITS:
            return False
        return bool(
            not repeats or repeats > 2 * neighbours + _ID_NEIGHBOURS or longest >= _DATE_DIGITS
        )

    def share_outside(self, other: "Column") -> float:
        """Of the rows without the commonest value, which in a sparse column would hide the rest."""
        outside = self.counts[~np.isin(self.levels, other.levels)].sum()
        return float(outside / max(self.counts.sum() - self.counts.max(), 1))

    def without(self, values: list[float]) -> "Column":
        kept = ~np.isin(self.levels, values)
        return Column(self.name, self.levels[kept], self.counts[kept])

    def far_values(self, end: int) -> tuple[list[float], float]:
        """The repeated values that stand apart at the `end` 0 or -1, and by how many widths."""
        levels, counts = (each[:: 1 if end == 0 else -1] for each in (self.levels, self.counts))
        best: tuple[list[float], float] = [], 0.0
        for count in range(1, min(_MOST_MARKS, len(levels) - _FEWEST_OTHERS) + 1):
            far = levels[:count].tolist()
            if counts[:count].sum() >= counts.sum() / 2:
                continue
            if count > 1 and not all(map(is_usual_mark, far)):
                break
            gap = self.without(far).gap_to(far[-1])
            # One row alone may be a slip, unless a positive column has a mark such as 0 there.
            is_lone_mark = gap > 1 and far[-1] <= 0 < levels[count] and is_usual_mark(far[-1])
            if gap and (counts[:count].max() > 1 or is_lone_mark):
                best = far, gap
        return best

    def gap_to(self, value: float) -> float:
        """By how many of the column's widths a value lies outside it, or 0 if not clearly."""
        if len(self.levels) < _FEWEST_OTHERS or self.levels[0] <= value <= self.levels[-1]:
            return 0
        edge = self.levels[0 if value < self.levels[0] else -1]
        low, high = np.quantile(
            self.levels, (0.05, 0.95), weights=self.counts, method="inverted_cdf"
        )
        # A long tail has gaps too, and so the column's own reach counts as well.
        gap = float(abs(value - edge) / max(high - low, abs(edge - (low + high) / 2)))
        is_impossible = value <= 0 <= edge and is_usual_mark(value)
        return gap if gap > (_CLEAR_GAP if is_impossible else 1) else 0

    def heaps(self) -> set[float]:
        """A value far more common than any other, as no rounded reading is."""
        if len(self.levels) < 2:
            return set(self.levels.tolist())
        second, top = np.argsort(self.counts)[-2:]
        is_at_end = top in (0, len(self.levels) - 1)  # Few rows there still show a limit.
        is_common = is_at_end or self.counts[top] >= _HEAP_SHARE * self.counts.sum()
        rival = self.counts[second]
        if self.levels[top] == 0:  # It often means "none", and need only outdo its neighbours.
            rival = np.pad(self.counts, 1)[[top, top + 2]].max()
        stands_out = self.counts[top] >= _HEAP_RATIO * rival
        return {float(self.levels[top])} if is_common and stands_out else set()

    @property
    def zeros(self) -> int:
        """How many rows are 0, if none is lower."""
        return int(self.counts[0]) if len(self.levels) and self.levels[0] == 0 else 0


def is_usual_mark(value: float) -> bool:
    """Whether people write a missing value so: 0, -1, 99, 998, 65535 and the like."""
    return bool(_USUAL_MARK.fullmatch(f"{value:zg}"))


def columns_of(values: np.ndarray, headings: tuple[str, ...]) -> list[Column]:
    """From a sample of the rows, if they are many."""
    count, width = values.shape
    size = min(count, max(_SAMPLED_CELLS // width, _FEWEST_SAMPLED))
    sample = values[np.random.default_rng(0).choice(count, size, replace=False)]
    return [
        Column(name, *np.unique(cells, return_counts=True))
        for name, cells in zip(headings or ("",) * width, sample.T, strict=True)
    ]
