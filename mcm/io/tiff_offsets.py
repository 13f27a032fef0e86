"""Finds the tags of a TIFF that hold places in the file, which would be wrong in any other."""

from typing import IO

import numpy as np
import tifffile

from mcm.io.pixels import BadImageError

AS_PLAIN_TIFF = "open it in Fiji or in its maker's program, and save it as a plain TIFF"

_KNOWN = {
    *(330, 400, 33424, 34263, 34954, 40965, 50933),  # directories of further tags
    *(20520, 33858, 40976, 48320, 48322, 50740),  # previews, and cameras' raw data
    *range(33628, 33632),  # MetaMorph's STK
    *(33560, 34361, 34412, 37706),  # Olympus SIS and FluoView, Zeiss LSM, TVIPS
}
_FIRST_PRIVATE, _IMAGEJ_COUNTS = 32768, 50838
_CARRIED = (34665, 34853)  # the EXIF and GPS directories, which are written anew
_LONG_TYPES = (4, 16)
_PROBED_BYTES = 8


def check(file: tifffile.TiffFile, stream: IO[bytes]) -> None:
    """Refuses a file in which a tag points to data that would be left behind."""
    pages = [page.aspage() for page in file.pages]
    tags = [tag for page in pages for tag in page.tags.values()]
    pointers = [tag for tag in tags if tag.code in _KNOWN]
    unknown = [tag for tag in tags if _may_be_offsets(tag)]
    if unknown:
        spans = np.array([span for page in pages for span in _spans(page)])
        pointers += [tag for tag in unknown if _points_beside(spans, tag, stream)]
    if pointers:
        raise BadImageError(
            f"its tag {pointers[0].name} points to a maker's own data, which an output would "
            f"lose; {AS_PLAIN_TIFF}"
        )
    stream.seek(file.pages.next_page_offset or 0)
    if any(stream.read(file.tiff.offsetsize)):
        raise BadImageError("damaged, as its list of pages breaks off; copy or save it again")


def _may_be_offsets(tag: tifffile.TiffTag) -> bool:
    is_private = tag.code >= _FIRST_PRIVATE and tag.code not in (*_CARRIED, _IMAGEJ_COUNTS)
    return is_private and tag.dtype in _LONG_TYPES


def _spans(page: tifffile.TiffPage) -> list[tuple[int, int]]:
    """The start and the length of the header, and of each part of the file that a page lists."""
    form = page.parent.tiff
    listing = form.tagnosize + len(page.tags) * form.tagsize + form.offsetsize
    return [
        (0, 2 * form.offsetsize),
        (page.offset, listing),
        *((tag.valueoffset, tag.valuebytecount) for tag in page.tags.values()),
        *zip(page.dataoffsets, page.databytecounts, strict=False),
    ]


def _points_beside(spans: np.ndarray, tag: tifffile.TiffTag, stream: IO[bytes]) -> bool:
    """Whether all its numbers lead to data that no page lists. Plain numbers hardly ever do."""
    file = tag.parent
    stream.seek(tag.valueoffset)
    dtype = file.tiff.byteorder + tifffile.TIFF.DATA_FORMATS[tag.dtype][-1]
    numbers = np.frombuffer(stream.read(tag.valuebytecount), dtype)
    starts, ends = spans[:, 0], spans.sum(1)

    def is_unlisted(place: int) -> bool:
        if place >= file.filehandle.size:
            return False
        if ((starts < place + _PROBED_BYTES) & (place < ends)).any():
            return False
        stream.seek(place)
        return any(stream.read(_PROBED_BYTES))  # Writers pad with zeros.

    return bool(numbers.any()) and all(map(is_unlisted, numbers[numbers > 0].tolist()))
