"""Finds wild cells: slips, and sentinels such as -999, which lie far beyond a column's own tail."""

import functools
from typing import NamedTuple

import numpy as np

_MAX_SHARE = 0.03  # of a column's cells; more are taken for a part of its distribution
_MIN_JUMP, _SURE_JUMP = 4.0, 1000.0  # ratios of one distance to the next
_TAIL = 50  # values below a jump that show how heavy the tail is
_FALSE_ALARMS = 0.03  # in a table whose every column has a power law's tail
_CELLS_AT_ONCE = 2**21


class Wild(NamedTuple):
    """Each wild cell's row and column, in reading order, and its column's median."""

    rows: np.ndarray
    columns: np.ndarray
    medians: np.ndarray


def find(values: np.ndarray) -> Wild:
    """Looks for a jump among each column's largest distances from its median."""
    count, width = values.shape
    top = int(np.ceil(_MAX_SHARE * count))
    depth = min(top + _TAIL + 1, count // 3)
    medians, limits = np.empty(width), np.full(width, np.inf)
    step = max(1, _CELLS_AT_ONCE // count)
    for start in range(0, width, step):
        ordered = values[:, start : start + step].T.copy()
        ordered.sort()
        middle = medians[start : start + step] = ordered[:, count // 2]
        ends = np.abs(np.c_[ordered[:, :depth], ordered[:, -depth:]] - middle[:, None])
        distances = np.sort(ends)[:, : -depth - 1 : -1]
        below = distances[:, 1 : top + 1]
        jumps = (distances[:, :top] / _MIN_JUMP >= below) & (below > 0)
        for column, rank in np.argwhere(jumps):  # The lowest jump that passes comes last.
            if _breaks_the_tail(distances[column], rank, width):
                limits[start + column] = distances[column, rank]
    suspects = np.flatnonzero(limits < np.inf)
    rows, places = np.nonzero(np.abs(values[:, suspects] - medians[suspects]) >= limits[suspects])
    return Wild(rows, suspects[places], medians[suspects[places]])


def shared_groups(
    wild: Wild, values: np.ndarray, others: np.ndarray, twins: dict[int, int]
) -> np.ndarray:
    """Which wild cells form a rare group that the other side has too, and so are data.

    `twins` are the other side's columns, by this side's.
    """
    is_shared = np.zeros(len(wild.rows), bool)
    cells = values[wild.rows, wild.columns]
    signs = np.sign(cells - wild.medians)
    has_any = functools.cache(lambda: _has_far_group(others) or _has_far_group(-others))
    for column, sign in set(zip(wild.columns.tolist(), signs.tolist(), strict=True)):
        group = (wild.columns == column) & (signs == sign)
        if len(np.unique(cells[group])) < 2:  # one slip, or one code for a missing value
            continue
        twin = others[:, [twins[column]]] if column in twins else None
        is_shared[group] = has_any() if twin is None else _has_far_group(sign * twin)
    return is_shared


def is_far_above(values: np.ndarray) -> np.ndarray:
    """Which cells lie far above the bulk of their columns."""
    low, middle, high = np.quantile(values, (0.05, 0.5, 0.95), axis=0)
    return values > middle + _MIN_JUMP * np.maximum(high - middle, middle - low)


def _has_far_group(values: np.ndarray) -> bool:
    is_far = is_far_above(values)
    columns = np.flatnonzero(is_far.sum(axis=0) >= 2)
    return any(np.ptp(values[is_far[:, at], at]) > 0 for at in columns)


def _breaks_the_tail(distances: np.ndarray, rank: int, width: int) -> bool:
    """Whether the jump after `rank`, in descending distances, is too large for the tail below it.

    In a power law's tail, the logarithm of the largest value over the next is exponential, with the
    mean that Hill's estimator gives. Lighter tails make smaller jumps.
    """
    tail = distances[rank + 1 : rank + 2 + _TAIL]
    logs = np.log(tail[tail > 0])
    jump, size = np.log(distances[rank]) - logs[0], len(logs) - 1
    if jump > np.log(_SURE_JUMP) or not size:
        return bool(jump > np.log(_SURE_JUMP))
    # Ties, as among counts, make a tail look lighter than it is.
    heaviness = max(np.mean(logs[:-1] - logs[-1]), 0.5 * np.mean(logs[:-1] == logs[1:]))
    chance = size * ((width / _FALSE_ALARMS) ** (1 / size) - 1)
    repeats = 2 if rank and distances[rank - 1] == distances[rank] else 1  # as a sentinel does
    return bool(repeats * jump > chance * heaviness)
