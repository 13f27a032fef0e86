"""Builds networks from descriptions that can be stored as JSON."""

import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from flax import traverse_util

from mcm.networks import images, vectors
from mcm.networks.normalization import STATISTICS

Architecture = dict[str, Any]  # a "family", and the arguments of that family's module
Weights = dict[str, Any]

# Exported mappings refer to these names, and to the modules' argument and weight names.
FAMILIES = {
    "encoder_decoder": images.EncoderDecoder,
    "image_critic": images.ImageCritic,
    "dense": vectors.DenseMapping,
    "dense_critic": vectors.DenseCritic,
}


class Network(NamedTuple):
    """Pure functions over a network's weights.

    `apply(weights, batch)` normalises with the batch's own statistics, unless the weights came
    from `calibrate(weights, batch)`, which fixes that batch's statistics in them.
    """

    init: Callable[[jax.Array, jax.Array], Weights]
    apply: Callable[[Weights, Any], Any]
    calibrate: Callable[[Weights, Any], Weights]


def build(architecture: Architecture) -> Network:
    """Equal descriptions give the same functions, so that their compilations are shared."""
    return _build(json.dumps(architecture, sort_keys=True))


@functools.cache
def _build(description: str) -> Network:
    arguments = json.loads(description)
    module = FAMILIES[arguments.pop("family")](**arguments)

    def calibrate(weights: Weights, batch: jax.Array) -> Weights:
        learned = {"params": weights["params"]}
        return learned | module.apply(learned, batch, mutable=[STATISTICS])[1]

    return Network(
        init=lambda key, batch: module.init(key, batch),
        apply=lambda weights, batch: module.apply(weights, batch),
        calibrate=calibrate,
    )


def learned_part(weights: Weights) -> Weights:
    """Drops the fixed statistics, so that training can go on."""
    return {"params": weights["params"]}


def flatten(weights: Weights) -> dict[str, Any]:
    return traverse_util.flatten_dict(weights, sep="/")


def unflatten(arrays: dict[str, Any]) -> Weights:
    return traverse_util.unflatten_dict(arrays, sep="/")
