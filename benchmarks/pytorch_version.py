"""mcm's image networks, losses and updates in PyTorch: channels-last, with fused Adam."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

Weights = dict[str, Tensor]  # of one network, by mcm's names
Images = dict[str, Tensor]  # by side
Judged = dict[str, tuple[Tensor, list[Tensor]]]

_BOTH: tuple[str, ...] = ("critic", "mapping")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# What JAX does on a GPU by default: TF32 products, and a search for the fastest convolution.
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True


def networks(arrays: dict[str, np.ndarray]) -> dict[str, Weights]:
    converted: dict[str, Weights] = {}
    for path, array in arrays.items():
        network, _, name = path.split("/", 2)
        tensor = torch.tensor(array, device=DEVICE)
        converted.setdefault(network, {})[name] = _channels_last(tensor, (3, 2, 0, 1))
    return converted


def images(pixels: Tensor) -> Tensor:
    placed = pixels.to(DEVICE, non_blocking=True)
    return _channels_last(placed, (0, 3, 1, 2)).float().div_(255)


def generate(weights: Weights, x: Tensor) -> Tensor:
    x = (features := _encode(weights, x))[-1]
    for layer in reversed(range(1, len(features))):
        x = functional.conv_transpose2d(x, weights[f"decode_{layer}/kernel"], stride=2, padding=1)
        x = _normalize(weights, f"decode_norm_{layer}", x).relu_()
    return functional.conv_transpose2d(x, weights["decode_0/kernel"], stride=2, padding=1).sigmoid()


def judge(weights: Weights, x: Tensor) -> tuple[Tensor, list[Tensor]]:
    features = _encode(weights, x)
    return functional.conv2d(features[-1], weights["logit/kernel"]), features


class Generator(torch.nn.Module):
    """A trained mapping as a module, whose parameters a compiler may treat as constants."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterDict(
            {
                name: torch.nn.Parameter(tensor, requires_grad=False)
                for name, tensor in weights.items()
            }
        )

    def forward(self, x: Tensor) -> Tensor:
        return generate(dict(self.weights.items()), x)


