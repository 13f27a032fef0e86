"""Chooses a size and a number of channels from a sample of the images."""

import math
from collections.abc import Sequence

import numpy as np

from mcm.data.images.collection import Collection, in_parallel
from mcm.data.images.format import ImageFormat

_SAMPLE = 48
_SMALLEST, _LARGEST = 16, 64
# Grey saved as a colour JPEG can be this far from grey, out of 255.
_GREY_TOLERANCE = 4


def detect(images: Collection) -> tuple[int, int]:
    """Returns the power of two nearest the median shorter side, and 1 unless colour is seen."""
    thumbnail = ImageFormat(size=32, channels=3)

    def inspect(name: str) -> tuple[int, int]:
        image = images.read(name, _LARGEST)
        colour = np.ptp(thumbnail.prepare(image), axis=-1).max() > _GREY_TOLERANCE
        return min(image.size), 3 if colour else 1

    seen = [found for found in in_parallel(inspect, _sample(images.names)) if type(found) is tuple]
    # With nothing readable any answer will do: decoding goes on to name the bad files.
    sides, channels = zip(*seen or [(_LARGEST, 3)], strict=True)
    size = 2 ** round(math.log2(np.median(sides)))
    return min(max(size, _SMALLEST), _LARGEST), images.channels or max(channels)


def _sample(names: Sequence[str]) -> list[str]:
    rows = np.random.default_rng(0).choice(len(names), min(len(names), _SAMPLE), replace=False)
    return [names[row] for row in sorted(rows)]
