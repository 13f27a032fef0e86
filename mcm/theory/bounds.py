"""Generalisation bounds for functions of sets of n points in [0, 1]^d.

The *gap* is a model's test loss less its training loss, after m training samples. Logarithms are
natural, and every function works for n as large as 1,000.

The functions named `printed_` give the paper's statements as printed, in natural logarithms and
with p = nd. They are here for comparison and certify nothing: the paper gives no values for its
constants, which default to 1, and Theorem 2 is false for a network chosen from the samples.

>>> import math
>>> from mcm.theory import bounds
>>> print(round(bounds.gap_bound(n=8, d=1, m=10_000, invariant=True), 4))
0.5656
>>> print(round(bounds.gap_bound(n=8, d=1, m=10_000, invariant=False), 4))
1.1194
>>> print(bounds.exact_covering_number(n=3, d=1, resolution=10, invariant="sorted"))
220
>>> log_m = bounds.log_samples_needed(n=1000, d=3, gap=0.1, invariant=True)
>>> print(f"10^{log_m / math.log(10):.0f} samples")
10^1426 samples
>>> print(bounds.lipschitz_bound([[[1, -2], [3, 0.5]], [[0.5], [-1]]]))
6.0
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcm.errors import InputError
from mcm.theory import _checks

__all__ = [
    "best_resolution",
    "exact_covering_number",
    "gap_bound",
    "lipschitz_bound",
    "log_covering_number",
    "log_samples_needed",
    "printed_lemma1",
    "printed_theorem2",
    "printed_theorem3",
    "printed_theorem4",
]
Invariance = bool | Literal["sorted"]
_ByResolution = Callable[[int], float]


def exact_covering_number(*, n: int, d: int, resolution: int, invariant: Invariance) -> int:
    """How many balls of radius epsilon cover the space, where k = ceil(1 / (2 epsilon)).

    That is the number of its grid cells, with k = `resolution` cells an axis. It replaces Lemma 1.

        invariant=False     the cube                            k^(nd)
        invariant="sorted"  the fundamental domain of Prop. 1   C(k + n - 1, n) k^(n(d - 1))
        invariant=True      the cube, up to the order of rows   C(k^d + n - 1, n)

    No fewer balls will do: the space holds as many points that are 1 / (k - 1) > 2 epsilon apart.
    """
    n, k, unordered, ordered = _axes(n, d, resolution, invariant)
    return math.comb(k**unordered + n - 1, n) * k ** (n * ordered)


def log_covering_number(*, n: int, d: int, resolution: int, invariant: Invariance) -> float:
    """The natural logarithm of `exact_covering_number`, without forming it."""
    n, k, unordered, ordered = _axes(n, d, resolution, invariant)
    # C(q + n - 1, n) = q^n prod_{i < n} (1 + i / q) / (1 + i). As a difference of lgammas it
    # would cancel to nothing once q is large.
    i = np.arange(n)
    saving = np.log1p(i) - np.log1p(i * math.exp(-unordered * math.log(k)))
    return n * (unordered + ordered) * math.log(k) - float(saving.sum())


def _axes(n: int, d: int, resolution: int, invariant: Invariance) -> tuple[int, int, int, int]:
    """n, k, and how many of a row's coordinates form a multiset over rows, and how many a list."""
    n, d = _checks.integer("n", n), _checks.integer("d", d)
    if invariant not in (False, True, "sorted"):
        raise InputError(f"invariant is {invariant!r}. Give True, False or 'sorted'.")
    unordered = {False: 0, "sorted": 1, True: d}[invariant]
    return n, _checks.integer("resolution", resolution), unordered, d - unordered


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

    Round f at the centres of the K cells to multiples of L / k. The result is within L / k of f,
    and moves by -1, 0 or 1 multiple along each edge of a spanning tree of cells. That leaves up to

        N = (floor(2 B k / L) + 2) 3^(K - 1)

    results, and Hoeffding's inequality with a union bound covers them all.

    For a loss in [-1, 1], double the root. To use a trained network's L rigorously, round it up to
    2^j with j >= 0, and divide eta by (j + 1)(j + 2); those shares sum to eta. Clipping the output
    enforces B.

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


def lipschitz_bound(
    layers: Sequence[ArrayLike | tuple[ArrayLike, ArrayLike]], *, n: int | None = None
) -> float:
    """The product of the layers' gains in the sup norm, each its largest absolute column sum.

    Biases play no part. What lies between the layers must be 1-Lipschitz: ReLU, tanh, mean or max
    pooling, or sorting each column, but not GELU, sum pooling or normalisation.

    It is often far above the true constant. Include any scaling of the inputs as a layer, and leave
    out the matrices of `sorting.relu_weights`: a sort's constant is 1, and their product is vast.

    Args:
        layers: In order of application, each a matrix W that acts as `x @ W`, like a Flax kernel,
            or a pair (own, shared) for the Deep Sets layer `X @ own + mean(X) @ shared`.
        n: The most rows that a set can have, which tightens the bound for pairs. By default it
            holds for sets of any size.
    """
    share = 0.0 if n is None else 1 / _checks.integer("n", n)
    reaches = [_reach(f"layers[{index}]", layer, share) for index, layer in enumerate(layers)]
    if not reaches:
        raise InputError("layers is empty. Give the network's weight matrices.")
    for index, (before, after) in enumerate(itertools.pairwise(reaches)):
        # A multiple is what flattening a set's rows gives.
        if after.shape[0] % before.shape[1]:
            raise InputError(
                f"layers[{index}] has {before.shape[1]} outputs, and the next {after.shape[0]} "
                "inputs. Give matrices of inputs x outputs, in order of application."
            )
    return math.prod(float(reach.sum(0).max()) for reach in reaches)


