"""Keeps pixels that hold no measurement out of training: no data, borders, holes and wild ones.

A crop that is mostly gaps is left out. Smaller gaps are filled with the mirror image of the pixels
beside them, and the other side's crops get the same gaps, so that no rung learns to imitate the
filling.
"""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Its modules load at first use, which spares the commands a slow import.

from mcm import progress
from mcm.io import no_data, pixels
from mcm.io.pixels import Header, Pixels
from mcm.kinds.images.collection import Collection
from mcm.kinds.images.format import ImageFormat

LEAST_MEASURED = 0.5  # of a crop or a square that is trained on

_NO_DATA = "hold no data (NaN, infinity, or the value that the file declares to mean so)"
_BORDER = "form a border of zeros (far below all the others)"
_TRANSPARENT = "are fully transparent"
_WILD = "are wild (hot, dead or saturated, far beyond all the others)"


class Screened(NamedTuple):
    """H x W x C `values`, the H x W pixels that are `left_out`, and their count for each reason."""

    values: np.ndarray
    left_out: np.ndarray
    counts: dict[str, int]

    def extremes(self) -> np.ndarray:
        """2 x C: the lowest and highest measured values. 0 x C if nothing is measured."""
        if not self.counts:
            return np.stack([self.values.min(0).min(0), self.values.max(0).max(0)])
        measured = self.values[~self.left_out]
        return np.stack([measured.min(0), measured.max(0)]) if len(measured) else measured


class Screen(NamedTuple):
    """Which of a side's pixels are measurements. Those with no data never are.

    Attributes:
        channels, dtype: The form that the side's images have in common.
        background: The grey level that shows through transparent pixels, or None to leave them out.
        limits: The lowest and the highest value of each channel that are not wild, if any is.
        finds_borders: Whether a border of zeros is left out.
    """

    channels: int
    dtype: str
    background: int | None
    limits: Sequence[Sequence[float]] = ()
    finds_borders: bool = False

    @classmethod
    def for_side(cls, headers: Sequence[Header], form: ImageFormat) -> "Screen":
        """Takes the channels of most of the images, and a type that holds the values of all."""
        counts = collections.Counter(header.channels for header in headers)
        channels = max(counts, key=counts.__getitem__, default=1)
        channels = 3 if channels == 1 and counts[3] else channels
        types = {header.dtype for header in headers} or {"uint8"}
        if types <= {"bool", "uint8", "uint16"}:
            dtype = "uint16" if "uint16" in types else "uint8"
        else:
            dtype = types.pop() if len(types) == 1 and "int" in min(types) else "float32"
        finds_borders = dtype != "uint8" and not form.as_stored
        return cls(form.channels or channels, dtype, form.background, (), finds_borders)

    def __call__(self, images: Collection, name: str) -> Screened:
        return self.of_image(images.pixels(name), images.no_data(name))

    def of_image(self, image: Pixels, declared: float | None) -> Screened:
        """`declared` is the value that means no data in the image's file."""
        values = image.values[..., : image.header.channels]
        masks = {}
        if declared is not None or values.dtype.kind == "f":
            masks[_NO_DATA] = (no_data.mask(values, declared) | np.isinf(values)).any(2)
        border = no_data.border(values) if self.finds_borders and declared != 0 else None
        if border is not None:
            masks[_BORDER] = scipy.ndimage.maximum_filter(border.any(2), 2 * no_data.RIM + 1)
        if self.background is not None:
            values = image.over(self.background)
        elif image.alpha:
            masks[_TRANSPARENT] = image.values[..., -1] == 0
        if self.limits:
            common = self.in_common_form(values)
            masks[_WILD] = ((common < self.limits[0]) | (common > self.limits[1])).any(2)
        left_out, counts = np.zeros(values.shape[:2], bool), {}
        for reason, mask in masks.items():
            count = int(np.count_nonzero(mask & ~left_out))
            if count:
                counts[reason] = count
                left_out |= mask
        return Screened(values, left_out, counts)

    def decoded(
        self, images: Collection, names: Sequence[str]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each image's values in the common form, and its pixels that are left out."""
        for name in progress.each(names, f"Looking for wild pixels in {images.label}"):
            values, left_out, _ = self(images, name)
            yield self.in_common_form(values), left_out

    def in_common_form(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # No data can be any float.
            return pixels.with_dtype(pixels.with_channels(values, self.channels), self.dtype)


def filled(values: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Replaces the pixels that are left out by measured ones, of which there must be some.

    A gap gets the mirror image of what borders it, which has the colours and the grain of real
    data, where a flat patch would have neither. A lone pixel gets the mean of its neighbours.
    """
    if not left_out.any():
        return values
    nearest = scipy.ndimage.distance_transform_edt(
        left_out, return_distances=False, return_indices=True
    )
    places = np.array(np.nonzero(left_out))
    last = np.array(left_out.shape)[:, None] - 1
    border = nearest[:, left_out]
    mirrored = (2 * border - places).clip(0, last)
    sources = np.where(left_out[*mirrored], border, mirrored)
    result = values.copy()
    result[*places] = values[*sources]
    for step in np.eye(2, dtype=int)[..., None]:
        before, after = (places - step).clip(0, last), (places + step).clip(0, last)
        is_between = ~left_out[*before] & ~left_out[*after]
        neighbours = values[*before[:, is_between]], values[*after[:, is_between]]
        result[*places[:, is_between]] = pixels.rounded(np.mean(neighbours, 0), values.dtype)
    return result


def notes(label: str, counts: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Names what was left out of a side, given each image's `Screened.counts`."""
    by_reason: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for name in sorted(counts):
        for reason, count in counts[name].items():
            by_reason[reason][name] = count
    return [
        f"Pixels that {reason} are not fitted: {sum(found.values()):,} in {len(found)} of the "
        f"images in {label}, such as {next(iter(found))}."
        for reason, found in by_reason.items()
    ]
