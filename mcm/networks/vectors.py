"""Dense Leaky ReLU networks for tables."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.linen import initializers

SLOPE = 0.2


class DenseMapping(nn.Module):
    """An affine map followed by `depth` Leaky ReLU layers of `width` units.

    Each layer is a residual branch that starts at zero, so a network can take over a shallower
    one's weights and function. That adds no depth: s(x) - s(-x) = (1 + slope) x, so a bypass is
    the same as two more units for each column. Noise, if given, enters each of those layers.
    The first `random_layers` start at random, not at zero.

    `module(x, noise=None)` maps N x D rows, and N x any noise, to N x outputs.

    >>> module = networks.DenseMapping(depth=1, width=8, outputs=2)
    >>> y, weights = module.init_with_output(jax.random.key(0), jnp.ones((5, 3)))
    >>> y.shape
    (5, 2)
    """

    depth: int
    width: int
    outputs: int
    random_layers: int = 0

    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        return self._layers(x, noise, nn.Dense)

    @nn.nowrap
    def _layers(
        self, x: jax.Array, noise: jax.Array | None, layer: Callable[..., Any]
    ) -> jax.Array:
        # An affine map to fewer columns drops directions that the later layers may need.
        inputs = [x] if x.shape[-1] > self.outputs else []
        if noise is not None:  # the rows of a set share theirs
            shared = jnp.expand_dims(noise, range(1, x.ndim - 1))
            inputs.append(jnp.broadcast_to(shared, (*x.shape[:-1], noise.shape[1])))
        x = layer(self.outputs, name="affine")(x)
        for index in range(self.depth):
            # Random biases spread the kinks over the data, not all through its mean.
            hidden = layer(self.width, bias_init=initializers.normal(1.0), name=f"in_{index}")
            start = initializers.he_normal() if index < self.random_layers else initializers.zeros
            output = layer(self.outputs, kernel_init=start, name=f"out_{index}")
            x += output(nn.leaky_relu(hidden(jnp.concatenate([x, *inputs], -1)), SLOPE))
        return x


class DenseCritic(nn.Module):
    """Three Leaky ReLU layers and one logit. Also returns each layer's activations.

    `module(x)` maps N x D rows to N logits and a list of three N x width arrays.

    >>> module = networks.DenseCritic(width=8)
    >>> (logits, features), weights = module.init_with_output(jax.random.key(0), jnp.ones((5, 3)))
    >>> logits.shape, len(features)
    ((5,), 3)
    """

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
        features = []
        for _ in range(3):
            x = nn.leaky_relu(nn.Dense(self.width)(x), SLOPE)
            features.append(x)
        return nn.Dense(1)(x).reshape(-1), features


def affine_weights(matrix: np.ndarray, offset: np.ndarray) -> dict[str, Any]:
    """The weights that make a `DenseMapping` start as `x @ matrix + offset`."""
    layer = {"kernel": matrix.astype(np.float32), "bias": offset.astype(np.float32)}
    return {"params": {"affine": layer}}
