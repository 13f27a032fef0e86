"""Descriptors, which give each item a row of features, and the paper's scores on those features."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from mcm.data import padding
from mcm.data.domains import Domain, Task
from mcm.errors import InputError
from mcm.evaluation import distances
from mcm.evaluation.discrepancy import Features, flattened, principal_axes
from mcm.io import pretrained
from mcm.networks import resnet
from mcm.networks.families import in_fixed_calls

Describe = Callable[[np.ndarray], np.ndarray]  # takes items in the user's units

DOWNLOAD_FREE, PRETRAINED = "pca", pretrained.DEFAULT
OTHER_PRETRAINED = "timm/resnet50.a1_in1k"  # for mappings that were trained on the first
_FITTING_ITEMS = 500
_ITEMS_PER_CALL = 20
_ITEMS = 500


class Descriptor(NamedTuple):
    """`name` tells the reader of a table which features were used."""

    name: str
    describe: Describe


def choose(source: str | Describe, task: Task, features: Features = flattened) -> Descriptor | None:
    """Returns None if the download-free features are needed, but A's items cannot stand for B's."""
    if isinstance(source, str) and ":" in source:
        return Descriptor(source, _imported(source))
    if not isinstance(source, str):
        return Descriptor(getattr(source, "__name__", "the given function"), source)
    name = "principal components of A and B"
    if source != DOWNLOAD_FREE:
        if len(task.a.item_shape) != 3:
            raise InputError(
                f"{source} describes images. For {task.kind}, set --config.descriptor to "
                f"{DOWNLOAD_FREE} or to your own module:function."
            )
        try:
            return Descriptor(source, from_resnet(pretrained.load(source)))
        except pretrained.UnavailableError as error:
            if source not in (PRETRAINED, OTHER_PRETRAINED):  # A default is not mistyped.
                raise InputError(
                    f"{error} Or set --config.descriptor={DOWNLOAD_FREE}, which needs no download."
                ) from None
            name += f", as {source} could not be fetched"
    describe = _principal_components(task, features)
    return None if describe is None else Descriptor(name, describe)


def from_resnet(model: pretrained.Pretrained, *, size: int = 0) -> Describe:
    """Images are resized to `size`; by default to twice their own, from 64 to 224 pixels."""
    network, params = resnet.converted(model)

    @jax.jit
    def features(params: Any, images: jax.Array) -> jax.Array:
        side = size or min(max(2 * images.shape[1], 64), 224)
        resized = jax.image.resize(images, (len(images), side, side, images.shape[3]), "linear")
        stages: Any = network.apply({"params": params}, resized)
        return stages[-1].mean((1, 2))

    return lambda images: in_fixed_calls(
        functools.partial(features, params), images, size=_ITEMS_PER_CALL
    )


def _principal_components(task: Task, features: Features) -> Describe | None:
    def flat(items: np.ndarray) -> np.ndarray:
        return features(task.b.format.encode(items))

    try:
        sides = [flat(side.format.decode(side.sample(_FITTING_ITEMS))) for side in (task.a, task.b)]
    except InputError:  # tables of different widths
        return None
    pooled = np.concatenate(sides)
    centre = pooled.mean(0)
    axes = principal_axes(pooled - centre)
    return lambda items: (flat(items) - centre) @ axes


def _imported(source: str) -> Describe:
    module, _, name = source.partition(":")
    try:
        function = getattr(importlib.import_module(module), name)
        if not callable(function):
            raise TypeError("it is no function")
        return function
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot import the descriptor {source} ({error}). Give module:function, with the "
            "module in this folder or on PYTHONPATH."
        ) from None


class Judge:
    """Scores what becomes of A's first held-out items. It never sees a pair.

    Attributes:
        floor: The scores of B's training items, other than those that the classifier learned from.
    """

    def __init__(self, descriptor: Descriptor, task: Task) -> None:
        self.name, self._describe, self._target = descriptor.name, descriptor.describe, task.b
        a, b = task.a.sample(_ITEMS), task.b.sample(2 * _ITEMS)
        fitted = min(len(a), len(b) // 2)  # of each side, which balances the classifier
        inputs = task.a.held_out()[: len(b) - fitted]
        self._inputs = self._features(inputs, task.a)
        self._reference = self._features(task.b.held_out(), task.b)
        sides = self._features(a[:fitted], task.a), self._features(b[:fitted], task.b)
        if sides[0].shape[1] != sides[1].shape[1]:
            raise InputError(f"{self.name} must give A's items as many features as it gives B's.")
        self._weights, self._offset = _linear_classifier(*sides)
        self.floor = self._likeness(self._features(b[fitted:][: len(self._inputs)], task.b))

    def __call__(self, outputs: np.ndarray) -> dict[str, float]:
        """`outputs` are encoded, one for each held-out item of A."""
        features = self._features(outputs[: len(self._inputs)], self._target)
        return self._likeness(features) | {
            "similarity": _mean_cosine(self._inputs, features),
            "chance_similarity": _mean_cosine(self._inputs, np.roll(features, 1, axis=0)),
        }

    def _likeness(self, features: np.ndarray) -> dict[str, float]:
        before, after = (x @ self._weights + self._offset > 0 for x in (self._inputs, features))
        return {
            "separation": float((~before).mean() + after.mean()) / 2,
            "descriptor_frechet": distances.frechet(features, self._reference),
            "descriptor_kernel": kernel_distance(features, self._reference),
        }

    def _features(self, encoded: np.ndarray, side: Domain) -> np.ndarray:
        items = padding.unpadded(side.format.decode(encoded[:_ITEMS]))
        features = np.asarray(self._describe(items), np.float64)
        if features.ndim != 2 or len(features) != len(items) or not np.isfinite(features).all():
            raise InputError(
                f"{self.name} gave an array of shape {features.shape} for {len(items)} items. "
                "It must give one row of finite numbers for each."
            )
        return features


def kernel_distance(x: np.ndarray, y: np.ndarray) -> float:
    """The unbiased squared MMD under KID's kernel, (x . y / dimensions + 1)^3."""

    def kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first @ second.T / first.shape[1] + 1) ** 3

    within = (kernel(rows, rows)[~np.eye(len(rows), dtype=bool)].mean() for rows in (x, y))
    return float(sum(within) - 2 * kernel(x, y).mean())


def _linear_classifier(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, float]:
    """Ridge regression onto -1 for `a` and 1 for `b`, which have equally many rows."""
    rows = np.concatenate([a, b])
    centred, labels = rows - rows.mean(0), np.repeat([-1.0, 1.0], len(a))
    covariance = centred.T @ centred / len(rows)
    ridge = (0.1 * covariance.diagonal().mean() + 1e-12) * np.eye(len(covariance))
    weights = np.linalg.solve(covariance + ridge, centred.T @ labels / len(rows))
    return weights, -float(rows.mean(0) @ weights)


def _mean_cosine(x: np.ndarray, y: np.ndarray) -> float:
    lengths = np.linalg.norm(x, axis=1) * np.linalg.norm(y, axis=1)
    return float(((x * y).sum(1) / np.maximum(lengths, 1e-12)).mean())
