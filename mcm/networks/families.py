"""Builds networks from descriptions that can be stored as JSON."""

import contextlib
import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from flax import traverse_util

from mcm.networks import images, residual, set_mappings, sets, vectors
from mcm.networks.normalization import STATISTICS

# A "family", the arguments of that family's module and, for a mapping that reads random values
# beside each item, their number under "noise".
Architecture = dict[str, Any]
Weights = dict[str, Any]

# Exported mappings refer to these names, and to the modules' argument and weight names.
FAMILIES = {
    "encoder_decoder": images.EncoderDecoder,
    "same_grid": images.EncoderDecoder,
    "image_critic": images.ImageCritic,
    "residual": residual.ResidualGenerator,
    "patch_critic": residual.PatchCritic,
    "dense": vectors.DenseMapping,
    "mlp": vectors.DenseMapping,
    "dense_critic": vectors.DenseCritic,
    "equivariant": set_mappings.EquivariantMapping,
    "flat": set_mappings.FlatMapping,
    "invariant_critic": set_mappings.InvariantCritic,
    "flat_mlp": sets.FlatMLP,
    "sorted_mlp": sets.SortedMLP,
    "sorted_features": sets.SortedFeatures,
    "deep_sets": sets.DeepSets,
}
# Others may use XLA's convolution, whose gradient on a CPU is many times slower within a loop.
FAST_IN_LOOPS = ("encoder_decoder", "image_critic", "dense", "mlp", "dense_critic")


class _Network(NamedTuple):
    """Pure functions over a network's weights.

    `apply(weights, batch, noise=None)` normalises with the batch's own statistics, unless the
    weights came from `calibrate(weights, batch)`, which fixes that batch's statistics in them.
    A network that reads no noise ignores it. With `precision="bfloat16"` the layers compute in that
    type, while weights, statistics and results stay float32.
    """

    init: Callable[[jax.Array, jax.Array], Weights]
    apply: Callable[..., Any]
    calibrate: Callable[[Weights, Any], Weights]


def build(architecture: Architecture) -> _Network:
    """Equal descriptions give the same functions, so that their compilations are shared."""
    return _build(json.dumps(architecture, sort_keys=True))


@functools.cache
def _build(description: str) -> _Network:
    arguments = json.loads(description)
    noise_size = arguments.pop("noise", 0)
    module = FAMILIES[arguments.pop("family")](**arguments)

    def with_fixed_noise(batch: jax.Array) -> list[jax.Array]:
        if not noise_size:
            return [batch]
        return [batch, jax.random.normal(jax.random.key(0), (len(batch), noise_size))]

    def apply(
        weights: Weights,
        batch: jax.Array,
        noise: jax.Array | None = None,
        *,
        precision: str = "float32",
    ) -> Any:
        inputs = _cast([batch, noise] if noise_size else [batch], precision)
        rounded = {**weights, "params": _cast(weights["params"], precision)}
        # Accelerators round products to about three digits: enough for pixels, but not for tables.
        is_image = batch.ndim == 4
        with contextlib.nullcontext() if is_image else jax.default_matmul_precision("highest"):
            return _cast(module.apply(rounded, *inputs), "float32")

    def calibrate(weights: Weights, batch: jax.Array) -> Weights:
        learned = learned_part(weights)
        return learned | module.apply(learned, *with_fixed_noise(batch), mutable=[STATISTICS])[1]

    return _Network(lambda key, batch: module.init(key, *with_fixed_noise(batch)), apply, calibrate)


def _cast(arrays: Any, precision: str) -> Any:
    return jax.tree.map(lambda array: array.astype(precision), arrays)


compiled = functools.cache(jax.jit)  # for the functions of a network, so that each compiles once


def noise_size(architecture: Architecture) -> int:
    return int(architecture.get("noise", 0))


def learned_part(weights: Weights) -> Weights:
    """Drops the fixed statistics, so that training can go on."""
    return {"params": weights["params"]}


def flatten(weights: Weights) -> dict[str, Any]:
    return traverse_util.flatten_dict(weights, sep="/")


def unflatten(arrays: dict[str, Any]) -> Weights:
    return traverse_util.unflatten_dict(arrays, sep="/")
