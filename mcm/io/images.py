"""Reads image files upright, at 8 bits for the paper's networks or as they are, and writes them."""

import contextlib
import contextvars
import io
import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageFile, ImageOps

from mcm.errors import InputError, MissingExtraError
from mcm.io import files, pixels, tiff
from mcm.io.libraries import optional
from mcm.io.pixels import BadImageError, Header, Pixels

_MAX_PIXELS = 300_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1")
_DEEP_PNGS = "16-bit PNGs with colour or transparency"
# Threads take turns at images this large, each of which can need gigabytes.
_LARGE_PIXELS = 40_000_000
_LARGE_IMAGE_TURN = threading.Lock()
_LIMIT_LOCK = threading.Lock()
_EARLIER_LIMITS: list[int | None] = []
_IS_DECODING = contextvars.ContextVar("is_decoding", default=False)
# tifffile warns, at each reading, of every tag that it cannot interpret. Tags are copied as bytes.
logging.getLogger("tifffile").addFilter(
    lambda record: record.levelno > logging.WARNING or not _IS_DECODING.get()
)


class Arranged(NamedTuple):
    """H x W x C images, and how a TIFF should arrange them."""

    pages: list[np.ndarray]
    layout: tiff.Layout | None


Content = np.ndarray | list[np.ndarray] | Arranged | Callable[[Path], int]  # what `write` takes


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
    """Decodes a file's first image to 8 bits, in mode L, LA, RGB or RGBA.

    With `min_side`, a large JPEG may come out smaller, down to that.
    """
    with _opened(file) as image:
        if isinstance(image, tiff.Stack):
            with _turn(*image.shape[:2]):
                return _tiff_to_8_bits(image)
        if min_side:
            image.draft(None, (min_side, min_side))
        with _turn(*image.size):
            _load(image)
            return _to_8_bits(image)


def header(file: Path | bytes) -> Header:
    """Describes what `read` would return."""
    with _opened(file) as image:
        if isinstance(image, tiff.Stack):
            (height, width, channels), orientation = image.shape, image.orientation
            rest = channels - image.alpha, image.dtype.name, len(image.pages)
        else:
            (width, height), orientation = image.size, _orientation(image)
            dtype = "uint16" if image.mode[0] == "I" or is_deep_png(image) else "uint8"
            # Pillow gives 16-bit grey with alpha the mode RGBA.
            mode = str(image.tile[0].args).partition(";")[0] if is_deep_png(image) else image.mode
            rest = (
                1 if Image.getmodebase(mode) == "L" else 3,
                "float32" if image.mode == "F" else dtype,
                getattr(image, "n_frames", 1) if image.format == "TIFF" else 1,
            )
            if has_display_table(image):
                rest = 1, *rest[1:]
            if image.format == "TIFF":  # Pillow gives its size upright already.
                orientation = 1
        if orientation in range(5, 9):
            height, width = width, height
        return Header(height, width, *rest)


def layout(file: Path) -> tiff.Layout | None:
    """That of a TIFF, or None for any other file."""
    with files.reading(file), file.open("rb") as stream:
        if not stream.read(4).startswith(tiff.SIGNATURES):
            return None
    with _opened(file) as image:
        return image.layout if isinstance(image, tiff.Stack) else None


def read(file: Path | bytes, page: int = 0) -> Pixels:
    """Decodes one image of a file at full precision, with all its channels."""
    if page and isinstance(file, Path):  # Only a TIFF has pages.
        with explained(), tiff.remembered(file) as stack:
            if stack.is_plain:
                check_size(*stack.shape[:2])
                return of_stack(stack, page)
    with _opened(file) as image:
        if isinstance(image, tiff.Stack):
            return of_stack(image, page)
        if page:
            image.seek(page)
        return frame(image, file)[0]


def of_stack(stack: tiff.Stack, page: int) -> Pixels:
    return Pixels(upright(stack.read(page), stack.orientation), stack.alpha, stack.packed_white)


def has_separate_channels(file: Path) -> bool:
    """Whether it is a TIFF whose channels are measurements of their own, and not colours."""
    if not layout(file):
        return False
    with _opened(file) as image:
        assert isinstance(image, tiff.Stack)
        return image.shape[2] - image.alpha > 1 and not image.is_rgb


