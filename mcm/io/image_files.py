"""Reads all that an image file holds, and writes it again around other pixels.

Files that could not be written again whole are refused. Among them are CMYK and Lab images, stereo
JPEGs, HEIC, AVIF, animated PNG and colour PNM of over 8 bits, and PGM whose white is neither 255
nor 65535.
"""

import dataclasses
import io
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image, ImageFile, JpegImagePlugin

from mcm.errors import InputError
from mcm.io import formats, images, jpeg, png, tiff, tiff_files
from mcm.io.image_metadata import Metadata
from mcm.io.libraries import optional
from mcm.io.picture import Picture
from mcm.io.pixels import BadImageError, Header, Pixels

Settings = dict[str, Any]  # keywords of Pillow's `save`

_QUALITY = 95
_OF_CAMERAS = ("colour profile", "EXIF", "XMP")


class Format(NamedTuple):
    """What files of a suffix hold. No `dtypes` or `channels` stands for any."""

    name: str  # Pillow's
    features: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ("uint8",)
    channels: tuple[int, ...] = (1, 3)

    def holds(self, channels: int, dtype: str) -> bool:
        return channels in (self.channels or [channels]) and dtype in (self.dtypes or [dtype])


_BOTH_DEPTHS = ("uint8", "uint16")
_JPEG = Format("JPEG", (*_OF_CAMERAS, "dpi", "text", "JPEG attachments"))
_OF_TIFFS = ("pages", "TIFF tags", "bit depth")
_TIFF = Format("TIFF", (*_OF_CAMERAS, *_OF_TIFFS, "dpi", "text", "transparency"), (), ())
_HEIF = Format("HEIF", (*_OF_CAMERAS, "transparency", "pages"))
FORMATS = {
    ".png": Format("PNG", (*_OF_CAMERAS, "dpi", "text", "transparency", "animation"), _BOTH_DEPTHS),
    **dict.fromkeys((".tif", ".tiff"), _TIFF),
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), _JPEG),
    **dict.fromkeys((".heic", ".heif"), _HEIF),
    ".webp": Format("WEBP", (*_OF_CAMERAS, "transparency", "animation")),
    ".avif": Format("AVIF", (*_OF_CAMERAS, "transparency", "animation")),
    ".gif": Format("GIF", ("text", "transparency", "animation")),
    ".bmp": Format("BMP", ("dpi",)),
    ".pgm": Format("PPM", (), _BOTH_DEPTHS, (1,)),
    ".ppm": Format("PPM", (), ("uint8",), (3,)),
    ".pnm": Format("PPM"),
}


