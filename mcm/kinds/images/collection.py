"""Named images, wherever they are stored, and their decoding in parallel."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np
import tifffile
from PIL import Image

from mcm import progress
from mcm.data.domains import Items
from mcm.data.splits import Evidence
from mcm.errors import InputError
from mcm.io import files, formats, images, no_data, pixels
from mcm.io.numpy_files import RowFile
from mcm.io.options import UnsettledError
from mcm.io.pixels import BadImageError, Header, Pixels
from mcm.kinds.images.format import ImageFormat

_Result = TypeVar("_Result")
_THREADS = min(os.cpu_count() or 1, 8)
_READ_AHEAD = 16 * _THREADS
_NAMES_SHOWN = 10
_INSPECTED_IMAGES, _KEPT_HEADERS = 48, 8192
PAGE = "//page "  # joins a stack's name to a page's number, as no path can hold it


@dataclasses.dataclass(frozen=True)
class Collection:
    """Images that have been listed but not yet decoded.

    Attributes:
        label: What messages call it.
        origin: Where it is stored. With `part`, this names its entry in the cache.
        read: Decodes the image of a name, given `images.decode`'s `min_side`.
        pixels, header: Decode the image of a name as it is, and describe it without decoding.
        stamp: Cheaply gives text that changes when a name's image does. None for data in memory.
        part: Which share of the origin this is.
        numbered: Whether names are mere row numbers.
        channels: The number of channels if the source declares it, else 0.
        no_data: The value that means no data in the image of a name, if its file declares one.
        is_separate: Whether the file of a name says that its several channels are not colours.
    """

    label: str
    origin: str
    names: Sequence[str]
    read: Callable[[str, int], Image.Image]
    pixels: Callable[[str], Pixels]
    header: Callable[[str], Header]
    stamp: Callable[[str], str] | None
    part: str = ""
    numbered: bool = False
    channels: int = 0
    no_data: Callable[[str], float | None] = lambda name: None
    is_separate: Callable[[str], bool] = lambda name: False

    @classmethod
    def of_files(cls, folder: Path, names: Sequence[str] | None = None) -> Self:
        """Takes the named files of a folder, by default all its images."""

        def decoder(name: str) -> Callable[..., Image.Image]:
            codec = formats.codecs(name).get("image")  # A lone file may have any suffix.
            return codec.read if codec else images.decode

        def read(name: str, min_side: int) -> Image.Image:
            return decoder(name)(folder / name, min_side=min_side)

        def as_it_is(name: str) -> Pixels:
            file, _, page = name.partition(PAGE)
            if decoder(file) is images.decode:
                return images.read(folder / file, int(page or 1) - 1)
            return Pixels.of_image(read(file, 0))

        @functools.lru_cache(_KEPT_HEADERS)
        def header(file: str) -> Header:
            is_ours = decoder(file) is images.decode
            return images.header(folder / file) if is_ours else as_it_is(file).header

        @functools.lru_cache(_KEPT_HEADERS)
        def declared(file: str) -> float | None:
            if not images.layout(folder / file):
                return None
            with images.explained(), tifffile.TiffFile(folder / file) as stack:
                text = stack.pages.first.tags.valueof(no_data.TIFF_TAG)
            try:
                return None if text is None else float(text)
            except ValueError:
                raise BadImageError(f"its no-data value, {text!r}, is no number") from None

        return cls(
            label=str(folder),
            origin=str(folder.resolve()),
            names=list_images(folder) if names is None else names,
            read=read,
            pixels=as_it_is,
            header=lambda name: header(name.partition(PAGE)[0]),
            stamp=lambda name: file_stamp(f"{folder}/{name}"),
            no_data=lambda name: declared(name.partition(PAGE)[0]),
            is_separate=lambda name: images.has_separate_channels(folder / name),
        )

    @classmethod
    def of_array(
        cls,
        array: np.ndarray,
        *,
        label: str,
        path: Path | None = None,
        native: bool = False,
        alpha: bool = True,
    ) -> Self:
        """Takes a batch of images, which may have come from the file at `path`.

        `native` allows what only `pixels` can give. With `alpha`, the last of 2 or 4 channels is
        opacity, as it always is for `read`.
        """
        items: Items = array
        if path and isinstance(array, np.memmap) and array.ndim and array.flags.c_contiguous:
            with path.open("rb") as file:
                items = RowFile(file, array.shape, array.dtype, offset=array.offset)
        try:
            pixels.check_layout(array.shape, array.dtype, native=native)
            # A wrong scale is one mistake, not many bad images.
            if array.dtype.kind == "f" and not native:
                pixels.check_range(np.nan_to_num(items[np.arange(min(len(array), 16))]))
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        shape = (*array.shape[1:], 1)[:3]
        stamp = file_stamp(path) if path else ""
        alpha = alpha and shape[2] in (2, 4)

        def values(name: str) -> np.ndarray:
            return items[np.array([int(name)])].reshape(shape)

        return cls(
            label=label,
            origin=str(path.resolve()) if path else "",
            names=[str(row) for row in range(len(array))],
            read=lambda name, _: images.from_array(values(name)),
            pixels=lambda name: Pixels(values(name), alpha),
            header=lambda name: Header(shape[0], shape[1], shape[2] - alpha, array.dtype.name),
            stamp=(lambda name: stamp) if path else None,
            numbered=True,
            channels=shape[2] - alpha,
        )

    @classmethod
    def of_list(cls, items: Sequence[np.ndarray], *, label: str) -> Self:
        """Takes H x W x C or H x W images of any sizes, in which no channel is alpha."""
        found = [Pixels(np.atleast_3d(item)) for item in items]
        return cls(
            label=label,
            origin="",
            names=[str(row) for row in range(len(found))],
            read=lambda name, _: images.from_array(found[int(name)].values),
            pixels=lambda name: found[int(name)],
            header=lambda name: found[int(name)].header,
            stamp=None,
            numbered=True,
        )

    def paged(self) -> Self:
        """Names each page of a stack as an image. Only `pixels` and `header` take such names."""
        stacks, _ = self.headers([n for n in self.names if n.lower().endswith((".tif", ".tiff"))])
        names = []
        for name in self.names:
            count = stacks[name].pages if name in stacks else 1
            names += [f"{name}{PAGE}{n + 1}" for n in range(count)] if count > 1 else [name]
        return dataclasses.replace(self, names=names)

    def headers(self, names: Sequence[str]) -> tuple[dict[str, Header], dict[str, str]]:
        """Returns the headers that can be read, and why each other name's cannot."""
        found = dict(zip(names, in_parallel(self.header, names), strict=True))
        good = {name: header for name, header in found.items() if isinstance(header, Header)}
        return good, {name: str(error) for name, error in found.items() if name not in good}

    def inspected(self) -> list[str]:
        """A few names that stand for all, always the same ones."""
        count = len(self.names)
        rows = np.random.default_rng(0).choice(count, min(count, _INSPECTED_IMAGES), replace=False)
        return [self.names[row] for row in sorted(rows)]

    def typical_headers(self) -> list[Header]:
        headers, bad = self.headers(self.inspected())
        if not headers:
            check_bad((self.label, bad), skip=False)
            raise InputError(f"{self.label} holds no images. Give some.")
        return list(headers.values())

    def has_separate_channels(self) -> bool:
        """Whether its readable images all have three channels that are not colours."""
        headers, _ = self.headers(self.inspected())
        return bool(headers) and all(
            header.channels == 3 and self.is_separate(name) for name, header in headers.items()
        )

    def select(self, names: Sequence[str], part: str) -> Self:
        label = f"{self.label} ({part})"
        return dataclasses.replace(self, label=label, names=names, part=f"{self.part}/{part}")

    def half(self, side: str) -> Self:
        """Keeps the "left" or "right" half of every image."""

        def read(name: str, min_side: int) -> Image.Image:
            image = self.read(name, 2 * min_side)
            width = max(image.width // 2, 1)
            left = 0 if side == "left" else image.width - width
            with images.raised_limit():
                return image.crop((left, 0, left + width, image.height))

        def as_it_is(name: str) -> Pixels:
            whole = self.pixels(name)
            width = max(whole.values.shape[1] // 2, 1)
            columns = slice(width) if side == "left" else slice(-width, None)
            return whole._replace(values=whole.values[:, columns])

        def header(name: str) -> Header:
            whole = self.header(name)
            return whole._replace(width=max(whole.width // 2, 1))

        chosen = self.select(self.names, side)
        return dataclasses.replace(chosen, read=read, pixels=as_it_is, header=header)

    def prepared(self, format: ImageFormat, verb: str) -> Iterator[np.ndarray | BadImageError]:
        """Yields each image's pixels, or what is wrong with it, with a progress bar."""

        def prepare(name: str) -> np.ndarray:
            if format.is_deep:
                values = self.pixels(name).over(format.background)
                encoded = format.encode(pixels.with_channels(values, format.channels)[None])
                return format.store(encoded[0], format.dtype)
            image = self.read(name, format.min_side)
            # As in `encode`, rows of an array that have the stored shape count as prepared.
            if self.numbered and (*image.size, len(image.mode)) == format.stored_shape:
                return np.asarray(image).reshape(format.stored_shape)
            return format.prepare(image)

        results = in_parallel(prepare, self.names)
        label = f"{verb} {self.label}"
        yield from progress.bar(results, label, len(self.names), unit=" images", delay=1)

    def readable(
        self, format: ImageFormat, verb: str, *, skip: bool
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yields names and pixels. In the end it refuses the bad images, or with `skip` warns."""
        bad = {}
        for name, result in zip(self.names, self.prepared(format, verb), strict=True):
            if isinstance(result, BadImageError):
                bad[name] = str(result)
            else:
                yield name, result
        for note in check_bad((self.label, bad), skip=skip):
            logging.getLogger(__name__).warning(note)


class Side(NamedTuple):
    """One side's training images, and its `test` images, which only ever serve as true pairs."""

    name: str
    train: Collection
    test: Collection | None = None
    edges: bool = False
    palette: str = ""


class Sides(NamedTuple):
    """`source` names the data set, if any. `evidence` is None where only the names can tell."""

    a: Side
    b: Side
    source: str = ""
    evidence: Evidence | None = None
    notes: tuple[str, ...] = ()


def list_images(folder: Path) -> list[str]:
    """Like `formats.find`, but says what is wrong if there are none."""
    with files.reading(folder):
        if not folder.is_dir():
            raise InputError(f"{folder} is a file. Give the folder that holds the images.")
    if names := formats.find(folder, "image"):
        return names
    if tables := formats.find(folder, "table"):
        raise InputError(
            f"{folder} holds tables or arrays, not images. "
            f"To use one, give the file itself, such as {folder / min(tables)}."
        )
    raise InputError(f"{folder} holds no images. Give a folder of JPEG, PNG, WebP, BMP or TIFF.")


def file_stamp(path: str | Path) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 (building a Path costs more than the call)
    except OSError:
        return "missing"
    # The change time catches copies that preserve the modification time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def in_parallel(
    function: Callable[[str], _Result], names: Sequence[str], *, serial: bool = False
) -> Iterator[_Result | BadImageError]:
    """Yields results in order, working only a little ahead so that memory stays bounded.

    Pillow releases the GIL, and unlike processes, threads are safe to start once JAX has.
    """

    def attempt(name: str) -> _Result | BadImageError:
        try:
            return function(name)
        except BadImageError as error:
            return BadImageError(str(error))  # The original's traceback holds the pixels.

    with ThreadPoolExecutor(1 if serial else _THREADS) as pool:
        for start in range(0, len(names), _READ_AHEAD):
            yield from pool.map(attempt, names[start : start + _READ_AHEAD])


def check_bad(
    *found: tuple[str, Mapping[str, str]], skip: bool, fault: str = "unreadable"
) -> list[str]:
    """Takes labels, each with why its images are bad. Refuses them, or returns a note for each."""
    problems = []
    for label, reasons in found:
        shown = [f"{name} ({reason})" for name, reason in list(reasons.items())[:_NAMES_SHOWN]]
        if len(reasons) > _NAMES_SHOWN:
            shown.append(f"and {len(reasons) - _NAMES_SHOWN} more")
        if reasons:
            counted = f"{len(reasons)} {fault} image{'s' if len(reasons) > 1 else ''}"
            problems.append(f"{counted} in {label}: {', '.join(shown)}.")
    if problems and not skip:
        raise UnsettledError(
            f"{' '.join(problems)}\nReplace or remove them, or set --config.data.skip_bad_files."
        )
    return [f"Skipped {problem}" for problem in problems]
