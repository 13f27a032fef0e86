"""Critics on the features of a frozen, pretrained network, as in Projected GAN (Sauer et al.).

A critic that learns from pixels needs many images and hours to learn what a photo looks like. Here
small heads judge the pixels and a ResNet's early features. Real and mapped images alike get a
random shift, brightness and saturation, so that the heads cannot learn a few hundred images by
heart (Zhao et al., 2020).
"""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from mcm.errors import InputError
from mcm.io import pretrained
from mcm.networks import _convolution, resnet
from mcm.networks._inputs import check_images
from mcm.networks.images import SLOPE, STATISTICS, uniform_kernel

_BLOCKS = (99, 99, 1)  # two whole stages and a block of the third: later ones see too few pixels
_LEAST_SPREAD = 0.05  # so that a feature which B never excites is not magnified without limit
_GRID = 4  # of each head's logits
_SQUARINGS = 7
_SHIFT, _BRIGHTNESS, _SATURATION = 0.1, 0.1, 0.5  # the most that `augment` changes, either way


def augment(key: jax.Array, images: jax.Array) -> jax.Array:
    """Shifts each of N x H x W x C images, and changes its brightness and saturation, at random.

    It is differentiable, so a critic can be shown real and mapped images through it alike. That
    keeps the critic from learning a small collection by heart (Zhao et al., 2020).

    >>> networks.augment(jax.random.key(0), jnp.ones((2, 16, 16, 3))).shape
    (2, 16, 16, 3)
    """
    check_images(images)
    draws = jax.random.uniform(key, (4, len(images)), minval=-1, maxval=1)
    saturation, brightness = draws[:2, :, None, None, None].astype(images.dtype)
    grey = images.mean(-1, keepdims=True)
    images = grey + (images - grey) * (1 + _SATURATION * saturation) + _BRIGHTNESS * brightness

    def shifting(draw: jax.Array, length: int) -> jax.Array:
        """As a matrix for each image, since a gather's gradient is slow. Edges are repeated."""
        sources = jnp.arange(length) + jnp.round(_SHIFT * length * draw)[:, None]
        return jax.nn.one_hot(sources.clip(0, length - 1).astype(int), length, dtype=images.dtype)

    images = jnp.einsum("nyh,nhwc->nywc", shifting(draws[2], images.shape[1]), images)
    return jnp.einsum("nxw,nywc->nyxc", shifting(draws[3], images.shape[2]), images)


def spectral_norm(kernel: jax.Array) -> jax.Array:
    """Divides a ... x outputs kernel by the largest singular value that it has as a matrix.

    The value is found anew at each call, so a layer that uses it keeps no state.

    >>> networks.spectral_norm(jnp.diag(jnp.array([4.0, 1.0]))).round(2).tolist()
    [[1.0, 0.0], [0.0, 0.25]]
    """
    matrix = kernel.reshape(-1, kernel.shape[-1]).astype(jnp.promote_types(kernel.dtype, "float32"))
    fixed = jax.lax.stop_gradient(matrix)
    # Each squaring doubles the number of power iterations, which all columns undergo at once.
    power = fixed.T @ fixed
    for _ in range(_SQUARINGS):
        power /= jnp.trace(power) + 1e-30
        power = power @ power
    direction = power[power.diagonal().argmax()]
    direction /= jnp.linalg.norm(direction) + 1e-30
    largest = jnp.sqrt(jnp.square(matrix @ direction).sum() + 1e-12)
    return (kernel / largest).astype(kernel.dtype)


