"""The preprocessing of one side's images."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from mcm.data.domains import as_array
from mcm.io import images


@dataclasses.dataclass(frozen=True)
class ImageFormat:
    """Square images of `size` pixels and 1 or 3 channels, encoded as floats in [0, 1].

    Attributes:
        background: The grey level, 0 to 255, that shows through transparent pixels.
        fit: "resize" squashes the whole image; "crop" keeps its central square.
        thicken_edges: Widens dark lines by a pixel each way, so that they survive shrinking.
        nearest: Resizes without blending, for label maps.
        palette: "cityscapes" if the colours stand for those classes, else empty.
    """

    kind: ClassVar[str] = "images"
    size: int
    channels: int
    background: int = 255
    fit: str = "resize"
    thicken_edges: bool = False
    nearest: bool = False
    palette: str = ""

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
        images.check_layout(items.shape, items.dtype)
        if items.ndim == 3:
            items = items[..., None]
        if items.shape[1:] != self.stored_shape:
            prepared = [self.prepare(images.from_array(item)) for item in items]
            items = np.array(prepared, np.uint8).reshape(-1, *self.stored_shape)
        if items.dtype.kind == "u":
            return np.divide(items, np.iinfo(items.dtype).max, dtype=np.float32)
        images.check_range(items)
        return items.astype(np.float32)

    def decode(self, outputs: Any) -> Any:
        return outputs
