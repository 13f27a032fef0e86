"""TIFF files as microscopes, scanners and satellites write them, through tifffile."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import tifffile

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _RGB = 0, 2  # photometric interpretations; those above are palettes and inks
_PREMULTIPLIED, _ALPHA = 1, 2  # kinds of extra sample


class Stack:
    """The images of one file. Pages that the file calls channels make one image together.

    Attributes:
        shape: An image's height, width and channels as stored, with any alpha channel.
        pages: For each image, its series and the numbers of its pages in that.
        white: The value of white, by the file's bit depth.
        is_plain: Whether the values are light as it is, not palette entries, inks or packed bits.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._file = tifffile.TiffFile(stream)
        self._page = page = self._file.series[0].keyframe
        self.pages = [
            (series, numbers)
            for series in self._file.series
            if (series.keyframe.shape, series.dtype) == (page.shape, page.dtype)
            for numbers in _page_numbers(series)
        ]
        channels = page.samplesperpixel * len(self.pages[0][1])
        self.shape = (page.imagelength, page.imagewidth, channels)
        self.dtype = np.dtype(page.dtype).newbyteorder("=")
        self.white = 1 if self.dtype.kind == "f" else 2**page.bitspersample - 1
        self.orientation = int(page.tags.valueof("Orientation", 1))
        self.alpha = page.extrasamples[-1:] in ((_PREMULTIPLIED,), (_ALPHA,))
        self.is_plain = (
            page.photometric <= _RGB
            and page.bitspersample >= 8
            and _PREMULTIPLIED not in page.extrasamples
        )

    def read(self, number: int) -> np.ndarray:
        """Returns one image as H x W x C, in its stored type, with white the highest value."""
        series, pages = self.pages[number]
        stored = self._file.asarray(key=pages, series=series).reshape(-1, *self._page.shaped)
        # The axes are pages, separate samples, depth, height, width and interleaved samples.
        values = stored[:, :, 0].transpose(2, 3, 0, 1, 4).reshape(self.shape)
        if self._page.photometric == _WHITE_IS_ZERO:
            light = values[..., : self.shape[2] - self.alpha]
            light[:] = ~light if self.dtype.kind == "i" else self.white - light
        return values


def write(images: Sequence[np.ndarray], path: Path) -> None:
    """Saves H x W x C images of one shape as the pages of a file. No channel is marked as alpha."""
    channels = images[0].shape[2]
    with tifffile.TiffWriter(path, bigtiff=sum(image.nbytes for image in images) > 2**31) as file:
        for image in images:
            file.write(
                image[..., 0] if channels == 1 else image,
                photometric="rgb" if channels == 3 else "minisblack",
                planarconfig=None if channels == 1 else "contig",
                contiguous=True,
            )


def _page_numbers(series: tifffile.TiffPageSeries) -> list[list[int]]:
    count = series.size // series.keyframe.size
    across = next(n for n in range(series.ndim + 1) if math.prod(series.shape[:n]) == count)
    numbers = np.arange(count).reshape(series.shape[:across])
    if (axis := series.axes[:across].find("C")) < 0:
        return numbers.reshape(-1, 1).tolist()
    return np.moveaxis(numbers, axis, -1).reshape(-1, series.shape[axis]).tolist()
