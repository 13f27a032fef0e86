"""Descriptors: functions from a batch of items to one row of features each."""

import functools
import importlib
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from mcm.data import pretrained
from mcm.data.domains import Task
from mcm.errors import InputError
from mcm.evaluation.discrepancy import Features, flattened, principal_axes
from mcm.networks import resnet
from mcm.networks.batching import in_fixed_calls

Describe = Callable[[np.ndarray], np.ndarray]  # takes items in the user's units

DOWNLOAD_FREE, PRETRAINED = "pca", "timm/resnet18.a1_in1k"
_FITTING_ITEMS = 500
_ITEMS_PER_CALL = 20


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
        if task.kind != "images":
            raise InputError(
                f"{source} describes images. For {task.kind}, set --config.descriptor to "
                f"{DOWNLOAD_FREE} or to your own module:function."
            )
        try:
            return Descriptor(source, from_resnet(pretrained.load(source)))
        except pretrained.UnavailableError as error:
            name += f", as {source} could not be fetched ({error})"
    describe = _principal_components(task, features)
    return None if describe is None else Descriptor(name, describe)


def from_resnet(model: pretrained.Pretrained, *, size: int = 0) -> Describe:
    """Images are resized to `size`; by default to twice their own, from 64 to 224 pixels."""
    weights = resnet.prepared(model.weights)

    @jax.jit
    def features(weights: resnet.Weights, images: jax.Array) -> jax.Array:
        side = size or min(max(2 * images.shape[1], 64), 224)
        resized = jax.image.resize(images, (len(images), side, side, images.shape[3]), "linear")
        return resnet.features(weights, (resized - model.mean) / model.deviation)

    return lambda images: in_fixed_calls(
        functools.partial(features, weights), images, size=_ITEMS_PER_CALL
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
