"""Summaries of the real rows of N x n x D sets. An empty set gives zeros."""

import jax
import jax.numpy as jnp

from mcm.networks._sort import sort_rows


def _pool_sum(x: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.where(mask[..., None], x, 0).sum(axis=1)


def pool_mean(x: jax.Array, mask: jax.Array) -> jax.Array:
    return _pool_sum(x, mask) / _sizes(mask)[:, None]


def _pool_max(x: jax.Array, mask: jax.Array) -> jax.Array:
    largest = jnp.where(mask[..., None], x, -jnp.inf).max(axis=1)
    return jnp.where(mask.any(axis=1)[:, None], largest, 0)


def pool_sorted(x: jax.Array, mask: jax.Array, bins: int) -> jax.Array:
    """Sorts each column, and averages it over `bins` equal shares of the set: N x bins x D.

    In a set of s rows, rank i covers [i, i + 1] / s, and counts towards each bin that it overlaps.
    So sets of every size share one scale, every row counts, and s = bins gives the sorted columns.
    """
    columns = x.swapaxes(1, 2)
    columns = sort_rows(columns[..., None], jnp.broadcast_to(mask[:, None], columns.shape))[..., 0]
    # In units of 1 / (s bins) the overlaps are whole numbers, and padding's are exactly zero.
    sizes = _sizes(mask)[:, None, None]
    rank_starts = jnp.arange(x.shape[1])[None, None, :] * bins
    bin_starts = jnp.arange(bins)[None, :, None] * sizes
    ends = jnp.minimum(rank_starts + bins, bin_starts + sizes)
    shares = jnp.maximum(ends - jnp.maximum(rank_starts, bin_starts), 0) / sizes
    return jnp.einsum("sbn,sdn->sbd", shares, columns)


def _sizes(mask: jax.Array) -> jax.Array:
    return jnp.maximum(mask.sum(axis=1), 1)


POOLINGS = {"mean": pool_mean, "sum": _pool_sum, "max": _pool_max}
