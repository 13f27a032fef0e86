"""Decodes a collection once, into a file that later runs reuse.

An entry is one row of pixels for each name, then a JSON index, then that index's length in
8 bytes. It is named SLOT-STATE: the slot says which images and which preprocessing, and the state
changes with the files. A new state replaces the slot's old one. A task's crops are kept in the
same way, as a NumPy archive.
"""

import contextlib
import hashlib
import itertools
import json
import math
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io import files, locks
from mcm.io.numpy_files import RowFile
from mcm.io.pixels import BadImageError
from mcm.kinds.images.collection import Collection
from mcm.kinds.images.format import ImageFormat

# Raise this whenever the layout of an entry, or the pixels that a file decodes to, change.
_VERSION = 5
_BYTES_AT_ONCE = 2**20

Kept = tuple[dict[str, np.ndarray], dict[str, Any]]  # arrays, and facts that JSON can hold


class Entry(NamedTuple):
    """The images that could be read, their digest, and why each other name could not."""

    images: RowFile
    digest: str
    bad: dict[str, str]


def load(images: Collection, format: ImageFormat, *, cache_dir: str) -> Entry:
    """Opens the entry for `images`, decoding them first if there is no current one."""
    folder = files.cache_folder(cache_dir) / "images"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if images.stamp is None:  # Nothing could find these again, so they get a nameless file.
            with tempfile.TemporaryFile(dir=folder) as file:
                _write(file, images, format)
                return _read(file, images, format)
        slot = _hash([str(_VERSION), images.origin, images.part, repr(format)])
        state = _state(images)
        with locks.acquire(folder / f"{slot}.lock"):
            return _load_or_build(folder / f"{slot}-{state}.images", slot, images, format)
    except OSError as error:
        gigabytes = len(images.names) * _row_bytes(format) / 1e9
        raise _no_room(f"{gigabytes:.2g} GB of decoded images", folder, error) from None


def remembered(
    build: Callable[[], Kept], both: Sequence[Collection], settings: str, *, cache_dir: str
) -> Kept:
    """Returns what `build` makes of some collections, and calls it only if they have changed."""
    if any(images.stamp is None for images in both):
        return build()
    folder = files.cache_folder(cache_dir) / "images"
    sources = [repr((one.origin, one.part, one.label, one.channels)) for one in both]
    slot = _hash([str(_VERSION), settings, *sources])
    path = folder / f"{slot}-{_hash(map(_state, both))}.crops"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locks.acquire(folder / f"{slot}.lock"):
            # An archive has checksums, so damage to it is one of these.
            unusable = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)
            with contextlib.suppress(*unusable), np.load(path) as archive:
                arrays = dict(archive)
                return arrays, json.loads(str(arrays.pop("facts")))
            _clear(folder, slot)
            arrays, facts = build()
            with files.replacing(path) as scratch, scratch.open("wb") as file:
                np.savez(file, facts=json.dumps(facts), **arrays)  # type: ignore[arg-type]
            return arrays, facts
    except OSError as error:
        raise _no_room("crops", folder, error) from None


def _no_room(what: str, folder: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot keep {what} in {folder}: {error.strerror}. "
        "Set --config.data.cache_dir to a writable folder with room."
    )


def _state(images: Collection) -> str:
    assert images.stamp
    return _hash(itertools.chain(images.names, map(images.stamp, images.names)))


def _clear(folder: Path, slot: str) -> None:
    """Also clears what killed runs left. A run still reading an old entry keeps its open file."""
    for stale in list(folder.glob(f"*{slot}-*")):
        stale.unlink(missing_ok=True)


def _load_or_build(path: Path, slot: str, images: Collection, format: ImageFormat) -> Entry:
    with contextlib.suppress(FileNotFoundError, ValueError), path.open("rb") as file:
        if _is_sound(entry := _read(file, images, format), format):
            return entry
    _clear(path.parent, slot)
    with files.replacing(path) as scratch, scratch.open("w+b") as new_file:
        _write(new_file, images, format)
        os.fsync(new_file.fileno())
        return _read(new_file, images, format)


def _write(file: IO[bytes], images: Collection, format: ImageFormat) -> None:
    digest = hashlib.sha256(str(format.stored_shape).encode())
    bad = {}
    for name, result in zip(images.names, images.prepared(format, "Decoding"), strict=True):
        if isinstance(result, BadImageError):
            bad[name] = str(result)
            file.write(bytes(_row_bytes(format)))
        else:
            pixels = result.tobytes()
            digest.update(pixels)
            file.write(pixels)
    index = json.dumps({"digest": digest.hexdigest(), "bad": bad}).encode()
    file.write(index + len(index).to_bytes(8))
    file.flush()


def _read(file: IO[bytes], images: Collection, format: ImageFormat) -> Entry:
    file.seek(len(images.names) * _row_bytes(format))
    tail = file.read()
    if len(tail) != int.from_bytes(tail[-8:]) + 8:
        raise ValueError("The cache entry is not whole.")
    index = json.loads(tail[:-8])
    good = np.flatnonzero([name not in index["bad"] for name in images.names])
    rows = RowFile(file, (len(images.names), *format.stored_shape), format.dtype)
    return Entry(rows.select(good), index["digest"], index["bad"])


def _is_sound(entry: Entry, format: ImageFormat) -> bool:
    """Whether the pixels still have the digest that they were written with."""
    digest, count = hashlib.sha256(str(format.stored_shape).encode()), len(entry.images)
    step = max(_BYTES_AT_ONCE // _row_bytes(format), 1)
    for start in range(0, count, step):
        digest.update(entry.images[np.arange(start, min(start + step, count))].data)
    return digest.hexdigest() == entry.digest


def _row_bytes(format: ImageFormat) -> int:
    return math.prod(format.stored_shape) * np.dtype(format.dtype).itemsize


def _hash(texts: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(os.fsencode(text) + b"\0")
    return digest.hexdigest()[:24]
