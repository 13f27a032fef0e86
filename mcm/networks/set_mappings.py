"""Mappings and critics for N x n x D sets."""

import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mcm.networks._inputs import checked_batch, without_padding
from mcm.networks.sets import EquivariantLayer, _pool_mean
from mcm.networks.vectors import SLOPE, DenseMapping


class EquivariantMapping(DenseMapping):
    """`DenseMapping` on equivariant layers: reordering a set's rows reorders the output's.

    `module(x, noise=None, mask=None)` maps N x n x D sets to N x n x outputs, for any n. The rows
    of a set share its noise. Rows that are false in the N x n mask affect nothing, and give zeros.

    >>> module = networks.EquivariantMapping(depth=1, width=8, outputs=2)
    >>> y, weights = module.init_with_output(jax.random.key(0), jnp.ones((4, 5, 3)))
    >>> y.shape
    (4, 5, 2)
    """

    any_size: ClassVar[bool] = True

    @nn.compact
    def __call__(
        self, x: jax.Array, noise: jax.Array | None = None, mask: jax.Array | None = None
    ) -> jax.Array:
        def layer(outputs: int, **options: Any) -> Any:
            return functools.partial(EquivariantLayer(outputs, **options), mask=mask)

        return self._layers(x, noise, layer)


class FlatMapping(nn.Module):
    """`DenseMapping` on all n x D numbers, so free to send any row to any other.

    It is called as `EquivariantMapping` is, but its weights hold for one n. Padding stays where it
    is, as zeros.
    """

    depth: int
    width: int
    outputs: int

    @nn.compact
    def __call__(
        self, x: jax.Array, noise: jax.Array | None = None, mask: jax.Array | None = None
    ) -> jax.Array:
        x, mask = checked_batch(x, mask)
        count, rows, columns = x.shape
        dense = DenseMapping(self.depth, self.width, rows * self.outputs, name="dense")
        y = dense(x.reshape(count, rows * columns), noise)
        return without_padding(y.reshape(count, rows, self.outputs), mask)


class InvariantCritic(nn.Module):
    """Deep Sets with Leaky ReLUs and one logit. Also returns each layer's pooled activations.

    `module(x, mask=None)` maps N x n x D sets to N logits and a list of three N x width arrays.
    Rows that are false in the N x n mask affect nothing.

    >>> module, x = networks.InvariantCritic(width=8), jnp.ones((4, 5, 3))
    >>> (logits, features), weights = module.init_with_output(jax.random.key(0), x)
    >>> logits.shape, len(features)
    ((4,), 3)
    """

    width: int

    @nn.compact
    def __call__(
        self, x: jax.Array, mask: jax.Array | None = None
    ) -> tuple[jax.Array, list[jax.Array]]:
        features = []
        for _ in range(2):
            x = nn.leaky_relu(EquivariantLayer(self.width)(x, mask), SLOPE)
            features.append(x.mean(1) if mask is None else _pool_mean(x, jnp.asarray(mask)))
        features.append(nn.leaky_relu(nn.Dense(self.width)(features[-1]), SLOPE))
        return nn.Dense(1)(features[-1]).reshape(-1), features


def affine_weights(matrix: np.ndarray, offset: np.ndarray) -> dict[str, Any]:
    """The weights that make an `EquivariantMapping` start as `x @ matrix + offset`."""
    own = {"kernel": matrix.astype(np.float32), "bias": offset.astype(np.float32)}
    return {"params": {"affine": {"own": own, "shared": {"kernel": np.zeros_like(own["kernel"])}}}}
