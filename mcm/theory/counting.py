"""When two mappings count as one (Definition 8), and how many there are (Definition 9, Theorem 1).

It works on arrays, so on any network.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, spatial
from scipy.sparse import csgraph

from mcm.errors import InputError
from mcm.theory import _checks
from mcm.theory.discrepancy import energy_distance

_Item = TypeVar("_Item")
_EXHAUSTIVE_WIDTH = 4


class Cover(NamedTuple):
    """A partition into classes of mutually close items.

    Attributes:
        number: How many classes there are.
        classes: The items' indices, largest class first.
        exact: Whether `number` is proved least. If not, it is an upper bound.
    """

    number: int
    classes: list[list[int]]
    exact: bool


class _Dpms(NamedTuple):
    depth: int
    discrepancy: float


def covering_number(close: ArrayLike, *, max_steps: int = 20_000) -> Cover:
    """The fewest classes such that any two items of a class are close (Eq. 31).

    Closeness is not transitive, so this is a minimum clique cover, which is NP-hard. Each
    connected component gets a greedy cover, then up to `max_steps` steps of branch and bound.
    """
    close, max_steps = _relation(close), _checks.integer("max_steps", max_steps, least=0)
    count, labels = csgraph.connected_components(close, directed=False)
    classes, exact = [], True
    for label in range(count):
        items = np.flatnonzero(labels == label)
        assigned, proved = _search(close[np.ix_(items, items)], max_steps)
        classes += [items[assigned == index].tolist() for index in range(assigned.max() + 1)]
        exact &= proved
    return Cover(len(classes), sorted(classes, key=lambda each: (-len(each), each)), exact)


def counting_conditions(*, depth: int, epsilon0: float, epsilon1: float, epsilon2: float) -> _Dpms:
    """Checks Theorem 1's tolerances, and gives its DPMs' `depth` and `discrepancy` (Eq. 32).

    Take the mappings of minimal `depth` and discrepancy within epsilon0, up to epsilon1-closeness.
    If epsilon0 < epsilon1 / 4 and epsilon2 < epsilon1 - 4 epsilon0, they are no more numerous than
    either domain's DPMs of twice that depth and a discrepancy just over 2 epsilon0, up to
    epsilon2-closeness. The informal statement in Eq. 8 claims more than the paper proves.
    """
    depth = _checks.integer("depth", depth, least=0)
    for index, epsilon in enumerate([epsilon0, epsilon1, epsilon2]):
        _checks.positive(f"epsilon{index}", epsilon)
    if epsilon0 >= epsilon1 / 4:
        raise InputError(
            f"Theorem 1 needs epsilon0 < epsilon1 / 4. Raise epsilon1 above {4 * epsilon0:g}."
        )
    if epsilon2 >= (limit := epsilon1 - 4 * epsilon0):
        raise InputError(
            f"Theorem 1 needs epsilon2 < epsilon1 - 4 epsilon0. Lower epsilon2 below {limit:g}."
        )
    return _Dpms(2 * depth, 2 * epsilon0)


def _search(close: np.ndarray, max_steps: int) -> tuple[np.ndarray, bool]:
    """Each item's class, and whether the search finished. Its first descent is the greedy cover."""
    size = len(close)
    best, fewest = np.arange(size), size + 1
    # A state is each item's class or -1, and for each class the items close to all its members.
    stack = [(np.full(size, -1), np.empty((0, size), dtype=bool))]
    steps_left, neighbours = size + 1 + max_steps, close.sum(1)
    while stack:
        assigned, fits = stack.pop()
        if len(fits) >= fewest:
            continue
        if not steps_left:
            return best, False
        steps_left -= 1
        if not len(waiting := np.flatnonzero(assigned < 0)):
            best, fewest = assigned, len(fits)
            continue
        # The item with the fewest options goes first, as in DSATUR colouring.
        item = waiting[np.lexsort((neighbours[waiting], fits.sum(0)[waiting]))[0]]
        for index in [len(fits), *np.flatnonzero(fits[:, item])[::-1]]:
            placed = assigned.copy()
            narrowed = np.vstack([fits, close[item]]) if index == len(fits) else fits.copy()
            placed[item] = index
            narrowed[index] &= close[item]
            stack.append((placed, narrowed))
    return best, True


def _relation(close: ArrayLike) -> np.ndarray:
    close = np.asarray(close)
    if close.dtype != bool or close.ndim != 2 or close.shape[0] != close.shape[1]:
        raise InputError(
            f"close is a {close.dtype} array of shape {close.shape}. Give a square boolean "
            "matrix, such as distances <= epsilon."
        )
    if (close != close.T).any():
        raise InputError("close is not symmetric. Give close & close.T, or a symmetric distance.")
    if not close.diagonal().all():
        raise InputError("An item is not close to itself. Set the diagonal of close to True.")
    return close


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
