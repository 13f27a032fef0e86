"""Looks over the sides before they are shrunk to squares, for their depth and their gaps."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from mcm import progress
from mcm.errors import InputError
from mcm.io import images as decoding
from mcm.io import pixels
from mcm.io.pixels import BadImageError, Pixels
from mcm.kinds.images import cache, crops, screening, wild
from mcm.kinds.images.collection import Collection, in_parallel
from mcm.kinds.images.format import GREY_TOLERANCE, ImageFormat
from mcm.kinds.images.screening import Screen

_SAMPLED_PIXELS = 2**20
_LEAST_SPAN = 0.25  # of a type's range: 8 bits would leave narrower data under 64 levels


class Survey(NamedTuple):
    """What one side's pixels show.

    Attributes:
        screen: Says which pixels are measurements.
        is_whole: Whether all of them are.
        empty: The images that are mostly not.
        range: The lowest and the highest measurement.
        colour: The largest difference between the channels of a sampled pixel.
    """

    screen: Screen
    is_whole: bool = True
    empty: Sequence[str] = ()
    range: Sequence[float] = (0, 255)
    colour: float = 0
    notes: Sequence[str] = ()

    def kept(self, images: Collection) -> Collection:
        """The images that are trained on, with their gaps filled."""
        if self.is_whole:
            return images
        empty = set(self.empty)
        names = [name for name in images.names if name not in empty]
        part = f"{images.part}/{self.screen}"
        return dataclasses.replace(without_gaps(images, self.screen), names=names, part=part)


class _Pass(NamedTuple):
    """`counts` are those of each image that could be read."""

    evidence: wild.Evidence
    counts: dict[str, dict[str, int]]
    empty: list[str]


def survey(both: Sequence[Collection], *, cache_dir: str, as_stored: bool = False) -> list[Survey]:
    """Sides of ordinary 8-bit files are not decoded for this. `as_stored` takes any for such."""
    if as_stored:
        return [Survey(Screen(0, "uint8", 0)) for _ in both]
    screens = list(map(_screen, both))
    if not any(map(may_have_gaps, both)):
        return list(map(Survey, screens))
    build = functools.partial(_survey_both, both, screens)
    _, facts = cache.remembered(build, both, "survey", cache_dir=cache_dir)
    return [Survey(Screen(*screen), *rest) for screen, *rest in facts["sides"]]


def may_have_gaps(images: Collection) -> bool:
    """Whether no data can be marked in them, or a wild pixel can lie far out."""
    is_tiff = any(name.lower().endswith((".tif", ".tiff")) for name in images.names)
    return is_tiff or _screen(images).dtype != "uint8"


def with_depth(
    forms: Sequence[ImageFormat], surveys: Sequence[Survey], *, whole_range: bool = False
) -> list[ImageFormat]:
    """Keeps the sides' own types, if 8 bits would lose their contrast or B's units.

    Black and white are those that crops would have, or the ends of the type's `whole_range`.
    """
    types = [side.screen.dtype for side in surveys]
    is_narrow = any(
        dtype != "uint8" and np.ptp(side.range) <= _LEAST_SPAN * pixels.white_of(dtype)
        for dtype, side in zip(types, surveys, strict=True)
    )
    if not (is_narrow or types.count("uint16") == 1):
        return list(forms)
    found = []
    for form, dtype in zip(forms, types, strict=True):
        black, white = 0.0, float(pixels.white_of(dtype))
        alike = [side.range for side in surveys if side.screen.dtype == dtype]
        if dtype == "uint16" and np.ptp(alike) and not whole_range:
            black, white = crops.levels(dtype, np.min(alike), np.max(alike))
        deep = dataclasses.replace(form, dtype=dtype, black=black, white=white)
        found.append(form if dtype == "uint8" else deep)
    return found


def channels(form: ImageFormat, side: Survey) -> int:
    """Those of a deep side, whose colours 8 bits might not show."""
    return 3 if side.colour > GREY_TOLERANCE / 255 * (form.white - form.black) else 1


def without_gaps(
    images: Collection, screen: Screen, more: Callable[[str], np.ndarray] | None = None
) -> Collection:
    """Fills what the `screen` leaves out, and any `more` gaps that are of an image's size."""

    def gaps_of(name: str, image: Pixels) -> np.ndarray:
        gaps = screen.of_image(image, images.no_data(name)).left_out
        if more:
            added = more(name)
            gaps = gaps | added if added.shape == gaps.shape else gaps
        if gaps.all():
            raise BadImageError("no pixel holds data")
        return gaps

    def as_it_is(name: str) -> Pixels:
        image = images.pixels(name)
        return image._replace(values=screening.filled(image.values, gaps_of(name, image)))

    def read(name: str, min_side: int) -> Image.Image:
        image = images.pixels(name)
        gaps = gaps_of(name, image)
        if not gaps.any():
            return images.read(name, min_side)
        return decoding.from_array(screening.filled(image.values, gaps))

    return dataclasses.replace(images, read=read, pixels=as_it_is)


