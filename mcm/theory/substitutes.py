"""Stable substitutes for the discrepancy. None of them is the paper's definition.

Each is the exact value for the samples themselves: 0 for a sample against itself, and a little
above 0 for two samples of one distribution.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import distance

from mcm.theory import _checks

_BLOCK = 512


def energy_distance(x: ArrayLike, y: ArrayLike) -> float:
    """2 E|x - y| - E|x - x'| - E|y - y'|, in the Euclidean norm."""
    return _squared_mmd(np.negative, *_checks.samples(x, y))


def mmd(x: ArrayLike, y: ArrayLike, *, bandwidth: float | None = None) -> float:
    """The maximum mean discrepancy for the kernel exp(-|x - y|^2 / (2 bandwidth^2)).

    The default bandwidth is the median distance between distinct points of both samples. Fix it
    to compare values across samples.
    """
    x, y = _checks.samples(x, y)
    if bandwidth is None:
        gaps = distance.pdist(np.concatenate([each[:: 1 + len(each) // _BLOCK] for each in (x, y)]))
        bandwidth = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
    scale = _checks.positive("bandwidth", bandwidth)
    return float(np.sqrt(_squared_mmd(lambda gaps: np.exp(-np.square(gaps / scale) / 2), x, y)))


def sliced_wasserstein(x: ArrayLike, y: ArrayLike, *, directions: int = 64, seed: int = 0) -> float:
    """The mean Wasserstein-1 distance between projections on random directions.

    In one dimension it is the Wasserstein-1 distance itself.
    """
    x, y = _checks.samples(x, y)
    generator = np.random.default_rng(_checks.integer("seed", seed, least=0))
    axes = generator.normal(size=(x.shape[1], _checks.integer("directions", directions)))
    axes /= np.linalg.norm(axes, axis=0)
    # Both quantile functions are constant between these levels, in units of 1 / (len(x) len(y)).
    levels = np.union1d(np.arange(len(x) + 1) * len(y), np.arange(len(y) + 1) * len(x))
    gaps = np.sort(x @ axes, 0)[levels[:-1] // len(y)] - np.sort(y @ axes, 0)[levels[:-1] // len(x)]
    return float(np.average(np.abs(gaps).mean(1), weights=np.diff(levels)))


def _squared_mmd(kernel: Callable[[np.ndarray], np.ndarray], x: np.ndarray, y: np.ndarray) -> float:
    def mean(u: np.ndarray, v: np.ndarray) -> float:
        blocks = (u[start : start + _BLOCK] for start in range(0, len(u), _BLOCK))
        return sum(kernel(distance.cdist(block, v)).sum() for block in blocks) / (len(u) * len(v))

    return max(0.0, float(mean(x, x) + mean(y, y) - 2 * mean(x, y)))
