"""The preprocessing of one side's images."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt
import scipy  # Its modules load at first use, which spares the commands a slow import.
from PIL import Image, ImageFilter, ImageOps

from mcm.data.domains import as_array
from mcm.errors import InputError
from mcm.io import images, no_data, pixels
from mcm.io.picture import Picture
from mcm.io.pixels import BadImageError

# Grey saved as a colour JPEG can be this far from grey, out of 255.
GREY_TOLERANCE = 4
SMALLEST, LARGEST = 16, 64
_SQUARE_TYPES = ("uint8", "uint16", "float16", "float32", "float64")
# An image is unfamiliar if that share of its pixels lies beyond the known range by that part of it.
_UNFAMILIAR_SHARE, _RANGE_MARGIN = 0.01, 0.1


def usual_size(side: float) -> int:
    """A mapping's size, for images whose shorter side is usually `side`."""
    return min(max(2 ** round(math.log2(side)), SMALLEST), LARGEST)


@dataclasses.dataclass(frozen=True)
class ImageFormat:
    """Square images of `size` pixels and 1 or 3 channels, encoded as floats in [0, 1].

    Attributes:
        background: The grey level, 0 to 255, that shows through transparent pixels.
        fit: "resize" squashes the whole image; "crop" keeps its central square.
        thicken_edges: Widens dark lines by a pixel each way, so that they survive shrinking.
        nearest: Resizes without blending, for label maps.
        palette: "cityscapes" if the colours stand for those classes, else empty.
        native: Takes images of any size, channels and depth as they are. `size`, `fit` and
            `nearest` then only say how outputs are shrunk, where that is asked for.
        dtype, black, white: The type of a native or deep side's values, and those that encode to
            0 and 1.
        known: For each channel, the range of nearly all of a native side's values, if recorded.
        separate: Whether the side's files say that their channels are not colours.
        as_stored: Whether training reads the images, and tries the rungs, of releases before 0.2.
    """

    kind: ClassVar[str] = "images"
    size: int
    channels: int
    background: int = 255
    fit: str = "resize"
    thicken_edges: bool = False
    nearest: bool = False
    palette: str = ""
    native: bool = False
    dtype: str = "uint8"
    black: float = 0
    white: float = 255
    known: Sequence[Sequence[float]] = dataclasses.field(default=(), compare=False)
    separate: bool = dataclasses.field(default=False, compare=False)
    as_stored: bool = dataclasses.field(default=False, compare=False)

    @property
    def unrecorded(self) -> tuple[str, ...]:
        """The fields that records leave out, so that those of earlier versions still match."""
        levels = () if self.native or self.is_deep else ("dtype", "black", "white")
        unset = [name for name in ("native", "known", "separate") if not getattr(self, name)]
        return (*levels, *unset, "as_stored")

    @property
    def is_deep(self) -> bool:
        """Whether its squares keep the side's own type and units, rather than 8 bits."""
        return not self.native and self.dtype != "uint8"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size, self.size, self.channels)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """That of the pixels that `prepare` makes, which the cache and a `Domain` hold."""
        return (self.size, self.size, self.channels)

    @property
    def min_side(self) -> int:
        """How far a decoder may shrink an image without visibly changing `prepare`; 0 for never."""
        return 0 if self.thicken_edges or self.nearest else 8 * self.size

    def prepare(self, image: Image.Image) -> np.ndarray:
        """Converts a decoded image to uint8 pixels of the stored shape."""
        mode = "L" if self.channels == 1 else "RGB"
        if image.mode.endswith("A"):
            backdrop = Image.new(mode, image.size, (self.background,) * self.channels)
            backdrop.paste(image.convert(mode), mask=image.getchannel("A"))
            image = backdrop
        if self.thicken_edges:
            image = image.filter(ImageFilter.MinFilter(3))
        square = (self.size, self.size)
        method = Image.Resampling.NEAREST if self.nearest else Image.Resampling.BICUBIC
        if self.fit == "crop":
            image = ImageOps.fit(image, square, method)
        else:
            image = image.resize(square, method)
        return np.asarray(image.convert(mode)).reshape(self.stored_shape)

    def encode(self, items: np.ndarray) -> np.ndarray:
        """Converts a batch as files would be. One of the stored shape counts as prepared."""
        items = np.asarray(as_array(items, name="the batch"))
        if items.shape == (0,):
            items = items.reshape(0, *self.stored_shape)
        pixels.check_layout(items.shape, items.dtype, native=self.native)
        if items.ndim == 3:
            items = items[..., None]
        if self.native:
            return self._encode_native(items)
        if self.is_deep:
            return self._encode_deep(items)
        if items.shape[1:] != self.stored_shape:
            prepared = [self.prepare(images.from_array(item)) for item in items]
            items = np.array(prepared, np.uint8).reshape(-1, *self.stored_shape)
        if items.dtype.kind == "u":
            return np.divide(items, np.iinfo(items.dtype).max, dtype=np.float32)
        pixels.check_range(items)
        return items.astype(np.float32)

    def decode(self, outputs: Any) -> Any:
        return outputs

    def levels(self, dtype: npt.DTypeLike) -> tuple[float, float]:
        """Black and white in values of a type: the side's for its own, else the whole range."""
        name = "float32" if np.dtype(dtype).kind == "f" else np.dtype(dtype).name
        return (self.black, self.white) if name == self.dtype else (0, pixels.white_of(dtype))

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """Brings black to 0 and white to 1."""
        black, white = self.levels(values.dtype)
        encoded = values.astype(np.float32)
        encoded -= black
        encoded /= white - black
        return encoded

    def store(self, outputs: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
        """Undoes `encode`, to values of that type."""
        black, white = self.levels(dtype)
        values = outputs.clip(*self._bounds(dtype)) * np.float32(white - black) + np.float32(black)
        return pixels.rounded(values, dtype)

    @property
    def output_range(self) -> tuple[float, float]:
        """The encoded values that the side's type can store: 0 to 1 for 8 bits, often more."""
        low, high = self._bounds(self.dtype)
        if self.dtype == "float32":
            return low, high
        limits = np.iinfo(self.dtype)
        least, most = self.scaled(np.array([limits.min, limits.max], self.dtype)).tolist()
        return max(low, least), min(high, most)

    def _bounds(self, dtype: npt.DTypeLike) -> tuple[float, float]:
        """Black and white bound floats in [0, 1], and other outputs only if B heaps there."""
        if self.levels(dtype) == (0, 1):
            return 0, 1
        seen = np.ravel(self.known)
        low = 0 if (seen <= self.black).any() else -math.inf
        return low, 1 if (seen == self.white).any() else math.inf

    def has_alpha(self, image: np.ndarray) -> bool:
        """Whether an array's last channel is opacity: it is the second or fourth, and not data."""
        return image.shape[-1] in (2, 4) and self.channels in (1, 3) and not self.separate

    def check_picture(self, picture: Picture) -> None:
        """Refuses what `to_map` could only give to the mapping wrongly."""
        values = picture.values
        if values.shape[2] > self.channels and not picture.is_rgb:
            raise BadImageError(
                f"{values.shape[2]} channels, where this mapping takes {self.channels}, and they "
                "are no colours to blend; split them into files, or train on such images"
            )
        self.check_channels(values)
        if values.dtype.name in ("int64", "uint64"):
            raise BadImageError("64-bit whole numbers; save it with 32 bits or fewer")
        if not self.native and values.dtype.name not in _SQUARE_TYPES:
            raise BadImageError(f"{values.dtype} pixels, which need --config.ladder=full")
        missing = picture.missing()
        self.check_values(values if missing is None else values[~missing])

    def check_channels(self, image: np.ndarray) -> None:
        """Grey can stand in for three colours, but not for three separate measurements."""
        if self.separate and image.shape[2] != self.channels:
            raise BadImageError(
                f"{image.shape[2]} of the {self.channels} separate channels that this mapping was "
                "trained on; give all of them in one image, in the order of A's"
            )
        pixels.with_channels(image[:1, :1], self.channels)  # refuses a wrong number of them

    def with_border(self, picture: Picture) -> Picture:
        """Marks the zeros that pad an image, as training does on a deep side."""
        if self.dtype == "uint8":
            return picture
        return picture._replace(border=no_data.border(picture.values))

    def stretches(self, picture: Picture) -> bool:
        """Whether a picture of packed bits, such as 12 in 16, is not in the side's own units."""
        if not picture.white:
            return False
        if picture.values.dtype != self.dtype:
            return True
        is_full = self.white == pixels.white_of(self.dtype)
        return is_full and np.max(self.known or self.white) > picture.white

    def to_map(self, picture: Picture) -> np.ndarray:
        """The values that a mapping should see. A network for squares was trained on what shows."""
        values = picture.measured()
        if picture.white and self.stretches(picture):
            values = pixels.stretched(values, picture.white)
        return values if self.native else picture._replace(values=values).flattened(self.background)

    def check_values(self, values: np.ndarray) -> None:
        """Refuses floats that are not finite, or that leave [0, 1] although the side's did not."""
        if values.dtype.kind != "f":
            return
        if self.levels(values.dtype) != (0, 1):
            pixels.check_finite(values)
        elif self.dtype == "float32":
            pixels.check_range(values, "Those of training were, so rescale these likewise.")
        else:
            pixels.check_range(
                values,
                f"This mapping's images are {self.dtype}, so it takes a float for a share of "
                f"white. Convert them to {self.dtype} in the same units, or train on floats.",
            )

    def unfamiliar(self, image: np.ndarray) -> str:
        """Says where an H x W x C image lies far outside the `known` range, or else nothing."""
        if self.is_deep:
            return self._cut_off(image)
        if not self.known:
            return ""
        step = max(image.shape[:2]) // 256 | 1
        values = self.black + (self.white - self.black) * self.encode(image[None, ::step, ::step])
        low, high = np.transpose(self.known)
        margin = _RANGE_MARGIN * (high - low) + (self.white - self.black) / 255
        shares = ((values < low - margin) | (values > high + margin)).mean((0, 1, 2))
        if shares[worst := int(shares.argmax())] <= _UNFAMILIAR_SHARE:
            return ""
        return (
            f"{shares[worst]:.0%} of channel {worst + 1} lies far outside the {low[worst]:.4g} to "
            f"{high[worst]:.4g} seen in training. The mapping can only guess there, so train on "
            "images that cover these values."
        )

    def _cut_off(self, image: np.ndarray) -> str:
        """A network for squares sees nothing beyond black and white."""
        encoded = self._encode_native(image[None])
        count = np.count_nonzero((encoded < -pixels.ROUNDING) | (encoded > 1 + pixels.ROUNDING))
        if not count:
            return ""
        return (
            f"{count:,} values lie beyond the {self.black:g} to {self.white:g} that this network "
            "takes, and are cut off. Train on images that cover them, or with --config.ladder=full."
        )

    def squares(self, items: np.ndarray) -> np.ndarray:
        """Encodes a batch to the mapping's size, with nothing cropped away."""
        encoded = dataclasses.replace(self, fit="resize").encode(items)
        return np.stack([pixels.resized(item, self.size, self.size) for item in encoded])

    def shrink(self, output: np.ndarray, bounds: tuple[float, float] = (0, 1)) -> np.ndarray:
        """Brings one encoded image to the mapping's size."""
        side = min(output.shape[:2])
        output = pixels.centre(output, side, side) if self.fit == "crop" else output
        return pixels.resized(output, self.size, self.size, nearest=self.nearest, bounds=bounds)

    def enlarge(self, output: np.ndarray, into: np.ndarray, store: Callable[..., Any]) -> None:
        """Resizes one encoded image to fill `into`, piece by piece to save memory."""
        for channel in range(self.channels):
            plane = pixels.resized(output[..., [channel]], *into.shape[:2], nearest=self.nearest)
            for rows in pixels.strips(plane):
                into[rows, :, channel] = store(plane[rows, :, 0], into.dtype)

    def _encode_deep(self, items: np.ndarray) -> np.ndarray:
        """As `prepare` does, but in floats."""
        encoded = self._encode_native(items).clip(0, 1)
        if items.shape[1:] == self.stored_shape:
            return encoded
        if self.thicken_edges:
            encoded = scipy.ndimage.minimum_filter(encoded, (1, 3, 3, 1))
        return np.array([self.shrink(x) for x in encoded], np.float32).reshape(-1, *self.shape)

    def _encode_native(self, items: np.ndarray) -> np.ndarray:
        self.check_values(items)
        if self.has_alpha(items):
            flat = [pixels.Pixels(item, alpha=True).over(self.background) for item in items]
            items = np.array(flat, items.dtype).reshape(*items.shape[:3], items.shape[3] - 1)
        try:
            return pixels.with_channels(self.scaled(items), self.channels)
        except InputError as error:
            raise InputError(f"The images have {error}. Give images like A's.") from None