def frame(image: ImageFile.ImageFile, file: Path | bytes) -> tuple[Pixels, int]:
    """Decodes an open file's current frame upright. Also returns how the file turns it."""
    if is_deep_png(image) and image.mode != "I;16":  # Pillow would drop the low bytes.
        imagecodecs = optional("imagecodecs", _DEEP_PNGS)
        values = imagecodecs.png_decode(file if isinstance(file, bytes) else file.read_bytes())
        found = Pixels(np.atleast_3d(values), np.atleast_3d(values).shape[2] in (2, 4))
    else:
        _scale_transparent_grey(image)
        image.load()
        if image.mode[0] in "IF":
            values = np.asarray(image, "f4" if image.mode == "F" else "u2")[..., None]
            found = Pixels(values)
            if "transparency" in image.info:
                opacity = np.where(values == image.info["transparency"], 0, 65535)
                found = Pixels(np.dstack([values, opacity.astype(np.uint16)]), alpha=True)
        else:
            found = Pixels.of_image(_to_8_bits(image))
    orientation = _orientation(image)
    return Pixels(upright(found.values, orientation), found.alpha), orientation


def from_array(values: np.ndarray) -> Image.Image:
    """Converts H x W x C pixels to 8 bits: uint8, uint16, bool, or floats in [0, 1]."""
    if values.dtype.kind == "f":
        pixels.check_range(values)
    if values.dtype != np.uint8:
        values = _rescale(values, 65535 if values.dtype.kind == "u" else 1)
    return Image.fromarray(values[..., 0] if values.shape[-1] == 1 else values)


def fits_png(channels: int, dtype: str, pages: int) -> bool:
    return channels in (1, 3) and dtype in ("uint8", "uint16") and pages == 1


def write(content: Content, path: Path, **settings: Any) -> int:
    """Saves H x W x C floats in [0, 1] at 8 bits, or a list of images exactly as they are.

    `settings` are Pillow's. A function writes the file itself. Returns the number of images.
    """
    if callable(content):
        return content(path)
    if path.suffix.lower() in (".heic", ".heif"):
        register_heif()
    content, arrangement = content if isinstance(content, Arranged) else (content, None)
    if not isinstance(content, list):
        from_array(np.clip(content, 0, 1)).save(path, **settings)
        return 1
    first, suffix = content[0], path.suffix.lower()
    is_simple = fits_png(first.shape[2], first.dtype.name, len(content))
    if suffix in (".tif", ".tiff"):
        tiff.write(content, path, arrangement)
    elif is_simple and first.dtype == np.uint8:
        from_array(first).save(path, **settings)
    elif is_simple and suffix == ".png":
        path.write_bytes(deep_png(first))
    else:
        raise InputError(
            f"A {suffix} file cannot hold {len(content)} x {' x '.join(map(str, first.shape))} "
            f"{first.dtype} values. Give an --output that ends in .tif, or a folder."
        )
    return len(content)


def deep_png(values: np.ndarray) -> bytes:
    """Encodes H x W x C pixels of 16 bits, which Pillow can do only for grey."""
    if values.shape[2] > 1:
        imagecodecs = optional("imagecodecs", _DEEP_PNGS)
        return bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
    file = io.BytesIO()
    Image.fromarray(values[..., 0]).save(file, "PNG")
    return file.getvalue()


@contextlib.contextmanager
def _opened(file: Path | bytes) -> Iterator[ImageFile.ImageFile | tiff.Stack]:
    """Reads a file's header, and explains what goes wrong with it in the block."""
    with explained(), io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
        is_tiff = stream.read(4).startswith(tiff.SIGNATURES)
        stream.seek(0)
        stack = tiff.Stack(tifffile.TiffFile(stream)) if is_tiff else None
        if stack and stack.is_plain:
            check_size(*stack.shape[:2])
            yield stack
        else:
            with with_pillow(stream) as image:
                yield image


def register_heif() -> None:
    """Teaches Pillow to read and write HEIC, which is slow to import and seldom needed."""
    optional("pillow_heif", "HEIC files").register_heif_opener()


