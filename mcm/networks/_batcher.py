"""Batcher's merge exchange network: which wires are compared, and running it on integer keys."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mcm.networks._checks import check_count

_Keys = tuple[jax.Array, ...]


def comparators(n: int) -> list[np.ndarray]:
    """The layers of Batcher's merge exchange sort for n wires.

    A layer is an array of disjoint pairs (u, v) with u < v, and wire u takes the larger value.
    With t = ceil(log2 n) there are t(t + 1)/2 layers, and for n = 2^t there are
    (t^2 - t + 4) 2^(t - 2) - 1 pairs.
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


def sort_keys(keys: _Keys) -> _Keys:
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
