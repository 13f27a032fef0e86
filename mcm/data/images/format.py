"""The preprocessing of one side's images."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from mcm.errors import InputError


@dataclasses.dataclass(frozen=True)
class ImageFormat:
    """Square images of `size` pixels and 1 or 3 channels, encoded as floats in [0, 1]."""

    kind: ClassVar[str] = "images"
    size: int
    channels: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size, self.size, self.channels)

    def encode(self, items: np.ndarray) -> np.ndarray:
        if items.shape[1:] != self.shape:
            raise InputError(f"Expected N x {self.shape} images, not {items.shape}.")
        if items.dtype == np.uint8:
            return items.astype(np.float32) / 255
        return items.astype(np.float32)

    def decode(self, outputs: Any) -> Any:
        return outputs
