"""The metadata that several image formats share, and the previews of an image within them."""

import io
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from mcm.io import pixels
from mcm.io.picture import Picture

_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_XMP_THUMBNAILS = re.compile(rb"<(xmp|xap):Thumbnails>.*?</\1:Thumbnails>", re.DOTALL)
_MOVABLE_NOTES = (b"Nikon\0\2", b"OLYMPUS\0", b"OM SYSTEM", b"FUJIFILM", b"Apple iOS", b"PENTAX \0")
_SCREEN_DPI = (0, 1, 72, 96)  # What programs write where they know none.


class Metadata(NamedTuple):
    """The fields other than `text` have the names under which Pillow reads and writes them."""

    exif: bytes = b""
    icc_profile: bytes = b""
    xmp: bytes = b""
    dpi: tuple[float, float] | None = None
    text: Mapping[str, str] = {}

    @property
    def features(self) -> set[str]:
        """What a format must hold, by the names in `image_files.FORMATS`."""
        has_dpi = self.dpi and round(self.dpi[0]) not in _SCREEN_DPI
        found = {"EXIF": self.exif, "colour profile": self.icc_profile, "XMP": self.xmp}
        return {name for name, has in (found | {"dpi": has_dpi, "text": self.text}).items() if has}

    @property
    def bound_note(self) -> bytes:
        exif = Image.Exif()
        exif.load(self.exif)
        return bound_note(exif.get_ifd(ExifTags.IFD.Exif))

    @property
    def comment(self) -> bytes:
        """The text, for a format that has one place for it."""
        lines = (text if key == "Comment" else f"{key}: {text}" for key, text in self.text.items())
        return "\n".join(lines).encode(errors="surrogateescape")

    @property
    def settings(self) -> dict[str, object]:
        """The keywords of Pillow's `save`."""
        fields = self._asdict() | {"text": None, "comment": self.comment}
        return {name: value for name, value in fields.items() if value}

    def of_mapped(self, before: Picture, after: Picture, preview: np.ndarray) -> "Metadata":
        """Leaves nothing that shows the old pixels, and no profile that is for other channels."""
        is_alike = before.values.shape[2] == after.values.shape[2]
        return self._replace(
            exif=with_previews_of(preview, self.exif),
            xmp=without_thumbnails(self.xmp),
            icc_profile=self.icc_profile if is_alike else b"",
        )


def bound_note(exif_entries: Mapping[int, object]) -> bytes:
    """The maker note, if it counts its offsets from the file's start and so cannot be moved."""
    note = exif_entries.get(ExifTags.Base.MakerNote)
    return note if isinstance(note, bytes) and not note.startswith(_MOVABLE_NOTES) else b""


def without_thumbnails(xmp: bytes) -> bytes:
    return _XMP_THUMBNAILS.sub(b"", xmp)


def with_previews_of(values: np.ndarray, block: bytes) -> bytes:
    """Redraws each JPEG within a block. None changes its length, so all offsets stay right."""
    start = block.find(_JPEG_START)
    while start >= 0:
        end = block.find(_JPEG_END, start) + len(_JPEG_END)
        if end > start:
            block = block[:start] + redrawn(block[start:end], values) + block[end:]
        start = block.find(_JPEG_START, start + 1)
    return block


def redrawn(preview: bytes, values: np.ndarray) -> bytes:
    """A JPEG of the `values`, as long as `preview`. Bytes that are no JPEG come back unchanged."""
    try:
        size = Image.open(io.BytesIO(preview), formats=["JPEG"]).size
    except OSError:
        return preview
    shown = pixels.with_dtype(np.nan_to_num(values), np.uint8)
    image = Image.fromarray(shown[..., :3] if shown.shape[2] >= 3 else shown[..., 0]).resize(size)
    for quality in (85, 60, 30, 5):
        file = io.BytesIO()
        image.save(file, "JPEG", quality=quality, optimize=True)
        if file.tell() <= len(preview):
            return file.getvalue().ljust(len(preview), b"\0")
    return bytes(len(preview))
