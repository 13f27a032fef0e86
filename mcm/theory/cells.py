"""Covering numbers of [0, 1]^(n x d) in the sup norm, with and without the order of rows."""

import math
from typing import Literal

import numpy as np

from mcm.errors import InputError
from mcm.theory import _checks

Invariance = bool | Literal["sorted"]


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
