"""Batcher's merge exchange network, and an exact, differentiable sort on it.

Floats pass through the network as integers in the same order. Compared as floats, NaNs would stop
the sort, and zeros of either sign or subnormals would tie and so keep the order they came in.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mcm.networks._inputs import check_count

_Keys = tuple[jax.Array, ...]


def comparators(n: int) -> list[np.ndarray]:
    """The layers of Batcher's merge exchange sort for n wires.

    A layer is an array of disjoint pairs (u, v) with u < v, and wire u takes the larger value.
    With t = ceil(log2 n) there are t(t + 1)/2 layers, and for n = 2^t there are
    (t^2 - t + 4) 2^(t - 2) - 1 pairs.

    >>> [layer.tolist() for layer in sorting.comparators(3)]
    [[[0, 2]], [[0, 1]], [[1, 2]]]
    """
    check_count("n", n, 1)
    wires = np.arange(n)
    powers = [2**bit for bit in reversed(range(int(n - 1).bit_length()))]
    layers = []
    # Each round merges interleaved runs, leaving wires that are `stride` apart in order.
    for merged, stride in enumerate(powers):
        odd = (wires & stride) > 0
        for starts, distance in [(~odd, stride), *((odd, p - stride) for p in powers[:merged])]:
            first = wires[starts & (wires + distance < n)]
            layers.append(np.stack([first, first + distance], axis=1))
    return layers


@jax.jit
def sort_sets(x: jax.Array) -> jax.Array:
    sets = x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])
    return _sort_columns(sets.T).T.reshape(x.shape)


@jax.custom_jvp
def _sort_columns(columns: jax.Array) -> jax.Array:
    """Sorts sets that are laid out as D x n x batch."""
    return _from_keys(jnp.stack(_sort_keys(tuple(_to_keys(columns)))), columns.dtype)


@_sort_columns.defjvp
def _permute_tangents(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    (columns,), (tangent,) = primals, tangents
    # As the last key, the negated position breaks ties stably and records where each row was.
    position = lax.broadcasted_iota(jnp.int32, columns.shape[1:], 0)
    order = -_sort_keys((*_to_keys(columns), -position))[-1]
    # Values decoded from those keys would have no derivative, and second derivatives need one.
    return _sort_columns(columns), jnp.take_along_axis(tangent, order[None], axis=1)


def _to_keys(x: jax.Array) -> jax.Array:
    """Sign and magnitude become two's complement, which has one zero. Every NaN is the top key."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x
    bits = lax.bitcast_convert_type(x, jnp.dtype(f"int{8 * x.dtype.itemsize}"))
    top = jnp.iinfo(bits.dtype).max
    return jnp.where(jnp.isnan(x), top, jnp.where(bits < 0, -(bits & top), bits))


def _from_keys(keys: jax.Array, dtype: jnp.dtype) -> jax.Array:
    if not jnp.issubdtype(dtype, jnp.floating):
        return keys
    bits = jnp.where(keys < 0, -keys | jnp.iinfo(keys.dtype).min, keys)
    return lax.bitcast_convert_type(bits, dtype)


def _sort_keys(keys: _Keys) -> _Keys:
    """Sorts n x batch arrays together along the first axis, in descending lexicographic order.

    With wires first, a comparator is one operation on two contiguous rows of the whole batch.
    """
    n = len(keys[0])
    if n < 2:
        return keys
    # A loop compiles one layer whatever n is. Unrolled, XLA repeats work when it fuses layers.
    return lax.scan(lambda keys, row: (_exchange(keys, row), None), keys, _partners(n))[0]


@functools.cache
def _partners(n: int) -> np.ndarray:
    """For each layer and wire, the wire that it meets. An idle wire meets itself."""
    layers = comparators(n)
    table = np.tile(np.arange(n, dtype=np.int32), (len(layers), 1))
    for row, pairs in zip(table, layers, strict=True):
        row[pairs] = pairs[:, ::-1]
    return table


def _exchange(keys: _Keys, partners: np.ndarray | jax.Array) -> _Keys:
    others = [key.at[partners].get(mode="promise_in_bounds") for key in keys]
    larger = keys[-1] > others[-1]
    for key, other in zip(keys[-2::-1], others[-2::-1], strict=True):
        larger = (key > other) | ((key == other) & larger)
    wants_larger = jnp.arange(len(partners)) < partners
    keep = larger == wants_larger[:, None]
    return tuple(jnp.where(keep, key, other) for key, other in zip(keys, others, strict=True))
