"""Named images, wherever they are stored, and their decoding in parallel."""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from PIL import Image

from mcm import progress
from mcm.data.images import decoding, folders
from mcm.data.images.decoding import BadImageError
from mcm.data.images.format import ImageFormat

_Result = TypeVar("_Result")
_THREADS = min(os.cpu_count() or 1, 8)
_IMAGES_PER_JOB = 8
_NAMES_SHOWN = 10


@dataclasses.dataclass(frozen=True)
class Collection:
    """Images that have been listed but not yet decoded.

    Attributes:
        label: What messages call it.
        origin: Where it is stored. With `part`, this names its entry in the cache.
        read: Decodes the image of a name, given `decoding.decode`'s `min_side`.
        stamp: Cheaply gives text that changes when a name's image does. None for data in memory.
        part: Which share of the origin this is.
        numbered: Whether names are mere row numbers.
        channels: The number of channels if the source declares it, else 0.
    """

    label: str
    origin: str
    names: Sequence[str]
    read: Callable[[str, int], Image.Image]
    stamp: Callable[[str], str] | None
    part: str = ""
    numbered: bool = False
    channels: int = 0

    @classmethod
    def of_files(cls, folder: Path, names: Sequence[str] | None = None) -> Self:
        """Takes the named files of a folder, by default all its images."""

        def read(name: str, min_side: int) -> Image.Image:
            return decoding.decode(folder / name, min_side=min_side)

        return cls(
            label=str(folder),
            origin=str(folder.resolve()),
            names=folders.list_images(folder) if names is None else names,
            read=read,
            stamp=lambda name: file_stamp(f"{folder}/{name}"),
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
            return image.crop((left, 0, left + width, image.height))

        return dataclasses.replace(self.select(self.names, side), read=read)

    def prepared(self, format: ImageFormat, verb: str) -> Iterator[np.ndarray | BadImageError]:
        """Yields each image's pixels, or what is wrong with it, with a progress bar."""

        def prepare(name: str) -> np.ndarray:
            image = self.read(name, format.min_side)
            # As in `encode`, rows of an array that have the final shape count as prepared.
            if self.numbered and (*image.size, len(image.mode)) == format.shape:
                return np.asarray(image).reshape(format.shape)
            return format.prepare(image)

        results = in_parallel(prepare, self.names)
        label = f"{verb} {self.label}"
        yield from progress.bar(results, label, len(self.names), unit=" images", delay=1)


def file_stamp(path: str | Path) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 (building a Path costs more than the call)
    except OSError:
        return "missing"
    # The change time catches copies that preserve the modification time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def in_parallel(
    function: Callable[[str], _Result], names: Sequence[str]
) -> Iterator[_Result | BadImageError]:
    """Yields results in order, working only a little ahead so that memory stays bounded.

    Pillow releases the GIL, and unlike processes, threads are safe to start once JAX has.
    """

    def attempt(name: str) -> _Result | BadImageError:
        try:
            return function(name)
        except BadImageError as error:
            return BadImageError(str(error))  # The original's traceback holds the pixels.

    pending: collections.deque[Future[list[_Result | BadImageError]]] = collections.deque()
    pool = ThreadPoolExecutor(_THREADS)
    try:
        for start in range(0, len(names), _IMAGES_PER_JOB):
            pending.append(pool.submit(list, map(attempt, names[start : start + _IMAGES_PER_JOB])))
            if len(pending) > 2 * _THREADS:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def describe_bad(label: str, reasons: Mapping[str, str]) -> str:
    """Lists unreadable images by name, in one line."""
    shown = [f"{name} ({reason})" for name, reason in list(reasons.items())[:_NAMES_SHOWN]]
    if len(reasons) > _NAMES_SHOWN:
        shown.append(f"and {len(reasons) - _NAMES_SHOWN} more")
    plural = "s" if len(reasons) > 1 else ""
    return f"{len(reasons)} unreadable image{plural} in {label}: {', '.join(shown)}."
