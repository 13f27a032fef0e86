"""Turns files and arrays into upright 8-bit images of mode L, LA, RGB or RGBA, and writes them."""

import contextlib
import io
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from mcm.errors import InputError

_MAX_PIXELS = 300_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
# Threads take turns at images this large, each of which can need gigabytes.
_LARGE_PIXELS = 40_000_000
_LARGE_IMAGE_TURN = threading.Lock()
_LIMIT_LOCK = threading.Lock()
_EARLIER_LIMITS: list[int | None] = []


class BadImageError(InputError):
    """One image cannot be used. The message says why; the caller knows its name."""


@contextlib.contextmanager
def raised_limit() -> Iterator[None]:
    """Raises Pillow's pixel limit, which refuses 200-megapixel photos, within the block.

    The limit is the whole process's. Threads share a stack, so the last to leave restores it.
    """
    with _LIMIT_LOCK:
        _EARLIER_LIMITS.append(limit := Image.MAX_IMAGE_PIXELS)
        # Well above ours, or Pillow would warn of an image that `decode` goes on to refuse.
        Image.MAX_IMAGE_PIXELS = None if limit is None else max(limit, 2 * _MAX_PIXELS)
    try:
        yield
    finally:
        with _LIMIT_LOCK:
            Image.MAX_IMAGE_PIXELS = _EARLIER_LIMITS.pop()


def decode(file: Path | bytes, *, min_side: int = 0) -> Image.Image:
    """Decodes a whole image. With `min_side`, a large JPEG may come out smaller, down to that."""
    try:
        with (
            raised_limit(),
            io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream,
            Image.open(stream, formats=_FORMATS) as image,
        ):
            if image.width * image.height > _MAX_PIXELS:
                raise Image.DecompressionBombError
            if min_side:
                image.draft(None, (min_side, min_side))
            _scale_transparent_grey(image)
            large = image.width * image.height > _LARGE_PIXELS
            with _LARGE_IMAGE_TURN if large else contextlib.nullcontext():
                image.load()
                _turn_upright(image)
                return _to_8_bits(image)
    except Image.DecompressionBombError:
        raise BadImageError(f"over the limit of {_MAX_PIXELS // 10**6} megapixels") from None
    except Image.UnidentifiedImageError:
        raise BadImageError("not readable as JPEG, PNG, WebP, BMP, TIFF, GIF or PNM") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's plugins report damage with many types of exception.
        raise BadImageError(getattr(error, "strerror", None) or str(error)) from error


def from_array(pixels: np.ndarray) -> Image.Image:
    """Converts H x W x C pixels: uint8, uint16, bool, or floats in [0, 1]."""
    if pixels.dtype.kind == "f":
        check_range(pixels)
    if pixels.dtype != np.uint8:
        pixels = _rescale(pixels, 65535 if pixels.dtype.kind == "u" else 1)
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def write(values: np.ndarray, path: Path, **settings: Any) -> int:
    """Saves H x W x C floats in [0, 1] with Pillow's `settings`. That is one item."""
    from_array(np.clip(values, 0, 1)).save(path, **settings)
    return 1


def check_layout(shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuses an array that is not a batch of images."""
    expected = "Images must be an N x H x W x C or N x H x W array"
    if len(shape) not in (3, 4) or 0 in shape[1:]:
        raise InputError(f"{expected}, not one of shape {shape}.")
    if len(shape) == 3 and shape[2] <= 4 < min(shape[:2]):
        raise InputError(f"{expected}, but {shape} looks like one image. Pass image[None].")
    if len(shape) == 4 and shape[3] > 4:
        fix = "Pass images.transpose(0, 2, 3, 1)." if shape[1] <= 4 else "C must be 1 to 4."
        raise InputError(f"{expected} with channels last, not one of shape {shape}. {fix}")
    if dtype.kind not in "fb" and not (dtype.kind == "u" and dtype.itemsize <= 2):
        raise InputError(
            f"Images must be uint8, uint16 or floats in [0, 1], not {dtype}. "
            "If the values are 0 to 255, pass images.astype('uint8')."
        )


def check_range(pixels: np.ndarray) -> None:
    """Refuses floats outside [0, 1], beyond what rounding explains."""
    low, high = pixels.min(initial=1), pixels.max(initial=0)
    if np.isnan(low):
        raise BadImageError("Pixels include NaN. Replace those values or drop the image.")
    if low < -1e-3 or high > 1 + 1e-3:
        raise BadImageError(
            f"Float pixels must be in [0, 1], but run from {pixels.min():g} to {pixels.max():g}. "
            "Rescale them."
        )


def _rescale(pixels: np.ndarray, white: int) -> np.ndarray:
    scaled = np.multiply(pixels, 255 / white, dtype=np.float32)
    return np.rint(scaled, out=scaled).astype(np.uint8)


def _scale_transparent_grey(image: ImageFile.ImageFile) -> None:
    """Pillow stretches 2- and 4-bit PNG greys to 8 bits, but not the one marked transparent."""
    if image.format == "PNG" and image.mode == "L" and "transparency" in image.info:
        white = {"L;2": 3, "L;4": 15}.get(str(image.tile[0].args), 255)
        if image.info["transparency"] <= white:
            image.info["transparency"] *= 255 // white


def _turn_upright(image: Image.Image) -> None:
    image.getexif()  # Pillow keeps what this parses.
    # exif_transpose would write the metadata anew, and fails on tags that cameras got wrong.
    image.info = {key: value for key, value in image.info.items() if key == "transparency"}
    ImageOps.exif_transpose(image, in_place=True)


def _to_8_bits(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        return from_array(np.asarray(image)[..., None])
    if image.mode.startswith("I"):
        return _deep_grey_to_8_bits(image)
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)


def _deep_grey_to_8_bits(image: Image.Image) -> Image.Image:
    """Scales by the bit depth, where Pillow's `convert` would clip at 255."""
    values = np.asarray(image)
    twelve_bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample) == (12,)
    white = 4095 if twelve_bits else 65535
    if values.min() < 0 or values.max() > white:
        raise BadImageError("integer pixels outside 0 to 65535")
    grey = Image.fromarray(_rescale(values, white))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey
