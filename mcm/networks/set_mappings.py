"""Mappings and critics for N x n x D sets."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mcm.networks import sorting
from mcm.networks.sets import EquivariantLayer
from mcm.networks.vectors import SLOPE, DenseMapping

_MIN_DIRECTIONS = 4


class EquivariantMapping(DenseMapping):
    """`DenseMapping` on equivariant layers: reordering a set's rows reorders the output's."""

    @nn.nowrap
    def layer(self, outputs: int, **options: Any) -> nn.Module:
        return EquivariantLayer(outputs, **options)


class FlatMapping(nn.Module):
    """`DenseMapping` on all n x D numbers, so free to send any row to any other."""

    depth: int
    width: int
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        count, rows, columns = x.shape
        dense = DenseMapping(self.depth, self.width, rows * self.outputs, name="dense")
        return dense(x.reshape(count, rows * columns), noise).reshape(count, rows, self.outputs)


class InvariantCritic(nn.Module):
    """Deep Sets with Leaky ReLUs and one logit. Also returns each layer's pooled activations."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
        features = []
        for _ in range(2):
            x = nn.leaky_relu(EquivariantLayer(self.width)(x), SLOPE)
            features.append(x.mean(1))
        features.append(nn.leaky_relu(nn.Dense(self.width)(features[-1]), SLOPE))
        return nn.Dense(1)(features[-1]).reshape(-1), features


def sorted_slices(key: jax.Array, sets: jax.Array) -> jax.Array:
    """Projects each set on random directions and sorts each projection: N x n x directions.

    The result is invariant and continuous, and the mean squared gap between two sets' results
    estimates their sliced Wasserstein distance.
    """
    columns = sets.shape[2]
    directions = jax.random.normal(key, (columns, max(_MIN_DIRECTIONS, columns)))
    return sorting.sort(sets @ (directions / jnp.linalg.norm(directions, axis=0)), axis=1)


def affine_weights(matrix: np.ndarray, offset: np.ndarray) -> dict[str, Any]:
    """The weights that make an `EquivariantMapping` start as `x @ matrix + offset`."""
    own = {"kernel": matrix.astype(np.float32), "bias": offset.astype(np.float32)}
    return {"params": {"affine": {"own": own, "shared": {"kernel": np.zeros_like(own["kernel"])}}}}
