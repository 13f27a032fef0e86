"""The one table of file formats, and the search of a folder for files of them."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mcm.errors import InputError
from mcm.io import (
    annotated,
    clouds,
    excel,
    files,
    images,
    matrices,
    numpy_files,
    parquet,
    text,
    workbooks,
)
from mcm.io.table import Table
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
        check: For a table, takes an output and refuses at once what `write` would.
    """

    read: Callable[..., Any]
    write: Callable[[Any, Path], int] | None = None
    shape: Callable[[Path, str], tuple[int, ...]] | None = None
    check: Callable[[Table], None] | None = None


_LOSSLESS = Codec(images.decode, images.write)
_LOSSY = Codec(images.decode, partial(images.write, quality=95))
_READ_ONLY = Codec(images.decode)

_COMPRESSIONS = ("gz", "bz2", "xz")


def _text(suffix: str, compression: str | None = None) -> dict[Content, Codec]:
    write = partial(writing.write_text, suffix=suffix, compression=compression)
    return {"table": Codec(_open_text, write)}


def _open_text(path: Path, **settings: Any) -> Table:
    return writing.with_places(text.open_text(path, **settings))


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
    ".parquet": {"table": Codec(parquet.open_parquet, parquet.write_parquet)},
    ".xlsx": {"table": Codec(excel.open_sheet, workbooks.write_sheet, check=workbooks.check)},
    ".h5ad": {"table": Codec(annotated.open_h5ad, annotated.write_h5ad, check=annotated.check)},
    ".safetensors": {"table": Codec(matrices.open_safetensors, matrices.write_safetensors)},
    ".mtx": {"table": Codec(matrices.open_mtx, matrices.write_mtx)},
    ".mtx.gz": {"table": Codec(matrices.open_mtx, partial(matrices.write_mtx, is_packed=True))},
    **{f"{s}.{each}": _text(s, each) for s in writing.SUFFIXES for each in _COMPRESSIONS},
    ".xyz": {"cloud": Codec(clouds.read_xyz, clouds.write_xyz)},
    ".ply": {"cloud": Codec(clouds.read_ply, clouds.write_ply)},
    **{suffix: {"image": _LOSSLESS} for suffix in (".png", ".bmp", ".tif", ".tiff")},
    **{suffix: {"image": _LOSSY} for suffix in (".jpg", ".jpeg", ".webp")},
    **{suffix: {"image": _LOSSLESS} for suffix in (".gif", ".pgm", ".ppm", ".pnm")},
    **{suffix: {"image": _LOSSY} for suffix in (".jpe", ".jfif", ".heic", ".heif", ".avif")},
    ".pbm": {"image": _READ_ONLY},  # which cannot hold grey
}

# Well-known formats that have no reader here. In a folder to be mapped, such a file was meant too.
_UNREAD = {
    "image": "arw bif btf cr2 cr3 czi dcm dicom dm3 dm4 dng exr fits hdr ims j2k jp2 jxl lif lsm "
    "mha mrc mrxs nd2 ndpi nef nii nrrd oib oir orf psd qptiff raf rw2 scn svs tf2 tf8 tga vsi zvi",
    "table": "arrow avro csv dta fcs feather gct h5 h5mu hdf5 jsonl loom mat ndjson ods orc pq "
    "rdata rds sas7bdat sav tab tsv xls xlsb xlsm xpt",
    "cloud": "e57 glb gltf las laz obj off pcd ply pts ptx stl vtk vtp xyz xyzn xyzrgb",
}
_PACKED = r"\.(gz|bz2|xz|zip|zst|lz4)$"
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def codecs(path: str | Path) -> dict[Content, Codec]:
    """What files with this path's suffix may hold. Empty for an unknown suffix."""
    return FORMATS.get(suffix(path), {})


def suffix(path: str | Path) -> str:
    """In lower case, and with both parts of one such as ".csv.gz"."""
    return str(path).removeprefix(stem(str(path))).lower()


def suffixes(content: Content) -> list[str]:
    return [key for key, entry in FORMATS.items() if content in entry]


def is_file(path: Path) -> bool:
    """Spark and others write one Parquet table as a folder of parts, under a file's name."""
    return path.is_file() or (path.is_dir() and suffix(path) == ".parquet")


def is_unread(name: str, content: Content) -> bool:
    """Whether a file that has no reader for `content` is named as if it held that."""
    unpacked = re.sub(_PACKED, "", name.lower())
    return Path(unpacked).suffix[1:] in _UNREAD.get(content, "").split()


def read(source: str | os.PathLike[str], content: Content, *arguments: Any, **keys: Any) -> Any:
    """Opens a file with its format's reader, which takes the other arguments."""
    path = Path(source).expanduser()
    with files.reading(path):
        if not (found := codecs(path).get(content)) or not is_file(path):
            known = ", ".join(suffixes(content))
            raise InputError(f"{path} is no {content} file. Save it as one of: {known}.")
        return found.read(path, *arguments, **keys)


def find(folder: Path, content: Content) -> list[str]:
    """Those of `files_under` whose format may hold `content`."""
    return [name for name in files_under(folder) if content in codecs(name)]


def files_under(folder: Path) -> list[str]:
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
        found += [prefix + name for name in names if name[0] != "."]
    return sorted(found)


def stem(name: str) -> str:
    """Returns a relative path without its extension."""
    first, *extensions = name.rsplit(".", 2)
    if first and len(extensions) == 2 and f".{'.'.join(extensions)}".lower() in FORMATS:
        return first
    return name.rpartition(".")[0] or name