def _screen(images: Collection) -> Screen:
    headers = list(images.headers(images.inspected())[0].values())
    for header in headers:
        is_plain = np.dtype(header.dtype).kind == "f" or header.dtype in ("bool", "uint8", "uint16")
        if header.channels not in (1, 3) or not is_plain:
            raise InputError(
                f"{images.label} has {header.channels}-channel {header.dtype} images, and the "
                "paper's networks take only 1 or 3 channels of uint8, uint16 or floats in [0, 1]. "
                "Use --config=alg1 with --config.ladder=full."
            )
    # On black, transparent pixels do not stretch the range.
    return Screen.for_side(headers, ImageFormat(0, 0, background=0))


def _survey_both(both: Sequence[Collection], screens: Sequence[Screen]) -> cache.Kept:
    passes = list(map(_look, both, screens))
    limits = wild.limits(*(found.evidence for found in passes))
    sides = []
    for images, screen, found, bounds in zip(both, screens, passes, limits, strict=True):
        screen = screen._replace(limits=bounds)
        (sample, extremes, _), counts, empty = _look(images, screen) if bounds else found
        notes = screening.notes(images.label, counts)
        if empty:
            notes.append(
                f"Left out {len(empty)} of the images in {images.label}, such as {empty[0]}, for "
                "holding mostly no data."
            )
        side = Survey(screen, not notes, empty, notes=notes)
        if len(sample):
            ends = [extremes.min().item(), extremes.max().item()]
            side = side._replace(range=ends, colour=np.ptp(sample, axis=1).max().item())
        sides.append(side)
    return {}, {"sides": sides}


def _look(images: Collection, screen: Screen) -> _Pass:
    """Passes over bad files, which decoding goes on to name."""
    names = images.names if may_have_gaps(images) else []
    share = _SAMPLED_PIXELS / max(len(names), 1)

    def look(name: str) -> tuple[np.ndarray, np.ndarray, dict[str, int], bool]:
        screened = screen(images, name)
        measured = screened.values[~screened.left_out]
        some = measured[:: math.ceil(len(measured) / share) | 1]
        is_empty = 1 - screened.left_out.mean() < screening.LEAST_MEASURED
        sample, ends = map(screen.in_common_form, (some, screened.extremes()))
        return sample, ends, screened.counts, bool(is_empty)

    nothing = np.zeros((0, screen.channels), screen.dtype)
    samples, extremes, counts, empty = [nothing], [nothing], {}, []
    shown = progress.each(names, f"Checking {images.label}")
    for name, result in zip(shown, in_parallel(look, names), strict=True):
        if isinstance(result, BadImageError):
            continue
        sample, ends, counts[name], is_empty = result
        samples.append(sample)
        extremes.append(ends)
        if is_empty:
            empty.append(name)
    again = functools.partial(screen.decoded, images, list(counts))
    evidence = wild.Evidence(np.concatenate(samples), np.concatenate(extremes), again)
    return _Pass(evidence, counts, empty)
