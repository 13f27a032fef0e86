"""Entropic optimal transport between two batches."""

import jax
import jax.numpy as jnp

_ITERATIONS = 30


def cost(x: jax.Array, y: jax.Array, softness: jax.Array) -> jax.Array:
    """The mean squared gap per coordinate between rows of x and y under their best soft matching.

    The matching is held fixed under differentiation, which at its optimum gives the gradient of
    the entropic objective.
    """
    products = jnp.matmul(x, y.T, precision="highest")  # the terms below nearly cancel
    gaps = (jnp.square(x).sum(1)[:, None] + jnp.square(y).sum(1) - 2 * products) / x.shape[1]
    return (_matching(jax.lax.stop_gradient(gaps / softness)) * gaps).sum()


def _matching(costs: jax.Array) -> jax.Array:
    # Shifting rows and columns leaves the matching unchanged, and gives each an entry of 1, so
    # that an outlier's row cannot underflow to zeros.
    costs -= costs.min(1, keepdims=True)
    kernel = jnp.exp(costs.min(0, keepdims=True) - costs) + 1e-12
    rows, columns = kernel.shape

    def balance(_: int, row_scales: jax.Array) -> jax.Array:
        column_scales = 1 / (columns * (row_scales @ kernel))
        return 1 / (rows * (kernel @ column_scales))

    row_scales = jax.lax.fori_loop(0, _ITERATIONS, balance, jnp.ones(rows))
    matching = kernel / (row_scales @ kernel)
    return matching / (rows * matching.sum(1, keepdims=True))
