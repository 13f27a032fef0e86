"""A trained mapping, and the one path by which it is ever run."""

import dataclasses
import functools
import math
import zlib
from collections.abc import Callable

import jax
import numpy as np

from mcm.data.domains import Domain, Format, Items
from mcm.data.streams import Computed
from mcm.errors import InputError
from mcm.networks import families
from mcm.networks.families import Architecture, Weights

FORWARD, BACKWARD = "a_to_b", "b_to_a"  # networks with these names are exported

_VALUES_PER_CALL = (2**16, 2**20)  # the least and the most, on a CPU
_VALUES_PER_ACCELERATED_CALL = 2**22
_MAX_ITEMS_PER_CALL = 512
_CALIBRATION_VALUES = 2**20
_TEACHER_VALUES, _TEACHER_ITEMS_AT_ONCE = 2**26, 256


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Mapping:
    """A callable from a NumPy batch of A to a NumPy batch of B.

    Images go in as N x H x W x C, uint8 or floats in [0, 1], and come out as floats in [0, 1].
    Vectors are N x D and sets N x n x D, in the user's own units. An item's result does not depend
    on its batch.
    """

    architecture: Architecture
    weights: Weights  # with normalisation statistics fixed
    source: Format
    target: Format
    depth: int
    seed: int

    def __call__(self, batch: np.ndarray, *, noise: int | np.ndarray = 0) -> np.ndarray:
        """If the mapping reads noise, each whole number gives every item another of its matches.

        `noise` can also be the N x `noise_size` standard normal values themselves.
        """
        items = self.source.encode(batch)
        return self.target.decode(self.map_encoded(items, self._noise_for(items, noise)))

    @property
    def noise_size(self) -> int:
        return families.build(self.architecture).noise_size

    def __repr__(self) -> str:
        shapes = f"{self.source.shape} -> {self.target.shape}"
        return f"Mapping({self.source.kind}, {shapes}, depth={self.depth})"

    def map_encoded(self, items: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Runs the network alone.

        The default noise follows an item's place in the batch, so that equal items differ in it.
        """
        if noise is None:
            noise = np.random.default_rng(0).normal(size=(len(items), self.noise_size))
        return families.in_fixed_calls(self._network, items, noise, size=self._items_per_call)

    def _noise_for(self, items: np.ndarray, noise: int | np.ndarray) -> np.ndarray | None:
        shape = (len(items), self.noise_size)
        if not self.noise_size:
            if np.ndim(noise) or noise:
                raise InputError(
                    "This mapping reads no noise. Drop it, or train with --config.network.noise."
                )
            return None
        if isinstance(noise, int | np.integer) and noise >= 0:
            # Seeded by the item itself, so that the rest of its batch makes no difference.
            # Sorting makes the order of a set's rows no part of it.
            seeds = ([noise, zlib.crc32(np.sort(item, axis=None).tobytes())] for item in items)
            drawn = [np.random.default_rng(seed).normal(size=self.noise_size) for seed in seeds]
            return np.reshape(drawn, shape)
        if np.shape(noise) != shape:
            raise InputError(f"Give noise as a whole number from 0, or an array of shape {shape}.")
        return np.asarray(noise)

    @functools.cached_property
    def _items_per_call(self) -> int:
        """Few keep a small network in the cache; a large one must repay reading its weights."""
        weights = sum(leaf.size for leaf in jax.tree.leaves(self.weights))
        values = min(max(weights // 7, _VALUES_PER_CALL[0]), _VALUES_PER_CALL[1])
        if jax.default_backend() != "cpu":
            values = _VALUES_PER_ACCELERATED_CALL
        return min(max(values // math.prod(self.source.shape), 1), _MAX_ITEMS_PER_CALL)

    @functools.cached_property
    def _network(self) -> Callable[[np.ndarray, np.ndarray], jax.Array]:
        apply = families.compiled(families.build(self.architecture).apply)
        return functools.partial(apply, jax.device_put(self.weights))


def calibrated(
    architecture: Architecture, weights: Weights, source: Domain, target: Domain, **facts: int
) -> Mapping:
    """Fixes the normalisation statistics to those of training items, in a copy on the host."""
    items = source.sample(min(max(_CALIBRATION_VALUES // math.prod(source.item_shape), 16), 1024))
    calibrate = families.compiled(families.build(architecture).calibrate)
    fixed = jax.tree.map(np.array, calibrate(jax.device_get(weights), items))
    return Mapping(architecture, fixed, source.format, target.format, **facts)


def teacher_cache(g: Mapping, source: Domain, *, items_drawn: int) -> Items | None:
    """g's outputs for all training items, unless it reads noise or they are many or seldom used."""
    count = len(source.train)
    if g.noise_size or items_drawn <= count or count * math.prod(g.target.shape) > _TEACHER_VALUES:
        return None

    @functools.cache  # computed at first use, so that a finished stage costs nothing
    def outputs() -> np.ndarray:
        parts = np.array_split(np.arange(count), -(-count // _TEACHER_ITEMS_AT_ONCE))
        return np.concatenate([g.map_encoded(source.format.encode(source.train[p])) for p in parts])

    return Computed(count, lambda rows: outputs()[rows])
