"""CycleGAN's residual generator and patch critic."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from mcm.networks import _convolution
from mcm.networks._inputs import check_images

_SLOPE = 0.2
_normal = nn.initializers.normal(0.02)


class ResidualGenerator(nn.Module):
    """Two halvings, residual `blocks` and two doublings; inputs and outputs are in [0, 1].

    A further `gated_blocks` start switched off, so that the network can take over a shallower
    one's weights and function.

    `module(x, noise=None)` maps N x H x W x C images, and N x any noise, to N x H x W x
    output_channels. H and W must divide by 4. Each item is normalised alone.

    >>> module = networks.ResidualGenerator(width=4, blocks=1, output_channels=1)
    >>> x = jnp.ones((2, 8, 8, 3))
    >>> y, weights = jax.eval_shape(module.init_with_output, jax.random.key(0), x)
    >>> y.shape
    (2, 8, 8, 1)
    """

    width: int
    blocks: int
    output_channels: int
    gated_blocks: int = 0

    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        check_images(x)
        x = _normalize(_reflecting(2 * x - 1, self.width, 7, "first"))
        if noise is not None:  # any earlier, normalisation would remove it
            x += nn.Dense(self.width, name="noise")(noise)[:, None, None]
        x = nn.relu(x)
        for layer in range(2):
            x = nn.relu(_normalize(_Resample(2 * x.shape[-1], 3, name=f"down_{layer}")(x)))
        for block in range(self.blocks + self.gated_blocks):
            change = nn.relu(_normalize(_reflecting(x, x.shape[-1], 3, f"block_{block}_in")))
            change = _normalize(_reflecting(change, x.shape[-1], 3, f"block_{block}_out"))
            if block >= self.blocks:
                change *= self.param(f"gate_{block}", nn.initializers.zeros, ())
            x += change
        for layer in range(2):
            doubling = _Resample(x.shape[-1] // 2, 3, up=True, name=f"up_{layer}")
            x = nn.relu(_normalize(doubling(x)))
        return (nn.tanh(_reflecting(x, self.output_channels, 7, "last")) + 1) / 2


class PatchCritic(nn.Module):
    """One logit for each patch, and each layer's activations.

    From 64 pixels up it is the published critic, whose patches are 70 pixels wide. Smaller images
    get fewer layers.

    `module(x)` maps N x H x W x C images to logits, N x h x w x 1, and a list of arrays.

    >>> module, x = networks.PatchCritic(width=64), jnp.ones((1, 256, 256, 3))
    >>> (logits, features), weights = jax.eval_shape(module.init_with_output, jax.random.key(0), x)
    >>> logits.shape, len(features)
    ((1, 30, 30, 1), 4)
    """

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
        check_images(x)
        halvings = min((x.shape[1] // 8).bit_length() - 1, 3)
        x, features = 2 * x - 1, []
        for layer in range(halvings + 1):
            channels, name = self.width * 2**layer, f"layer_{layer}"
            if layer < halvings:
                x = _Resample(channels, 4, name=name)(x)
            else:
                x = nn.Conv(channels, (4, 4), padding=1, kernel_init=_normal, name=name)(x)
            x = nn.leaky_relu(_normalize(x) if layer else x, _SLOPE)
            features.append(x)
        return nn.Conv(1, (4, 4), padding=1, kernel_init=_normal, name="logit")(x), features


class _Resample(nn.Module):
    """A stride-2 convolution of `side` 3 or 4 with padding 1, or its transpose."""

    channels: int
    side: int
    up: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        grids = (self.channels, x.shape[-1]) if self.up else (x.shape[-1], self.channels)
        kernel = self.param("kernel", _normal, (self.side, self.side, *grids))
        # As a 4x4 kernel, it takes the path that is tuned for CPU.
        kernel = jnp.pad(kernel, [(0, 4 - self.side)] * 2 + [(0, 0)] * 2)
        x = (_convolution.upsample if self.up else _convolution.downsample)(x, kernel)
        return x + self.param("bias", nn.initializers.zeros, (self.channels,))


def _reflecting(x: jax.Array, channels: int, side: int, name: str) -> jax.Array:
    return nn.Conv(channels, (side, side), padding="REFLECT", kernel_init=_normal, name=name)(x)


def _normalize(x: jax.Array) -> jax.Array:
    """Instance normalisation, with no learned scale."""
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    return jax.nn.standardize(wide, axis=(1, 2), epsilon=1e-5).astype(x.dtype)
