"""A distance between two collections of images that sees colour, blur, noise and layout.

It looks at single pixels, and at 4x4 patches of the images averaged over 1, 2, 4, ... pixels, up to
the patch that covers a whole crop. Each scale is whitened by the target's principal axes, so that
fine detail counts as much as brightness does, and is projected on random directions. Along each,
the two cumulative distributions are compared at the target's quantiles, as Cramer and von Mises do.

A sharp target's patches vary so much that a slight blur or faint noise hardly shows in them. So the
same comparison is made of each 8x8 tile's *detail*: its energy in four bands, on a log scale.

Those values are means over images. The distance is therefore a squared difference of means, whose
sampling noise can be subtracted exactly, and it needs no sorting.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import fft

from mcm.data.domains import Domain
from mcm.networks._precision import in_full_precision
from mcm.networks.families import in_fixed_calls
from mcm.search import Estimate

PIXELS, DETAIL = 0, -1  # these count as scales, beside those of the patches
TRAINING, HELD_OUT = 2, 3  # parts of a side, as are the folds 0 and 1; part ^ 1 is the rest
_TRAINING_SETS, _JUDGING_SETS, _DIRECTIONS = 4, 2, 32  # sets of directions
_FAINT = 0.05  # of the target's spread: fainter detail is not whitened up to full strength
_RIDGE = 0.3  # of the features' mean variance, likewise
_DITHER = 0.015  # of the target's widest spread of colour: about one level in 255
_LEVELS = np.array([0.01, 0.06, 0.17, 0.33, 0.5, 0.67, 0.83, 0.94, 0.99])
_DETAIL_WEIGHT = 0.1  # It is so keen that a change which does not matter must still be a match.
_TILE, _BAND_EDGES = 8, (0.5, 1.5, 3.1, 5.1)  # in pixels, and in half waves across a tile
_ROUNDING = 1 / 255  # Fainter detail than this is not told from none.
FEWEST_SCENES = 6  # that give each fold three, and so an error
_FITTED_PATCHES, _ITEMS_PER_CALL, _SCORED_PIXELS = 20_000, 64, 3 * 2**20


class Probe(NamedTuple):
    """For one scale and each set: directions, the quantiles along them, and a weighting."""

    directions: Any
    knots: Any
    weighting: Any

    @in_full_precision
    def of_set(self, index: jax.Array) -> "Probe":
        # A product, as XLA would slice the knots inside its innermost loop, at twice the cost.
        knots = jnp.tensordot(jax.nn.one_hot(index, len(self.knots)), self.knots, 1)
        return Probe(self.directions[index], knots, self.weighting[index])


Target = dict[int, tuple[Probe, Any]]  # by scale: a probe, and the mean features to reach


ByScale = dict[int, Estimate]


@dataclasses.dataclass(frozen=True)
class Side:
    """All of a side's encoded crops, the held-out ones last.

    Attributes:
        regions: For each crop, the number of the image or the part of one that it was cut from.
        scenes: For each crop, that of the whole image.
        pixels: As `Domain.pixels`, encoded.
        kept: Which crops the folds use, if not all.
    """

    crops: np.ndarray
    regions: np.ndarray
    scenes: np.ndarray
    held_out: slice
    pixels: np.ndarray | None = None
    kept: np.ndarray | None = None

    @classmethod
    def of(cls, domain: Domain) -> "Side":
        stored = np.concatenate([domain.train[np.arange(len(domain.train))], domain.validation])
        regions = np.concatenate(domain.groups) if domain.groups else np.arange(len(stored))
        scenes = regions if domain.scenes is None else domain.scenes[regions]
        pixels = None if domain.pixels is None else domain.format.encode(domain.pixels[None, None])
        held_out = slice(len(domain.train), None)
        crops = domain.format.encode(stored)
        return cls(crops, _renumbered(regions), _renumbered(scenes), held_out, pixels)

    @property
    def scene_count(self) -> int:
        return int(self.scenes.max()) + 1

    def groups(self, part: int | None = None) -> np.ndarray:
        """What counts as independent: whole scenes, unless they are few or only some regions."""
        by_scene = self.scene_count >= FEWEST_SCENES and part != HELD_OUT
        return self.scenes if by_scene else self.regions

    def rows(self, part: int | None) -> np.ndarray:
        """Those of one part of the images, or with None of all."""
        every = np.arange(len(self.crops))
        if part in (TRAINING, HELD_OUT):
            return every[self.held_out] if part == HELD_OUT else every[: self.held_out.start]
        every = every if self.kept is None else every[self.kept]
        return every if part is None else every[self.groups()[every] % 2 == part]

    def colours(self, fold: int | None) -> np.ndarray:
        """N x C pixels of a fold."""
        whole = fold is None and self.pixels is not None
        pixels: Any = self.pixels if whole else self.crops[self.rows(fold), 1::3, 1::3]
        return pixels.reshape(-1, self.crops.shape[3]).astype(float)


class PatchEvaluator:
    """Scores maps from `source` to `target`. It never sees a pair.

    The distance's unit is the variance of a feature between the target's crops, and its floor is 0.
    Without `sees_detail`, it compares only pixels and patches.
    """

    noise = 0.0  # each estimate has an error of its own

    def __init__(
        self, source: Side, target: Side, *, reverse: bool = False, sees_detail: bool = True
    ) -> None:
        self.source, self.target, self._reverse = source, target, reverse
        self.sees_detail = sees_detail and min(target.crops.shape[1:3]) >= _TILE
        self.count = len(source.crops[source.held_out])
        self.floor = {"discrepancy": 0.0, "relative_discrepancy": 0.0, "diversity": 1.0}
        self._aims: dict[tuple[int, int | None], tuple[Probe, np.ndarray]] = {}
        self._judges: dict[tuple[int, int], tuple[Probe, np.ndarray]] = {}

    def reversed(self) -> "PatchEvaluator":
        return PatchEvaluator(self.target, self.source, reverse=True, sees_detail=self.sees_detail)

    def __call__(self, outputs: np.ndarray) -> dict[str, float]:
        """Scores the outputs for the source's held-out crops."""
        value, reference = self.held_out(outputs).value, self.target.crops[self.target.held_out]
        diversity = np.sqrt(outputs.var(0).mean() / max(reference.var(0).mean(), 1e-12))
        return self.scores(value) | {"diversity": float(diversity)}

    def scores(self, value: float) -> dict[str, float]:
        return {"discrepancy": value, "relative_discrepancy": value / self._constant}

    def held_out(self, outputs: np.ndarray) -> Estimate:
        return pooled(self.held_out_by_scale(outputs))

    def held_out_by_scale(self, outputs: np.ndarray) -> ByScale:
        return self._by_scale(outputs, self.source.regions[self.source.held_out], HELD_OUT)

    def cross_validated(self, functions: Sequence[Callable[[np.ndarray], np.ndarray]]) -> Estimate:
        return pooled(self.folds_by_scale(functions))

    def folds_by_scale(self, functions: Sequence[Callable[[np.ndarray], np.ndarray]]) -> ByScale:
        """`functions` were fitted to fold 0 and to fold 1. Each is scored on the other."""
        count, estimates = _SCORED_PIXELS // self.source.crops[0, ..., 0].size // 2, []
        for fold, function in zip((1, 0), functions, strict=True):
            rows = np.random.default_rng(0).permutation(self.source.rows(fold))[:count]
            outputs = function(self.source.crops[rows])
            estimates.append(self._by_scale(outputs, self.source.groups()[rows], fold))
        return {
            scale: Estimate((x.value + y.value) / 2, (x.influence + y.influence) / 2)
            for (scale, x), y in zip(estimates[0].items(), estimates[1].values(), strict=True)
        }

    def wanted(self, scales: Sequence[int], part: int | None = None) -> Target:
        """What `loss` aims at: a part of the target, along directions that judge nothing."""
        return {scale: self._aim(scale, part) for scale in scales}

    def _aim(self, scale: int, part: int | None) -> tuple[Probe, np.ndarray]:
        if (scale, part) not in self._aims:
            crops = self.target.crops[self.target.rows(part)]
            self._aims[scale, part] = _fitted(crops, scale, _TRAINING_SETS)
        return self._aims[scale, part]

    def _judge(self, scale: int, part: int) -> tuple[Probe, np.ndarray]:
        """A probe, and the features of that part of the target.

        It is fitted to the rest, or it would favour these very crops over others like them.
        """
        if (scale, part) not in self._judges:
            scored, rest = (self.target.crops[self.target.rows(p)] for p in (part, part ^ 1))
            scored, rest = self._dithered(scored, 0), self._dithered(rest, 1)
            probe, _ = _fitted(rest, scale, _JUDGING_SETS)
            own = _all_features(scored, scale, probe)
            spread = np.sqrt(max(own.var(0).mean(), 1))
            probe = probe._replace(weighting=probe.weighting / spread)
            self._judges[scale, part] = probe, own / spread
        return self._judges[scale, part]

    def _dithered(self, images: np.ndarray, seed: int) -> np.ndarray:
        if not self._dither:
            return images
        noise = np.random.default_rng(seed).standard_normal(images.shape, np.float32)
        return images + self._dither * noise

    @functools.cached_property
    def _dither(self) -> float:
        """Where the target's colours lie on a line or a plane, as in sepia, even rounding shows."""
        variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(self.target.colours(None).T)))
        size = _DITHER * float(np.sqrt(variances[-1].clip(0)))
        return size if variances[0] < (size / 2) ** 2 else 0

    @functools.cached_property
    def _constant(self) -> float:
        flat = np.broadcast_to(self.target.crops.mean((0, 1, 2)), self.target.crops[:2].shape)
        return max(pooled(self._by_scale(flat, np.arange(2), HELD_OUT)).value, 1e-12)

    def _by_scale(self, outputs: np.ndarray, groups: np.ndarray, part: int) -> ByScale:
        found, outputs = ByScale(), self._dithered(outputs, 2)
        for scale in scales(self.target.crops.shape[1]) + [DETAIL] * self.sees_detail:
            influence = [np.zeros(side.regions.max() + 1) for side in (self.source, self.target)]
            probe, own = self._judge(scale, part)
            x = _by_group(_all_features(outputs, scale, probe), groups)
            y = _by_group(own, self.target.groups(part)[self.target.rows(part)])
            gap = x[1].mean(0) - y[1].mean(0)
            # Less what sampling alone adds to it, the squared gap is 0 for like collections.
            value = gap @ gap - sum(z.var(0, ddof=1).sum() / len(z) for _, z in (x, y))
            for total, (numbers, z), sign in zip(influence, (x, y), (2, -2), strict=True):
                total[numbers] += sign * (z - z.mean(0)) @ gap / len(z)
            moved = np.concatenate(influence[:: -1 if self._reverse else 1])
            found[scale] = Estimate(float(value) / len(gap), moved / len(gap))
        return found


