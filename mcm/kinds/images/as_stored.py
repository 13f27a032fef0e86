"""Images as releases before 0.2 read them: with nothing marked, and through any display table."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from mcm.io import images as decoding
from mcm.io import pixels, tiff
from mcm.io.pixels import Header, Pixels
from mcm.kinds.images.collection import PAGE, Collection

_KEPT_TABLES = 8192


def view(images: Collection) -> Collection:
    """Every pixel counts, so an image with NaN is a bad one."""
    table_of = functools.lru_cache(_KEPT_TABLES)(_display_table)

    def table(name: str) -> np.ndarray | None:
        return table_of(Path(images.origin, name.partition(PAGE)[0])) if images.origin else None

    def as_it_is(name: str) -> Pixels:
        image, shown = images.pixels(name), table(name)
        pixels.check_finite(image.values)
        if shown is None:
            return image
        return Pixels(shown[image.values].reshape(*image.values.shape[:2], -1))

    def read(name: str, min_side: int) -> Image.Image:
        if table(name) is None:
            return images.read(name, min_side)
        return decoding.from_array(as_it_is(name).values)

    def header(name: str) -> Header:
        found, shown = images.header(name), table(name)
        return found if shown is None else found._replace(channels=found.channels * shown.shape[1])

    return dataclasses.replace(
        images,
        read=read,
        pixels=as_it_is,
        header=header,
        no_data=lambda name: None,
        part=f"{images.part}/as stored",
    )


def _display_table(path: Path) -> np.ndarray | None:
    """What each level shows as, in 1 or 3 channels, if that is not the level itself."""
    suffix = path.suffix.lower()
    if suffix not in (".png", ".bmp", ".tif", ".tiff") or not path.is_file():
        return None
    with decoding.explained(), path.open("rb") as stream:
        if stream.read(4).startswith(tiff.SIGNATURES):
            stream.seek(0)
            return _of_tiff(tiff.Stack(tifffile.TiffFile(stream)))
        image = decoding.with_pillow(stream)
        if not decoding.has_display_table(image):
            return None
        return np.array(image.getpalette(), np.uint8).reshape(-1, 3)


def _of_tiff(stack: tiff.Stack) -> np.ndarray | None:
    page = stack.page
    if not stack.is_plain or stack.alpha or stack.dtype not in (np.uint8, np.uint16):
        return None
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and stack.file.is_imagej:
        return np.arange(stack.white, -1, -1).astype(stack.dtype)[:, None]
    if stack.packed_white not in (None, 4095):  # Of packed depths, only 12 bits had their white.
        return np.arange(stack.white + 1, dtype=stack.dtype)[:, None]
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and stack.dtype == np.uint8:
        return (np.asarray(page.colormap).T >> 8).astype(np.uint8)
    return None
