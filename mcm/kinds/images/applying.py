"""Maps image files to others like them: of the same size, pages, format and metadata."""

import collections
import dataclasses
import functools
import logging
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mcm import memory, progress
from mcm.errors import InputError
from mcm.io import image_files, images, pixels
from mcm.io.image_files import Original
from mcm.io.picture import Picture
from mcm.io.pixels import BadImageError, Header
from mcm.kinds.images import shrinking
from mcm.kinds.images.collection import check_bad
from mcm.kinds.images.loading import ImageOptions
from mcm.kinds.kind import Mapper

_BATCH_VALUES = 2**22
_logger = logging.getLogger(__name__)

_Batch = dict[str, Original]
_Warnings = dict[str, dict[str, str]]  # for each heading, the files and what is to be said of each


def suffix(mapper: Mapper, path: Path, *, full_size: bool = True) -> str:
    """That of a file's output: its own if that format can hold B's pixels, else PNG's or TIFF's."""
    if not full_size:
        return shrinking.suffix(mapper, path)
    try:
        dtype = _output_type(mapper, image_files.headers(path)[0].dtype)
    except BadImageError:  # `convert` reports it.
        dtype = "uint8"
    for choice in (path.suffix, ".png"):
        format = image_files.FORMATS.get(choice.lower())
        if format and format.holds(mapper.target.channels, dtype):
            return choice
    return ".tif"


def convert(
    mapper: Mapper,
    folder: Path,
    names: list[str],
    options: ImageOptions,
    *,
    full_size: bool = True,
) -> Iterator[tuple[str, images.Content]]:
    """Yields each file's name with its output. A bad file is reported before anything else."""
    skip = options.skip_bad_files
    mapped = _mapped if full_size else shrinking.mapped
    is_empty = True
    for name, output in mapped(mapper, folder, names, skip):
        is_empty = False
        yield name, output
        del output  # frees it before the next is made
    if is_empty:
        raise InputError(f"No image to map in {folder} can be used. Convert or replace the files.")


def _mapped(
    mapper: Mapper, folder: Path, names: list[str], skip: bool
) -> Iterator[tuple[str, images.Content]]:
    _check_memory(mapper, folder, names)
    if not skip and len(names) > 1:
        collections.deque(_batches(mapper, folder, names, "Checking", skip=False), maxlen=0)
    warnings: _Warnings = collections.defaultdict(dict)
    for batch in _batches(mapper, folder, names, "Mapping", skip=skip):
        outputs = _map_batch(mapper, batch, warnings)
        for name in list(batch):
            yield name, functools.partial(batch.pop(name).write, outputs.pop(name))
    for heading, found in warnings.items():
        name, why = next(iter(found.items()))
        _logger.warning(f"{heading} in {len(found)} of the files. In {name}, {why}")


def _map_batch(mapper: Mapper, batch: _Batch, warnings: _Warnings) -> dict[str, list[Picture]]:
    named = [(name, picture) for name, file in batch.items() for picture in file.pictures]
    shown = [mapper.source.to_map(picture) for _, picture in named]
    inputs = [pixels.with_channels(x, 1) for x in shown] if _maps_brightness(mapper) else shown
    types = [_output_type(mapper, picture.values.dtype.name) for _, picture in named]
    mapper.on_inputs(inputs)
    outputs = mapper.function(inputs, full_size=True, dtypes=types)
    results = collections.defaultdict(list)
    for (name, picture), given, output in zip(named, shown, outputs, strict=True):
        for heading, why in _remarks(mapper, picture, given).items():
            warnings[heading].setdefault(name, why)
        output = _in_own_depth(mapper, _in_own_channels(mapper, output, given), picture)
        results[name].append(picture.mapped_to(output))
    for name, pictures in results.items():  # The frames of an animation must agree in channels.
        if batch[name].format != "TIFF" and any(each.values.shape[2] == 3 for each in pictures):
            results[name] = [p._replace(values=pixels.with_channels(p.values, 3)) for p in pictures]
    return results


def _maps_brightness(mapper: Mapper) -> bool:
    """Whether it maps grey to grey in place, so that a colour image can keep its colours."""
    return mapper.source.native and mapper.source.channels == mapper.target.channels == 1


def _output_type(mapper: Mapper, own: str) -> str:
    """B's where that differs from A's, as only B's can hold B's units. Otherwise the file's own."""
    if mapper.source.dtype != mapper.target.dtype:
        return mapper.target.dtype
    return "uint8" if own == "bool" else own


