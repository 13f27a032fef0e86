"""Finds what every row of a table satisfies, so that a mapping's outputs can satisfy it too."""

from typing import Any

import numpy as np

from mcm.io.table import rows_per_chunk

_ROUNDING = 0.05  # the most that a row's length or sum may differ from the usual one, as a share
_NEAR, _HEAPED = 0.2, 0.07  # of the median, and of the rows: an even density puts 0.1 so near to 0
_EDGE_ROWS, _SAMPLE = 8, 2000
_BEYOND_CHANCE = 0.1  # their spread, over what independent columns would give


def find(values: np.ndarray, skipped: np.ndarray | None = None) -> dict[str, Any]:
    """Returns those fields of `TableFormat`. The rows `skipped` need not keep a length or a sum."""
    low, high = values.min(axis=0), values.max(axis=0)
    varies, rows = low < high, np.delete(np.arange(len(values)), [] if skipped is None else skipped)
    total = _constant_norm(values, rows, varies, 1) if (low[varies] >= 0).all() else 0.0
    is_bounded = low >= 0
    if not total:  # A sum needs the bound in every column.
        is_bounded &= _heaps_against_zero(values[:: 1 + len(values) // _SAMPLE])
    return {
        "constant": tuple(np.flatnonzero(~varies).tolist()),
        "non_negative": tuple(np.flatnonzero(is_bounded).tolist()),
        "row_sum": total,
        "row_length": 0.0 if total else _constant_norm(values, rows, varies, 2),
    }


def _heaps_against_zero(values: np.ndarray) -> np.ndarray:
    """Whether each column stops short at 0, as counts do, and does not thin out above it.

    Temperatures that were all taken in summer have no negative value either.
    """
    lowest = np.sort(values, axis=0)[:_EDGE_ROWS]
    reaches_zero = lowest[0] <= lowest[-1] - lowest[0]
    near_zero = (values <= _NEAR * np.median(values, axis=0)).mean(axis=0)
    return reaches_zero & (near_zero >= _HEAPED)


def _constant_norm(values: np.ndarray, rows: np.ndarray, varies: np.ndarray, power: int) -> float:
    """The norm that the rows share but for rounding, over the columns that vary, or else 0."""
    if len(rows) < 2:
        return 0.0
    step = rows_per_chunk(values.shape[1])
    with np.errstate(all="ignore"):
        sums = np.concatenate(
            [values[at : at + step] ** power @ varies for at in range(0, len(values), step)]
        )[rows]
        # A large offset alone makes the norms alike, so they must also be more so than by chance.
        chance = (values[rows[:: 1 + len(rows) // 500]] ** power).var(axis=0) @ varies
        norms = sums ** (1 / power)
        usual = float(np.median(norms))
        is_alike = np.abs(norms - usual).max() <= _ROUNDING * usual
        if not (is_alike and sums.var() < _BEYOND_CHANCE**2 * chance):
            return 0.0
    rounded = float(f"{usual:.2g}")
    return rounded if abs(rounded - usual) <= max(norms.std(), 1e-6 * usual) else usual
