"""Order statistics written with ReLUs alone, as in Proposition 3.

These are exact in real numbers but round in floats, and need finite inputs: in float32,
`relu_min(1e8, 1)` is 0. They show that sorting is a ReLU network. To sort, use `sort`.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mcm.errors import InputError
from mcm.networks._batcher import comparators
from mcm.networks._checks import as_numbers, check_count

_MOST_VALUES = 8


def relu_max(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """max(a, b) = relu(a - b) + b, elementwise."""
    a, b = _as_floats(a), _as_floats(b)
    return jax.nn.relu(a - b) + b


def relu_min(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """min(a, b) = a - relu(a - b), elementwise."""
    a, b = _as_floats(a), _as_floats(b)
    return a - jax.nn.relu(a - b)


def jth_largest(x: ArrayLike, j: int) -> jax.Array:
    """The j-th largest along the last axis, counting from 1, for at most 8 values.

    Proposition 3, corrected: max^(j)(z) = min over l of max^(j - 1)(z without z_l). The paper
    takes the max over l, which gives the largest value for every j.
    """
    x = _as_floats(x)
    if x.ndim == 0 or not 1 <= x.shape[-1] <= _MOST_VALUES:
        raise InputError(
            f"jth_largest takes 1 to {_MOST_VALUES} values on the last axis, since its size is "
            f"exponential, but got shape {x.shape}. For more, use sort(x)[..., j - 1]."
        )
    n = x.shape[-1]
    check_count("j", j, 1)
    if j > n:
        raise InputError(f"There is no rank {j} among {n} values. Give j from 1 to {n}.")

    # From the bottom of the recursion up, so that each subset is worked out once.
    subsets = list(itertools.combinations(range(n), n - j + 1))
    values = functools.reduce(relu_max, (x[..., members] for members in np.array(subsets).T))
    for size in range(n - j + 2, n + 1):
        places = {subset: place for place, subset in enumerate(subsets)}
        subsets = list(itertools.combinations(range(n), size))
        parts = [[places[part] for part in itertools.combinations(s, size - 1)] for s in subsets]
        values = functools.reduce(relu_min, [values[..., part] for part in np.array(parts).T])
    return values[..., 0]


def relu_weights(n: int) -> list[np.ndarray]:
    """Batcher's sort as float32 matrices: sort(x) = relu(... relu(x @ W[0]) ...) @ W[-1].

    Each layer of `comparators(n)` is one hidden layer of 2n units. There are no biases, and
    entries are -1, 0 or 1. The matrices are dense: 0.9 GB for n = 1,024.
    """
    layers = comparators(n)
    wires = np.arange(n)
    weights = []
    read = np.eye(n, dtype=np.float32)  # from the latest layer's units to the wires' values
    for u, v in (pairs.T for pairs in layers):
        # Units i and n + i hold relu(z) and relu(-z), where z is wire i, or z_u - z_v for i = u.
        read[:, u] -= read[:, v]
        weights.append(np.hstack([read, -read]))
        read = np.zeros((2 * n, n), np.float32)
        read[wires, wires], read[n + wires, wires] = 1, -1
        # max = z_v + relu(z_u - z_v) and min = z_v - relu(z_v - z_u).
        read[:, u] = read[:, v]
        read[u, u], read[n + u, v] = 1, -1
    return [*weights, read]


def _as_floats(x: ArrayLike) -> jax.Array:
    # Differences of integers can wrap around.
    x = as_numbers(x)
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(float)
