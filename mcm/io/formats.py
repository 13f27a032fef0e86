"""Finds the image files under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from mcm.errors import InputError

# HEIC and AVIF cannot be read. They are listed so that they are reported, not silently left out.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".heic", ".heif", ".avif"),
)
_TABLE_SUFFIXES = (".csv", ".tsv", ".npy", ".npz")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def find_images(folder: Path) -> list[str]:
    """Returns sorted relative paths, as strings because `Path`s take several times the memory."""
    return sorted(name for name in _walk(folder) if name.lower().endswith(_SUFFIXES))


def list_images(folder: Path) -> list[str]:
    """Like `find_images`, but says what is wrong if there are none."""
    if not folder.exists():
        raise InputError(f"{folder} does not exist. Check the path.")
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give the folder that holds the images.")
    if names := find_images(folder):
        return names
    if tables := [name for name in _walk(folder) if name.lower().endswith(_TABLE_SUFFIXES)]:
        raise InputError(
            f"{folder} holds tables or arrays, not images. "
            f"To use one, give the file itself, such as {folder / min(tables)}."
        )
    raise InputError(f"{folder} holds no images. Give a folder of JPEG, PNG, WebP, BMP or TIFF.")


def stem(name: str) -> str:
    """Returns a relative path without its extension."""
    return name.rpartition(".")[0] or name


def _walk(folder: Path, prefix: str = "", parents: tuple[Path, ...] = ()) -> Iterator[str]:
    real = folder.resolve()
    if real in parents:  # A link back up the tree.
        return
    try:
        entries = os.scandir(folder)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check its access.") from None
    with entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if entry.is_dir():
                yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", (*parents, real))
            else:
                yield prefix + entry.name
