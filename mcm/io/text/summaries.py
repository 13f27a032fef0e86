"""Refuses a row at either end of a table that sums up the others, such as their mean.

Some names can mean nothing else. Any other row is told by its values, as Max may be a person.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io.table import Chunk, joined

_ALWAYS_A_SUMMARY = re.compile(
    r"(grand |sub ?)?totals?|sum|mean|average|avg|median|st(d|d?\.? ?dev)\.?|standard deviation"
    r"|m(in|ax)imum|summe|gesamt|mittelwert|moyenne",
    re.I,
)
# Names that an item may have too, for the statistic that they would stand for.
_SHORT_NAMES = {
    "count": "n|count|anzahl",
    "minimum": r"min\.?",
    "maximum": r"max\.?",
    "standard deviation": r"s\.?d\.?",
    "standard error": r"s\.?e\.?(m\.?)?",
    "variance": r"var\.?|variance",
}
# Items often tie with an extreme or a median, and a column that counts rows ends in their count.
_NEED_NO_NAME = ("sum", "mean", "standard deviation")
_FIRST_ROWS, _LAST_ROWS = 3, 10  # where a summary is looked for
_HELD_CELLS = 2**17  # A longer table's median is that of its first rows.
_MIN_ITEMS = 5
_ROUNDING = 1e-3  # A summary may have been taken before the items were rounded.
# How seldom an item must agree so well with a statistic: in one column for that to be evidence,
# and in all of them for the row to be refused. Less is asked of a row with an unusual name.
_TELLING, _BY_CHANCE, _BY_CHANCE_IF_ODD = 0.05, 1e-4, 1e-3


class _Totals(NamedTuple):
    """What the statistics of each column need, and `held`, the first of the rows themselves."""

    size: np.ndarray
    sum: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray
    held: np.ndarray

    @classmethod
    def empty(cls, width: int) -> "_Totals":
        zero, infinite = np.zeros(width), np.full(width, np.inf)
        return cls(zero, zero, zero, infinite, -infinite, np.empty((0, width)))

    def plus(self, rows: np.ndarray) -> "_Totals":
        is_known = ~np.isnan(rows)
        known = np.where(is_known, rows, 0)
        room = max(_HELD_CELLS // (rows.shape[1] or 1), 100) - len(self.held)
        return _Totals(
            self.size + is_known.sum(0),
            self.sum + known.sum(0),
            self.squares + np.einsum("ij,ij->j", known, known),
            np.minimum(self.low, rows.min(0, where=is_known, initial=np.inf)),
            np.maximum(self.high, rows.max(0, where=is_known, initial=-np.inf)),
            np.concatenate([self.held, rows[:room]]) if room else self.held,
        )

    def statistics(self) -> dict[str, np.ndarray]:
        mean = self.sum / self.size
        variance = np.maximum(self.squares - self.size * mean**2, 0) / (self.size - 1)
        return {
            "sum": self.sum,
            "mean": mean,
            "median": np.median(self.held, axis=0),
            "count": self.size,
            "minimum": self.low,
            "maximum": self.high,
            "standard deviation": np.sqrt(variance),
            "standard error": np.sqrt(variance / self.size),
            "variance": variance,
        }


def without_summaries(chunks: Iterator[Chunk], source: str) -> Iterator[Chunk]:
    """Passes the chunks on, and then refuses a row at either end that sums up the others."""
    ends, middle = None, None
    for chunk in chunks:
        width = chunk.values.shape[1]
        rows = joined([ends, chunk], width) if ends else chunk
        places = np.arange(len(rows.values))
        ends = rows.take(np.union1d(places[:_FIRST_ROWS], places[-_LAST_ROWS:]))
        with np.errstate(all="ignore"):
            middle = (middle or _Totals.empty(width)).plus(rows.values[_FIRST_ROWS:-_LAST_ROWS])
        yield chunk
    if not ends or not middle:
        return
    with np.errstate(all="ignore"):
        found = next(_summaries(ends, middle), None)
    if found:
        at, statistic = found
        name = f" ({ends.ids[at]!r})" if ends.ids and ends.ids[at] else ""
        fix = "move it to the middle of the table" if statistic else "rename it"
        cause = f", as it holds their {statistic}" if statistic else ""
        raise InputError(
            f"{source}, row {ends.lines[at]}{name} looks like a summary of the other rows{cause}. "
            f"Delete it and any like it, or if it is an item, {fix}."
        )


def _summaries(ends: Chunk, middle: _Totals) -> Iterator[tuple[int, str]]:
    """The places of summaries among the `ends`, each with its statistic if its values told."""
    count = len(ends.values)
    names = [name.strip(": ") for name in ends.ids]
    yield from ((at, "") for at, name in enumerate(names) if _ALWAYS_A_SUMMARY.fullmatch(name))
    # Summaries come in a block of unknown length, and describe the rows outside it.
    blocks = [range(start, count) for start in range(max(count - _LAST_ROWS, 0), count)]
    blocks += [range(stop) for stop in range(1, min(_FIRST_ROWS, count) + 1)]
    units = _half_units(ends.values)
    for block in blocks:
        items = middle.plus(np.delete(ends.values, block, axis=0))
        if len(items.held) < 2:
            continue
        statistics = items.statistics()
        for at in block:
            name, is_odd = (names[at], _is_odd(names[at], names)) if names else ("", False)
            if statistic := _held_by(ends.values[at], units[at], name, is_odd, items, statistics):
                yield at, statistic


def _is_odd(name: str, names: list[str]) -> bool:
    """Empty among names, or a plain word among numbered ones."""
    pattern = r"\d" if name else "."
    usual = sum(bool(re.search(pattern, each)) for each in names)
    return not re.search(pattern, name) and 2 * usual > len(names)


def _half_units(values: np.ndarray) -> np.ndarray:
    """Half a unit of each value's last digit, which is how far rounding may have moved it."""
    units = np.zeros_like(values)
    for decimals in range(12, -1, -1):
        units[values.round(decimals) == values] = 0.5 / 10**decimals
    return units


