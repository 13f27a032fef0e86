"""Decides whether a side's transparent pixels are its paper, or places with no picture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Its modules load at first use, which spares the commands a slow import.

from mcm.data import splits
from mcm.io import pixels
from mcm.io.pixels import Pixels

_INKS, _INKED = 8, 0.9  # so few colours cover that much of what is visible in a drawing
_STROKE = 5  # pixels: anything thinner is a line
_SURROUNDED = 0.9  # of the border of a cut-out's image is transparent
_NEAR = 0.04  # of the range: a backdrop's distance from the background's level
_LEAST_BACKDROP = 0.1  # of the pixels; photos can have less of that level by chance
_SAMPLED = 1024


class Look(NamedTuple):
    """An image's `area`, the `share` of it that is fully transparent, and what the rest is."""

    area: int
    share: float = 0
    is_photo: bool = False
    is_surrounded: bool = False

    @classmethod
    def of(cls, image: Pixels) -> "Look":
        area = image.header.height * image.header.width
        if not image.alpha:
            return cls(area)
        visible = image.values[..., -1] != 0
        share = 1 - float(visible.mean())
        if share in (0, 1):
            return cls(area, share)
        colours = _some(image.values[visible])[:, :-1]
        counts = np.sort(np.unique(colours, axis=0, return_counts=True)[1])
        is_varied = counts[-_INKS:].sum() < _INKED * counts.sum()
        solid = scipy.ndimage.minimum_filter(visible, _STROKE)
        is_solid = share < 0.5 or solid.sum() > visible.sum() / 2
        border = np.concatenate([visible[0], visible[-1], visible[:, 0], visible[:, -1]])
        is_surrounded = 1 - border.mean() >= _SURROUNDED
        return cls(area, share, bool(is_varied and is_solid), bool(is_surrounded))


class Summary(NamedTuple):
    """Of a side: the shares of its pixels that are transparent and that show a plain backdrop."""

    transparent: float
    backdrop: float
    are_photos: bool

    @classmethod
    def of(cls, looks: Sequence[Look], sample: np.ndarray, background: int) -> "Summary":
        """`sample` holds N x C of the side's pixels, on that background."""
        if not len(sample):
            return cls(0, 0, are_photos=False)
        partly = [look for look in looks if 0 < look.share < 1]
        are_photos = sum(look.is_photo for look in partly) >= len(partly) / 2
        # Objects that are each cut out have their outlines to show, as if on a backdrop.
        are_cut_outs = sum(look.is_surrounded for look in partly) >= splits.MIN_ITEMS // 2
        transparent = sum(look.share * look.area for look in looks) / sum(x.area for x in looks)
        some = _some(sample) / pixels.white_of(sample.dtype)
        backdrop = float((np.abs(some - background / 255) < _NEAR).all(1).mean())
        if are_photos and not are_cut_outs:
            backdrop -= transparent
        return cls(transparent, backdrop, are_photos)

    def has_holes(self, other: "Summary") -> bool:
        """Whether they are photos, and the other side has no backdrop for the holes to match."""
        is_matched = other.backdrop >= max(self.transparent / 2, _LEAST_BACKDROP)
        return self.transparent > 0 and self.are_photos and not is_matched


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[np.random.default_rng(0).integers(len(rows), size=_SAMPLED)]
