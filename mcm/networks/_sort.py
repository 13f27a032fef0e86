"""Exact, differentiable sorts of numbers and of rows, on Batcher's network.

Floats pass through the network as integers in the same order. Compared as floats, NaNs would stop
the sort, and zeros of either sign or subnormals would tie and so keep the order they came in.
"""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from mcm.errors import InputError
from mcm.networks._batcher import sort_keys
from mcm.networks._checks import as_mask, as_numbers, as_sets


def sort(x: ArrayLike, axis: int = -1) -> jax.Array:
    """Sorts along `axis`, largest first: Sort_1 in the proof of Proposition 2.

    NaNs come first, and -0.0 comes out as 0.0. The Jacobian is always a permutation matrix: at
    ties, that of a stable sort.
    """
    x = as_numbers(x)
    if not -x.ndim <= axis < x.ndim:
        raise InputError(f"Shape {x.shape} has no axis {axis}. Give the axis to sort along.")
    return jnp.moveaxis(sort_rows(jnp.moveaxis(x, axis, -1)[..., None])[..., 0], -1, axis)


def sort_rows(x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
    """The Sort layer of Proposition 2, for sets of shape ... x n x D.

    Rows are ordered by the first column, and ties by the later ones, so every order of a set's
    rows gives the same bits. For D > 1 it jumps where first entries cross. Rows that are false in
    `mask` (... x n) come last, as zeros. NaNs, -0.0 and gradients are as in `sort`.
    """
    x = as_sets(x)
    if mask is None:
        return _sort_sets(x)
    mask = as_mask(mask, x)
    lowest = -jnp.inf if _is_float(x.dtype) else jnp.iinfo(x.dtype).min
    rows = _sort_sets(jnp.where(mask[..., None], x, lowest))
    real = jnp.arange(x.shape[-2]) < mask.sum(axis=-1, keepdims=True)
    return jnp.where(real[..., None], rows, 0)


@jax.jit
def _sort_sets(x: jax.Array) -> jax.Array:
    sets = x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])
    return _sort_columns(sets.T).T.reshape(x.shape)


@jax.custom_jvp
def _sort_columns(columns: jax.Array) -> jax.Array:
    """Sorts sets that are laid out as D x n x batch."""
    return _from_keys(jnp.stack(sort_keys(tuple(_to_keys(columns)))), columns.dtype)


@_sort_columns.defjvp
def _permute_tangents(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    (columns,), (tangent,) = primals, tangents
    # As the last key, the negated position breaks ties stably and records where each row was.
    position = lax.broadcasted_iota(jnp.int32, columns.shape[1:], 0)
    order = -sort_keys((*_to_keys(columns), -position))[-1]
    # Values decoded from those keys would have no derivative, and second derivatives need one.
    return _sort_columns(columns), jnp.take_along_axis(tangent, order[None], axis=1)


def _is_float(dtype: jnp.dtype) -> bool:
    return jnp.issubdtype(dtype, jnp.floating)


def _to_keys(x: jax.Array) -> jax.Array:
    """Sign and magnitude become two's complement, which has one zero. Every NaN is the top key."""
    if not _is_float(x.dtype):
        return x
    bits = lax.bitcast_convert_type(x, jnp.dtype(f"int{8 * x.dtype.itemsize}"))
    top = jnp.iinfo(bits.dtype).max
    return jnp.where(jnp.isnan(x), top, jnp.where(bits < 0, -(bits & top), bits))


def _from_keys(keys: jax.Array, dtype: jnp.dtype) -> jax.Array:
    if not _is_float(dtype):
        return keys
    bits = jnp.where(keys < 0, -keys | jnp.iinfo(keys.dtype).min, keys)
    return lax.bitcast_convert_type(bits, dtype)
