"""Sets of unequal size in one N x n x D array, in which rows of NaN follow each set's own.

NaN survives encoding, decoding and indexing, so the array carries its mask wherever it goes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np


def pad(sets: Sequence[np.ndarray], rows: int = 0) -> np.ndarray:
    """Stacks one or more n_i x D sets, in `rows` rows or as many as the largest needs."""
    dtype = np.result_type(np.float32, *{each.dtype for each in sets})
    padded = np.full((len(sets), max(rows, *map(len, sets)), sets[0].shape[1]), np.nan, dtype)
    for into, each in zip(padded, sets, strict=True):
        into[: len(each)] = each
    return padded


def mask(sets: np.ndarray) -> np.ndarray:
    """N x n, and true for real rows."""
    return ~np.isnan(sets[..., 0])


def is_padded(items: Any) -> bool:
    """False for items of any other kind."""
    return isinstance(items, np.ndarray) and items.ndim == 3 and not mask(items[:, -1]).all()


def unpadded(items: np.ndarray) -> Any:
    """Items as users hold them: a list of sets where there is padding, and otherwise the array."""
    if not is_padded(items):
        return items
    return [each[real] for each, real in zip(items, mask(items), strict=True)]


def subsample(rows: np.ndarray, size: int, *, seed: int) -> np.ndarray:
    """At most `size` rows of one set, at random. Sets of one size lose the same rows to a seed."""
    if len(rows) <= size:
        return rows
    return rows[np.random.default_rng(seed).choice(len(rows), size, replace=False)]


def cut(sets: np.ndarray, rows: int) -> np.ndarray:
    """Subsamples the sets that have more than `rows` rows."""
    if sets.shape[1] <= rows:
        return sets
    return pad([subsample(each, rows, seed=at) for at, each in enumerate(unpadded(sets))])


def sizes_before_zeros(sets: Any) -> Any:
    """Each set's number of rows, less the rows of zeros that end it. Works on JAX arrays too."""
    places = sets.__array_namespace__().arange(1, sets.shape[1] + 1)
    return ((sets != 0).any(2) * places[None]).max(1)
