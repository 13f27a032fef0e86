"""disc(D_1, D_2) = sup |R_1[c, c'] - R_2[c, c']| over pairs of critics (Eq. 3), without training.

The paper's critics can be scaled at will, which makes that supremum 0 or infinite. So each
estimator bounds either the critics or the loss.

The energy distance, the MMD and the sliced Wasserstein distance are stable substitutes, not the
paper's definition. Each is exact for the samples themselves: 0 for a sample against itself, and a
little above 0 for two samples of one distribution.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import distance

from mcm.theory import _checks

_CLASSIFIER_ITEMS = 1000
_BLOCK = 512


def linear_discrepancy(x: ArrayLike, y: ArrayLike) -> float:
    """4 |E xx' - E yy'|_2: exact for critics w . x with |w| <= 1, under the squared loss.

    Two such critics differ by any u with |u| <= 2, and their risk is u' E[xx'] u. So it sees
    second moments only, and cannot tell x from -x.
    """
    x, y = _checks.samples(x, y)
    return 4 * float(np.abs(np.linalg.eigvalsh(x.T @ x / len(x) - y.T @ y / len(y))).max())


def classifier_discrepancy(x: ArrayLike, y: ArrayLike) -> float:
    """|1 - 2 * error| of a kernel classifier, fitted on half of each sample and tested on the rest.

    It estimates the discrepancy under the 0-1 loss from below, taking c' = 0, and saturates at 1.
    It uses the first 1,000 items of each sample at most, which must be in random order.
    """
    x, y = _checks.samples(x, y, least=2)
    half = min(len(x), len(y), _CLASSIFIER_ITEMS) // 2
    fitted = np.concatenate([x[:half], y[:half]])
    tested = np.concatenate([x[half : 2 * half], y[half : 2 * half]])
    labels = np.repeat([1.0, -1.0], half)
    gaps = squared_distances(fitted, fitted)
    bandwidth = max(float(np.median(gaps)) / 2, 1e-12)
    weights = np.linalg.solve(np.exp(-gaps / bandwidth) + np.eye(2 * half), labels)
    guesses = np.exp(-squared_distances(tested, fitted) / bandwidth) @ weights > 0
    return abs(1 - 2 * float(np.mean(guesses != (labels > 0))))


def squared_distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Between each row of x and each row of y."""
    return np.square(x).sum(1)[:, None] + np.square(y).sum(1) - 2 * x @ y.T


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
