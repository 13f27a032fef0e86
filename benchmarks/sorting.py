"""Times sorts of 4,096 sets: python -m benchmarks.sorting"""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mcm.networks import sorting

_SETS, _SIZES, _ROUNDS = 4096, (8, 16, 32, 64, 128), 15


def measure() -> dict[int, dict[str, float]]:
    """Median seconds, by the size of a set and the sort."""
    return {
        size: _race(np.random.default_rng(0).random((_SETS, size), np.float32)) for size in _SIZES
    }


def _race(sets: np.ndarray) -> dict[str, float]:
    placed, ours, builtin = jnp.asarray(sets), jax.jit(sorting.sort), jax.jit(jnp.sort)
    sorts: dict[str, Callable[[], Any]] = {
        "mcm": lambda: ours(placed).block_until_ready(),
        "jnp.sort": lambda: builtin(placed).block_until_ready(),
        "numpy": lambda: np.sort(sets),
    }
    np.testing.assert_array_equal(sorts["mcm"]()[:, ::-1], sorts["jnp.sort"]())
    rounds = [
        [timeit.timeit(sort, number=3) / 3 for sort in sorts.values()] for _ in range(_ROUNDS)
    ]
    return dict(zip(sorts, map(statistics.median, zip(*rounds, strict=True)), strict=True))


if __name__ == "__main__":
    for size, seconds in measure().items():
        print(size, *(f"{name} {1e3 * each:.2f} ms" for name, each in seconds.items()), sep="  ")