def with_pillow(stream: IO[bytes]) -> ImageFile.ImageFile:
    """Opens a file of one of the known formats. Call it within `explained`."""
    stream.seek(0)
    if stream.read(12)[4:] in _HEIF_BRANDS:
        register_heif()
    image = Image.open(stream, formats=(*_FORMATS, "HEIF") if "HEIF" in Image.OPEN else _FORMATS)
    check_size(*image.size)
    return image


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns whatever a decoder raises in the block into a `BadImageError`."""
    token = _IS_DECODING.set(True)
    try:
        with raised_limit():
            yield
    except Image.DecompressionBombError:
        raise BadImageError(f"over the limit of {_MAX_PIXELS // 10**6} megapixels") from None
    except Image.UnidentifiedImageError:
        known = "JPEG, PNG, WebP, BMP, TIFF, GIF, PNM, HEIC or AVIF"
        raise BadImageError(f"not readable as {known}") from None
    except (MemoryError, MissingExtraError):  # The file is sound, so it must not be skipped.
        raise
    except Exception as error:  # The decoders report damage with many types of exception.
        raise BadImageError(getattr(error, "strerror", None) or str(error)) from error
    finally:
        _IS_DECODING.reset(token)


def check_size(height: int, width: int) -> None:
    if height * width > _MAX_PIXELS:
        raise Image.DecompressionBombError


def _turn(height: int, width: int) -> contextlib.AbstractContextManager[Any]:
    return _LARGE_IMAGE_TURN if height * width > _LARGE_PIXELS else contextlib.nullcontext()


def is_deep_png(image: ImageFile.ImageFile) -> bool:
    return image.format == "PNG" and ";16" in str(image.tile[0].args)


def _load(image: ImageFile.ImageFile) -> None:
    """Decodes in place, and turns the image upright."""
    _scale_transparent_grey(image)
    image.load()
    orientation = _orientation(image)
    # exif_transpose would write the metadata anew, and fails on tags that cameras got wrong.
    image.info = {key: value for key, value in image.info.items() if key == "transparency"}
    if orientation != 1:
        ImageOps.exif_transpose(image, in_place=True)


def _orientation(image: Image.Image) -> Any:
    """EXIF's number for how the image is turned. Junk there says nothing against the pixels."""
    with contextlib.suppress(Exception):
        # PNG's own method decodes the whole image first.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return 1


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.swapaxes(0, 1) if orientation in range(5, 9) else values
    values = values[::-1] if orientation in (3, 4, 7, 8) else values
    return values[:, ::-1] if orientation in (2, 3, 6, 7) else values


def as_stored(values: np.ndarray, orientation: int) -> np.ndarray:
    """Undoes `upright`."""
    return upright(values, {6: 8, 8: 6}.get(orientation, orientation))


def _rescale(values: np.ndarray, white: int) -> np.ndarray:
    scaled = np.multiply(values, 255 / white, dtype=np.float32)
    return np.rint(scaled, out=scaled).astype(np.uint8)


def _scale_transparent_grey(image: ImageFile.ImageFile) -> None:
    """Pillow stretches 2- and 4-bit PNG greys to 8 bits, but not the one marked transparent."""
    if image.format == "PNG" and image.mode == "L" and "transparency" in image.info:
        white = {"L;2": 3, "L;4": 15}.get(str(image.tile[0].args), 255)
        if image.info["transparency"] <= white:
            image.info["transparency"] *= 255 // white


def has_display_table(image: Image.Image) -> bool:
    """Whether a palette runs evenly from black to one colour, so that it only tints grey levels."""
    if image.format not in ("PNG", "BMP") or not image.palette or image.has_transparency_data:
        return False
    entries = np.frombuffer(bytes(image.palette.palette), np.uint8)
    if entries.size not in (3 * 256, 4 * 256):
        return False
    table = entries.reshape(256, -1)[:, :3]
    return bool(np.ptp(table[-1]) and np.abs(table - np.linspace(0, table[-1], 256)).max() <= 1)


def _to_8_bits(image: Image.Image) -> Image.Image:
    if has_display_table(image):
        return Image.fromarray(np.asarray(image))
    if image.mode == "F":
        return from_array(np.asarray(image)[..., None])
    if image.mode.startswith("I"):  # Pillow's `convert` would clip at 255.
        values = np.asarray(image)
        grey = Image.fromarray(_rescale(values, 65535))
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(values != image.info["transparency"]))
        return grey
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)


def _tiff_to_8_bits(stack: tiff.Stack) -> Image.Image:
    values, channels = upright(stack.read(0), stack.orientation), stack.shape[2] - stack.alpha
    if channels == 2:
        raise BadImageError("2 channels, which need --config.ladder=full")
    if channels > 3:
        values = values[..., :3]
    if values.dtype == np.uint16 and channels > 1 and stack.white == 65535:
        return from_array((values >> 8).astype(np.uint8))  # as Pillow does for PNG's colours
    if values.dtype.kind == "f" or values.dtype.itemsize == 1:
        return from_array(values.view(np.uint8) if values.dtype.kind == "i" else values)
    white = min(stack.packed_white or 65535, 65535)
    if values.min() < 0 or values.max() > white:
        raise BadImageError("integer pixels outside 0 to 65535, which need --config.ladder=full")
    return from_array(_rescale(values, white))
