"""Reads the tags of a TIFF page, in the form in which tifffile writes them again."""

import io
import re
import struct
from typing import IO, NamedTuple

import numpy as np
import tifffile
from PIL import ExifTags, Image, TiffImagePlugin

from mcm.io import image_metadata
from mcm.io.image_metadata import Metadata
from mcm.io.pixels import BadImageError

DESCRIPTION, COLOUR_MAP, ICC_PROFILE = 270, 320, 34675
RESOLUTION, RESOLUTION_UNIT = (282, 283), 296
IMAGEJ_BLOCKS = (50838, 50839)
_SOFTWARE, _XMP, _PHOTOSHOP, _LAYERS, _GDAL = 305, 700, 34377, 37724, 42112
_ORIENTATION = 274  # Other formats get the pixels upright.
_MAKER_NOTE = ExifTags.Base.MakerNote
_DIRECTORIES = (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)
# These say how the old pixels were stored, or what their extremes were.
_OF_STORAGE = {
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 280, 281, 284, 288, 289, 292),
    *(293, 317, 322, 323, 324, 325, 338, 339, 340, 341, 347, *range(512, 522), 529, 530, 531, 532),
    *(32995, 32996, 32997, 32998, 50674),
}
_OF_THE_FILE = (DESCRIPTION, *IMAGEJ_BLOCKS)
_BYTE_TYPES, _POINTER_TYPES = (1, 2, 7), (13, 18)
_GDAL_STATISTICS = re.compile(rb'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>')


class Tag(NamedTuple):
    code: int
    type: int
    length: int
    value: bytes | list[float]
    only_first_page: bool = True


class Tags(NamedTuple):
    """A page's own tags, and the EXIF and GPS directories that it points to, by their codes.

    `note_place` is where in the file a maker note that cannot be moved must lie, or else 0.
    """

    own: list[Tag]
    directories: dict[int, dict[int, object]]
    note_place: int = 0

    @classmethod
    def of_page(cls, page: tifffile.TiffPage, stream: IO[bytes]) -> "Tags":
        own, directories = [], {}
        for tag in page.tags.values():
            if tag.code in _DIRECTORIES:
                directories[tag.code] = _directory(page, tag.code, stream)
            elif tag.code == _LAYERS or tag.dtype in _POINTER_TYPES:
                raise BadImageError("layers or hidden images; save it flattened")
            elif tag.code not in _OF_STORAGE:
                stream.seek(tag.valueoffset)
                own.append(_tag(tag, stream.read(tag.valuebytecount)))
        note = image_metadata.bound_note(directories.get(ExifTags.IFD.Exif, {}))
        if not note:
            return cls(own, directories)
        if page.index:
            raise BadImageError(
                "a camera's maker note on a later page, which an output would garble; save each "
                "page as a file"
            )
        stream.seek(0)
        return cls(own, directories, stream.read().find(note))

    @classmethod
    def of_metadata(cls, metadata: Metadata) -> "Tags":
        """Those that Pillow would write."""
        stream, settings = io.BytesIO(), metadata.settings
        exif = Image.Exif()
        exif.load(metadata.exif)
        exif.update({_XMP: metadata.xmp} if metadata.xmp else {})
        exif.update({DESCRIPTION: metadata.comment} if metadata.text else {})
        for code in _OF_STORAGE.intersection(exif):
            del exif[code]
        Image.new("L", (1, 1)).save(stream, "TIFF", **settings | {"exif": exif})
        stream.seek(0)
        tags = cls.of_page(tifffile.TiffFile(stream).pages.first, stream)
        if not tags.note_place:
            return tags
        block = metadata.exif.removeprefix(b"Exif\0\0")
        return tags._replace(note_place=block.index(metadata.bound_note))

    def value(self, code: int) -> bytes | list[float] | None:
        return next((tag.value for tag in self.own if tag.code == code), None)

    def block(self, code: int) -> bytes:
        """The value of a tag of text or bytes, which is empty if there is none."""
        value = self.value(code)
        return value if isinstance(value, bytes) else b""

    def without(self, *codes: int) -> "Tags":
        return self._replace(own=[tag for tag in self.own if tag.code not in codes])

    def repeated_as_in(self, second: "Tags") -> "Tags":
        """For pages written at once: each will have the tags that the second page shares."""
        own = [
            tag._replace(only_first_page=tag not in second.own or tag.code in _OF_THE_FILE)
            for tag in self.own
        ]
        return self._replace(own=own)

    def of_mapped(self, preview: np.ndarray) -> "Tags":
        """Leaves nothing that shows or sums up the old pixels."""
        edits = {
            _XMP: image_metadata.without_thumbnails,
            _PHOTOSHOP: lambda block: image_metadata.with_previews_of(preview, block),
            _GDAL: lambda text: _GDAL_STATISTICS.sub(b"", text),
        }
        own = [
            tag._replace(value=edits[tag.code](tag.value))
            if tag.code in edits and isinstance(tag.value, bytes)
            else tag
            for tag in self.own
        ]
        directories = {code: dict(entries) for code, entries in self.directories.items()}
        exif = directories.get(ExifTags.IFD.Exif, {})
        note = exif.get(_MAKER_NOTE)
        if isinstance(note, bytes):
            exif[_MAKER_NOTE] = image_metadata.with_previews_of(preview, note)
        return self._replace(own=own, directories=directories)

    def write_directories(self, writer: tifffile.TiffWriter) -> list[tuple[str, int, int, int]]:
        """Puts them into the file, which tifffile cannot. Returns the tags that point to them."""
        pointers, file = [], writer.filehandle
        note = image_metadata.bound_note(self.directories.get(ExifTags.IFD.Exif, {}))
        file.seek(0, io.SEEK_END)
        if self.note_place >= file.tell():  # Otherwise an earlier frame has put it there.
            file.write(bytes(self.note_place - file.tell()) + note)
        for code, entries in self.directories.items():
            file.seek(0, io.SEEK_END)
            file.write(bytes(file.tell() % 2))
            exif = Image.Exif()
            exif.endian, exif.bigtiff = writer.tiff.byteorder, writer.tiff.is_bigtiff
            directory = TiffImagePlugin.ImageFileDirectory_v2(exif._get_head(), group=code)
            directory.update(entries)
            # By name, as tifffile drops these tags if they are given by number.
            pointers.append((tifffile.TIFF.TAGS[code], 4, 1, file.tell()))
            content = directory.tobytes(file.tell())
            if self.note_place and code == ExifTags.IFD.Exif:
                # Pillow's entry, a length and a place, is for its own copy of the note.
                entry = struct.Struct(exif.endian + ("QQ" if exif.bigtiff else "II"))
                moved = entry.pack(len(note), file.tell() + content.find(note))
                content = content.replace(moved, entry.pack(len(note), self.note_place), 1)
            file.write(content)
        return pointers


