"""Distances between N x D samples as wholes, and between two mappings' outputs item by item."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize

from mcm import cancellation
from mcm.search import Limits
from mcm.theory.discrepancy import squared_distances

DISTINCT = Limits.distinct
_TRANSPORT_GROUP = 400


def frechet(x: np.ndarray, y: np.ndarray) -> float:
    """The squared Wasserstein-2 distance of Gaussians with the samples' means and covariances."""
    means = np.square(x.mean(0) - y.mean(0)).sum()
    # With C = R'R, the trace of sqrt(C_x C_y) is the nuclear norm of R_x R_y'. Unlike a matrix
    # square root, that stays exact when a covariance is singular.
    root_x, root_y = _covariance_root(x), _covariance_root(y)
    shared = np.linalg.norm(root_x @ root_y.T, "nuc")
    return max(0.0, float(means + np.square(root_x).sum() + np.square(root_y).sum() - 2 * shared))


def transport(x: np.ndarray, y: np.ndarray) -> float:
    """The cost of optimally matching x to y, less the cost of matching each to more of itself.

    It sees the shape of a distribution, which `frechet` does not. The subtraction centres it on
    zero for equal distributions, so it can be slightly negative, and stops it from rewarding a
    sample that has shrunk towards its mean.
    """
    size = min(len(x) // 2, len(y) // 2, _TRANSPORT_GROUP)
    generator, estimates = np.random.default_rng(0), []
    for _ in range(4):
        x1, x2 = generator.permutation(x)[: 2 * size].reshape(2, size, -1)
        y1, y2 = generator.permutation(y)[: 2 * size].reshape(2, size, -1)
        between = matching_cost(x1, y1) + matching_cost(x2, y2)
        estimates.append((between - matching_cost(x1, x2) - matching_cost(y1, y2)) / 2)
    return float(np.mean(estimates))


def _covariance_root(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1), "r"))


def matching_cost(x: np.ndarray, y: np.ndarray) -> float:
    """The mean squared distance under the best one-to-one matching of x to y."""
    cancellation.check()
    costs = squared_distances(x, y)
    # This changes no square problem's solution, but can find it five times sooner.
    reduced = costs - costs.min(0) if len(x) == len(y) else costs
    return float(costs[optimize.linear_sum_assignment(reduced)].mean())


def by_item(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mean absolute difference between each item of x and the same item of y."""
    mean: Any = np.nanmean if x.ndim == 3 else np.mean  # sets may be padded with NaN
    return mean(np.abs(x - y).reshape(len(x), -1), axis=1)


def typical_distance(items: np.ndarray) -> float:
    """That between two unrelated items: the unit of disagreement and of change."""
    shuffled = np.random.default_rng(0).permutation(items)
    return max(float(by_item(shuffled[1:], shuffled[:-1]).mean()), 1e-12)


def typical_by_column(items: np.ndarray) -> np.ndarray:
    """The same for each column or channel alone. One that never varies counts for nothing."""
    shuffled = np.random.default_rng(0).permutation(items)
    found = np.nanmean(np.abs(np.diff(shuffled, axis=0)).reshape(-1, items.shape[-1]), 0)
    return np.where(found > 0, found, np.finfo(np.float32).max)


def to_others(outputs: Sequence[np.ndarray]) -> np.ndarray:
    """For each mapping and input, the mean distance to the other mappings' outputs."""
    return np.sum([[by_item(x, y) for y in outputs] for x in outputs], 1) / (len(outputs) - 1)


def distinct(outputs: Sequence[np.ndarray], *, unit: float) -> list[int]:
    """The index of each mapping that differs from all the earlier ones listed."""
    kept: list[int] = []
    for index, output in enumerate(outputs):
        if all(by_item(output, outputs[k]).mean() > DISTINCT * unit for k in kept):
            kept.append(index)
    return kept