def _in_own_depth(mapper: Mapper, output: np.ndarray, picture: Picture) -> np.ndarray:
    """Packed bits that were stretched for the mapping go back to their own range."""
    keeps_type = mapper.source.dtype == mapper.target.dtype
    if picture.white and keeps_type and mapper.source.stretches(picture):
        return pixels.squeezed(output, picture.white)
    return output


def _in_own_channels(mapper: Mapper, output: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Where a file is grey and A is colour, or the other way round, keeps to the file if it can."""
    if output.shape[2] == given.shape[2] or mapper.source.channels != mapper.target.channels:
        return output
    if _maps_brightness(mapper):
        spans = np.ptp([mapper.source.levels(given.dtype), mapper.target.levels(output.dtype)], 1)
        gain, coloured = spans[1] / spans[0], np.empty(given.shape, output.dtype)
        for rows in pixels.strips(given):
            brightness = pixels.with_channels(given[rows], 1).astype(float)
            change = output[rows] - gain * brightness
            coloured[rows] = pixels.rounded(gain * given[rows] + change, output.dtype)
        return coloured
    if _is_grey(output) and _is_grey(given):
        return pixels.with_channels(output[..., :1], given.shape[2])
    return output


def _is_grey(values: np.ndarray) -> bool:
    return bool((values == values[..., :1]).all())


def _remarks(mapper: Mapper, picture: Picture, given: np.ndarray) -> dict[str, str]:
    source, size, remarks = mapper.source, mapper.target.size, {}
    height, width, channels = given.shape
    missing = picture.missing()
    if missing is None or not missing.all():
        remarks["Unfamiliar values"] = source.unfamiliar(given)
    if channels > source.channels and not (_maps_brightness(mapper) or _is_grey(given)):
        remarks["Colour is not read"] = "the mapping takes only the brightness, as A was grey."
    if not source.native and max(height, width) > size:
        remarks["Fine detail is lost"] = (
            f"the {width}x{height} image is shrunk to the {size}x{size} square at which this "
            "mapping works, and its output is only enlarged again."
        )
    return {heading: why for heading, why in remarks.items() if why}


def _check_memory(mapper: Mapper, folder: Path, names: list[str]) -> None:
    """A file is decoded whole, with all its pages, so the largest decides."""

    def size(header: Header) -> int:
        area, channels = header.pages * math.prod(header[:2]), mapper.target.channels
        before = header.channels * np.dtype(header.dtype).itemsize
        after = np.dtype(_output_type(mapper, header.dtype)).itemsize
        return area * (before + (2 * channels + 1) * after)  # An encoder copies the output.

    sizes = {}
    for name in names:
        try:
            sizes[name] = sum(map(size, image_files.headers(folder / name)))
        except BadImageError:  # `_batches` reports it.
            continue
    if sizes:
        name = max(sizes, key=sizes.__getitem__)
        memory.require(sizes[name], f"Mapping {name}", "Cut it into smaller images or stacks.")


def _batches(
    mapper: Mapper, folder: Path, names: list[str], verb: str, *, skip: bool
) -> Iterator[_Batch]:
    """Yields many small files or one large one at a time."""
    batch, size, bad = _Batch(), 0, {}
    for name in progress.each(names, f"{verb} {folder}", unit=" images"):
        try:
            batch[name] = _checked(mapper, folder / name, is_alone=len(names) == 1)
        except BadImageError as error:
            bad[name] = str(error)
            continue
        size += sum(picture.values.size for picture in batch[name].pictures)
        if size >= _BATCH_VALUES:
            yield batch
            batch, size = {}, 0
    for note in check_bad((str(folder), bad), skip=skip, fault="unusable"):
        _logger.warning(note)
    if batch:
        yield batch


def _checked(mapper: Mapper, path: Path, *, is_alone: bool) -> Original:
    """Reads a file, and refuses it unless it can be both mapped and written."""
    file = image_files.read(path)
    file = dataclasses.replace(file, pictures=list(map(mapper.source.with_border, file.pictures)))
    for picture in file.pictures:
        mapper.source.check_picture(picture)
        dtype = _output_type(mapper, picture.values.dtype.name)
        picture.check_fits(dtype)
    if not is_alone:  # The user may have chosen a lone file's format, which its writer checks.
        lost = file.lost_in(suffix(mapper, path).lower(), mapper.target.channels, dtype)
        if lost:
            raise BadImageError(f"no format holds its {', '.join(lost)}; save it as a TIFF")
    return file