class Trainer:
    """Takes one of mcm's steps from a batch of uint8 images for each side.

    A step makes no transfer to the host, so that a CUDA graph can capture it.
    """

    def __init__(
        self, arrays: dict[str, np.ndarray], settings: dict[str, Any], *, compiled: bool
    ) -> None:
        self.networks, self._settings, self._compiled = networks(arrays), settings, compiled
        self._pairs = [
            (a, b) for a, b in (("a", "b"), ("b", "a")) if f"{a}_to_{b}" in self.networks
        ]
        for weights in self.networks.values():
            for tensor in weights.values():
                tensor.requires_grad_()
        common = {key: settings[f"train.{key}"] for key in ("betas", "weight_decay")}
        common |= {"fused": True, "capturable": DEVICE == "cuda"}
        rates = {"mapping": "train.learning_rate", "critic": "train.critic_learning_rate"}
        self.optimizers = {
            role: torch.optim.Adam(_owned(self.networks, role), settings[rate], **common)
            for role, rate in rates.items()
        }
        self._average = [tensor.detach().clone() for tensor in _owned(self.networks, "mapping")]
        self._programs: dict[tuple[str, ...], Callable[..., Any]] = {}

    def step(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        critic_turns, mapping_turns = self._settings["train.turns"] or (0, 0)
        turns = [_BOTH[:1]] * critic_turns + [_BOTH[1:]] * mapping_turns or [_BOTH]
        losses = {}
        for index, roles in enumerate(turns):
            real = {side: images(x[index :: len(turns)]) for side, x in batch.items()}
            for role, (loss, gradients) in self._program(roles, real)(self.networks, real).items():
                for weight, gradient in zip(_owned(self.networks, role), gradients, strict=True):
                    weight.grad = _laid_out_as(weight, gradient)
                self.optimizers[role].step()
                losses[f"{role}/loss"] = loss
        if decay := self._settings["train.average_decay"]:
            with torch.no_grad():
                torch._foreach_lerp_(self._average, _owned(self.networks, "mapping"), 1 - decay)
        return losses

    def _program(self, roles: tuple[str, ...], real: Images) -> Callable[..., Any]:
        """Tracing the backward passes first lets two players share a compiled forward pass."""

        def program(weights: dict[str, Weights], real: Images) -> Any:
            return self._gradients(roles, weights, real)

        if self._compiled and roles not in self._programs:
            traced = make_fx(program)(self.networks, real)
            self._programs[roles] = torch.no_grad()(torch.compile(traced, dynamic=False))
        return self._programs.get(roles, program)

    def _gradients(self, roles: tuple[str, ...], every: dict[str, Weights], real: Images) -> Any:
        """Each role's loss, and its gradients for the weights that it owns."""
        weights = {
            name: own if _role(name) in roles else {key: w.detach() for key, w in own.items()}
            for name, own in every.items()
        }
        is_half = self._settings["train.precision"] == "bfloat16"
        with torch.autocast(DEVICE, torch.bfloat16, enabled=is_half, cache_enabled=False):
            fakes = {b: generate(weights[f"{a}_to_{b}"], real[a]) for a, b in self._pairs}
            of_real, of_fake = (
                {side: judge(weights[f"critic_{side}"], items[side]) for side in fakes}
                for items in (real, fakes)
            )
            formulas: dict[str, Callable[[], Tensor]] = {
                "critic": functools.partial(self._cross_entropy, of_real, of_fake),
                "mapping": lambda: self._mapping_loss(weights, real, fakes, of_real, of_fake),
            }
            losses = {role: formulas[role]() for role in roles}
        return {
            role: (
                loss.detach(),
                torch.autograd.grad(loss, _owned(weights, role), retain_graph=role != roles[-1]),
            )
            for role, loss in losses.items()
        }

    @staticmethod
    def _cross_entropy(real: Judged, fake: Judged) -> Tensor:
        logits = (x.float() for side in real for x in (-real[side][0], fake[side][0]))
        return torch.stack([functional.softplus(x).mean() for x in logits]).sum() / 2

    def _mapping_loss(
        self,
        weights: dict[str, Weights],
        real: Images,
        fakes: Images,
        of_real: Judged,
        of_fake: Judged,
    ) -> Tensor:
        weight = self._settings
        matching: Any = 0
        returning: Any = 0
        for a, b in self._pairs:
            layers = [(x.detach(), y) for x, y in zip(of_real[b][1], of_fake[b][1], strict=True)]
            if weight["loss.published_features"]:
                features = sum((x.mean(0) - y.mean(0)).square().mean() for x, y in layers[1:])
            else:
                features = sum(_unbiased_gap(x, y) for x, y in layers)
            matching += weight["loss.adversarial"] * functional.softplus(-of_fake[b][0]).mean()
            matching += weight["loss.feature_matching"] * features
            if weight["loss.intensity"]:
                means = real[b].mean((2, 3)), fakes[b].mean((2, 3))
                matching += weight["loss.intensity"] * _unbiased_gap(*means)
            if len(self._pairs) == 2:
                returned = generate(weights[f"{b}_to_{a}"], fakes[b])
                returning += weight["loss.circularity"] * functional.mse_loss(returned, real[a])
        # A benchmark never gets past the curriculum's first part.
        if weight["loss.curriculum"]:
            return 0.99 * matching + 0.01 * returning
        return matching + returning


def _role(network: str) -> str:
    return "critic" if network.startswith("critic") else "mapping"


def _owned(weights: dict[str, Weights], role: str) -> list[Tensor]:
    return [w for name, own in weights.items() if _role(name) == role for w in own.values()]


def _laid_out_as(weight: Tensor, gradient: Tensor) -> Tensor:
    """Fused Adam reads both as flat memory."""
    is_alike = gradient.stride() == weight.stride()
    return gradient if is_alike else torch.empty_like(weight).copy_(gradient)


def _encode(weights: Weights, x: Tensor) -> list[Tensor]:
    features: list[Tensor] = []
    while (name := f"encode_{len(features)}/kernel") in weights:
        x = functional.conv2d(x, weights[name], stride=2, padding=1)
        if features:
            x = _normalize(weights, f"encode_norm_{len(features)}", x)
        features.append(x := functional.leaky_relu_(x, 0.2))
    return features


def _normalize(weights: Weights, name: str, x: Tensor) -> Tensor:
    mean, variance, scale, bias = (
        weights.get(f"{name}/{part}") for part in ("mean", "variance", "scale", "bias")
    )
    return functional.batch_norm(x, mean, variance, scale, bias, training=mean is None)


def _unbiased_gap(real: Tensor, fake: Tensor) -> Tensor:
    mean = fake.mean(0)
    noise = (fake.square().mean(0) - mean.square()) / (len(fake) - 1)
    return ((real.mean(0) - mean).square() - noise).mean()


def _channels_last(x: Tensor, order: tuple[int, ...]) -> Tensor:
    return x.permute(order).contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
