"""Reads every page of a TIFF with its tags, and writes other pixels in their place.

A JPEG-compressed file becomes a lossless one. Pyramids, layers, separate masks, OME sets of several
files, and makers' variants such as LSM and STK are refused, as their parts could not be kept in
step.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile

from mcm.io import images, no_data, pixels, tiff, tiff_descriptions, tiff_offsets, tiff_tags
from mcm.io.image_metadata import Metadata
from mcm.io.picture import Picture
from mcm.io.pixels import BadImageError
from mcm.io.tiff_tags import Tag, Tags

# Other kinds keep offsets into the file among their metadata, which a new file would break.
_KINDS = ("shaped", "generic", "uniform", "imagej", "ome", "geotiff")
_MAKERS = {"mmstack": "Micro-Manager", "ndtiff": "Micro-Manager", "stk": "MetaMorph"}
_LOSSLESS = (1, 5, 8, 32773, 32946, 34925, 50000)  # none, LZW, zlib, PackBits, zlib, LZMA, Zstd
_RAW, _ZLIB = 1, 8
_GREY, _RGB, _PALETTE, _YCBCR = 1, 2, 3, 6
_ALPHA = 2
_CLASSIC_BYTES = 2**32 - 2**25  # beyond which a file must be a BigTIFF
_OF_CHANNELS = ("LUTs", "Labels")  # in ImageJ's metadata


class Page(NamedTuple):
    number: int  # in the file
    tags: Tags


class Source(NamedTuple):
    """Where a picture came from."""

    stack: tiff.Stack
    pages: list[Page]


class Tiff(NamedTuple):
    """All of a file but its pixels, with a `Source` for each picture."""

    file: tifffile.TiffFile
    sources: list[Source]


def stacks(file: tifffile.TiffFile) -> list[tiff.Stack]:
    """One for each series. Refuses a file that could not be written again as it is."""
    every = [level for series in file.series for level in series.levels]
    smaller = [level for series in file.series for level in series.levels[1:]]
    if any(series.keyframe.is_mask for series in every):
        raise BadImageError(
            "a separate mask, which an output would lose; save it with an alpha channel and no "
            "overviews, as `gdalwarp -dstalpha IN.tif OUT.tif` does for a GeoTIFF"
        )
    if any(series.keyframe.subifds for series in every) or any(
        level.keyframe.is_reduced or level.kind not in _KINDS for level in smaller
    ):
        raise BadImageError(
            "a pyramid of resolutions, whose overviews would still show the old pixels; save its "
            "full resolution alone, as `gdal_translate IN.tif OUT.tif` does for a GeoTIFF"
        )
    for series in every:
        if series.kind not in _KINDS or series.is_multifile:
            maker = _MAKERS.get(series.kind, series.kind.upper())
            what = "one of a set of files" if series.is_multifile else f"in the {maker} format"
            raise BadImageError(
                f"{what}, whose metadata an output would lose; {tiff_offsets.AS_PLAIN_TIFF}"
            )
    found = [tiff.Stack(file, series) for series in every]
    for stack in found:
        images.check_size(*stack.shape[:2])
        is_simple = stack.page.photometric in (0, _GREY, _RGB, _PALETTE, _YCBCR)
        if not stack.is_plain and not (is_simple and stack.page.bitspersample <= 8):
            name = tifffile.PHOTOMETRIC(stack.page.photometric).name.lower()
            raise BadImageError(f"{name} pixels that cannot be kept; save it as plain RGB or grey")
    return found


def read(stream: IO[bytes]) -> tuple[list[Picture], Tiff]:
    file = tifffile.TiffFile(stream)
    pictures, sources, by_pillow = [], [], None
    found = stacks(file)
    tiff_offsets.check(file, stream)
    for stack in found:
        first = Tags.of_page(stack.page, stream)
        for image, (series, numbers) in enumerate(stack.pages):
            if stack.is_plain:
                picture = Picture.of_pixels(images.of_stack(stack, image))
                picture = picture._replace(is_rgb=stack.is_rgb)
            else:
                by_pillow = by_pillow or images.with_pillow(stream)
                by_pillow.seek(_whole(series, numbers[0]).index)
                picture = Picture.of_pixels(images.frame(by_pillow, b"")[0])
            if series.is_truncated:
                pages = [Page(number, first) for number in numbers]
            else:
                whole = [_whole(series, number) for number in numbers]
                pages = [Page(page.index, Tags.of_page(page, stream)) for page in whole]
            pictures.append(picture._replace(declared=_declared(pages[0].tags, first)))
            sources.append(Source(stack, pages))
    if sum(len(source.pages) for source in sources) < len(file.pages):
        raise BadImageError("pages that its metadata do not list; save it again as an OME-TIFF")
    return pictures, Tiff(file, sources)


def _whole(series: tifffile.TiffPageSeries, number: int) -> tifffile.TiffPage:
    """With all its tags, of which tifffile reads only a few in the later pages of a series."""
    page = series[number]
    if page is None:
        raise BadImageError("a page is missing")
    return page.aspage()


def shared(was: Tiff) -> tuple[Metadata, bool]:
    """What other formats can hold of its tags, and whether that is all of them."""
    stack, pages = was.sources[0]
    return tiff_tags.shared(stack.page, pages[0].tags)


def can_hold(metadata: Metadata) -> bool:
    """Other formats take EXIF as it is, but a TIFF has to have it parsed."""
    try:
        with images.explained():
            Tags.of_metadata(metadata)
    except BadImageError:
        return False
    return True


def write_new(stored: Sequence[np.ndarray], alpha: bool, metadata: Metadata, path: Path) -> None:
    """Writes the frames of a file of another format."""
    tags = Tags.of_metadata(metadata)
    # A maker note is read in the byte order of the file around it.
    is_big_endian = metadata.exif.removeprefix(b"Exif\0\0").startswith(b"MM")
    with tifffile.TiffWriter(path, byteorder=">" if is_big_endian else "<", ome=False) as writer:
        for values in stored:
            _write_pages(writer, [values], tags, _colours(values.shape[2], alpha))


def write(pictures: Sequence[Picture], was: Tiff, path: Path) -> None:
    is_packed = all(picture.white for picture in pictures)
    if is_packed:
        pictures = list(map(_with_packed_alpha, pictures))
    stored = [
        images.as_stored(picture.joined(), source.stack.orientation)
        for picture, source in zip(pictures, was.sources, strict=True)
    ]
    pairs = list(zip(stored, was.sources, strict=True))
    regrouped = any(values.shape[2] != source.stack.shape[2] for values, source in pairs)
    retyped = any(values.dtype != source.stack.dtype for values, source in pairs)
    pages = []
    for picture, (values, source) in zip(pictures, pairs, strict=True):
        has_alpha = picture.alpha is not None
        if regrouped:
            own = _regrouped_pages(values, has_alpha, source)
        else:
            own = _same_pages(values, has_alpha, source)
        if is_packed:  # tifffile cannot also compress such bits.
            packing = {"bitspersample": source.stack.page.bitspersample, "compression": _RAW}
            packing["predictor"] = False
            own = [page._replace(settings=page.settings | packing) for page in own]
        pages += own
    if not (regrouped and was.file.is_ome):  # whose description will list them in this order
        pages.sort(key=lambda page: page.number)
    if regrouped or retyped:
        _correct_descriptions(pages, _series(pairs), was.file, regrouped)
    is_large = sum(values.nbytes for values in stored) > _CLASSIC_BYTES
    series = was.file.series[0]
    # ImageJ reads a stack as one block, and beyond 4 GB from the first page's tags alone.
    as_block = series.is_truncated or series.kind == "imagej"
    with tifffile.TiffWriter(
        path,
        byteorder="<" if is_packed else was.file.byteorder,  # It packs no other order rightly.
        bigtiff=was.file.is_bigtiff or (is_large and not as_block),
        ome=False,
    ) as writer:
        for run in [pages] if as_block else [[page] for page in pages]:
            _, values, tags, settings = run[0]
            if len(run) > 1 and not series.is_truncated:
                tags = tags.repeated_as_in(run[1].tags)
            truncate = series.is_truncated or (as_block and is_large)
            planes = [page.values for page in run]
            _write_pages(writer, planes, tags.of_mapped(values), settings | {"truncate": truncate})


def _with_packed_alpha(picture: Picture) -> Picture:
    if picture.alpha is None or not picture.white:
        return picture
    return picture._replace(alpha=pixels.squeezed(picture.alpha, picture.white))


class _Output(NamedTuple):
    """A page to write. `settings` are tifffile's."""

    number: int
    values: np.ndarray
    tags: Tags
    settings: dict[str, object]


