"""Images as H x W x C arrays at their own size and precision: their checks and conversions."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from PIL import Image

from mcm.errors import InputError

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_VALUES_AT_ONCE = 2**22
ROUNDING = 1e-3  # by which a float may leave [0, 1] and still count as within it


class BadImageError(InputError):
    """One image cannot be used. The message says why; the caller knows its name."""


class Header(NamedTuple):
    """What is known of a file without decoding it. `channels` leaves out alpha."""

    height: int
    width: int
    channels: int
    dtype: str
    pages: int = 1


class Pixels(NamedTuple):
    """H x W x C `values`, whose last channel is opacity if `alpha`.

    `white` is the highest value of a file that has fewer bits than their type, such as 12 in 16.
    """

    values: np.ndarray
    alpha: bool = False
    white: int | None = None

    @classmethod
    def of_image(cls, image: Image.Image) -> "Pixels":
        return cls(np.atleast_3d(np.asarray(image)), image.mode.endswith("A"))

    @property
    def header(self) -> Header:
        height, width, channels = self.values.shape
        return Header(height, width, channels - self.alpha, self.values.dtype.name)

    def over(self, background: int) -> np.ndarray:
        """Returns the values without alpha, on a grey level from 0 to 255."""
        if not self.alpha:
            return self.values
        white = self.white or white_of(self.values.dtype)
        flat = np.empty_like(self.values[..., :-1])
        for rows in strips(self.values):
            values = self.values[rows].astype(np.float32)
            opacity = values[..., -1:] / white
            blend = values[..., :-1] * opacity + (1 - opacity) * (background / 255 * white)
            flat[rows] = rounded(blend, flat.dtype)
        return flat


def white_of(dtype: npt.DTypeLike) -> int:
    """The top of a type's whole range, which for floats is 1."""
    return int(np.iinfo(np.dtype(dtype).name).max) if np.dtype(dtype).kind in "iu" else 1


def rounded(values: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
    """Converts to the nearest values that the type can hold."""
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(np.dtype(dtype).name)
        exact = values.astype(np.float64) if limits.bits > 16 else values
        values = np.rint(exact).clip(limits.min, limits.max)
    return values.astype(dtype)


def with_dtype(values: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
    """Converts so that the whole range of one type becomes that of the other."""
    if values.dtype == dtype:
        return values
    return rounded(values * np.float32(white_of(dtype) / white_of(values.dtype)), dtype)


def stretched(values: np.ndarray, white: int) -> np.ndarray:
    """Brings `white` to the top of the type's range."""
    return rounded(values * np.float32(white_of(values.dtype) / white), values.dtype)


def squeezed(values: np.ndarray, white: int) -> np.ndarray:
    """Undoes `stretched`."""
    return rounded(values * np.float32(white / white_of(values.dtype)), values.dtype)


def with_channels(values: np.ndarray, channels: int) -> np.ndarray:
    """Converts between grey and colour, along the last axis. Other numbers have to match."""
    found = values.shape[-1]
    if found == channels:
        return values
    if (found, channels) == (1, 3):
        return np.repeat(values, 3, axis=-1)
    if (found, channels) == (3, 1):
        return rounded((values @ _LUMA)[..., None], values.dtype)
    raise BadImageError(f"{found} channels, where {channels} are needed")


def resized(
    values: np.ndarray,
    height: int,
    width: int,
    *,
    nearest: bool = False,
    bounds: tuple[float, float] = (0, 1),
) -> np.ndarray:
    """Resamples floats within `bounds`, with antialiasing unless `nearest`."""
    if values.shape[:2] == (height, width):
        return values
    method = Image.Resampling.NEAREST if nearest else Image.Resampling.BICUBIC
    result = np.empty((height, width, values.shape[2]), np.float32)
    for channel in range(values.shape[2]):
        plane = Image.fromarray(values[..., channel]).resize((width, height), method)
        result[..., channel] = np.asarray(plane)
    return result.clip(*bounds, out=result)


def centre(values: np.ndarray, height: int, width: int) -> np.ndarray:
    """The middle of an image, of at most that size."""
    top, left = max(values.shape[0] - height, 0) // 2, max(values.shape[1] - width, 0) // 2
    return values[top : top + height, left : left + width]


def as_images(batch: Any, *, native: bool) -> Any:
    """Checks an array of images, or a list of them, and gives each an axis of channels."""
    if isinstance(batch, list | tuple):
        if shapes := [np.shape(image) for image in batch if np.ndim(image) not in (2, 3)]:
            raise InputError(f"Each image must be H x W x C or H x W, not of shape {shapes[0]}.")
        return [as_images(np.atleast_3d(image)[None], native=native)[0] for image in batch]
    array = np.asarray(batch)
    check_layout(array.shape, array.dtype, native=native)
    return array[..., None] if array.ndim == 3 else array


def empty_like(images: Any, channels: int, dtypes: Sequence[str] = (), side: int = 0) -> Any:
    """Room for outputs of the images' sizes, or for squares of `side`, in the same container."""
    if not isinstance(images, list):
        size = (side, side) if side else images.shape[1:3]
        return np.empty((len(images), *size, channels), np.float32)
    return [
        np.empty((*((side, side) if side else image.shape[:2]), channels), dtype)
        for image, dtype in zip(images, dtypes or ["float32"] * len(images), strict=True)
    ]


def checksum(values: np.ndarray) -> int:
    total = 0
    for rows in strips(values):
        total = zlib.crc32(values[rows].tobytes(), total)
    return total


def check_layout(shape: tuple[int, ...], dtype: np.dtype, *, native: bool = False) -> None:
    """Refuses an array that is not a batch of images. `native` allows more channels and types."""
    expected = "Images must be an N x H x W x C or N x H x W array"
    if len(shape) not in (3, 4) or 0 in shape[1:]:
        raise InputError(f"{expected}, not one of shape {shape}.")
    if len(shape) == 3 and shape[2] <= 4 < min(shape[:2]):
        raise InputError(f"{expected}, but {shape} looks like one image. Pass image[None].")
    if len(shape) == 4 and shape[3] > 4 and (not native or shape[1] <= 4 < shape[2] <= shape[3]):
        fix = "Pass images.transpose(0, 2, 3, 1)." if shape[1] <= 4 else "C must be 1 to 4."
        raise InputError(f"{expected} with channels last, not one of shape {shape}. {fix}")
    whole_numbers, most_bytes = ("iu", 4) if native else ("u", 2)
    if dtype.kind not in "fb" and not (
        dtype.kind in whole_numbers and dtype.itemsize <= most_bytes
    ):
        raise InputError(
            f"Images must be uint8, uint16 or floats in [0, 1], not {dtype}. "
            "If the values are 0 to 255, pass images.astype('uint8')."
        )


def check_finite(values: np.ndarray) -> None:
    if (
        values.dtype.kind == "f"
        and not np.isfinite([values.min(initial=0), values.max(initial=0)]).all()
    ):
        raise BadImageError("Pixels include NaN or infinity. Replace them or drop the image.")


def check_range(values: np.ndarray, advice: str = "Rescale them.") -> None:
    """Refuses floats outside [0, 1], beyond what rounding explains."""
    check_finite(values)
    if values.min(initial=1) < -ROUNDING or values.max(initial=0) > 1 + ROUNDING:
        raise BadImageError(
            f"Float pixels must be in [0, 1], but run from {values.min():g} to {values.max():g}. "
            + advice
        )


def strips(values: np.ndarray) -> list[slice]:
    step = max(_VALUES_AT_ONCE // values[0].size, 1)
    return [slice(start, start + step) for start in range(0, len(values), step)]