def _renumbered(groups: np.ndarray) -> np.ndarray:
    """From 0 and at random, so that the even and the odd ones are two fair halves."""
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.random.default_rng(0).permutation(numbers.max() + 1)[numbers]


def pooled(by_scale: ByScale) -> Estimate:
    """Single pixels count as much as all the scales of patches together."""
    of_patches = 1 / sum(scale > PIXELS for scale in by_scale)
    own = {PIXELS: 1, DETAIL: _DETAIL_WEIGHT}
    weights = np.array([own.get(scale, of_patches) for scale in by_scale])
    values, influences = zip(*by_scale.values(), strict=True)
    return Estimate(float(weights @ values), weights @ np.array(influences))


def scales(size: int) -> list[int]:
    return [PIXELS, *(2**power for power in range((size // 4).bit_length()))]


def loss(outputs: jax.Array, target: Target, count: jax.Array) -> jax.Array:
    """The distance of a batch of unclipped outputs, on the directions that `count` picks."""
    clipped = jax.lax.stop_gradient(jnp.clip(outputs, 0, 1))
    total = 0.1 * jnp.square(outputs - outputs.clip(-0.1, 1.1)).mean()
    index = count % _TRAINING_SETS
    outputs += jax.lax.stop_gradient(clipped - outputs)
    for scale, (probe, means) in target.items():
        gaps = features(outputs, scale, probe.of_set(index)) - means[index]
        distance = (jnp.square(gaps.mean(0)) - gaps.var(0, ddof=1) / len(gaps)).mean()
        total += distance / (1 if scale == PIXELS else len(target) - 1)
    return total


def _by_group(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The groups' numbers and mean rows. Crops of one image are not independent, but images are."""
    numbers, starts, counts = np.unique(np.sort(groups), return_index=True, return_counts=True)
    rows = values.reshape(len(values), -1)[np.argsort(groups)]
    return numbers, np.add.reduceat(rows, starts, dtype=float) / counts[:, None]


@in_full_precision  # whitening enlarges rounding as much as it does fine detail
def features(images: jax.Array, scale: int, probe: Probe) -> jax.Array:
    """N x F values, from one set of directions."""
    values = _ramps(_patches(images, scale) @ probe.directions, probe.knots).reshape(
        len(images), -1
    )
    return values if probe.weighting is None else values @ probe.weighting


def _all_features(images: np.ndarray, scale: int, probe: Probe) -> np.ndarray:
    """N x sets x F. Weighting them afterwards lets every probe share one compiled program."""
    unweighted = jax.device_put(probe._replace(weighting=None))
    raw = in_fixed_calls(
        functools.partial(_of_each_set, scale, unweighted), images, size=_ITEMS_PER_CALL
    )
    return raw if probe.weighting is None else (raw.swapaxes(0, 1) @ probe.weighting).swapaxes(0, 1)


@functools.partial(jax.jit, static_argnums=0)
def _of_each_set(scale: int, probe: Probe, images: jax.Array) -> jax.Array:
    return jax.lax.map(functools.partial(features, images, scale), probe).swapaxes(0, 1)


def _fitted(target: np.ndarray, scale: int, sets: int) -> tuple[Probe, np.ndarray]:
    """A probe that suits these crops, and their mean features."""
    probe = _probe(target, scale, sets)
    raw = _all_features(target, scale, probe).swapaxes(0, 1)
    weighting = np.stack(list(map(_weighting, raw)))
    return probe._replace(weighting=weighting), (raw @ weighting).mean(1)


def _probe(target: np.ndarray, scale: int, sets: int) -> Probe:
    # With `sets` in the seed, training and judging share no direction.
    generator = np.random.default_rng([abs(scale), sets])
    rows = np.concatenate(_patches(target[:: max(target[..., 0].size // 2**21, 1)], scale))
    rows = generator.permutation(rows)[:_FITTED_PATCHES]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
    whitening = axes / np.sqrt(variances.clip(0) + (_FAINT * rows.std()) ** 2 + 1e-12)
    directions = (whitening @ generator.normal(size=(sets, len(axes), _DIRECTIONS))).astype("f")
    projected = np.sort(directions.swapaxes(1, 2) @ rows.T)
    # Flat areas make quantiles coincide, so they are spread a little.
    apart = np.linspace(-0.3, 0.3, len(_LEVELS)) * (projected.std(2).mean() + 1e-6)
    knots = projected[..., (_LEVELS * len(rows)).astype(int)] + apart
    return Probe(directions, knots.swapaxes(1, 2).astype(np.float32), None)


def _weighting(values: np.ndarray) -> np.ndarray:
    """Discounts the ways in which images differ by content alone, as the method of moments does."""
    variances, axes = np.linalg.eigh(np.cov(values.T))
    weighting = axes / np.sqrt(variances.clip(0) + _RIDGE * variances.mean() + 1e-9)
    return (weighting / np.sqrt((values @ weighting).var(0).mean() + 1e-9)).astype(np.float32)


def _patches(images: Any, scale: int) -> Any:
    """N x P x D: some of each image's pixels or patches at one scale, in NumPy or JAX."""
    count, height, width, channels = images.shape
    if scale == PIXELS:
        step = max(height // 8, 1) | 1
        return images[:, step // 2 :: step, step // 2 :: step].reshape(count, -1, channels)
    if scale == DETAIL:
        return _detail(images)
    rows, columns = height // (4 * scale), width // (4 * scale)
    images = images[:, : rows * 4 * scale, : columns * 4 * scale]
    for _ in range(scale.bit_length() - 1):
        images = images[:, ::2] + images[:, 1::2]
        images = (images[:, :, ::2] + images[:, :, 1::2]) / 4
    step = max(rows // 8, 1)
    blocks = images.reshape(count, rows, 4, columns, 4 * channels)[:, ::step, :, ::step]
    return blocks.swapaxes(2, 3).reshape(count, -1, 16 * channels)


def _detail(images: Any) -> Any:
    """N x tiles x bands: the log of the mean energy of the brightness in each band."""
    count, rows, columns = len(images), images.shape[1] // _TILE, images.shape[2] // _TILE
    grey = images[:, : rows * _TILE, : columns * _TILE].mean(3)
    tiles = grey.reshape(count, rows, _TILE, columns, _TILE).swapaxes(2, 3)
    cosines = fft.dct(np.eye(_TILE, dtype=np.float32), norm="ortho")
    waves = tiles.reshape(count, rows * columns, -1) @ np.kron(cosines, cosines)
    bands = np.digitize(np.hypot(*np.indices((_TILE, _TILE))).ravel(), _BAND_EDGES)
    members = np.eye(len(_BAND_EDGES) + 1, dtype=np.float32)[bands, 1:]  # without the mean
    energy = (waves / _ROUNDING) ** 2 @ (members / members.sum(0))
    return np.log1p(energy) if isinstance(energy, np.ndarray) else jnp.log1p(energy)


def _ramps(projected: jax.Array, knots: jax.Array) -> jax.Array:
    """For each image, the mean of steps that rise from 0 to 1 between neighbouring knots."""
    above = _mean_excess(projected, knots)
    below_first = projected.mean(1) - knots[0] - above[:, 0]
    rises = above[:, :-1] - above[:, 1:]
    # The outer ones go on rising, so that outputs far from the target still have a gradient.
    rises = rises.at[:, 0].add(below_first / 4).at[:, -1].add(above[:, -1] / 4)
    return rises / jnp.diff(knots, axis=0)


@jax.custom_vjp  # JAX's own gradient would keep an array for every knot, and is three times slower.
def _mean_excess(projected: jax.Array, knots: jax.Array) -> jax.Array:
    """N x knots x directions: how far an image's values exceed each knot, which is a constant."""
    return jnp.maximum(projected[:, :, None] - knots, 0).mean(1)


def _excess_and_inputs(projected: jax.Array, knots: jax.Array) -> tuple[jax.Array, Any]:
    return _mean_excess(projected, knots), (projected, knots)


def _excess_gradient(inputs: Any, slopes: jax.Array) -> tuple[Any, None]:
    projected, knots = inputs
    by_knot = (jnp.where(projected > knot, slopes[:, at, None], 0) for at, knot in enumerate(knots))
    return sum(by_knot) / projected.shape[1], None


_mean_excess.defvjp(_excess_and_inputs, _excess_gradient)
