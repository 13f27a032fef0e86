"""The pooled features of a pretrained ResNet, from weights named as in PyTorch."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Weights = Mapping[str, jax.Array]


def prepared(weights: Mapping[str, np.ndarray]) -> Weights:
    """Moves kernels from PyTorch's layout to HWIO once; XLA would do it at every call."""
    kept = {name: array for name, array in weights.items() if array.ndim}
    return jax.device_put(
        {name: w.transpose(2, 3, 1, 0) if w.ndim == 4 else w for name, w in kept.items()}
    )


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
    x = _convolve(x, weights[f"{convolution}.weight"], stride)
    factor = weights[f"{norm}.weight"] * lax.rsqrt(weights[f"{norm}.running_var"] + 1e-5)
    return (x - weights[f"{norm}.running_mean"]) * factor + weights[f"{norm}.bias"]


def _convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    side, grid = len(kernel), x.shape[1]
    padding = [(side // 2, side // 2)] * 2
    if grid >= side:
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout)
    # On a grid smaller than the kernel, XLA's CPU convolution is some 50 times slower than this.
    padded, places = jnp.pad(x, [(0, 0), *padding, (0, 0)]), np.ndindex(side, side)
    patches = [padded[:, i : i + grid : stride, j : j + grid : stride] for i, j in places]
    return jnp.concatenate(patches, -1) @ kernel.reshape(-1, kernel.shape[-1])