class Backbone(nn.Module):
    """What a `ProjectedCritic` sees of some images: their pixels, and a ResNet's features of them.

    `module(x, key=None)` maps N x H x W x C images in [0, 1], grey or RGB, to a list of arrays.
    With a key, it first applies `augment`. Each channel of the features is standardised by its
    batch, until `calibrate` fixes the statistics. `load_backbone` gives one with its weights.

    >>> module, x = networks.Backbone(blocks=(1, 1), width=4), jnp.ones((2, 32, 32, 3))
    >>> views, weights = jax.eval_shape(module.init_with_output, jax.random.key(0), x)
    >>> [view.shape[1:] for view in views]
    [(32, 32, 3), (8, 8, 4), (4, 4, 8)]
    """

    blocks: Sequence[int]
    bottleneck: bool = False
    width: int = 64
    reads_key: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: jax.Array, key: jax.Array | None = None) -> list[jax.Array]:
        check_images(x)
        if x.shape[3] not in (1, 3):
            raise InputError(f"The images have {x.shape[3]} channels. Give grey or RGB ones.")
        x = x if key is None else augment(key, x)
        stages = resnet.ResNet(self.blocks, self.bottleneck, self.width, name="resnet")(x)
        return [2 * x - 1, *(self._standardised(y, f"stage_{at}") for at, y in enumerate(stages))]

    def _standardised(self, x: jax.Array, name: str) -> jax.Array:
        if self.has_variable(STATISTICS, name):
            statistics: jax.Array = self.get_variable(STATISTICS, name)
        else:
            statistics = jnp.stack([x.mean((0, 1, 2)), jnp.sqrt(x.var((0, 1, 2)) + 1e-12)])
            if self.is_mutable_collection(STATISTICS) and not self.is_initializing():
                self.put_variable(STATISTICS, name, statistics)
        mean, spread = statistics
        return ((x - mean) / (spread + _LEAST_SPREAD)).astype(x.dtype)


def load_backbone(source: str | os.PathLike[str] = pretrained.DEFAULT) -> tuple[Backbone, Any]:
    """A `Backbone` and its weights, from a timm ResNet's name on the Hugging Face hub, or a folder.

    The folder holds that model's config.json and model.safetensors. Before training, `calibrate`
    the weights on images of the side that the critic will judge.

    >>> module, weights = networks.load_backbone("timm/resnet18.a1_in1k")
    >>> len(module.blocks)  # stages
    3
    """
    network, params = resnet.converted(pretrained.load(os.fspath(source)), most=_BLOCKS)
    module = Backbone(network.blocks, network.bottleneck, network.width)
    return module, {"params": {"resnet": params}}


class ProjectedCritic(nn.Module):
    """A small, spectrally normalised head on each of the arrays that a `Backbone` gives.

    `module(views)` returns N x heads x 4 x 4 logits, each for a region of an image, and no
    activations. Each item is judged alone.

    >>> module, views = networks.ProjectedCritic(4), [jnp.ones((2, 32, 32, 3))] * 2
    >>> (logits, _), weights = jax.eval_shape(module.init_with_output, jax.random.key(0), views)
    >>> logits.shape
    (2, 2, 4, 4)
    """

    width: int

    @nn.compact
    def __call__(self, views: Sequence[jax.Array]) -> tuple[jax.Array, list[jax.Array]]:
        heads = [self._head(x, f"head_{index}") for index, x in enumerate(views)]
        return jnp.stack(heads, axis=1), []

    def _head(self, x: jax.Array, name: str) -> jax.Array:
        channels, layer = self.width, 0
        while x.shape[1] > _GRID or not layer:
            sizes = (4, 2) if x.shape[1] > _GRID else (1, 1)
            x = nn.leaky_relu(_Spectral(channels, *sizes, name=f"{name}_{layer}")(x), SLOPE)
            channels, layer = min(2 * channels, 3 * self.width), layer + 1
        logits = _Spectral(1, 3, 1, name=f"{name}_logit")(x)[..., 0]
        # On one grid, every head counts the same in a loss.
        return jax.image.resize(logits, (len(x), _GRID, _GRID), "nearest")


class _Spectral(nn.Module):
    channels: int
    side: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.side, self.side, x.shape[-1], self.channels)
        kernel = spectral_norm(self.param("kernel", uniform_kernel, shape))
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        return _convolution.convolve(x, kernel, self.stride) + bias
