"""mcm's image networks, losses and updates in PyTorch: channels-last, with fused Adam."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]  # of one network, by mcm's names
Images = dict[str, Tensor]  # by side
Judged = dict[str, tuple[Tensor, list[Tensor]]]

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


def images(pixels: np.ndarray) -> Tensor:
    placed = torch.from_numpy(pixels).to(DEVICE, non_blocking=True)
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
    """Takes one of mcm's steps from a batch of uint8 images for each side."""

    def __init__(
        self, arrays: dict[str, np.ndarray], settings: dict[str, Any], *, compiled: bool
    ) -> None:
        self.networks, self._settings, self._compiled = networks(arrays), settings, compiled
        self._pairs = [
            (a, b) for a, b in (("a", "b"), ("b", "a")) if f"{a}_to_{b}" in self.networks
        ]
        self._owned: dict[str, list[Tensor]] = {"mapping": [], "critic": []}
        for name, weights in self.networks.items():
            role = "critic" if name.startswith("critic") else "mapping"
            self._owned[role] += [tensor.requires_grad_() for tensor in weights.values()]
        common = {key: settings[f"train.{key}"] for key in ("betas", "weight_decay")}
        rates = {"mapping": "train.learning_rate", "critic": "train.critic_learning_rate"}
        self.optimizers = {
            role: torch.optim.Adam(self._owned[role], settings[rate], fused=True, **common)
            for role, rate in rates.items()
        }
        self._average = [tensor.detach().clone() for tensor in self._owned["mapping"]]
        wrap: Callable[[Any], Any] = torch.compile if compiled else lambda function: function
        self._fakes, self._mapping_loss = wrap(self._fakes_of), wrap(self._mapping_loss_of)
        self._critic_loss = wrap(self._critic_loss_of)

    def step(self, batch: dict[str, np.ndarray]) -> dict[str, Tensor]:
        real = {side: images(pixels) for side, pixels in batch.items()}
        losses = self._in_turns(real) if self._settings["train.turns"] else self._at_once(real)
        if decay := self._settings["train.average_decay"]:
            with torch.no_grad():
                torch._foreach_lerp_(self._average, self._owned["mapping"], 1 - decay)
        return {f"{role}/loss": loss.detach() for role, loss in losses.items()}

    def _at_once(self, real: Images) -> dict[str, Tensor]:
        # A compiled backward pass computes every gradient, so there the players cannot share one.
        mapping, fakes, judged = self._mapping_loss(real, frozen=self._compiled)
        if self._compiled:
            critic = self._critic_loss(real, {side: x.detach() for side, x in fakes.items()})
        else:
            critic = self._cross_entropy(*judged)
        critic.backward(inputs=self._owned["critic"], retain_graph=not self._compiled)
        mapping.backward(inputs=self._owned["mapping"])
        self._update(self.optimizers)
        return {"mapping": mapping, "critic": critic}

    def _in_turns(self, real: Images) -> dict[str, Tensor]:
        critic_turns, count, losses = (
            self._settings["train.turns"][0],
            sum(self._settings["train.turns"]),
            {},
        )
        for turn in range(count):
            share = {side: _channels_last(x[turn::count], (0, 1, 2, 3)) for side, x in real.items()}
            if turn < critic_turns:
                with torch.no_grad():
                    fakes = self._fakes(share)
                role, loss = "critic", self._critic_loss(share, fakes)
            else:
                role, loss = "mapping", self._mapping_loss(share, frozen=True)[0]
            loss.backward()
            self._update([role])
            losses[role] = loss
        return losses

    def _update(self, roles: Iterable[str]) -> None:
        for role in roles:
            self.optimizers[role].step()
            self.optimizers[role].zero_grad()

    def _fakes_of(self, real: Images) -> Images:
        return {b: generate(self.networks[f"{a}_to_{b}"], real[a]) for a, b in self._pairs}

    def _judged(self, items: Images, *, frozen: bool = False) -> Judged:
        judged = {}
        for _, side in self._pairs:
            critic = self.networks[f"critic_{side}"]
            weights = {name: w.detach() for name, w in critic.items()} if frozen else critic
            judged[side] = judge(weights, items[side])
        return judged

    def _critic_loss_of(self, real: Images, fakes: Images) -> Tensor:
        return self._cross_entropy(self._judged(real), self._judged(fakes))

    @staticmethod
    def _cross_entropy(real: Judged, fake: Judged) -> Tensor:
        halves = (functional.softplus(x).mean() for s in real for x in (-real[s][0], fake[s][0]))
        return torch.stack(list(halves)).sum() / 2

    def _mapping_loss_of(self, real: Images, *, frozen: bool) -> tuple[Tensor, Images, Any]:
        weight, fakes = self._settings, self._fakes_of(real)
        of_real, of_fake = self._judged(real, frozen=frozen), self._judged(fakes, frozen=frozen)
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
                returned = generate(self.networks[f"{b}_to_{a}"], fakes[b])
                returning += weight["loss.circularity"] * functional.mse_loss(returned, real[a])
        # A benchmark never gets past the curriculum's first part.
        loss = (
            0.99 * matching + 0.01 * returning
            if weight["loss.curriculum"]
            else matching + returning
        )
        return loss, fakes, None if frozen else (of_real, of_fake)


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
