"""The settings for reading images."""

import dataclasses

from mcm.data import halving
from mcm.errors import InputError

_SIDES = ("auto", "none", "a", "b", "both")
_CHOICES = {
    "channels": (0, 1, 3),
    "fit": ("resize", "crop"),
    "paired": halving.CHOICES,
    "thicken_edges": _SIDES,
    "label_maps": _SIDES,
}


@dataclasses.dataclass(frozen=True)
class ImageOptions:
    """Each field is the `data.*` config key of the same name.

    Attributes:
        image_size: The side in pixels. 0 chooses 16, 32 or 64 from the data.
        channels: 1 or 3. 0 detects grey or colour for each side.
        fit: "resize" squashes an image to a square; "crop" keeps its central square.
        background: The grey level, 0 to 255, that shows through transparent pixels.
        thicken_edges: Which sides are line drawings. "auto" is the left half of edges2* sets.
        label_maps: Which sides to resize without blending. "auto" is Cityscapes' labels.
        paired: Whether items of A and B with one name, or row, show the same thing.
        reverse: Swaps a root's A and B.
        attribute: CelebA's "NAME" (with against without) or "NAME_A,NAME_B".
        skip_bad_files: Leaves out unreadable images instead of refusing them.
        cache_dir: Where decoded images go. Empty is $MCM_CACHE_DIR, else the user's cache.
        tfds_dir: Where TFDS keeps data. Empty is $TFDS_DATA_DIR, else ~/tensorflow_datasets.
    """

    image_size: int = 0
    channels: int = 0
    fit: str = "resize"
    background: int = 255
    thicken_edges: str = "auto"
    label_maps: str = "auto"
    paired: str = "auto"
    reverse: bool = False
    attribute: str = ""
    skip_bad_files: bool = False
    cache_dir: str = ""
    tfds_dir: str = ""

    def __post_init__(self) -> None:
        if self.image_size and self.image_size not in range(16, 513, 8):
            self._refuse("image_size", "a multiple of 8 from 16 to 512, or 0 to choose one")
        if self.background not in range(256):
            self._refuse("background", "a grey level from 0 to 255")
        for key, choices in _CHOICES.items():
            if getattr(self, key) not in choices:
                self._refuse(key, f"one of {', '.join(map(str, choices))}")

    def _refuse(self, key: str, wanted: str) -> None:
        raise InputError(f"--config.data.{key} is {getattr(self, key)!r}. Set it to {wanted}.")
