"""A bound on the generalisation gap that holds for a whole Lipschitz class. It replaces Theorem 2.

Round f at the centres of the K cells to multiples of L / k. The result is within L / k of f, and
moves by -1, 0 or 1 multiple along each edge of a spanning tree of cells. So there are at most

    N = (floor(2 B k / L) + 2) 3^(K - 1)

results, and Hoeffding's inequality with a union bound covers them all.
"""

import math
from collections.abc import Callable

import numpy as np

from mcm.errors import InputError
from mcm.theory import _checks
from mcm.theory.cells import Invariance, log_covering_number

_ByResolution = Callable[[int], float]


def gap_bound(
    *,
    n: int,
    d: int,
    m: int,
    invariant: Invariance,
    lipschitz: float = 1.0,
    bound: float = 1.0,
    failure_probability: float = 0.05,
    resolution: int | None = None,
) -> float:
    """R(f) - R_m(f) <= 2 L / k + sqrt((log N + log(1 / eta)) / (2 m)), by default at the best k.

    With probability 1 - eta over m independent samples, it holds at once for every scalar f on
    [0, 1]^(n x d) with |f| <= B that is L-Lipschitz in the sup norm. The loss must lie in [0, 1]
    and be 1-Lipschitz in f's value, so a result above 1 says nothing.

    Args:
        invariant: True if f ignores the order of rows, and False if not. "sorted" is for a
            Lipschitz function of sorted rows, which for d > 1 can jump as the unsorted ones move.
        lipschitz: L, fixed before seeing the samples.
        bound: B, likewise.
        failure_probability: eta.
        resolution: k. The best does not depend on the samples, so choosing it costs nothing.
    """
    log_cost = _log_cost(n, d, invariant, lipschitz, bound, failure_probability)
    log_gap = _log_gap(m, lipschitz, log_cost)
    with np.errstate(over="ignore"):
        return float(np.exp(log_gap(_minimise(log_gap) if resolution is None else resolution)))


def best_resolution(
    *,
    n: int,
    d: int,
    m: int,
    invariant: Invariance,
    lipschitz: float = 1.0,
    bound: float = 1.0,
    failure_probability: float = 0.05,
) -> int:
    """The number of cells an axis that `gap_bound` uses by default."""
    log_cost = _log_cost(n, d, invariant, lipschitz, bound, failure_probability)
    return _minimise(_log_gap(m, lipschitz, log_cost))


def log_samples_needed(
    *,
    n: int,
    d: int,
    gap: float,
    invariant: Invariance,
    lipschitz: float = 1.0,
    bound: float = 1.0,
    failure_probability: float = 0.05,
) -> float:
    """The natural logarithm of the m at which `gap_bound` falls to `gap`.

    m = min over k > 2 L / gap of (log N + log(1 / eta)) / (2 (gap - 2 L / k)^2).
    """
    log_cost = _log_cost(n, d, invariant, lipschitz, bound, failure_probability)
    coarsest = 2 * float(lipschitz) / _checks.positive("gap", gap)
    if coarsest > 1e300:
        raise InputError("lipschitz / gap is too large for a float. Give a larger gap.")

    def log_samples(k: int) -> float:
        slack = 1 - coarsest / k
        return log_cost(k) - 2 * (math.log(gap) + math.log(slack)) if slack > 0 else math.inf

    return log_samples(_minimise(log_samples, start=math.floor(coarsest) + 1))


def _log_cost(
    n: int, d: int, invariant: Invariance, lipschitz: float, bound: float, eta: float
) -> _ByResolution:
    """k -> log((log N + log(1 / eta)) / 2). Even log N overflows a float at n = 1,000."""
    lipschitz, bound = _checks.positive("lipschitz", lipschitz), _checks.positive("bound", bound)
    eta = _checks.positive("failure_probability", eta, below=1)

    def log_cost(k: int) -> float:
        log_cells = log_covering_number(n=n, d=d, resolution=k, invariant=invariant)
        rest = math.log(np.floor(2 * bound * k / lipschitz) + 2) - math.log(eta)
        per_cell = -math.expm1(-log_cells) * math.log(3) + rest * math.exp(-log_cells)
        return log_cells + math.log(per_cell / 2)

    return log_cost


def _log_gap(m: int, lipschitz: float, log_cost: _ByResolution) -> _ByResolution:
    log_m, log_rounding = math.log(_checks.integer("m", m)), math.log(2 * lipschitz)
    return lambda k: float(np.logaddexp((log_cost(k) - log_m) / 2, log_rounding - math.log(k)))


def _minimise(objective: _ByResolution, start: int = 1) -> int:
    """The best k >= start, for an objective that falls and then rises. Any k gives a true bound."""
    k = start
    while objective(2 * k) < objective(k):
        k *= 2
    low, high = max(k // 2, start), 2 * k
    while (third := (high - low) // 3) > 8:
        if objective(low + third) < objective(high - third):
            high -= third
        else:
            low += third
    return min(range(low, high + 1), key=objective)
