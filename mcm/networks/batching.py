"""Runs a compiled function over any number of items."""

from collections.abc import Callable

import jax
import numpy as np


def in_fixed_calls(
    function: Callable[..., jax.Array], *arrays: np.ndarray, size: int
) -> np.ndarray:
    """Calls `function` on `size` rows of each array at a time, so that it compiles once."""
    count = len(arrays[0])
    calls = (
        function(*(_padded(array[start : start + size], size) for array in arrays))
        for start in range(0, max(count, 1), size)
    )
    latest = next(calls)
    outputs = np.empty((count, *latest.shape[1:]), latest.dtype)
    for start in range(0, count, size):
        # The next call starts before this one's result is waited for.
        current, latest = latest, next(calls, latest)
        outputs[start : start + size] = np.asarray(current)[: count - start]
    return outputs


def _padded(rows: np.ndarray, size: int) -> np.ndarray:
    rows = np.asarray(rows, np.float32)
    if len(rows) == size:
        return rows
    return np.concatenate([rows, np.zeros((size - len(rows), *rows.shape[1:]), np.float32)])
