"""TIFF files as microscopes, scanners and satellites write them, through tifffile.

Pages that the file calls channels make one image, and each other page is an image of its own. A
palette is a display table, and the grey levels under it are read, in an ImageJ or OME file or if it
is smooth. Complex pixels, a volume in one page and a page for each row are refused.
"""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

from mcm.io import journal
from mcm.io.libraries import optional
from mcm.io.pixels import BadImageError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _RGB, _PALETTE = 0, 2, 3  # photometric interpretations; inks come above
_SMOOTH_STEP = 0.1  # Neighbours in a display table differ by less, unlike those in indexed colour.
_FLAVOURS = ("imagej", "ome")
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_PREMULTIPLIED, _ALPHA = 1, 2  # kinds of extra sample
_SEPARATE = 2  # the planar configuration that stores one channel after another
_OWN_COMPRESSIONS = (1, 8, 32946, 34925)  # none, zlib twice and LZMA, for which Python has codecs
_DIFFERENCES = 2  # the predictor that stores each pixel less the one before
_REMEMBERED_FILES = 16
_LISTING = threading.Lock()  # Threads share those files' handles.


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
    """Images of one shape in a file. Pages that the file calls channels make one image together.

    They are those of the given `series`, or else all that are like the file's first full image.

    Attributes:
        page: The first page, which stands for all.
        shape: An image's height, width and channels as stored, with any alpha channel.
        pages: For each image, its series and the numbers of its pages in that.
        white: The value of white, by the file's bit depth.
        packed_white: The same if its type has more bits than the file, else None.
        is_plain: Whether the values are light as it is, not palette entries, inks or packed bits.
        is_rgb: Whether its channels are colours, and not separate measurements.
    """

    def __init__(
        self, file: tifffile.TiffFile, series: tifffile.TiffPageSeries | None = None
    ) -> None:
        alike = _like_the_first(file) if series is None else [series]
        self.file, self.page = file, alike[0].keyframe
        page = self.page
        _check(alike[0], file.filehandle.size)
        for each in alike:
            _require_codecs(each.keyframe)
        self.pages = [(each, numbers) for each in alike for numbers in _page_numbers(each)]
        channels = page.samplesperpixel * len(self.pages[0][1])
        self.shape = (page.imagelength, page.imagewidth, channels)
        self.dtype = np.dtype(page.dtype).newbyteorder("=")
        self.white = 1 if self.dtype.kind == "f" else 2**page.bitspersample - 1
        is_packed = self.dtype.kind == "u" and page.bitspersample < 8 * self.dtype.itemsize
        self.packed_white = self.white if is_packed else None
        self.orientation = int(page.tags.valueof("Orientation", 1))
        self.alpha = page.extrasamples[-1:] in ((_PREMULTIPLIED,), (_ALPHA,))
        self.is_plain = (
            (page.photometric <= _RGB or self._has_display_table)
            and page.bitspersample >= 8
            and _PREMULTIPLIED not in page.extrasamples
        )
        self.is_rgb = page.photometric == _RGB

    @property
    def _has_display_table(self) -> bool:
        """Whether a palette only says how to show measurements, as microscopes' palettes do."""
        if self.page.photometric != _PALETTE or self.page.colormap is None:
            return False
        steps = np.abs(np.diff(self.page.colormap / max(self.page.colormap.max(), 1)))
        return self.file.is_imagej or self.file.is_ome or steps.max() < _SMOOTH_STEP

    def flip(self, values: np.ndarray) -> None:
        """If the file has white at zero, turns values that are as stored to light, or back."""
        # ImageJ writes an inverted display table so, and leaves the measurements as they are.
        if self.page.photometric == _WHITE_IS_ZERO and not self.file.is_imagej:
            light = values[..., : values.shape[2] - self.alpha]
            light[:] = ~light if self.dtype.kind == "i" else self.white - light

    @property
    def layout(self) -> Layout:
        series, page = self.pages[0][0], self.page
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
            dtype, size = self.dtype.newbyteorder(self.file.byteorder), self.page.size
            starts = [offset + page * self.page.nbytes for page in pages]
            stored = np.stack([self.file.filehandle.read_array(dtype, size, at) for at in starts])
        elif all(self._is_whole(series[page]) for page in pages):
            stored = self.file.asarray(key=pages, series=series)
        else:  # tifffile would fill the gap with zeros.
            raise BadImageError("a page is missing or cut short")
        stored = stored.reshape(-1, *self.page.shaped)
        # The axes are pages, separate samples, depth, height, width and interleaved samples.
        values = stored[:, :, 0].transpose(2, 3, 0, 1, 4).reshape(self.shape)
        self.flip(values)
        return values

    def _is_whole(self, page: tifffile.TiffPage | tifffile.TiffFrame | None) -> bool:
        size = self.file.filehandle.size
        return page is not None and max(page.databytecounts, default=0) <= size


@contextlib.contextmanager
def remembered(path: Path) -> Iterator[Stack]:
    """Opens a stack of which page after page will be read, and lists its pages only once."""
    with _LISTING:
        stack = _listed(path.absolute(), journal.stamp(path))
        stack.file.filehandle.open()
        with contextlib.closing(stack.file.filehandle):
            yield stack


@functools.lru_cache(_REMEMBERED_FILES)
def _listed(path: Path, stamp: str) -> Stack:
    with tifffile.TiffFile(path) as file:
        return Stack(file)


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


def _like_the_first(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    full = [series for series in file.series if not series.keyframe.is_reduced] or file.series
    first = full[0].keyframe.shape, full[0].dtype
    return [series for series in full if (series.keyframe.shape, series.dtype) == first]


def _check(series: tifffile.TiffPageSeries, file_size: int) -> None:
    page = series.keyframe
    if page.dtype is not None and page.dtype.kind == "c":
        raise BadImageError("complex pixels; save their magnitudes")
    if isinstance(page.bitspersample, tuple):
        raise BadImageError("channels of unlike bit depths; save it with 8 or 16 bits in each")
    if page.imagedepth > 1:
        raise BadImageError("a volume in one page; save a page for each slice")
    if "Y" in series.axes[: len(_across_pages(series))]:
        raise BadImageError("a page for each row of pixels; save it with its channels first")
    # A damaged header could otherwise ask for any amount of memory.
    is_raw = page.compression == tifffile.COMPRESSION.NONE and all(page.databytecounts)
    if is_raw and page.size * page.bitspersample > 8 * file_size:
        raise BadImageError("shorter than its header says")


def _require_codecs(page: tifffile.TiffPage) -> None:
    """Without imagecodecs, tifffile would fail on these as it does on a damaged file."""
    kind = np.dtype(page.dtype).kind
    if page.compression not in _OWN_COMPRESSIONS:
        optional("imagecodecs", "TIFFs with a compression other than zlib or LZMA")
    if page.bitspersample not in (1, 8, 16, 32, 64):
        optional("imagecodecs", f"TIFFs of {page.bitspersample} bits")
    if page.predictor > _DIFFERENCES or (page.predictor == _DIFFERENCES and kind == "f"):
        optional("imagecodecs", "TIFFs with a predictor for floats")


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
