"""When two mappings count as one (Definition 8). It works on arrays, so on any network."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, spatial

from mcm.errors import InputError
from mcm.theory import _checks
from mcm.theory.substitutes import energy_distance

_Item = TypeVar("_Item")
_EXHAUSTIVE_WIDTH = 4


def layerwise_distance(
    f: Sequence[ArrayLike],
    g: Sequence[ArrayLike],
    *,
    discrepancy: Callable[[np.ndarray, np.ndarray], float] = energy_distance,
) -> float:
    """max_i disc(F[W_i, ..., W_1] D, F[V_i, ..., V_1] D), with the gauge fixed (Definition 8).

    `f` and `g` list each network's pre-activations on the same inputs, outputs last. Networks of
    different depths are infinitely far apart.

    The definition allows any gauge, and so could shrink hidden layers until they agree. Here each
    hidden unit is scaled to a root mean square of 1, and only the order of units is free. Every
    order is tried up to 4 units; above that, the result is an upper bound.
    """
    if not all(isinstance(each, Sequence) and len(each) for each in (f, g)):
        raise InputError("Give a list of arrays for each network: its layers, the outputs last.")
    if len(f) != len(g):
        return np.inf
    *hidden, outputs = (_paired(u, v) for u, v in zip(f, g, strict=True))
    gaps = [discrepancy(*outputs)]
    for layer in hidden:
        u, v = map(_unit_scale, layer)
        gaps.append(min(discrepancy(u, v[:, list(order)]) for order in _orders(u, v)))
    return float(max(gaps))


def pointwise_distance(f: ArrayLike, g: ArrayLike) -> float:
    """R_D[f, g] = E |f(x) - g(x)| per coordinate, from outputs on the same inputs.

    Definition 8 compares distributions, so it cannot tell the toy's x_1 from 1 - x_1. This can.
    """
    f, g = _paired(f, g)
    return float(np.abs(f - g).mean())


def closeness_matrix(
    items: Sequence[_Item], *, distance: Callable[[_Item, _Item], float], epsilon: float
) -> np.ndarray:
    """Whether distance <= epsilon, for each pair: the relation that `covering_number` takes."""
    epsilon, close = _checks.positive("epsilon", epsilon), np.eye(len(items), dtype=bool)
    for i, j in itertools.combinations(range(len(items)), 2):
        if np.isnan(gap := distance(items[i], items[j])):
            raise InputError(f"The distance of items {i} and {j} is NaN. Leave out diverged ones.")
        close[i, j] = close[j, i] = gap <= epsilon
    return close


def _paired(f: ArrayLike, g: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    f, g = _checks.samples(f, g)
    if len(f) != len(g):
        raise InputError(f"Got {len(f)} and {len(g)} items. Run both mappings on the same inputs.")
    return f, g


def _unit_scale(layer: np.ndarray) -> np.ndarray:
    scales = np.sqrt(np.square(layer).mean(0))
    return layer / np.where(scales > 0, scales, 1)


def _orders(u: np.ndarray, v: np.ndarray) -> Iterable[Iterable[int]]:
    if u.shape[1] <= _EXHAUSTIVE_WIDTH:
        return itertools.permutations(range(u.shape[1]))
    # Match units by their values, which undoes any change of gauge, and by their distributions.
    pairs = [(u, v), (np.sort(u, 0), np.sort(v, 0))]
    costs = (spatial.distance.cdist(a.T, b.T, "cityblock") for a, b in pairs)
    return [optimize.linear_sum_assignment(cost)[1] for cost in costs]
