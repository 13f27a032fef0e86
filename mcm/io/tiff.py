"""TIFF files as microscopes, scanners and satellites write them, through tifffile."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import tifffile

from mcm.io.pixels import BadImageError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _RGB = 0, 2  # photometric interpretations; those above are palettes and inks
_FLAVOURS = ("imagej", "ome")
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_PREMULTIPLIED, _ALPHA = 1, 2  # kinds of extra sample
_SEPARATE = 2  # the planar configuration that stores one channel after another


class Layout(NamedTuple):
    """How a file arranges its images, so that an output can do the same.

    Attributes:
        axes: The letters and lengths of the axes that run across pages. "C" is the channels'.
        planar: Whether a page holds one channel after another.
        flavour: "imagej" or "ome" if the file names its axes as those do, else empty.
    """

    axes: tuple[tuple[str, int], ...]
    planar: bool
    flavour: str

    @property
    def channels_first(self) -> bool:
        return self.planar or "C" in dict(self.axes)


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
        _check(self._file.series[0], self._file.filehandle.size)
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

    @property
    def layout(self) -> Layout:
        series, page = self.pages[0][0], self._page
        axes = tuple(zip(series.axes, _across_pages(series), strict=False))
        if self.pages[-1][0] is not series:  # the series become one, with an axis more
            axes = (("Q", len(self.pages)), *(axis for axis in axes if axis[0] == "C"))
        planar = page.samplesperpixel > 1 and page.planarconfig == _SEPARATE
        is_named = {letter for letter, _ in axes} <= set("TZC")
        return Layout(axes, planar, series.kind if is_named and series.kind in _FLAVOURS else "")

    def read(self, number: int) -> np.ndarray:
        """Returns one image as H x W x C, in its stored type, with white the highest value."""
        series, pages = self.pages[number]
        # ImageJ lists only the first page of a stack over 4 GB.
        if series.is_truncated and (offset := series.dataoffset):
            dtype, size = self.dtype.newbyteorder(self._file.byteorder), self._page.size
            starts = [offset + page * self._page.nbytes for page in pages]
            stored = np.stack([self._file.filehandle.read_array(dtype, size, at) for at in starts])
        elif all(self._is_whole(series[page]) for page in pages):
            stored = self._file.asarray(key=pages, series=series)
        else:  # tifffile would fill the gap with zeros.
            raise BadImageError("a page is missing or cut short")
        stored = stored.reshape(-1, *self._page.shaped)
        # The axes are pages, separate samples, depth, height, width and interleaved samples.
        values = stored[:, :, 0].transpose(2, 3, 0, 1, 4).reshape(self.shape)
        if self._page.photometric == _WHITE_IS_ZERO:
            light = values[..., : self.shape[2] - self.alpha]
            light[:] = ~light if self.dtype.kind == "i" else self.white - light
        return values

    def _is_whole(self, page: tifffile.TiffPage | tifffile.TiffFrame | None) -> bool:
        size = self._file.filehandle.size
        return page is not None and max(page.databytecounts, default=0) <= size


def write(images: Sequence[np.ndarray], path: Path, layout: Layout | None = None) -> None:
    """Saves H x W x C images of one shape, by default as pages. No channel is marked as alpha."""
    axes, planar, flavour = layout or Layout((("Q", len(images)),) * (len(images) > 1), False, "")
    letters, channels = "".join(letter for letter, _ in axes), images[0].shape[2]
    values = images[0] if len(images) == 1 else np.stack(images)
    values = values.reshape(*(n for letter, n in axes if letter != "C"), *images[0].shape)
    if flavour == "imagej" and values.dtype.name not in _IMAGEJ_TYPES:
        flavour = ""
    if channels == 1:
        values, letters = values[..., 0], letters.replace("C", "") + "YX"
    elif "C" in letters or (flavour and (channels, values.dtype) != (3, np.uint8)):
        letters = letters if "C" in letters else letters + "C"
        values, letters = np.moveaxis(values, -1, letters.index("C")), letters + "YX"
    elif planar:
        values, letters = np.moveaxis(values, -1, -3), letters + "SYX"
    else:
        letters += "YXS"
    tifffile.imwrite(
        path,
        values,
        imagej=flavour == "imagej",
        ome=flavour == "ome",
        photometric="rgb" if "S" in letters and channels == 3 else "minisblack",
        planarconfig=("separate" if planar else "contig") if "S" in letters else None,
        metadata={"axes": letters},
    )


def _check(series: tifffile.TiffPageSeries, file_size: int) -> None:
    page = series.keyframe
    if page.dtype is not None and page.dtype.kind == "c":
        raise BadImageError("complex pixels; save their magnitudes")
    if page.imagedepth > 1:
        raise BadImageError("a volume in one page; save a page for each slice")
    if "Y" in series.axes[: len(_across_pages(series))]:
        raise BadImageError("a page for each row of pixels; save it with its channels first")
    # A damaged header could otherwise ask for any amount of memory.
    is_raw = page.compression == tifffile.COMPRESSION.NONE and all(page.databytecounts)
    if is_raw and page.size * page.bitspersample > 8 * file_size:
        raise BadImageError("shorter than its header says")


def _across_pages(series: tifffile.TiffPageSeries) -> tuple[int, ...]:
    """The lengths of the leading axes, which number the pages."""
    count = series.size // series.keyframe.size
    return next(
        series.shape[:n] for n in range(series.ndim + 1) if math.prod(series.shape[:n]) == count
    )


def _page_numbers(series: tifffile.TiffPageSeries) -> list[list[int]]:
    shape = _across_pages(series)
    numbers = np.arange(math.prod(shape)).reshape(shape)
    if (axis := series.axes[: len(shape)].find("C")) < 0:
        return numbers.reshape(-1, 1).tolist()
    return np.moveaxis(numbers, axis, -1).reshape(-1, shape[axis]).tolist()