def _held_by(
    row: np.ndarray,
    unit: np.ndarray,
    name: str,
    is_odd: bool,
    items: _Totals,
    statistics: dict[str, np.ndarray],
) -> str:
    """The statistic of the `items` that most cells of the `row` hold, unless that is chance."""
    deviation = np.maximum(statistics["standard deviation"], unit)
    for statistic, wanted in statistics.items():
        gap = abs(row - wanted)
        slack = _ROUNDING * {"mean": deviation, "sum": abs(row)}.get(statistic, 0)
        agrees = gap <= 1.001 * unit + slack
        if 2 * agrees.sum() <= len(row):
            continue
        if statistic in _SHORT_NAMES and re.fullmatch(_SHORT_NAMES[statistic], name, re.I):
            return statistic
        if is_odd and not name and agrees.all() and row.all():
            return statistic
        if len(items.held) < _MIN_ITEMS or not (is_odd or statistic in _NEED_NO_NAME):
            continue
        chances = _chances(row, np.maximum(gap, unit) / deviation, items)
        is_telling = (chances < _TELLING) & (row != 0)
        evidence = chances[agrees & is_telling]
        limit = _BY_CHANCE_IF_ODD if is_odd else _BY_CHANCE
        if 2 * len(evidence) > is_telling.sum() and evidence.prod() < limit:
            return statistic
    return ""


def _chances(row: np.ndarray, nearness: np.ndarray, items: _Totals) -> np.ndarray:
    """Roughly how often an item comes within `nearness` deviations of each cell of the `row`."""
    span = items.high - items.low
    is_far_out = (row > items.high + 2 * span) | (row < items.low - 2 * span)
    is_far_out &= (span > 0) & (len(items.held) > 2 * _MIN_ITEMS)
    ties = (items.held == row).sum(0)
    return np.maximum(np.where(is_far_out, nearness / 1000, nearness), (ties - 1) / len(items.held))