@dataclasses.dataclass(frozen=True)
class Original:
    """An image file, decoded whole.

    Attributes:
        format: Pillow's name for it.
        orientation: How its EXIF turns the pictures.
        playback: Pillow's settings for its animation or its encoding, and any `display_table`.
        own: What only a file of its own format can hold.
    """

    path: Path
    format: str
    pictures: list[Picture]
    metadata: Metadata = dataclasses.field(default_factory=Metadata)
    orientation: int = 1
    playback: Settings = dataclasses.field(default_factory=dict)
    own: tiff_files.Tiff | jpeg.Extras | list[png.Chunk] | None = None

    def lost_in(self, suffix: str, channels: int, dtype: str) -> list[str]:
        """What a file of that suffix could not hold, if the pictures were of that kind."""
        features, has_frames = self.metadata.features, len(self.pictures) > 1
        if has_frames:
            features.add("pages" if self.format in ("TIFF", "HEIF") else "animation")
        if any(picture.alpha is not None for picture in self.pictures):
            features.add("transparency")
        if isinstance(self.own, tiff_files.Tiff) and not tiff_files.shared(self.own)[1]:
            features.add("TIFF tags")
        if isinstance(self.own, jpeg.Extras) and (
            self.own.segments or self.own.trailer.strip(b"\0")
        ):
            features.add("JPEG attachments")
        target = FORMATS[suffix]
        if channels == 3 and self.pictures[0].values.shape[2] == 3 and not self.pictures[0].is_rgb:
            features.add("TIFF tags")  # by which its channels are no colours
        if any(picture.white and picture.values.dtype == dtype for picture in self.pictures):
            features.add("bit depth")
        if target.name == "AVIF" and _has_bound_note(self.metadata):  # Pillow lays its EXIF anew.
            features.add("maker note")
        if target.name == "TIFF" and self.metadata.exif and not tiff_files.can_hold(self.metadata):
            features.add("damaged EXIF")
        lost = sorted(features.difference(target.features))
        if not target.holds(channels, dtype) or (
            target.name == "PNG" and has_frames and dtype != "uint8"
        ):
            lost.insert(0, f"{channels} channel{'s' if channels > 1 else ''} of {dtype}")
        return lost

    def write(self, pictures: Sequence[Picture], path: Path) -> int:
        """Writes the file with these pictures in place of its own, and returns their number."""
        suffix = path.suffix.lower()
        for kind in {(picture.values.shape[2], picture.values.dtype.name) for picture in pictures}:
            self._check_fits(suffix, *kind)
        name = FORMATS[suffix].name
        if name == self.format and all(map(_is_same, self.pictures, pictures)):
            shutil.copyfile(self.path, path)  # To encode it again could only lose something.
            return len(pictures)
        if name == "TIFF" and isinstance(self.own, tiff_files.Tiff):
            tiff_files.write(pictures, self.own, path)
            return len(pictures)
        stored = [images.as_stored(picture.joined(), self.orientation) for picture in pictures]
        metadata = self.metadata.of_mapped(self.pictures[0], pictures[0], stored[0])
        if name == "TIFF":
            tiff_files.write_new(stored, pictures[0].alpha is not None, metadata, path)
        else:
            path.write_bytes(self._encoded(stored, metadata, name))
        return len(pictures)

    def _check_fits(self, suffix: str, channels: int, dtype: str) -> None:
        lost = self.lost_in(suffix, channels, dtype)
        if lost:
            able = [each for each in FORMATS if not self.lost_in(each, channels, dtype)]
            fix = f"Give an --output that ends in {able[0]}" if able else "Save it as a TIFF first"
            raise InputError(
                f"A {suffix} file cannot hold the {', '.join(lost)} of {self.path.name}'s output. "
                f"{fix}."
            )

    def _encoded(self, stored: list[np.ndarray], metadata: Metadata, name: str) -> bytes:
        if name == "PNG":
            own = self.own if isinstance(self.own, list) else None
            if stored[0].dtype == np.uint8:
                return png.with_metadata(_save(stored, name, self.playback), metadata, own)
            return png.with_metadata(images.deep_png(stored[0]), metadata, own)
        settings = metadata.settings | self.playback | {"quality": _QUALITY}
        if name == "JPEG":
            settings["subsampling"] = "4:4:4"
            if isinstance(self.own, jpeg.Extras):
                settings["extra"] = self.own.encoded_segments(stored[0])
                return self.own.appended_to(_save(stored, name, settings), stored[0])
        return _save(stored, name, settings)


def read(path: Path) -> Original:
    """Refuses, as a bad image, a file that `Original.write` could not give back."""
    codec = formats.codecs(path).get("image")
    if codec and codec.read is not images.decode:  # a format that the user has added
        found = Pixels.of_image(codec.read(path, min_side=0))
        return Original(path, "", [Picture.of_pixels(found)])
    with images.explained(), path.open("rb") as stream:
        if _is_tiff(path):
            pictures, own = tiff_files.read(stream)
            return Original(path, "TIFF", pictures, tiff_files.shared(own)[0], own=own)
        return _read_frames(images.with_pillow(stream), path)


def headers(path: Path) -> list[Header]:
    """Describes the pictures that `read` would give, with one entry for those that are alike."""
    with images.explained(), path.open("rb") as stream:
        if _is_tiff(path):
            return [
                Header(*stack.shape, stack.dtype.name, len(stack.pages))
                for stack in tiff_files.stacks(tifffile.TiffFile(stream))
            ]
        count = getattr(images.with_pillow(stream), "n_frames", 1)
    return [images.header(path)._replace(pages=count)]


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4).startswith(tiff.SIGNATURES)


