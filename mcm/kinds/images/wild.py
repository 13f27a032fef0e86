"""Tells a sensor's few wild pixels from real bright or dark structure, such as stars.

A pixel is wild if it lies far beyond all the real values of its side, and has a hard edge. Light
that has come through a lens spreads to its neighbours, and a fault of the sensor does not.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

_BULK = (0.01, 0.99)  # the quantiles between which values are ordinary
_FAR = 0.5  # of the range of other values
_LEAST_COUNTS = 16  # whole numbers that are nearer than this can be sparse photons
_HALO = (0.08, 0.9)  # the shares of a peak's height between which a neighbour has its light
_HALO_PIXELS = 3  # of the eight neighbours
_MANY = 20  # places and values, from which sharp points may be what the images show
_AT_ONCE = 2**16
_WINDOW = np.mgrid[-3:4, -3:4].reshape(2, -1)
_IS_NEIGHBOUR = np.abs(_WINDOW).max(0) == 1

# Decodes a side again: each image's H x W x C values, and the H x W pixels that are left out.
Images = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]


class Evidence(NamedTuple):
    """A side's N x C `sample` of measured pixels, their 2 x C `extremes`, and its `images`."""

    sample: np.ndarray
    extremes: np.ndarray
    images: Images


class _Spikes(NamedTuple):
    """`limits`, 2 x C, hold all but the spikes, whose `values` and `places` lie beyond."""

    limits: np.ndarray
    values: set[float]
    places: set[tuple[int, int]]
    has_stars: bool = False  # whether values with soft edges lie far beyond the bulk too

    @property
    def are_varied(self) -> bool:
        """A sensor's faults keep to their places, or stick at one value."""
        return min(len(self.values), len(self.places)) >= _MANY


def limits(a: Evidence, b: Evidence) -> list[Sequence[Sequence[float]]]:
    """For each side, the 2 x C values beyond which pixels are wild, or nothing if none is."""
    both = _spikes(a), _spikes(b)
    found: list[Sequence[Sequence[float]]] = []
    for side, other in (both, both[::-1]):
        # Points too fine for the sensor to resolve would show on both sides.
        are_blurred_there = other.has_stars and not side.has_stars
        are_data = side.are_varied and (other.are_varied or are_blurred_there)
        found.append(side.limits.tolist() if side.values and not are_data else ())
    return found


def _spikes(side: Evidence) -> _Spikes:
    if not len(side.sample):
        return _Spikes(side.extremes, set(), set())
    is_whole = side.sample.dtype.kind != "f"
    bulk = np.quantile(side.sample, _BULK, axis=0, method="nearest").astype(float)
    fence = _widened(bulk, is_whole)
    if not _is_beyond(side.extremes, fence).any():
        return _Spikes(fence, set(), set())
    real, sharp = bulk.copy(), []
    for values, left_out in side.images():
        for channel in range(values.shape[2]):
            plane = values[..., channel].astype(np.float32)
            plane[left_out] = np.nan
            places = _sharp_places(plane, bulk[:, channel], fence[:, channel])
            sharp.append((channel, places, plane[*places]))
            plane[*places] = np.nan
            real[0, channel] = np.fmin.reduce(plane, axis=None, initial=real[0, channel])
            real[1, channel] = np.fmax.reduce(plane, axis=None, initial=real[1, channel])
    bounds = np.where(np.isinf(fence), fence, _widened(real, is_whole))
    found = _Spikes(bounds, set(), set(), has_stars=bool(_is_beyond(real, fence).any()))
    for channel, places, peaks in sharp:
        is_far = _is_beyond(peaks, bounds[:, channel])
        found.values.update(peaks[is_far].tolist())
        found.places.update(map(tuple, places.T[is_far].tolist()))
    return found


def _widened(bounds: np.ndarray, is_whole: bool) -> np.ndarray:
    """A channel that is all but flat, as a sparse drawing is, has nothing to be far from."""
    span = bounds[1] - bounds[0]
    margin = np.maximum(_FAR * span, _LEAST_COUNTS if is_whole else 0)
    margin = np.where(span > 0, margin, np.inf)
    return np.stack([bounds[0] - margin, bounds[1] + margin])


def _is_beyond(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return (values < bounds[0]) | (values > bounds[1])


def _sharp_places(plane: np.ndarray, bulk: np.ndarray, fence: np.ndarray) -> np.ndarray:
    """2 x N: where values beyond the fence have no halo of neighbours partway up to them."""
    places = np.array(np.nonzero(_is_beyond(plane, fence)))
    last = np.array(plane.shape)[:, None, None] - 1
    is_sharp = np.zeros(places.shape[1], bool)
    for start in range(0, len(is_sharp), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        peaks = plane[*places[:, part]][:, None].astype(float)
        windows = plane[*(places[:, part, None] + _WINDOW[:, None]).clip(0, last)]
        # Clipped, so that the inside of a saturated patch is not its own surroundings.
        surroundings = np.nanmedian(windows, axis=1, keepdims=True).clip(*bulk)
        neighbours = windows[:, _IS_NEIGHBOUR]
        shares = (neighbours - surroundings) / (peaks - surroundings)
        is_lit = _is_beyond(neighbours, bulk) & (shares > _HALO[0]) & (shares < _HALO[1])
        is_sharp[part] = is_lit.sum(1) < _HALO_PIXELS
    return places[:, is_sharp]
