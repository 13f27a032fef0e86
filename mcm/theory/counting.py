"""Counting mappings up to closeness (Definition 9), and what Theorem 1 compares that count with."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csgraph

from mcm.errors import InputError
from mcm.theory import _checks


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
