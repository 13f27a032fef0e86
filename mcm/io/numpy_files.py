"""Users' .npy and .npz files, for every kind of data. Nothing in them is ever unpickled."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from mcm.data.flags import UnsettledError, flag
from mcm.errors import InputError

SUFFIXES = (".npy", ".npz")

# The numbers of axes by which an archive's array of these items is known, and their layout.
_ITEMS = {
    "images": ((3, 4), "N x H x W x C or N x H x W"),
    "rows": ((2,), "rows x columns"),
    "sets": ((3,), "N x n x D"),
}


def load(path: Path, items: str, *, key: str | None = None) -> np.ndarray:
    """Maps a .npy file into memory, or loads a .npz file's one array of "images", "rows" or "sets".

    `key` is the `npz_key` option, or None if the kind has none. An archive that lacks the key is
    read without it, since one setting serves all the files of a run.
    """
    with _opened(path) as stored:
        if isinstance(stored, np.ndarray):
            return stored
        return stored[_choose(path, stored, items, key)]


def named_arrays(path: Path, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Those of `names` that the file holds, which for a .npy file is none."""
    with _opened(path) as stored:
        if isinstance(stored, np.ndarray):
            return {}
        return {name: stored[name] for name in names if name in _headers(stored)}


def stored_shape(path: Path, key: str) -> tuple[int, ...]:
    """The shape of the file's array, or of its array with the most axes, without loading it."""
    with _opened(path) as stored:
        if isinstance(stored, np.ndarray):
            return stored.shape
        shapes = {name: shape for name, (shape, _) in _headers(stored).items()}
        return shapes.get(key, max(shapes.values(), key=len, default=()))


def write_npy(path: Path, chunks: Iterable[np.ndarray], item_shape: tuple[int, ...]) -> int:
    """Streams batches of items into one float64 array, and returns the number of items."""

    def header(count: int) -> dict[str, object]:
        return {"descr": "<f8", "fortran_order": False, "shape": (count, *item_shape)}

    count = 0
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header(0))
        for chunk in chunks:
            file.write(chunk.astype("<f8").tobytes())
            count += len(chunk)
        file.seek(0)  # NumPy pads the header so that the count can grow in place.
        np.lib.format.write_array_header_1_0(file, header(count))
    return count


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[np.ndarray | NpzFile]:
    """Also explains what goes wrong in the block, as an archive is read only on demand."""
    try:
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
        with stored if isinstance(stored, NpzFile) else contextlib.nullcontext():
            yield stored
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot read {path}: {reason}. Check its permissions.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise _unreadable(path) from None


def _unreadable(path: Path) -> InputError:
    return InputError(
        f"{path} is not a whole NumPy file of numbers: it is damaged, or holds pickled objects, as "
        "items of unequal size are. Save it again with np.save, as one array of a numeric dtype."
    )


def _choose(path: Path, archive: NpzFile, items: str, key: str | None) -> str:
    headers, (axes, layout) = _headers(archive), _ITEMS[items]
    if key and key in headers:
        return key
    found = [
        name
        for name, (shape, dtype) in headers.items()
        if len(shape) in axes and dtype.kind in "biuf"
    ]
    if len(found) == 1:
        return found[0]
    if not found and any(dtype.hasobject for _, dtype in headers.values()):
        raise _unreadable(path)
    problem = f"{path} must hold one array of {items}, but holds"
    if not found:
        raise InputError(f"{problem} none. Save them as numbers, {layout}.")
    problem += f" {len(found)}: {', '.join(map(repr, found[:5]))}{', ...' * (len(found) > 5)}"
    if key is None:
        raise InputError(f"{problem}. Save the one you mean with np.save.")
    raise UnsettledError(f"{problem}. Choose one, as in {flag('npz_key', found[0])}.")


def _headers(archive: NpzFile) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """Each array's shape and type. An archive may hold other files too."""
    assert archive.zip is not None
    headers = {}
    for name in archive.zip.namelist():
        if name.endswith(".npy"):
            with archive.zip.open(name) as member:
                if np.lib.format.read_magic(member) == (1, 0):
                    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                else:
                    shape, _, dtype = np.lib.format.read_array_header_2_0(member)
            headers[name.removesuffix(".npy")] = shape, dtype
    return headers
