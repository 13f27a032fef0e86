"""ResNets with pretrained weights: the features that descriptors and projected critics read."""

from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mcm.io.pretrained import Pretrained
from mcm.networks._convolution import convolve

_EXPANSION = 4  # of a bottleneck block's output, over its inner layers


class ResNet(nn.Module):
    """Maps N x H x W x C images in [0, 1], grey or RGB, to a list of each stage's activations.

    `blocks` counts each stage's blocks, and `width` is the first layer's channels. It is meant to
    stay frozen, so each batch normalisation is folded into the convolution before it.
    """

    blocks: Sequence[int]
    bottleneck: bool = False
    width: int = 64

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        mean = self.param("mean", nn.initializers.zeros, (3,))
        deviation = self.param("deviation", nn.initializers.ones, (3,))
        x = nn.relu(_Layer(self.width, 7, 2, name="conv1")((x - mean) / deviation))
        x = nn.max_pool(x, (3, 3), (2, 2), [(1, 1), (1, 1)])
        stages = []
        for stage, count in enumerate(self.blocks):
            for block in range(count):
                stride = 2 if stage and not block else 1
                x = self._block(x, f"layer{stage + 1}.{block}", self.width * 2**stage, stride)
            stages.append(x)
        return stages

    def _block(self, x: jax.Array, name: str, width: int, stride: int) -> jax.Array:
        layers = [(width, 3, stride), (width, 3, 1)]
        if self.bottleneck:
            layers = [(width, 1, 1), (width, 3, stride), (_EXPANSION * width, 1, 1)]
        change = x
        for index, sizes in enumerate(layers):
            change = nn.relu(change) if index else change
            change = _Layer(*sizes, name=f"{name}.conv{index + 1}")(change)
        if change.shape != x.shape:
            x = _Layer(change.shape[-1], 1, stride, name=f"{name}.downsample.0")(x)
        return nn.relu(x + change)


class _Layer(nn.Module):
    channels: int
    side: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.side, self.side, x.shape[-1], self.channels)
        kernel = self.param("kernel", nn.initializers.zeros, shape)
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        return convolve(x, kernel, self.stride) + bias


def converted(model: Pretrained, *, most: Sequence[int] = (99,) * 4) -> tuple[ResNet, Any]:
    """The module and its parameters, with at `most` that many blocks in each of its stages."""
    weights = model.weights
    layers = {"conv1": "bn1"}  # each convolution's normalisation
    blocks = []
    for stage, limit in enumerate(most, 1):
        names = [f"layer{stage}.{block}" for block in range(limit)]
        names = [name for name in names if f"{name}.conv1.weight" in weights]
        blocks.append(len(names))
        for name in names:
            layers |= {f"{name}.conv{index}": f"{name}.bn{index}" for index in (1, 2, 3)}
            layers[f"{name}.downsample.0"] = f"{name}.downsample.1"
    params: dict[str, Any] = {"mean": model.mean, "deviation": model.deviation}
    for convolution, norm in layers.items():
        if f"{convolution}.weight" in weights:
            params[convolution] = _folded(weights, convolution, norm)
    bottleneck = "layer1.0.conv3" in params
    return ResNet(tuple(blocks), bottleneck, len(params["conv1"]["bias"])), params


def _folded(weights: Mapping[str, np.ndarray], convolution: str, norm: str) -> dict[str, Any]:
    factor = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    kernel = weights[f"{convolution}.weight"].transpose(2, 3, 1, 0) * factor
    bias = weights[f"{norm}.bias"] - factor * weights[f"{norm}.running_mean"]
    return {"kernel": jnp.asarray(kernel, jnp.float32), "bias": jnp.asarray(bias, jnp.float32)}
