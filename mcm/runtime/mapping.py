"""A trained mapping, and the one path by which it is ever run."""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import numpy as np

from mcm.data.domains import Format
from mcm.networks import families
from mcm.networks.families import Architecture, Weights

_VALUES_PER_CALL = 2**16
_MAX_ITEMS_PER_CALL = 512

_compiled = functools.cache(jax.jit)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Mapping:
    """A callable from a NumPy batch of A to a NumPy batch of B.

    Images go in as N x H x W x C, uint8 or floats in [0, 1], and come out as floats in [0, 1].
    Vectors are N x D, in the user's own units. An item's result does not depend on its batch.
    """

    architecture: Architecture
    weights: Weights  # with normalisation statistics fixed
    source: Format
    target: Format
    depth: int
    seed: int

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self.target.decode(self.map_encoded(self.source.encode(batch)))

    def __repr__(self) -> str:
        shapes = f"{self.source.shape} -> {self.target.shape}"
        return f"Mapping({self.source.kind}, {shapes}, depth={self.depth})"

    def map_encoded(self, items: np.ndarray) -> np.ndarray:
        """Runs the network alone, in calls of one fixed size so that it compiles once."""
        size = _VALUES_PER_CALL // math.prod(self.source.shape)
        size = min(max(size, 1), _MAX_ITEMS_PER_CALL)
        outputs = np.empty((len(items), *self.target.shape), np.float32)
        for start in range(0, len(items), size):
            chunk = items[start : start + size]
            padded = np.zeros((size, *self.source.shape), np.float32)
            padded[: len(chunk)] = chunk
            outputs[start : start + size] = np.asarray(self._network(padded))[: len(chunk)]
        return outputs

    @functools.cached_property
    def _network(self) -> Callable[[np.ndarray], jax.Array]:
        apply = _compiled(families.build(self.architecture).apply)
        return functools.partial(apply, jax.device_put(self.weights))


def calibrate(architecture: Architecture, weights: Weights, items: np.ndarray) -> Weights:
    """Fixes the normalisation statistics to those of `items`, in a copy on the host."""
    fixed = _compiled(families.build(architecture).calibrate)(jax.device_get(weights), items)
    return jax.tree.map(np.array, fixed)
