"""The pooled features of a pretrained ResNet, from weights named and laid out as in PyTorch."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import lax

Weights = Mapping[str, jax.Array]


def features(weights: Weights, images: jax.Array) -> jax.Array:
    """`images` are N x H x W x 3, standardised. The weights' names give the blocks' layout."""
    x = jax.nn.relu(_layer(weights, "conv1", "bn1", images, stride=2))
    x = lax.reduce_window(
        x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))
    )
    for stage in range(1, 5):
        block = 0
        while f"layer{stage}.{block}.conv1.weight" in weights:
            stride = 2 if stage > 1 and block == 0 else 1
            x = _block(weights, f"layer{stage}.{block}", x, stride)
            block += 1
    return x.mean((1, 2))


def _block(weights: Weights, name: str, x: jax.Array, stride: int) -> jax.Array:
    count = 3 if f"{name}.conv3.weight" in weights else 2
    change = x
    for index in range(1, count + 1):
        own_stride = stride if index == count - 1 else 1  # on the block's first 3x3 layer
        change = _layer(weights, f"{name}.conv{index}", f"{name}.bn{index}", change, own_stride)
        change = jax.nn.relu(change) if index < count else change
    if f"{name}.downsample.0.weight" in weights:
        x = _layer(weights, f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
    return jax.nn.relu(x + change)


def _layer(weights: Weights, convolution: str, norm: str, x: jax.Array, stride: int) -> jax.Array:
    kernel = weights[f"{convolution}.weight"]
    padding = [(kernel.shape[-1] // 2,) * 2] * 2
    x = lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "OIHW", "NHWC")
    )
    factor = weights[f"{norm}.weight"] * lax.rsqrt(weights[f"{norm}.running_var"] + 1e-5)
    return (x - weights[f"{norm}.running_mean"]) * factor + weights[f"{norm}.bias"]
