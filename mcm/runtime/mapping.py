"""A trained mapping, and the one path by which it is ever run."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mcm import memory
from mcm.data import padding
from mcm.data.domains import Domain, Format, Items
from mcm.data.streams import Computed
from mcm.errors import InputError, McmError
from mcm.evaluation.verdict import UNJUDGED, Verdict, Word
from mcm.io import pixels
from mcm.io.table import plain
from mcm.networks import families
from mcm.networks.families import Architecture, Weights
from mcm.runtime import image_arrays, rows, sets, tiles

FORWARD, BACKWARD = "a_to_b", "b_to_a"  # networks with these names are exported

_VALUES_PER_CALL = (2**16, 3 * 2**16)  # on a CPU; more would take scratch space that is not kept
_VALUES_PER_ACCELERATED_CALL = 2**22
_MAX_ITEMS_PER_CALL = 512
_PIXELS_PER_TILED_CALL, _PIXELS_BEFORE_SHRINKING = 2**16, 2**22
_CALIBRATION_VALUES = 2**20
_TEACHER_VALUES, _TEACHER_ITEMS_AT_ONCE = 2**26, 256
_logger = logging.getLogger(__name__)
_Fit = TypeVar("_Fit")
_noise_of = jax.jit(families.noise_of, static_argnums=1)


class Repeats(NamedTuple, Generic[_Fit]):
    """A run's fits of g to other samples, or from other seeds.

    `units` are the typical distances in each column or channel of their outputs. With `reverse`
    they run from B to A.
    """

    fits: Sequence[_Fit]
    units: Sequence[float]
    reverse: bool


def _as_it_is(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return values


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Mapping:
    """A callable from a NumPy batch of A to a NumPy batch of B.

    Images go in as N x H x W x C, uint8 or floats in [0, 1], and come out as floats in [0, 1].
    A mapping that was trained on crops of deeper data also takes those in their own units, and
    its outputs can lie beyond B's black and white, which are 0 and 1.
    Vectors are N x D, in the user's own units. So are sets, which are N x n x D for any n, or a
    list of n_i x D arrays, which gives a list. An item's result does not depend on its batch.
    A frame or AnnData has its columns matched by name, and gives another such object.
    A sparse matrix or a tensor gives a NumPy array. Rows are items even after `data.transpose`.

    `source.shape` and `target.shape` are those of one item. A pickle or a copy holds the verdict
    and the fits that `uncertainty` needs, but is only for the same version of mcm.
    """

    architecture: Architecture
    weights: Weights  # with normalisation statistics fixed
    source: Format
    target: Format
    depth: int
    seed: int
    _: dataclasses.KW_ONLY
    judged: Verdict = UNJUDGED
    open_repeats: "Callable[[], Repeats[Mapping]] | None" = None

    @memory.explaining_exhaustion("The mapping")
    def __call__(
        self, batch: Any, *, noise: int | np.ndarray = 0, full_size: bool | None = None
    ) -> Any:
        """If the mapping reads noise, each whole number gives every item another of its matches.

        `noise` can also be the N x `noise_size` standard normal values themselves.

        Images come out at their own size, with any NaN and any alpha channel in place, and a list
        of images of mixed sizes gives a list. With `full_size=False` they come out as an array of
        squares of the mapping's size.
        """
        if full_size:
            self.check_has_sizes("full_size")
        if self.source.kind == "vectors":
            network = functools.partial(self._map_with_noise, noise=noise)
            return rows.map_table(self, network, batch)
        batch = plain(batch)
        if self.source.kind == "images" and (full_size is None or full_size):
            return image_arrays.at_full_size(self, batch, noise)
        if self._is_native or getattr(self.source, "is_deep", False):
            image_arrays.warn_if_unfamiliar(self, pixels.as_images(batch, native=self._is_native))
        if self._is_native:
            outputs = self.map_images(batch, noise=noise)
            return np.asarray(outputs, np.float32).reshape(-1, *self.target.shape)
        if self.source.kind == "sets":
            return sets.map_sets(self, batch, noise)
        items = self.source.encode(batch)
        unfamiliar = self.source.kind != "images" and getattr(self.source, "unfamiliar", None)
        if unfamiliar and (why := unfamiliar(batch)):
            _logger.warning(f"Unfamiliar values: {why}")
        return self.target.decode(self._map_with_noise(items, noise))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy needs no run directory, and compiles its own programs."""
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        state["weights"] = jax.device_get(self.weights)
        # If there are no repeated fits, or their folders are gone, `uncertainty` says so.
        with contextlib.suppress(McmError):
            state["open_repeats"] = functools.partial(Repeats, *self._repeats)
        return state

    def _map_with_noise(self, items: np.ndarray, noise: int | np.ndarray) -> np.ndarray:
        return self.map_encoded(items, self.noise_for(items, noise))

    @property
    def verdict(self) -> Word:
        """One of "trust", "check" and "reject". A mapping that no run has judged has "check"."""
        return self.judged.word

    @property
    def reasons(self) -> tuple[str, ...]:
        return self.judged.reasons

    @property
    def next_step(self) -> str:
        return self.judged.next_step

    def uncertainty(self, batch: Any) -> np.ndarray:
        """For each input, how far apart the run's repeated fits put its output.

        Unrelated items of B are 1 apart. The fits can all err alike, so it is a lower bound.
        """
        fits, units, reverse = self._repeats
        is_table = self.source.kind == "vectors"
        batch = rows.values_of(self.source, batch) if is_table else plain(batch)
        if reverse:
            middles = self._plain_outputs(batch)
            outputs = [[fit.map_encoded(image[None])[0] for image in middles] for fit in fits]
        else:
            outputs = [fit._plain_outputs(batch) for fit in fits]

        def gaps(first: Any, second: Any) -> Any:
            if isinstance(first, list):  # of items of several sizes
                return [gaps(x[None], y[None])[0] for x, y in zip(first, second, strict=True)]
            return np.nanmean(np.abs(first - second) / units, tuple(range(1, first.ndim)))

        return np.mean(list(itertools.starmap(gaps, itertools.combinations(outputs, 2))), 0)

    def _plain_outputs(self, batch: Any) -> Any:
        """At full size, with no noise, and with no warning of unfamiliar values."""
        noise = np.zeros((len(batch), self.noise_size)) if self.noise_size else 0
        if self.source.kind == "images":
            return self.map_images(batch, noise=noise, full_size=True)
        if self.source.kind == "sets":
            return sets.map_sets(self, batch, noise)
        network = functools.partial(self._map_with_noise, noise=noise)
        if self.source.kind == "vectors":
            return rows.map_rows(self, network, batch)
        return self.target.decode(network(self.source.encode(batch)))

    @functools.cached_property
    def _repeats(self) -> "Repeats[Mapping]":
        if not self.open_repeats:
            raise InputError(
                "Uncertainty needs repeated fits, and this mapping has none. Use the final mapping "
                "of a run, from A to B, that had no supplied g and --config.num_seeds of 2 or more."
            )
        return self.open_repeats()

    @property
    def noise_size(self) -> int:
        return families.build(self.architecture).noise_size

    def __repr__(self) -> str:
        shapes = f"{self.source.shape} -> {self.target.shape}"
        return (
            f"Mapping({self.source.kind}, {shapes}, depth={self.depth}, verdict={self.verdict!r})"
        )

    def check_has_sizes(self, option: str) -> None:
        if self.source.kind != "images":
            raise InputError(f"{option} is for images, and this mapping takes none. Drop it.")

    def map_images(
        self,
        batch: Any,
        *,
        noise: int | np.ndarray = 0,
        full_size: bool = False,
        dtypes: Sequence[str] = (),
    ) -> Any:
        """Maps an array of images to an array, or a list to a list, in bounded working memory.

        The outputs are encoded floats, or for a list the values that files of `dtypes` store.
        """
        source: Any = self.source
        target: Any = self.target
        images = pixels.as_images(batch, native=source.native)
        drawn = self.noise_for(self._as_seeds(images), noise)
        drawn = np.zeros((len(images), 0)) if drawn is None else drawn
        outputs = pixels.empty_like(
            images, target.channels, dtypes, 0 if full_size else target.size
        )
        store = target.store if dtypes else _as_it_is
        if not self.is_tiled:
            for start in range(0, len(images), self._items_per_call):
                part = slice(start, start + self._items_per_call)
                squares = np.concatenate([source.squares(image[None]) for image in images[part]])
                mapped = self.map_encoded(squares, drawn[part])
                for output, into in zip(mapped, outputs[part], strict=True):
                    target.enlarge(output, into, store)
        elif full_size:
            function = self._unclipped_network if dtypes else self._ranged_network
            self._map_tiles(function, outputs, images, drawn, source.encode, as_stored=bool(dtypes))
        else:
            largest = max((math.prod(image.shape[:2]) for image in images), default=1)
            step = max(_PIXELS_BEFORE_SHRINKING // largest, 1)
            for part in (slice(start, start + step) for start in range(0, len(images), step)):
                mapped = pixels.empty_like(images[part], target.channels)
                self._map_tiles(
                    self._ranged_network, mapped, images[part], drawn[part], source.encode
                )
                for output, into in zip(mapped, outputs[part], strict=True):
                    into[:] = store(target.shrink(output, target.output_range), into.dtype)
        return outputs

    def _as_seeds(self, images: Any) -> Any:
        """What each image's noise follows from: all of it, as the corners of drawings are alike."""
        source: Any = self.source
        if not self.noise_size:
            return images
        if self.is_tiled:  # a corner will do for a photo that may not fit in memory as floats
            return [source.encode(image[None, :64, :64]) for image in images]
        return [source.squares(image[None])[0] for image in images]

    def map_encoded(self, items: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Runs the network alone.

        The default noise follows an item's place in the batch, so that equal items differ in it.
        """
        if noise is None:
            noise = np.random.default_rng(0).normal(size=(len(items), self.noise_size))
        if not self.is_tiled:
            network = self._masked_network if padding.is_padded(items) else self._network
            shape = items.shape[1:] if self.takes_any_size else self.source.shape
            return families.in_fixed_calls(network, items, noise, size=self._per_call(shape))
        outputs = pixels.empty_like(items, self.target.shape[-1])
        self._map_tiles(self._network, outputs, items, noise, np.asarray)
        return outputs

    @property
    def takes_any_size(self) -> bool:
        """Whether it maps sets of any number of rows."""
        return families.build(self.architecture).any_size

    @property
    def _is_native(self) -> bool:
        return getattr(self.source, "native", False)

    @property
    def is_tiled(self) -> bool:
        """Whether it maps images of any size at their own scale."""
        return self._is_native and families.build(self.architecture).reach is not None

    def _map_tiles(
        self,
        function: Callable[[np.ndarray, np.ndarray], jax.Array],
        outputs: Any,
        images: Any,
        noise: np.ndarray,
        encode: Callable[[np.ndarray], np.ndarray],
        *,
        as_stored: bool = False,
    ) -> None:
        """`as_stored` gives the values of files."""
        store = self._stored if as_stored else lambda values, original, dtype: values

        def per_call(side: int) -> int:
            on_cpu = jax.default_backend() == "cpu"
            return max(_PIXELS_PER_TILED_CALL * (1 if on_cpu else 16) // side**2, 1)

        def network(batch: np.ndarray, numbers: np.ndarray) -> np.ndarray:
            size = per_call(batch.shape[1])
            return families.in_fixed_calls(function, batch, noise[numbers], size=size)

        reach = families.build(self.architecture).reach or 0
        tiles.map_into(
            outputs, images, network, reach=reach, per_call=per_call, encode=encode, store=store
        )

    def _stored(self, values: np.ndarray, original: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """A value that the network left alone keeps the digits that float32 would round away."""
        source: Any = self.source
        target: Any = self.target
        stored = target.store(values, dtype)
        is_alike = (original.shape, original.dtype) == (stored.shape, dtype)
        if dtype == np.uint8 or not is_alike or source.levels(dtype) != target.levels(dtype):
            return stored
        return np.where(values == source.scaled(original), original, stored)

    def own_noise(self, items: np.ndarray) -> np.ndarray | None:
        """The noise that a call gives these encoded items, if the network derives its own."""
        return self.noise_for(items, 0) if self.architecture.get("own_noise") else None

    def noise_for(self, items: Any, noise: int | np.ndarray) -> np.ndarray | None:
        shape = (len(items), self.noise_size)
        if not self.noise_size:
            if np.ndim(noise) or noise:
                raise InputError(
                    "This mapping reads no noise. Drop it, or train with --config.network.noise."
                )
            return None
        if isinstance(noise, int | np.integer) and noise >= 0:
            drawn = [self._draw(item, int(noise)) for item in items]
            return np.reshape(drawn, shape)
        if np.shape(noise) != shape:
            raise InputError(f"Give noise as a whole number from 0, or an array of shape {shape}.")
        return np.asarray(noise)

    def _draw(self, item: np.ndarray, number: int) -> np.ndarray:
        """Seeded by the item itself, so that the rest of its batch makes no difference."""
        if families.build(self.architecture).own_noise:
            return np.asarray(_noise_of(item[None], self.noise_size, np.uint32(number % 2**32)))[0]
        # Sorting makes the order of a set's rows no part of it.
        seed = [number, zlib.crc32(np.sort(item, axis=None).tobytes())]
        return np.random.default_rng(seed).normal(size=self.noise_size)

    @functools.cached_property
    def _items_per_call(self) -> int:
        return self._per_call(self.source.shape)

    def _per_call(self, shape: tuple[int, ...]) -> int:
        """Few keep a small network in the cache; a large one must repay reading its weights."""
        weights = sum(leaf.size for leaf in jax.tree.leaves(self.weights))
        values = min(max(weights // 7, _VALUES_PER_CALL[0]), _VALUES_PER_CALL[1])
        if jax.default_backend() != "cpu":
            values = _VALUES_PER_ACCELERATED_CALL
        return min(max(values // math.prod(shape), 1), _MAX_ITEMS_PER_CALL)

    @functools.cached_property
    def _network(self) -> Callable[[np.ndarray, np.ndarray], jax.Array]:
        apply = families.compiled(families.build(self.architecture).apply)
        return functools.partial(apply, jax.device_put(self.weights))

    @property
    def _exceeds_white_or_black(self) -> bool:
        target: Any = self.target
        return self.architecture["family"] == "local" and target.output_range != (0, 1)

    def _ranged_network(self, batch: np.ndarray, noise: np.ndarray) -> jax.Array:
        """Cuts off only what B's type could not store."""
        target: Any = self.target
        if not self._exceeds_white_or_black:
            return self._network(batch, noise)
        return self._unclipped_network(batch, noise).clip(*target.output_range)

    def map_tile(self, batch: jax.Array, *noise: jax.Array) -> jax.Array:
        """Maps a tile within the range that B's type can store, in a form that JAX can export."""
        target: Any = self.target
        if not self._exceeds_white_or_black:
            return families.build(self.architecture).apply(self.weights, batch, *noise)
        network = families.build(self.architecture | {"valid": True})
        padded = jnp.pad(batch, [(0, 0), *[(network.reach or 0,) * 2] * 2, (0, 0)], "edge")
        return network.apply(self.weights, padded, *noise).clip(*target.output_range)

    @functools.cached_property
    def _unclipped_network(self) -> Callable[[np.ndarray, np.ndarray], jax.Array]:
        """A `LocalMapping` that is `valid` neither pads nor clips."""
        if self.architecture["family"] != "local":
            return self._network
        network = families.build(self.architecture | {"valid": True})
        apply, weights = families.compiled(network.apply), jax.device_put(self.weights)
        margins = [(0, 0), *[(network.reach or 0,) * 2] * 2, (0, 0)]
        return lambda batch, noise: apply(weights, np.pad(batch, margins, "edge"), noise)

    @functools.cached_property
    def _masked_network(self) -> Callable[[np.ndarray, np.ndarray], jax.Array]:
        network = families.build(self.architecture)
        return functools.partial(_apply_masked, network, jax.device_put(self.weights))


@functools.partial(jax.jit, static_argnums=0)
def _apply_masked(
    network: families.Network, weights: Weights, padded: Any, noise: Any
) -> jax.Array:
    """Takes and returns sets with the padding of `data.padding`."""
    mask = ~jnp.isnan(padded[..., 0])
    return jnp.where(mask[..., None], network.apply(weights, padded, noise, mask), jnp.nan)


def calibrated(
    architecture: Architecture, weights: Weights, source: Domain, target: Domain, **facts: Any
) -> Mapping:
    """Fixes the normalisation statistics to those of training items, in a copy on the host."""
    items = source.sample(min(max(_CALIBRATION_VALUES // math.prod(source.item_shape), 16), 1024))
    calibrate = families.compiled(families.build(architecture).calibrate)
    fixed = jax.tree.map(np.array, calibrate(jax.device_get(weights), items))
    return Mapping(architecture, fixed, source.format, target.format, **facts)


def teacher_cache(g: Mapping, source: Domain, *, items_drawn: int) -> Items | None:
    """g's outputs for all training items, unless it reads noise or they are many or seldom used."""
    count = len(source.train)
    shape = (*source.item_shape[:2], g.target.shape[-1]) if g.is_tiled else g.target.shape
    if g.takes_any_size:
        shape = (source.item_shape[0], g.target.shape[-1])
    if g.noise_size or items_drawn <= count or count * math.prod(shape) > _TEACHER_VALUES:
        return None

    @functools.cache  # computed at first use, so that a finished stage costs nothing
    def outputs() -> np.ndarray:
        parts = np.array_split(np.arange(count), -(-count // _TEACHER_ITEMS_AT_ONCE))
        return np.concatenate([g.map_encoded(source.format.encode(source.train[p])) for p in parts])

    # A batch has zeros for padding.
    clean = np.nan_to_num if padding.is_padded(source.train) else np.asarray
    return Computed(count, lambda places: clean(outputs()[places]))