def _read_frames(image: ImageFile.ImageFile, path: Path) -> Original:
    content, name = path.read_bytes(), str(image.format)
    _check_precision(image, content)
    own: jpeg.Extras | list[png.Chunk] | None = png.chunks(content) if name == "PNG" else None
    count = getattr(image, "n_frames", 1)
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        name, count, own = "JPEG", 1, jpeg.Extras.of_file(image, content)
    keys = image.info.keys() & {"loop", "default_image"}
    playback = {str(key): image.info[key] for key in keys}
    if name == "WEBP":
        playback |= {"lossless": b"VP8L" in content, "exact": True}
    if name == "HEIF":
        playback["primary_index"] = image.tell()
    pictures, durations = [], []
    for number in range(count):
        if count > 1:
            image.seek(number)
        found, orientation = images.frame(image, content)
        pictures.append(Picture.of_pixels(found))
        durations.append(image.info.get("duration", 0))
        if not number:
            metadata = _metadata(image)
    if images.has_display_table(image):
        playback["display_table"] = image.getpalette()
    if count > 1:  # A PNG's default image is no part of its animation.
        playback["duration"] = durations[1:] if playback.get("default_image") else durations
    return Original(path, name, pictures, metadata, orientation, playback, own)


def _check_precision(image: ImageFile.ImageFile, content: bytes) -> None:
    """Refuses what Pillow would convert as it reads."""
    if image.mode == "CMYK":
        raise BadImageError("CMYK inks, which cannot be kept; save it as RGB")
    is_cut = image.format == "HEIF" and image.info["bit_depth"] > 8
    if image.format == "PNG":
        is_cut = images.is_deep_png(image) and getattr(image, "is_animated", False)
    elif image.format == "PPM":  # Its other decoders rescale by the file's highest value.
        arguments: Any = image.tile[0].args
        is_cut = image.tile[0].codec_name != "raw" and image.mode != "1" and arguments[-1] != 255
    elif image.format == "AVIF":  # Pillow does not tell its bit depth.
        imagecodecs = optional("imagecodecs", "AVIF files that are to be mapped")
        is_cut = imagecodecs.avif_decode(content).dtype != np.uint8
    if is_cut:
        raise BadImageError(f"a bit depth that mcm cannot keep as {image.format}; save it as TIFF")


def _metadata(image: ImageFile.ImageFile) -> Metadata:
    info = image.info
    text = {key: value for key, value in getattr(image, "text", {}).items() if key != png.XMP_KEY}
    if info.get("comment") and image.format != "PNG":
        text["Comment"] = info["comment"].decode(errors="surrogateescape")
    # Pillow takes a JPEG's dpi from its EXIF, or makes one up, if the header has none.
    has_dpi = info.get("jfif_unit", 1) and (image.format not in ("JPEG", "MPO") or "jfif" in info)
    exif, profile, xmp = (info.get(key) or b"" for key in ("exif", "icc_profile", "xmp"))
    return Metadata(exif, profile, xmp, info.get("dpi") if has_dpi else None, text)


def _has_bound_note(metadata: Metadata) -> bool:
    return tiff_files.can_hold(metadata) and bool(metadata.bound_note)


def _is_same(before: Picture, after: Picture) -> bool:
    old, new = before.values, after.values
    return old.dtype == new.dtype and np.array_equal(old, new, equal_nan=old.dtype.kind == "f")


def _save(stored: Sequence[np.ndarray], name: str, settings: Settings) -> bytes:
    frames = [Image.fromarray(each[..., 0] if each.shape[2] == 1 else each) for each in stored]
    if name in ("PNG", "BMP") and frames[0].mode == "L" and "display_table" in settings:
        for frame in frames:
            frame.putpalette(settings["display_table"])
    if name == "GIF":
        if any(frame.mode.endswith("A") for frame in frames):
            settings = settings | {"disposal": 2}  # or earlier frames would show through
        frames = [_with_palette(frame) for frame in frames]
    if name == "HEIF":
        images.register_heif()
    file = io.BytesIO()
    frames[0].save(file, name, save_all=len(frames) > 1, append_images=frames[1:], **settings)
    return file.getvalue()


def _with_palette(frame: Image.Image) -> Image.Image:
    """Pillow's own conversion would change colours, even where a palette could hold them all."""
    if not frame.mode.endswith("A"):
        return frame.convert("RGB").quantize(256)
    indexed = frame.convert("RGB").quantize(255)
    indexed.putpalette((indexed.getpalette() or []) + [0] * (768 - len(indexed.getpalette() or [])))
    indexed.paste(
        255, mask=frame.getchannel("A").point(lambda opacity: 255 if opacity < 128 else 0)
    )
    indexed.info["transparency"] = 255
    return indexed
