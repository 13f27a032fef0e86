"""Dense Leaky ReLU networks for tables."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

_SLOPE = 0.2


class DenseMapping(nn.Module):
    """An affine map followed by `depth` Leaky ReLU layers of `width` units.

    Each layer is a residual branch that starts at zero, so a network can take over a shallower
    one's weights and function. That adds no depth: s(x) - s(-x) = (1 + slope) x, so a bypass is
    the same as two more units for each column. Noise, if given, enters each of those layers.
    The first `random_layers` start at random, not at zero.
    """

    depth: int
    width: int
    outputs: int
    random_layers: int = 0

    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        # An affine map to fewer columns drops directions that the later layers may need.
        inputs = [x] if x.shape[1] > self.outputs else []
        inputs += [] if noise is None else [noise]
        x = nn.Dense(self.outputs, name="affine")(x)
        for layer in range(self.depth):
            # Random biases spread the kinks over the data, not all through its mean.
            hidden = nn.Dense(self.width, bias_init=nn.initializers.normal(1.0), name=f"in_{layer}")
            start = (
                nn.initializers.he_normal() if layer < self.random_layers else nn.initializers.zeros
            )
            output = nn.Dense(self.outputs, kernel_init=start, name=f"out_{layer}")
            x = x + output(nn.leaky_relu(hidden(jnp.hstack([x, *inputs])), _SLOPE))
        return x


class DenseCritic(nn.Module):
    """Three Leaky ReLU layers and one logit. Also returns each layer's activations."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
        features = []
        for _ in range(3):
            x = nn.leaky_relu(nn.Dense(self.width)(x), _SLOPE)
            features.append(x)
        return nn.Dense(1)(x).reshape(-1), features


def affine_weights(matrix: np.ndarray, offset: np.ndarray) -> dict[str, Any]:
    """The weights that make a `DenseMapping` start as `x @ matrix + offset`."""
    layer = {"kernel": matrix.astype(np.float32), "bias": offset.astype(np.float32)}
    return {"params": {"affine": layer}}