def shared(page: tifffile.TiffPage, tags: Tags) -> tuple[Metadata, bool]:
    """What other formats can hold of a page's tags, and whether that is all of them."""
    per_unit = {2: 1, 3: 2.54}.get(page.resolutionunit, 0)
    x, y = (per_unit * float(count) for count in page.resolution)
    profile, xmp = (tags.block(code) for code in (ICC_PROFILE, _XMP))
    metadata = Metadata(icc_profile=profile, xmp=xmp, dpi=(x, y) if x else None)
    rest = tags.without(*RESOLUTION, RESOLUTION_UNIT, ICC_PROFILE, _XMP, _SOFTWARE, _ORIENTATION)
    if re.fullmatch(r'\{"shape": [^:]*(: "\w*")?\}', page.description):
        rest = rest.without(DESCRIPTION)
    return metadata, not (rest.own or rest.directories)


def _tag(tag: tifffile.TiffTag, data: bytes) -> Tag:
    if tag.dtype in _BYTE_TYPES:
        return Tag(tag.code, int(tag.dtype), tag.count, data)
    dtype = tag.parent.tiff.byteorder + tifffile.TIFF.DATA_FORMATS[tag.dtype][-1]
    return Tag(tag.code, int(tag.dtype), tag.count, np.frombuffer(data, dtype).tolist())


def _directory(page: tifffile.TiffPage, code: int, stream: IO[bytes]) -> dict[int, object]:
    exif = Image.Exif()
    exif.endian, exif.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
    exif.load_from_fp(stream, page.offset)
    entries = dict(exif.get_ifd(code))
    if ExifTags.IFD.Interop in entries:
        entries[ExifTags.IFD.Interop] = exif.get_ifd(ExifTags.IFD.Interop)
    return entries
