"""Decodes a collection once, into a file that later runs reuse.

An entry is one row of uint8 pixels for each name, then a JSON index, then that index's length in
8 bytes. It is named SLOT-STATE: the slot says which images and which preprocessing, and the state
changes with the files. A new state replaces the slot's old one.
"""

import contextlib
import hashlib
import itertools
import json
import math
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

import filelock
import numpy as np

from mcm.errors import InputError
from mcm.io import files
from mcm.io.images import BadImageError
from mcm.io.numpy_files import RowFile
from mcm.kinds.images.collection import Collection
from mcm.kinds.images.format import ImageFormat

# Raise this whenever the layout of an entry, or the pixels that a file decodes to, change.
_VERSION = 1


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
        state = _hash(itertools.chain(images.names, map(images.stamp, images.names)))
        with filelock.FileLock(folder / f"{slot}.lock"):
            return _load_or_build(folder / f"{slot}-{state}.images", slot, images, format)
    except OSError as error:
        gigabytes = len(images.names) * math.prod(format.stored_shape) / 1e9
        raise InputError(
            f"Cannot keep {gigabytes:.2g} GB of decoded images in {folder}: {error.strerror}. "
            "Set --config.data.cache_dir to a writable folder with room."
        ) from None


def _load_or_build(path: Path, slot: str, images: Collection, format: ImageFormat) -> Entry:
    with contextlib.suppress(FileNotFoundError, ValueError), path.open("rb") as file:
        return _read(file, images, format)
    # Also clears what killed runs left. A run still reading an old entry keeps its open file.
    for stale in list(path.parent.glob(f"*{slot}-*")):
        stale.unlink(missing_ok=True)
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
            file.write(bytes(math.prod(format.stored_shape)))
        else:
            pixels = result.tobytes()
            digest.update(pixels)
            file.write(pixels)
    index = json.dumps({"digest": digest.hexdigest(), "bad": bad}).encode()
    file.write(index + len(index).to_bytes(8))
    file.flush()


def _read(file: IO[bytes], images: Collection, format: ImageFormat) -> Entry:
    file.seek(len(images.names) * math.prod(format.stored_shape))
    tail = file.read()
    if len(tail) != int.from_bytes(tail[-8:]) + 8:
        raise ValueError("The cache entry is not whole.")
    index = json.loads(tail[:-8])
    good = np.flatnonzero([name not in index["bad"] for name in images.names])
    rows = RowFile(file, (len(images.names), *format.stored_shape), np.uint8)
    return Entry(rows.select(good), index["digest"], index["bad"])


def _hash(texts: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(os.fsencode(text) + b"\0")
    return digest.hexdigest()[:24]
