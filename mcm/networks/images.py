"""DiscoGAN's generator and critic, at any depth, width and image size."""

import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mcm.errors import InputError
from mcm.networks import _convolution
from mcm.networks._inputs import check_images

STATISTICS = "statistics"
SLOPE = 0.2
# Multiples of the width, for the layers on a 1x1 grid. The last one repeats.
_DENSE_WIDTHS = (16, 24, 28)
_CODE_WIDTH = 100 / 64


def encoder_channels(*, depth: int, size: int, width: int) -> list[int]:
    """The published channel counts of a generator's `depth / 2` encoder layers.

    `size` is the images' side in pixels, and `width` the first layer's number of channels. It
    doubles with each halving of the grid, up to 8 times. Layers past a 4x4 grid are dense.

    >>> networks.encoder_channels(depth=10, size=64, width=64)
    [64, 128, 256, 512, 100]
    """
    if depth < 2 or depth % 2:
        raise InputError(f"depth is {depth}. Give an even number of layers, at least 2.")
    most = halvings(size)
    channels = [width * 2 ** min(layer, 3) for layer in range(min(depth // 2, most))]
    dense_layers = depth // 2 - most
    if dense_layers > 0:
        channels += [width * _DENSE_WIDTHS[min(layer, 2)] for layer in range(dense_layers - 1)]
        channels.append(round(width * _CODE_WIDTH))
    return channels


def code_shape(*, size: int, channels: Sequence[int]) -> tuple[int, int, int]:
    """The shape of the innermost activations."""
    grid = size >> len(channels) if len(channels) <= halvings(size) else 1
    return (grid, grid, channels[-1])


def shrink(images: Any, size: int) -> Any:
    """Averages N x H x W x C images over the cells of a `size` x `size` grid, in NumPy or JAX."""
    check_images(images)
    if images.shape[1:3] == (size, size):
        return images
    count, height, width, channels = images.shape
    if height % size == width % size == 0:
        cells = images.reshape(count, size, height // size, size, width // size, channels)
        return cells.mean((2, 4))
    down, across = (_cell_weights(length, size) for length in (height, width))
    planes = images.transpose(0, 3, 1, 2) @ across
    return (planes.swapaxes(2, 3) @ down).transpose(0, 3, 2, 1)


def _cell_weights(length: int, size: int) -> np.ndarray:
    """`length` x `size`: the share of each cell that each pixel covers."""
    pixel_edges = np.arange(length + 1)[:, None] * size / length
    return np.diff((pixel_edges - np.arange(size)).clip(0, 1), axis=0).astype(np.float32)


class EncoderDecoder(nn.Module):
    """Convolutions with the given `channels`, then their mirror image; outputs are in [0, 1].

    The convolutions are 4x4 with stride 2 until the grid is 4x4 or has an odd side. The next covers
    the whole grid, and any later ones are 1x1. None has a bias, and all but the first and the last
    are normalised. At 64 pixels and a width of 64, the parameter counts are the published ones.

    For each n in `bypasses`, all that lies inside the first n layers is a residual branch that
    starts at zero. Such a network can take over a shallower one's weights and function.

    Between the two halves come `grid_layers` 3x3 layers that keep the grid, and then `grid_blocks`
    residual pairs of them, which also start at zero.

    `module(x, noise=None)` maps N x S x S x C images, and N x any noise, to N x S x S x
    output_channels. Items are normalised by their batch until `calibrate` fixes the statistics.

    >>> module, x = networks.EncoderDecoder([4, 8], output_channels=1), jnp.ones((2, 16, 16, 3))
    >>> y, weights = jax.eval_shape(module.init_with_output, jax.random.key(0), x)
    >>> y.shape
    (2, 16, 16, 1)
    """

    channels: Sequence[int]
    output_channels: int
    bypasses: Sequence[int] = ()
    grid_layers: int = 0
    grid_blocks: int = 0

    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        check_images(x, square=True)
        layer_inputs = []
        for layer, channels in enumerate(self.channels):
            layer_inputs.append(x)
            x = _Encode(channels, name=f"encode_{layer}")(x)
            if layer > 0:
                x = Normalize(name=f"encode_norm_{layer}")(x)
            elif noise is not None:
                x += nn.Dense(channels, use_bias=False, name="noise")(noise)[:, None, None]
            x = nn.leaky_relu(x, SLOPE)
        for layer in range(self.grid_layers):
            x = nn.leaky_relu(_keep_grid(x, f"grid_{layer}"), SLOPE)
        for block in range(self.grid_blocks):
            hidden = nn.leaky_relu(_keep_grid(x, f"block_{block}_in"), SLOPE)
            x += _keep_grid(hidden, f"block_{block}_out", initial_scale=0.0)
        for layer in reversed(range(1, len(self.channels))):
            _, grid, _, channels = layer_inputs[layer].shape
            x = _Decode(channels, grid, name=f"decode_{layer}")(x)
            bypassed = layer in self.bypasses
            x = Normalize(0.0 if bypassed else 1.0, name=f"decode_norm_{layer}")(x)
            x = layer_inputs[layer] + x if bypassed else nn.relu(x)
        size = layer_inputs[0].shape[1]
        return nn.sigmoid(_Decode(self.output_channels, size, name="decode_0")(x))


class ImageCritic(nn.Module):
    """An encoder down to a 4x4 grid and one logit. Also returns each layer's activations.

    Unless `normalized`, biases stand in for normalisation, so that each item is judged alone.

    `module(x)` maps N x S x S x C images to N logits and a list of arrays, one for each halving.

    >>> module, x = networks.ImageCritic(width=4), jnp.ones((2, 16, 16, 3))
    >>> (logits, features), weights = jax.eval_shape(module.init_with_output, jax.random.key(0), x)
    >>> logits.shape, len(features)
    ((2,), 2)
    """

    width: int
    normalized: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
        check_images(x, square=True)
        size, features = x.shape[1], []
        for layer in range(halvings(size)):
            channels = self.width * 2 ** min(layer, 3)
            x = _Encode(channels, name=f"encode_{layer}")(x)
            if not self.normalized:
                x += self.param(f"bias_{layer}", nn.initializers.zeros, (channels,))
            elif layer > 0:
                x = Normalize(name=f"encode_norm_{layer}")(x)
            x = nn.leaky_relu(x, SLOPE)
            features.append(x)
        return _Encode(1, name="logit")(x).reshape(-1), features


class Normalize(nn.Module):
    """Uses the stored statistics if the variables hold any, and otherwise the batch's.

    There is no running average: one would describe the last weights, not the averaged weights
    that are exported.
    """

    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        precision, x = x.dtype, x.astype(jnp.promote_types(x.dtype, jnp.float32))
        if self.has_variable(STATISTICS, "mean"):
            mean: jax.Array = self.get_variable(STATISTICS, "mean")
            variance: jax.Array = self.get_variable(STATISTICS, "variance")
        else:
            axes = tuple(range(x.ndim - 1))
            mean = x.mean(axes)
            variance = jnp.maximum(jnp.square(x).mean(axes) - jnp.square(mean), 0)
            if self.is_mutable_collection(STATISTICS) and not self.is_initializing():
                self.put_variable(STATISTICS, "mean", mean)
                self.put_variable(STATISTICS, "variance", variance)
        scale = self.param("scale", nn.initializers.constant(self.initial_scale), mean.shape)
        bias = self.param("bias", nn.initializers.zeros, mean.shape)
        factor = scale * jax.lax.rsqrt(variance + 1e-5)
        return (x * factor + (bias - mean * factor)).astype(precision)


class _Encode(nn.Module):
    """Halves the grid or, once it is small, convolves all of it into one pixel."""

    channels: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        count, grid, _, inputs = x.shape
        if halvings(grid):
            return _convolution.downsample(x, _kernel(self, 4, inputs, self.channels))
        matrix = _kernel(self, grid, inputs, self.channels).reshape(-1, self.channels)
        return (x.reshape(count, -1) @ matrix).reshape(count, 1, 1, self.channels)


class _Decode(nn.Module):
    """The transpose of the `_Encode` layer that read `channels` on this `grid`."""

    channels: int
    grid: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        count, _, _, inputs = x.shape
        if halvings(self.grid):
            return _convolution.upsample(x, _kernel(self, 4, self.channels, inputs))
        matrix = _kernel(self, self.grid, self.channels, inputs).reshape(-1, inputs)
        return (x.reshape(count, -1) @ matrix.T).reshape(count, self.grid, self.grid, self.channels)


def _keep_grid(x: jax.Array, name: str, initial_scale: float = 1.0) -> jax.Array:
    x = nn.Conv(x.shape[-1], (3, 3), use_bias=False, kernel_init=uniform_kernel, name=name)(x)
    return Normalize(initial_scale, name=f"{name}_norm")(x)


def _kernel(module: nn.Module, side: int, fine: int, coarse: int) -> jax.Array:
    return module.param("kernel", uniform_kernel, (side, side, fine, coarse))


def uniform_kernel(key: jax.Array, shape: Sequence[int], dtype: Any = float) -> jax.Array:
    """Within 1 / sqrt(side * side * fine), which is PyTorch's default in both directions."""
    limit = math.prod(shape[:-1]) ** -0.5
    # Drawn flat, as XLA takes several times longer to compile a draw with four axes.
    values = jax.random.uniform(key, (math.prod(shape),), dtype, minval=-limit, maxval=limit)
    return jax.lax.optimization_barrier(values).reshape(shape)


def halvings(size: int) -> int:
    """How often a grid of that side can be halved before it is odd or at most 4."""
    return 1 + halvings(size // 2) if size > 4 and size % 2 == 0 else 0
