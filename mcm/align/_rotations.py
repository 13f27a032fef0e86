"""Finds rotations that carry one point cloud onto another, with no pairs.

Many starts are refined by alternating nearest neighbours and Procrustes, on the leading axes
first. Both clouds should have their most telling axes first.
"""

import itertools
import operator
from typing import NamedTuple

import numpy as np
from scipy import stats

from mcm.evaluation import distances
from mcm.theory.discrepancy import squared_distances

_LEADING_AXES = 5
_ADDED_AXES = 3
_FLIPPED_AXES = 16
_RANDOM_STARTS = 96
_FINALISTS = 8
_COARSE_ROWS = 400
_cost = operator.attrgetter("cost")


class _Fit(NamedTuple):
    rotation: np.ndarray
    cost: float


def between(x: np.ndarray, y: np.ndarray, generator: np.random.Generator) -> list[np.ndarray]:
    """The best few unlike orthogonal matrices R for which `x @ R` lies over `y`, best first."""
    leading = min(x.shape[1], _LEADING_AXES)
    starts = [np.diag(signs) for signs in itertools.product((1.0, -1.0), repeat=leading)]
    if leading > 1:  # axes of nearly equal spread are mixed, not only flipped
        starts += list(stats.ortho_group.rvs(leading, _RANDOM_STARTS, random_state=generator))
    few_x, few_y = x[:_COARSE_ROWS, :leading], y[:_COARSE_ROWS, :leading]
    coarse = sorted((_refine(few_x, few_y, start, rounds=12) for start in starts), key=_cost)
    outputs = [few_x @ fit.rotation for fit in coarse]
    finalists = distances.distinct(outputs, unit=distances.typical_distance(few_y))[:_FINALISTS]
    best, *others = sorted((_extend(x, y, coarse[index]) for index in finalists), key=_cost)
    return [fit.rotation for fit in (_flip_while_better(x, y, best), *others)]


def _extend(x: np.ndarray, y: np.ndarray, fit: _Fit) -> _Fit:
    """Brings in the remaining axes a few at a time, each placed by the matches so far."""
    for axes in [*range(len(fit.rotation), x.shape[1], _ADDED_AXES), x.shape[1]]:
        fit = _refine(x[:, :axes], y[:, :axes], fit.rotation, rounds=15)
    return fit


def _flip_while_better(x: np.ndarray, y: np.ndarray, fit: _Fit) -> _Fit:
    """Refinement cannot undo a wrong reflection, so each leading axis is tried the other way."""
    for _ in range(3):
        before = fit.cost
        for axis in range(min(x.shape[1], _FLIPPED_AXES)):
            flipped = fit.rotation.copy()
            flipped[axis] *= -1
            fit = min(fit, _refine(x, y, flipped, rounds=20), key=_cost)
        if fit.cost > 0.98 * before:
            break
    return fit


def _refine(x: np.ndarray, y: np.ndarray, rotation: np.ndarray, *, rounds: int) -> _Fit:
    """The given rotation may cover only the leading axes; the result covers all."""
    x, y, cost = x.astype(np.float32), y.astype(np.float32), np.inf
    for _ in range(rounds):
        known = len(rotation)
        gaps = squared_distances(x[:, :known] @ rotation.astype(np.float32), y[:, :known])
        # Matching in both directions stops one cloud from settling on a corner of the other.
        matches = x.T @ y[gaps.argmin(1)] / len(x) + x[gaps.argmin(0)].T @ y / len(y)
        left, _, right = np.linalg.svd(matches)
        rotation, previous, cost = left @ right, cost, gaps.min(1).mean() + gaps.min(0).mean()
        if abs(previous - cost) < 1e-3 * cost:
            break
    return _Fit(rotation, float(cost))
