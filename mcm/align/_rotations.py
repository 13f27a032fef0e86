"""Finds rotations that carry one point cloud onto another, with no pairs.

Many starts are refined by alternating nearest neighbours and Procrustes, on the leading axes
first. Both clouds should have their most telling axes first.
"""

import itertools
import operator
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from mcm import cancellation
from mcm.align import _axes, _offloading
from mcm.evaluation import distances
from mcm.theory.discrepancy import squared_distances

_LEADING_AXES = 5
_ADDED_AXES = 3
_FLIPPED_AXES = 16
_RANDOM_STARTS = 96
_FINALISTS = 8
_COARSE_ROWS, _SOURCE_ROUNDS = 400, 50
_HOPELESS = 1.3  # times the best cost so far
_cost = operator.attrgetter("cost")


class _Fit(NamedTuple):
    rotation: np.ndarray
    cost: float


def between(x: np.ndarray, y: np.ndarray, generator: np.random.Generator) -> list[np.ndarray]:
    """The best few unlike orthogonal matrices R for which `x @ R` lies over `y`, best first."""
    leading = min(x.shape[1], _LEADING_AXES)
    starts = [np.diag(signs) for signs in itertools.product((1.0, -1.0), repeat=leading)]
    if leading > 1:  # axes of nearly equal spread are mixed, not only flipped
        count = min(4 * leading**2, _RANDOM_STARTS)
        starts += list(stats.ortho_group.rvs(leading, count, random_state=generator))
    few_x, few_y = x[:_COARSE_ROWS, :leading], y[:_COARSE_ROWS, :leading]
    coarse = sorted((_refine(few_x, few_y, start, rounds=12) for start in starts), key=_cost)
    outputs = [few_x @ fit.rotation for fit in coarse]
    finalists = distances.distinct(outputs, unit=distances.typical_distance(few_y))[:_FINALISTS]
    best, *others = _extend(x, y, [coarse[index] for index in finalists])
    return [fit.rotation for fit in (_flip_while_better(x, y, best), *others)]


def by_sources(x: np.ndarray, y: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The rotation between two whitened clouds that pairs their most skewed directions.

    Where the rows mix independent sources, those directions are the sources. Their quantiles tell
    them apart far more finely than nearest neighbours can.
    """
    turns, quantiles = [], []
    for rows in (x, y):
        turn = _axes.polar(generator.normal(size=(rows.shape[1],) * 2))
        for _ in range(_SOURCE_ROUNDS):  # FastICA, with the third moment as its contrast
            turn = _axes.polar(rows.T @ np.square(rows @ turn))
        turns.append(turn)
        quantiles.append(np.quantile(rows @ turn, np.linspace(0.005, 0.995, 100), axis=0).T)
    ours, theirs = optimize.linear_sum_assignment(squared_distances(*quantiles))
    return turns[0][:, ours] @ turns[1][:, theirs].T


def refined(x: np.ndarray, y: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    return _refine(x, y, rotation, rounds=30, tolerance=1e-4).rotation


def _extend(x: np.ndarray, y: np.ndarray, fits: list[_Fit]) -> list[_Fit]:
    """Brings in the remaining axes a few at a time, each placed by the matches so far."""
    axes = len(fits[0].rotation)
    while True:
        fits = [_refine(x[:, :axes], y[:, :axes], fit.rotation, rounds=15) for fit in fits]
        fits.sort(key=_cost)
        if axes == x.shape[1]:
            return fits
        if axes > 2 * _LEADING_AXES:
            fits = [fit for fit in fits if fit.cost <= _HOPELESS * fits[0].cost]
        axes = min(axes + max(_ADDED_AXES, axes // 3), x.shape[1])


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


def _refine(
    x: np.ndarray, y: np.ndarray, rotation: np.ndarray, *, rounds: int, tolerance: float = 1e-3
) -> _Fit:
    """The given rotation may cover only the leading axes; the result covers all."""
    x, y, cost = x.astype(np.float32), y.astype(np.float32), np.inf
    for _ in range(rounds):
        cancellation.check()
        known = len(rotation)
        u, v = x[:, :known] @ rotation.astype(np.float32), y[:, :known]
        # Matching in both directions stops one cloud from settling on a corner of the other.
        ahead, back = _nearest(u, v), _nearest(v, u)
        rotation, previous = _axes.polar(x.T @ y[ahead] / len(x) + x[back].T @ y / len(y)), cost
        cost = np.square(u - v[ahead]).sum() / len(x) + np.square(v - u[back]).sum() / len(y)
        if abs(previous - cost) < tolerance * cost:
            break
    return _Fit(rotation, float(cost))


def _nearest(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row of x, the number of its nearest in y. One product gives all the scores."""
    ones, halves = np.ones((len(x), 1), x.dtype), np.square(y).sum(1, keepdims=True) / 2
    return _best_product(np.hstack([x, ones]), np.hstack([y, -halves]))


@_offloading.over_pairs
def _best_product(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x @ y.T).argmax(1)