def _reach(name: str, layer: ArrayLike | tuple[ArrayLike, ArrayLike], share: float) -> np.ndarray:
    """The most that a unit change in each input channel can move each output channel."""
    weights = _checks.array(name, layer)
    if weights.size and weights.ndim == 2:
        return np.abs(weights)
    if weights.size and weights.ndim == 3 and len(weights) == 2:
        own, shared = weights
        # A row acts on itself directly and through its share of the mean.
        return np.abs(own + share * shared) + (1 - share) * np.abs(shared)
    raise InputError(
        f"{name} has shape {weights.shape}. Give a matrix or a pair (own, shared), and no biases."
    )


class _Theorem2(NamedTuple):
    log_gap: float
    log_i1: float
    log_i2: float
    probability: float


class _Theorem4(NamedTuple):
    log_layers: float
    log_weights: float


def printed_lemma1(*, n: int, d: int, epsilon: float, c: float = 1.0) -> float:
    """log(C / (n! epsilon^p)), the claimed bound on the fundamental domain's covering number.

    At a fixed epsilon it fails for every C once n is large enough.
    """
    n, d = _checks.integer("n", n), _checks.integer("d", d)
    epsilon, c = _checks.positive("epsilon", epsilon), _checks.positive("c", c)
    return math.log(c) - math.lgamma(n + 1) - n * d * math.log(epsilon)


def printed_theorem2(
    *,
    n: int,
    d: int,
    m: int,
    epsilon: float,
    lipschitz: float = 1.0,
    bound: float = 1.0,
    c1: float = 1.0,
    c2: float = 1.0,
) -> _Theorem2:
    """The claimed gap I_1 + I_2, as `log_gap`, `log_i1`, `log_i2` and `probability`.

        I_1 = sqrt(2 c_1 / (n! m epsilon^p))
        I_2 = sqrt((2 log(2 c_2 B / epsilon) + 2 log(1 / (2 epsilon))) / m)
        probability = max(1 - 2 L epsilon, 0)

    For networks without invariance (Remark 1), give n = 1 and d = p.
    """
    log_m = math.log(_checks.integer("m", m))
    log_cells = printed_lemma1(n=n, d=d, epsilon=epsilon, c=_checks.positive("c1", c1))
    log_i1 = (math.log(2) + log_cells - log_m) / 2
    scale = _checks.positive("c2", c2) * _checks.positive("bound", bound)
    if (logarithms := 2 * math.log(scale) - 4 * math.log(epsilon)) <= 0:
        raise InputError(f"I_2 is not positive. Give an epsilon below {math.sqrt(scale):g}.")
    log_i2 = (math.log(logarithms) - log_m) / 2
    probability = max(0.0, 1 - 2 * _checks.positive("lipschitz", lipschitz) * epsilon)
    return _Theorem2(float(np.logaddexp(log_i1, log_i2)), log_i1, log_i2, probability)


def printed_theorem3(*, n: int, d: int, delta: float, bound: float = 1.0, c: float = 1.0) -> float:
    """log(c / (n! delta^p) + log(2 c B / delta)), the claimed bound on log log N.

    N covers the invariant L-Lipschitz networks at radius 2 L delta. The second logarithm is needed
    because log N itself overflows.
    """
    span = 2 * _checks.positive("c", c) * _checks.positive("bound", bound)
    delta = _checks.positive("delta", delta, below=span)
    main = printed_lemma1(n=n, d=d, epsilon=delta, c=c)
    return float(np.logaddexp(main, math.log(math.log(span / delta))))


def printed_theorem4(*, n: int, d: int, epsilon: float, alpha: float) -> _Theorem4:
    """The size claimed to approximate an invariant alpha-Holder function to within epsilon.

    Up to constants, it is log(1 / epsilon) layers and epsilon^(-p / alpha) log(1 / epsilon)
    non-zero weights, returned as `log_layers` and `log_weights`. Invariance gains nothing here.
    """
    p = _checks.integer("n", n) * _checks.integer("d", d)
    layers = -math.log(_checks.positive("epsilon", epsilon, below=1))
    log_layers = math.log(layers)
    return _Theorem4(log_layers, p / _checks.positive("alpha", alpha) * layers + log_layers)
