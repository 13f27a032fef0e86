"""What a JPEG file holds that Pillow would not write again: IPTC, depth maps, gain maps."""

import struct
from typing import NamedTuple

import numpy as np
from PIL import JpegImagePlugin

from mcm.io import image_metadata
from mcm.io.pixels import BadImageError

# The encoder writes these segments itself, from a `Metadata` or for the new pixels.
_REPLACED = (b"JFIF", b"JFXX", b"Exif\0", b"ICC_PROFILE", b"http://ns.adobe.com/xap/1.0/", b"Adobe")
_INDEX = b"MPF\0"  # starts the segment that lists the further images, with their offsets
_END = b"\xff\xd9"


class Extras(NamedTuple):
    """The other application segments, and all that follows the first image.

    Attributes:
        segments: Each one's number and data.
        attached: The size and the place in `trailer` of each further image, and if it is a preview.
        length: That of the first image.
        index_at: The place from which the index counts its offsets.
    """

    segments: list[tuple[int, bytes]]
    trailer: bytes
    attached: list[tuple[int, int, bool]]
    length: int
    index_at: int

    @classmethod
    def of_file(cls, image: JpegImagePlugin.JpegImageFile, content: bytes) -> "Extras":
        segments = [
            (int(name.removeprefix("APP")), data)
            for name, data in image.applist
            if name != "COM" and not data.startswith(_REPLACED)
        ]
        # A segment can hold a preview, with an end marker of its own.
        start = max((content.index(data) + len(data) for _, data in image.applist), default=0)
        length = content.index(_END, start) + len(_END)
        indices = [data for _, data in segments if data.startswith(_INDEX)]
        index_at = content.index(indices[0]) + len(_INDEX) if indices else 0
        attached = []
        for number, entry in enumerate((image._getmp() or {}).get(0xB002, [])[1:], 1):
            kind = entry["Attribute"]["MPType"]
            if "Multi-Frame" in kind or (_is_of_same_size(image, number) and "Thumb" not in kind):
                raise BadImageError("several views in one JPEG; save each as a file of its own")
            place = index_at + entry["DataOffset"] - length
            attached.append((entry["Size"], place, "Thumbnail" in kind))
        return cls(segments, content[length:], attached, length, index_at)

    def encoded_segments(self, preview: np.ndarray) -> bytes:
        """For the `extra` of Pillow's `save`."""
        return b"".join(
            struct.pack(">BBH", 0xFF, 0xE0 + number, len(data) + 2)
            + image_metadata.with_previews_of(preview, data)
            for number, data in self.segments
        )

    def appended_to(self, content: bytes, preview: np.ndarray) -> bytes:
        """Ends a new first image with the trailer, and corrects the index of what that holds."""
        trailer = bytearray(self.trailer)
        for size, place, is_preview in self.attached:
            if is_preview:
                old = self.trailer[place : place + size]
                trailer[place : place + size] = image_metadata.redrawn(old, preview)
        if self.attached:
            old = next(data for _, data in self.segments if data.startswith(_INDEX))
            index_at = content.index(old) + len(_INDEX)
            pair = struct.Struct(">II" if old[4:6] == b"MM" else "<II")  # a size and an offset
            new = old.replace(pair.pack(self.length, 0), pair.pack(len(content), 0))
            for size, place, _ in self.attached:
                was, now = self.length + place - self.index_at, len(content) + place - index_at
                new = new.replace(pair.pack(size, was), pair.pack(size, now))
            content = content.replace(old, new, 1)
        return content + trailer


def _is_of_same_size(image: JpegImagePlugin.JpegImageFile, number: int) -> bool:
    """Pillow does not take the gain map of an Ultra HDR photo for a frame."""
    if image.format != "MPO":
        return False
    image.seek(number)
    found = image.size, image.mode
    image.seek(0)
    return found == (image.size, image.mode)
