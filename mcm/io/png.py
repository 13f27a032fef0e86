"""The chunks of a PNG file, most of which Pillow would not write again."""

import io
import struct
import zlib
from collections.abc import Sequence

from PIL import Image, PngImagePlugin

from mcm.io.image_metadata import Metadata

_SIGNATURE_BYTES, _HEADER_BYTES = 8, 33
XMP_KEY = "XML:com.adobe.xmp"
# These say how the old pixels were encoded, or are written anew from a `Metadata`.
_REPLACED = b"tRNS bKGD hIST sBIT acTL fcTL fdAT iDOT iCCP eXIf"

Chunk = tuple[bytes, bytes]  # its type, and its data


def chunks(content: bytes) -> list[Chunk]:
    """Those that stay true of other pixels."""
    return [
        (kind, data)
        for kind, data in _ancillary(content)
        if kind not in _REPLACED.split() and not data.startswith(XMP_KEY.encode())
    ]


def with_metadata(content: bytes, metadata: Metadata, own: Sequence[Chunk] | None) -> bytes:
    """Adds to an encoded image. A PNG input's `own` chunks already hold its text and its dpi."""
    info, file = PngImagePlugin.PngInfo(), io.BytesIO()
    if own is not None:
        metadata = metadata._replace(dpi=None, text={})
    for key, text in metadata.text.items():
        info.add_text(key, text.encode(errors="replace").decode())
    if metadata.xmp:
        info.add(b"iTXt", XMP_KEY.encode() + bytes(5) + metadata.xmp)
    Image.new("L", (1, 1)).save(file, "PNG", pnginfo=info, **metadata.settings)
    added = [
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in (*_ancillary(file.getvalue()), *(own or ()))
    ]
    return b"".join([content[:_HEADER_BYTES], *added, content[_HEADER_BYTES:]])


def _ancillary(content: bytes) -> list[Chunk]:
    found, start, kind = [], _SIGNATURE_BYTES, b""
    while kind != b"IEND" and start + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        if kind[:1].islower():
            found.append((kind, content[start + 8 : start + 8 + length]))
        start += length + 12
    return found