def _same_pages(values: np.ndarray, alpha: bool, source: Source) -> list[_Output]:
    stack, old = source.stack, source.stack.page
    settings = _storage(old, values.dtype) | _colours(old.samplesperpixel, alpha)
    is_same_type = values.dtype == stack.dtype
    if stack.is_plain:
        settings |= {"photometric": _RGB if stack.is_rgb else _GREY}
        settings |= {"extrasamples": old.extrasamples or None, "planarconfig": old.planarconfig}
    if stack.is_plain and is_same_type and old.bitspersample == 8 * values.itemsize:
        values = values.copy() if old.photometric == 0 else values
        stack.flip(values)
        colours = old.colormap if old.photometric == _PALETTE else None
        settings |= {"photometric": old.photometric, "colormap": colours}
    dropped = [] if stack.is_plain and settings.get("colormap") is None else [tiff_tags.COLOUR_MAP]
    parts = np.split(values, len(source.pages), axis=2)
    return [
        _Output(page.number, part, page.tags.without(*dropped), settings)
        for page, part in zip(source.pages, parts, strict=True)
    ]


def _regrouped_pages(values: np.ndarray, alpha: bool, source: Source) -> list[_Output]:
    number, tags = source.pages[0]
    count = _pages_each(source.stack.file, values.shape[2], values.dtype)
    settings = _storage(source.stack.page, values.dtype) | _colours(values.shape[2] // count, alpha)
    tags = tags.without(tiff_tags.COLOUR_MAP)
    if source.stack.is_plain and values.shape[2] != source.stack.shape[2]:
        tags = tags.without(tiff_tags.ICC_PROFILE)
    return [_Output(number, part, tags, settings) for part in np.split(values, count, axis=2)]


def _pages_each(file: tifffile.TiffFile, channels: int, dtype: np.dtype) -> int:
    """ImageJ has a page for each channel, except in 8-bit colour."""
    is_colour = channels in (3, 4) and dtype == np.uint8
    return channels if file.series[0].kind == "imagej" and not is_colour else 1


def _series(pairs: Sequence[tuple[np.ndarray, Source]]) -> dict[int, tiff_descriptions.Series]:
    """By the number of their first pages."""
    return {
        source.stack.page.index: tiff_descriptions.Series(
            tuple(axis for axis in source.stack.layout.axes if axis[0] != "C"),
            values.shape,
            values.dtype,
            len(source.stack.pages),
        )
        for values, source in {source.stack: (values, source) for values, source in pairs}.values()
    }


def _correct_descriptions(
    pages: list[_Output],
    series: dict[int, tiff_descriptions.Series],
    file: tifffile.TiffFile,
    regrouped: bool,
) -> None:
    every, kind = list(series.values()), file.series[0].kind
    for place, page in enumerate(pages):
        old = page.tags.value(tiff_tags.DESCRIPTION)
        if not isinstance(old, bytes) or (place and kind != "shaped"):
            continue
        text, tags = old.rstrip(b"\0").decode(errors="surrogateescape"), page.tags
        if kind == "shaped" and regrouped and page.number in series:
            text = tiff_descriptions.shaped(text, series[page.number])
        elif kind == "ome":
            text = tiff_descriptions.ome(text, every, regrouped=regrouped)
        elif kind == "imagej":
            text = tiff_descriptions.imagej(text, every[0], len(pages) // every[0].images)
            stale = ("Ranges", *(_OF_CHANNELS if regrouped else ()))
            kept = {k: v for k, v in (file.imagej_metadata or {}).items() if k not in stale}
            blocks = [Tag(*tag) for tag in tifffile.imagej_metadata_tag(kept, file.byteorder)]
            tags = tags._replace(own=tags.without(*tiff_tags.IMAGEJ_BLOCKS).own + blocks)
        new = text.encode(errors="surrogateescape")
        own = [tag._replace(value=new) if tag.value is old else tag for tag in tags.own]
        pages[place] = page._replace(tags=tags._replace(own=own))


def _storage(old: tifffile.TiffPage, dtype: np.dtype) -> dict[str, object]:
    compression = old.compression if old.compression in _LOSSLESS else _ZLIB
    return {
        "compression": compression,
        "predictor": old.predictor > 1 and compression != _RAW and dtype == old.dtype,
        "tile": (old.tilelength, old.tilewidth) if old.is_tiled else None,
        "subfiletype": old.tags.valueof("NewSubfileType"),
    }


def _colours(samples: int, alpha: bool) -> dict[str, object]:
    """How to label the samples of a page, where no earlier page says."""
    named = 3 if samples - alpha == 3 else 1
    extra = [0] * (samples - alpha - named) + [_ALPHA] * alpha
    return {"photometric": _RGB if named == 3 else _GREY, "extrasamples": extra or None}


def _write_pages(
    writer: tifffile.TiffWriter,
    planes: Sequence[np.ndarray],
    tags: Tags,
    settings: dict[str, object],
) -> None:
    values = np.stack(planes) if len(planes) > 1 else planes[0][None]
    planar = settings.get("planarconfig", 1)
    if values.shape[3] == 1:
        values, planar = values[..., 0], None
    elif planar == 2:
        values = np.moveaxis(values, 3, 1)
    x, y = (tags.value(code) for code in tiff_tags.RESOLUTION)
    unit = tags.value(tiff_tags.RESOLUTION_UNIT) or [2]  # TIFF's default is inches.
    scale = {"resolution": (tuple(x), tuple(y)), "resolutionunit": unit[0]} if x and y else {}
    rest = tags.without(*tiff_tags.RESOLUTION, tiff_tags.RESOLUTION_UNIT).own
    arguments: dict[str, Any] = settings | scale | {"planarconfig": planar}
    extra: list[Any] = [*rest, *tags.write_directories(writer)]
    writer.write(values, metadata=None, software=False, extratags=extra, **arguments)


def _declared(*tags: Tags) -> float | None:
    """The no-data value, by the first of these pages that has one."""
    texts = [each.block(no_data.TIFF_TAG).strip(b"\0 ") for each in tags]
    return next((float(text) for text in texts if text), None)
