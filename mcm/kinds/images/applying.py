"""Maps image files, to the mapping's size or to their own."""

import collections
import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcm import memory, progress
from mcm.errors import InputError
from mcm.io import images, pixels
from mcm.io.pixels import BadImageError, Header, Pixels
from mcm.kinds.images.collection import PAGE, Collection, check_bad
from mcm.kinds.images.loading import ImageOptions
from mcm.kinds.kind import Mapper

_BATCH_SIZE, _BATCH_VALUES = 64, 2**22
_logger = logging.getLogger(__name__)


def suffix(mapper: Mapper, path: Path, *, full_size: bool = False) -> str:
    """That of a file's output: PNG if that can hold it and its layout, else TIFF."""
    if not (full_size or mapper.source.native):
        return ".png"
    try:
        header = Collection.of_files(path.parent, []).header(path.name)
        layout = images.layout(path) if mapper.source.native else None
    except BadImageError:  # `convert` reports it.
        return ".png"
    if layout and layout.channels_first and mapper.target.channels > 1:
        return ".tif"
    fits = images.fits_png(mapper.target.channels, _dtype(header, full_size), header.pages)
    return ".png" if fits else ".tif"


def convert(
    mapper: Mapper,
    folder: Path,
    names: list[str],
    options: ImageOptions,
    *,
    full_size: bool = False,
) -> Iterator[tuple[str, Any]]:
    """Yields each file's name with its output. A bad file is reported before anything else."""
    found, skip = Collection.of_files(folder, names), options.skip_bad_files
    mapped: Iterator[tuple[str, Any]] = _as_squares(mapper, found, skip)
    if full_size or mapper.source.native:
        mapped = _as_they_are(mapper, found, skip, full_size)
    if not (first := list(itertools.islice(mapped, 1))):
        raise InputError(f"No image to map in {folder} could be read. Replace the files.")
    for note in _notes(mapper, found.headers(names)[0].values(), full_size):
        _logger.warning(note)
    yield first.pop()
    yield from mapped


def _as_squares(mapper: Mapper, found: Collection, skip: bool) -> Iterator[tuple[str, np.ndarray]]:
    if not skip:
        collections.deque(found.readable(mapper.source, "Checking", skip=False), maxlen=0)
    readable = found.readable(mapper.source, "Mapping", skip=True)
    while batch := dict(itertools.islice(readable, _BATCH_SIZE)):
        mapper.on_inputs(squares := np.stack(list(batch.values())))
        yield from zip(batch, mapper.function(squares), strict=True)


def _as_they_are(
    mapper: Mapper, found: Collection, skip: bool, full_size: bool
) -> Iterator[tuple[str, images.Arranged]]:
    _check_memory(mapper, found, full_size)
    if not skip and len(found.names) > 1:
        collections.deque(_batches(mapper, found, "Checking", skip=False), maxlen=0)
    unfamiliar: dict[str, str] = {}
    for batch in _batches(mapper, found, "Mapping", skip=skip):
        unfamiliar |= {
            name: why
            for name, pages in batch.items()
            for why in filter(None, map(mapper.source.unfamiliar, pages))
        }
        types = [
            _dtype(found.header(name), full_size) for name, pages in batch.items() for _ in pages
        ]
        mapper.on_inputs([*itertools.chain(*batch.values())])
        outputs = mapper.function(
            [*itertools.chain(*batch.values())], full_size=full_size, dtypes=types
        )
        for name in list(batch):
            count = len(batch.pop(name))  # frees the input before its output is written
            layout = images.layout(Path(found.origin, name)) if mapper.source.native else None
            yield name, images.Arranged(outputs[:count], layout)
            del outputs[:count]
    for name, why in itertools.islice(unfamiliar.items(), 1):
        _logger.warning(f"Unfamiliar values in {len(unfamiliar)} of the files. In {name}, {why}")


def _check_memory(mapper: Mapper, found: Collection, full_size: bool) -> None:
    """A file is decoded whole, with all its pages, so the largest decides."""

    def size(header: Header) -> int:
        area, depth = math.prod(header[:2]), np.dtype(header.dtype).itemsize
        pages, channels = header.pages if mapper.source.native else 1, mapper.target.channels
        held = pages * area * depth * (header.channels + channels * full_size)
        # An encoder copies the output. One that will be shrunk is first held in floats.
        return held + area * (pages * depth * (channels + 1) if full_size else 4 * (channels + 1))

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
    for note in check_bad((found.label, bad), skip=skip):
        _logger.warning(note)
    if batch:
        yield batch


def _pages(mapper: Mapper, found: Collection, name: str) -> list[np.ndarray]:
    source = mapper.source
    if not source.native:
        return [Pixels.of_image(found.read(name, 0)).values]
    count = found.header(name).pages
    pages = [found.pixels(f"{name}{PAGE}{n + 1}").over(source.background) for n in range(count)]
    for page in pages:
        pixels.with_channels(page[:1, :1], source.channels)  # refuses a wrong number of them
        source.check_values(page)
    return pages


def _dtype(header: Header, full_size: bool) -> str:
    return header.dtype if full_size else "uint8"


def _notes(mapper: Mapper, headers: Iterable[Header], full_size: bool) -> list[str]:
    size, is_native, notes = mapper.target.size, mapper.source.native, []
    sides, pages = zip(*((max(h[:2]), h.pages) for h in headers), strict=True)
    if max(sides) > size and not full_size:
        effect = "keeps them at" if is_native else "enlarges them again to"
        notes.append(f"Shrinking outputs to {size}x{size}. --full_size {effect} their own size.")
    elif max(sides) > size and not is_native:
        notes.append(f"This mapping works at {size}x{size}, so its outputs are only enlarged.")
    if max(pages) > 1 and not is_native:
        notes.append("This mapping takes only the first page of a stack.")
    return notes
