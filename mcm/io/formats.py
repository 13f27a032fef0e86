"""The one table of file formats, and the search of a folder for files of them."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mcm.errors import InputError
from mcm.io import annotated, clouds, excel, files, frames, images, matrices, numpy_files, text
from mcm.io.text import writing

Content = Literal["image", "table", "array", "cloud"]


class Codec(NamedTuple):
    """How files of one format hold one `Content`.

    Attributes:
        read: For an image, `(path, *, min_side)` gives a Pillow image, as `images.decode` does.
            For a table, `(path, *, options, expected)` gives a `Table`. For an array,
            `(path, wanted, *, key)` gives the array, as `numpy_files.load` does. For a cloud,
            `(path, *, columns, key)` gives a `Cloud`.
        write: Takes `(content, path)` and returns the number of items written. The content is
            what `images.write` takes, a `Table`, an array's batches or a `Cloud`. None if the
            format is only read.
        shape: For an array, `(path, key)` gives its shape without loading it.
    """

    read: Callable[..., Any]
    write: Callable[[Any, Path], int] | None = None
    shape: Callable[[Path, str], tuple[int, ...]] | None = None


_LOSSLESS = Codec(images.decode, images.write)
_LOSSY = Codec(images.decode, partial(images.write, quality=95))
_READ_ONLY = Codec(images.decode)

_COMPRESSIONS = ("gz", "bz2", "xz")


def _text(suffix: str, compression: str | None = None) -> dict[Content, Codec]:
    write = partial(writing.write_text, suffix=suffix, compression=compression)
    return {"table": Codec(text.open_text, write)}


FORMATS: dict[str, dict[Content, Codec]] = {
    **{suffix: _text(suffix) for suffix in writing.SUFFIXES},
    ".npy": {
        "table": Codec(numpy_files.open_table, numpy_files.write_npy_table),
        "array": Codec(numpy_files.load, numpy_files.write_npy, numpy_files.stored_shape),
        "cloud": Codec(clouds.read_numpy, clouds.numpy_writer(numpy_files.write_npy)),
    },
    ".npz": {
        "table": Codec(numpy_files.open_table, numpy_files.write_npz_table),
        "array": Codec(numpy_files.load, numpy_files.write_npz, numpy_files.stored_shape),
        "cloud": Codec(clouds.read_numpy, clouds.numpy_writer(numpy_files.write_npz)),
    },
    ".parquet": {"table": Codec(frames.open_parquet, frames.write_parquet)},
    ".xlsx": {"table": Codec(excel.open_sheet, excel.write_sheet)},
    ".h5ad": {"table": Codec(annotated.open_h5ad, annotated.write_h5ad)},
    ".safetensors": {"table": Codec(matrices.open_safetensors, matrices.write_safetensors)},
    ".mtx": {"table": Codec(matrices.open_mtx, matrices.write_mtx)},
    ".mtx.gz": {"table": Codec(matrices.open_mtx, partial(matrices.write_mtx, is_packed=True))},
    **{f"{s}.{each}": _text(s, each) for s in writing.SUFFIXES for each in _COMPRESSIONS},
    ".xyz": {"cloud": Codec(clouds.read_xyz, clouds.write_xyz)},
    ".ply": {"cloud": Codec(clouds.read_ply, clouds.write_ply)},
    **{suffix: {"image": _LOSSLESS} for suffix in (".png", ".bmp", ".tif", ".tiff")},
    **{suffix: {"image": _LOSSY} for suffix in (".jpg", ".jpeg", ".webp")},
    **{suffix: {"image": _READ_ONLY} for suffix in (".jpe", ".jfif", ".gif")},
    **{suffix: {"image": _READ_ONLY} for suffix in (".pbm", ".pgm", ".ppm", ".pnm")},
    **{suffix: {"image": _READ_ONLY} for suffix in (".heic", ".heif", ".avif")},
}

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def codecs(path: str | Path) -> dict[Content, Codec]:
    """What files with this path's suffix may hold. Empty for an unknown suffix."""
    return FORMATS.get(suffix(path), {})


def suffix(path: str | Path) -> str:
    """In lower case, and with both parts of one such as ".csv.gz"."""
    return str(path).removeprefix(stem(str(path))).lower()


def suffixes(content: Content) -> list[str]:
    return [key for key, entry in FORMATS.items() if content in entry]


def read(source: str | os.PathLike[str], content: Content, *arguments: Any, **keys: Any) -> Any:
    """Opens a file with its format's reader, which takes the other arguments."""
    path = Path(source).expanduser()
    with files.reading(path):
        if not (found := codecs(path).get(content)) or not path.is_file():
            known = ", ".join(suffixes(content))
            raise InputError(f"{path} is no {content} file. Save it as one of: {known}.")
        return found.read(path, *arguments, **keys)


def find(folder: Path, content: Content) -> list[str]:
    """Returns sorted relative paths, as strings because `Path`s take several times the memory."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}. Check its access.")

    found = []
    for top, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(top).relative_to(folder)
        if Path(top).resolve() in [(folder / parent).resolve() for parent in here.parents]:
            folders[:], names = [], []  # A link back up the tree.
        folders[:] = [name for name in folders if name[0] != "." and name not in _SYSTEM_FOLDERS]
        prefix = "".join(f"{part}/" for part in here.parts)
        found += [prefix + name for name in names if name[0] != "." and content in codecs(name)]
    return sorted(found)


def stem(name: str) -> str:
    """Returns a relative path without its extension."""
    first, *extensions = name.rsplit(".", 2)
    if first and len(extensions) == 2 and f".{'.'.join(extensions)}".lower() in FORMATS:
        return first
    return name.rpartition(".")[0] or name
