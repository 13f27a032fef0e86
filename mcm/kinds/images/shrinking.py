"""Maps image files to 8-bit squares of the mapping's size, for `--nofull_size`."""

import collections
import itertools
import logging
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mcm import memory, progress
from mcm.io import images, pixels
from mcm.io.picture import Picture
from mcm.io.pixels import BadImageError, Header
from mcm.kinds.images.collection import PAGE, Collection, check_bad
from mcm.kinds.kind import Mapper

_BATCH_SIZE, _BATCH_VALUES = 64, 2**22
_logger = logging.getLogger(__name__)


def suffix(mapper: Mapper, path: Path) -> str:
    """That of a file's output: PNG if that can hold it and its layout, else TIFF."""
    if not mapper.source.native:
        return ".png"
    try:
        header = Collection.of_files(path.parent, []).header(path.name)
        layout = images.layout(path)
    except BadImageError:  # `mapped` reports it.
        return ".png"
    if layout and layout.channels_first and mapper.target.channels > 1:
        return ".tif"
    return ".png" if images.fits_png(mapper.target.channels, "uint8", header.pages) else ".tif"


def mapped(
    mapper: Mapper, folder: Path, names: list[str], skip: bool
) -> Iterator[tuple[str, images.Content]]:
    found, size = Collection.of_files(folder, names), mapper.target.size
    yield from (_as_they_are if mapper.source.native else _as_squares)(mapper, found, skip)
    headers = found.headers(names)[0].values()
    if any(max(header[:2]) > size for header in headers):
        _logger.warning(f"Shrinking outputs to {size}x{size}, as --nofull_size asks.")
    if not mapper.source.native and any(header.pages > 1 for header in headers):
        _logger.warning("With --nofull_size, this mapping takes only the first page of a stack.")


def _as_squares(mapper: Mapper, found: Collection, skip: bool) -> Iterator[tuple[str, np.ndarray]]:
    if not skip:
        collections.deque(found.readable(mapper.source, "Checking", skip=False), maxlen=0)
    readable = found.readable(mapper.source, "Mapping", skip=True)
    while batch := dict(itertools.islice(readable, _BATCH_SIZE)):
        mapper.on_inputs(squares := np.stack(list(batch.values())))
        yield from zip(batch, mapper.function(squares), strict=True)


def _as_they_are(
    mapper: Mapper, found: Collection, skip: bool
) -> Iterator[tuple[str, images.Arranged]]:
    _check_memory(mapper, found)
    if not skip and len(found.names) > 1:
        collections.deque(_batches(mapper, found, "Checking", skip=False), maxlen=0)
    unfamiliar: dict[str, str] = {}
    for batch in _batches(mapper, found, "Mapping", skip=skip):
        unfamiliar |= {
            name: why
            for name, pages in batch.items()
            for why in filter(None, map(mapper.source.unfamiliar, pages))
        }
        inputs = [*itertools.chain(*batch.values())]
        mapper.on_inputs(inputs)
        outputs = mapper.function(inputs, dtypes=["uint8"] * len(inputs))
        del inputs
        for name in list(batch):
            count = len(batch.pop(name))  # frees the input before its output is written
            layout = images.layout(Path(found.origin, name))
            yield name, images.Arranged(outputs[:count], layout)
            del outputs[:count]
    for name, why in itertools.islice(unfamiliar.items(), 1):
        _logger.warning(f"Unfamiliar values in {len(unfamiliar)} of the files. In {name}, {why}")


def _check_memory(mapper: Mapper, found: Collection) -> None:
    """A file is decoded whole, with all its pages, so the largest decides."""

    def size(header: Header) -> int:
        area, depth = math.prod(header[:2]), np.dtype(header.dtype).itemsize
        # An output that will be shrunk is first held in floats.
        return area * (header.pages * depth * header.channels + 4 * (mapper.target.channels + 1))

    sizes = {name: size(header) for name, header in found.headers(found.names)[0].items()}
    if name := max(sizes, key=sizes.__getitem__, default=""):
        memory.require(sizes[name], f"Mapping {name}", "Cut it into smaller images or stacks.")


def _batches(
    mapper: Mapper, found: Collection, verb: str, *, skip: bool
) -> Iterator[dict[str, list[np.ndarray]]]:
    """Yields files with their pages, many small ones or one large one at a time."""
    batch, size, bad = dict[str, list[np.ndarray]](), 0, {}
    for name in progress.each(found.names, f"{verb} {found.label}", unit=" images"):
        try:
            batch[name] = _pages(mapper, found, name)
        except BadImageError as error:
            bad[name] = str(error)
        if (size := size + sum(page.size for page in batch.get(name, ()))) >= _BATCH_VALUES:
            yield batch
            batch, size = {}, 0
    for note in check_bad((found.label, bad), skip=skip, fault="unusable"):
        _logger.warning(note)
    if batch:
        yield batch


def _pages(mapper: Mapper, found: Collection, name: str) -> list[np.ndarray]:
    source = mapper.source
    count = found.header(name).pages
    pages = []
    for number in range(count):
        image = found.pixels(f"{name}{PAGE}{number + 1}")
        page = image.over(source.background)
        source.check_channels(page)
        source.check_values(page)
        if image.white and source.stretches(Picture(page, white=image.white)):
            page = pixels.stretched(page, image.white)
        pages.append(page)
    return pages
