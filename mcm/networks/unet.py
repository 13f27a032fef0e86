"""A U-Net: an encoder and a decoder that are joined at every size, so that detail can pass."""

from collections.abc import Sequence

import flax.linen as nn
import jax

from mcm.networks import _convolution
from mcm.networks._inputs import check_images
from mcm.networks.images import SLOPE, STATISTICS, Normalize, halvings, uniform_kernel

_OVERSHOOT = 0.025  # lets an output be pure white or black without saturating


class UNet(nn.Module):
    """Halves the grid `levels` times, but not below 4x4, and doubles it again by repeating pixels.

    It repeats them because transposed convolutions draw checkerboards.

    Each level adds its result to the activations that it read. For each n in `bypasses`, all that
    lies below level n starts at zero, so the network can take over one of n levels.

    `module(x, noise=None)` maps N x S x S x C images to N x S x S x output_channels in [0, 1].
    Any noise, N x M, scales the decoder's channels, and so changes the look of a whole image.
    Until `calibrate` fixes the statistics, items are normalised by their batch, and outputs may
    leave [0, 1] by 0.025.

    >>> module, x = networks.UNet(levels=2, width=4, output_channels=3), jnp.ones((2, 16, 16, 1))
    >>> y, weights = jax.eval_shape(module.init_with_output, jax.random.key(0), x)
    >>> y.shape
    (2, 16, 16, 3)
    """

    levels: int
    width: int
    output_channels: int
    bypasses: Sequence[int] = ()

    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        check_images(x, square=True)
        x = _Block(self.width, name="first")(2 * x - 1)
        skips = []
        for level in range(self.levels):
            skips.append(x)
            stride = 2 if halvings(x.shape[1]) else 1
            x = _Block(level_width(self.width, level + 1), stride, name=f"encode_{level}")(x)
        for level, skip in reversed(list(enumerate(skips))):
            scale = 0.0 if level in self.bypasses else 1.0
            x = _Block(skip.shape[3], initial_scale=scale, name=f"decode_{level}")(x, noise)
            factor = skip.shape[1] // x.shape[1]
            x = skip + x.repeat(factor, axis=1).repeat(factor, axis=2)
        x = _Block(self.width, name="last")(x, noise)
        x = nn.Conv(self.output_channels, (3, 3), kernel_init=uniform_kernel, name="output")(x)
        x = (1 + 2 * _OVERSHOOT) * nn.sigmoid(2 * x) - _OVERSHOOT
        # In training a critic must see the overshoot, or white would drift into saturation.
        return x.clip(0, 1) if self.variables.get(STATISTICS) else x


def level_width(width: int, level: int) -> int:
    return width * 2 ** min(level, 2)


class _Block(nn.Module):
    channels: int
    stride: int = 1
    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        kernel = self.param("kernel", uniform_kernel, (3, 3, x.shape[3], self.channels))
        x = _convolution.convolve(x, kernel, self.stride)
        x = nn.leaky_relu(Normalize(self.initial_scale, name="norm")(x), SLOPE)
        if noise is None:
            return x
        gains = nn.Dense(self.channels, use_bias=False, kernel_init=uniform_kernel, name="noise")
        return x * (1 + gains(nn.tanh(noise))[:, None, None])  # bounded, so no draw is wild
