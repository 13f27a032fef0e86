"""NumPy's files, as arrays and as tables. Nothing in them is ever unpickled."""

import contextlib
import copy
import itertools
import math
import os
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt
from numpy.lib.npyio import NpzFile

from mcm.errors import InputError
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Expected, ReadOptions, Table, open_array, whole


class Wanted(NamedTuple):
    """Which array of an archive is meant: its numbers of axes, and how messages describe it."""

    axes: tuple[int, ...]
    items: str
    layout: str


_ROWS = Wanted((2,), "rows", "rows x columns")
_SPARSE = frozenset(("format", "shape", "data"))  # the arrays in every file of SciPy's save_npz


def load(path: Path, wanted: Wanted, *, key: str | None = None) -> np.ndarray:
    """Maps a .npy file into memory, or loads a .npz file's one array that is as `wanted`.

    `key` is the `npz_key` option, or None if the caller has none. An archive that lacks the key is
    read without it, since one setting serves all the files of a run.
    """
    with _opened(path) as stored:
        if isinstance(stored, np.ndarray):
            return stored
        return stored[_choose(path, stored, wanted, key)]


def stored_shape(path: Path, key: str) -> tuple[int, ...]:
    """The shape of the file's array, or of its array with the most axes, without loading it."""
    with _opened(path) as stored:
        if isinstance(stored, np.ndarray):
            return stored.shape
        shapes = {name: shape for name, (shape, _) in _headers(stored).items()}
        return shapes.get(key, max(shapes.values(), key=len, default=()))


def open_table(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    """An archive may name its columns and rows, in the arrays "columns" and "ids", or be sparse."""
    with _opened(path) as stored:
        names = [] if isinstance(stored, np.ndarray) else list(_headers(stored))
        is_sparse = set(names) > _SPARSE
        if is_sparse:
            from scipy import sparse  # slow to import

            array = sparse.load_npz(path)
    if not is_sparse:
        key = options.part_among(names, str(path)) if len(names) > 1 else ""
        array = load(path, _ROWS, key=key or options.npz_key)
    columns, ids = _labels(path, "columns", array.shape[1:]), _labels(path, "ids", array.shape[:1])
    return open_array(
        array, source=str(path), options=options, expected=expected, columns=columns or (), ids=ids
    )._replace(template=_SPARSE if is_sparse else None)


def write_npy(batches: Iterable[np.ndarray], path: Path, dtype: npt.DTypeLike = np.float64) -> int:
    """Streams one or more batches of items into an array, and counts the items."""
    descr = np.dtype(dtype).newbyteorder("<").str
    count = 0
    with path.open("wb") as file:
        for batch in batches:
            count += len(batch)
            header = {"descr": descr, "fortran_order": False, "shape": (count, *batch.shape[1:])}
            file.seek(0)  # NumPy pads the header so that the count can grow in place.
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(0, os.SEEK_END)
            file.write(np.ascontiguousarray(batch, descr).data)
    return count


def write_npz(
    batches: Iterable[np.ndarray], path: Path, dtype: npt.DTypeLike = np.float64, **beside: Any
) -> int:
    values = np.concatenate(list(batches), dtype=dtype)
    with path.open("wb") as file:
        np.savez(file, values=values, **beside)
    return len(values)


def write_npy_table(table: Table, path: Path) -> int:
    batches = (chunk.values for chunk in table.chunks)
    return write_npy(itertools.chain([np.empty((0, table.width))], batches), path, table.dtype)


def write_npz_table(table: Table, path: Path) -> int:
    values, ids, *_ = whole(table)
    if table.template is _SPARSE:
        from scipy import sparse

        with path.open("wb") as file:
            sparse.save_npz(file, sparse.csr_matrix(values, dtype=table.dtype))
        return len(values)
    labels = {"columns": np.array(table.columns)} if table.columns else {}
    labels |= {} if table.id_name is None else {"ids": np.array(ids, str)}
    return write_npz([values], path, table.dtype, **labels)


class RowFile:
    """Acts like the array that lies in a file from `offset` on. It outlives the closing of `file`.

    It uses positioned reads, because the pages of a memory map would count as memory in use.
    """

    def __init__(
        self, file: IO[bytes], shape: tuple[int, ...], dtype: npt.DTypeLike, *, offset: int = 0
    ) -> None:
        self._name = file.name
        self._descriptor = os.dup(file.fileno())
        self._item_shape = shape[1:]
        self._dtype = np.dtype(dtype)
        self._item_bytes = math.prod(shape[1:]) * self._dtype.itemsize
        self._starts = offset + np.arange(shape[0], dtype=np.int64) * self._item_bytes
        weakref.finalize(self, os.close, self._descriptor)

    def select(self, rows: np.ndarray) -> Self:
        """Narrows to some rows without reading them."""
        chosen = copy.copy(self)
        chosen._starts = self._starts[rows]
        chosen._descriptor = os.dup(self._descriptor)
        weakref.finalize(chosen, os.close, chosen._descriptor)
        return chosen

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        starts = self._starts[rows]
        content = bytearray().join(
            os.pread(self._descriptor, self._item_bytes, start) for start in starts.ravel().tolist()
        )
        if len(content) != starts.size * self._item_bytes:
            raise InputError(f"{self._name} was cut short while in use. Run again.")
        return np.frombuffer(content, self._dtype).reshape(*starts.shape, *self._item_shape)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[np.ndarray | NpzFile]:
    """Also explains what goes wrong in the block, as an archive is read only on demand."""
    try:
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
        with stored if isinstance(stored, NpzFile) else contextlib.nullcontext():
            yield stored
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise _unreadable(path) from None


def _unreadable(path: Path) -> InputError:
    return InputError(
        f"{path} is not a whole NumPy file of numbers: it is damaged, or holds pickled objects, as "
        "items of unequal size are. Save it again with np.save, as one array of a numeric dtype."
    )


def _choose(path: Path, archive: NpzFile, wanted: Wanted, key: str | None) -> str:
    headers, (axes, items, layout) = _headers(archive), wanted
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


def _labels(path: Path, name: str, shape: tuple[int, ...]) -> list[str] | None:
    with _opened(path) as stored:
        if isinstance(stored, np.ndarray) or name not in _headers(stored):
            return None
        labels = stored[name]
    if labels.shape != shape:
        raise InputError(
            f"{path}: {name!r} has shape {labels.shape}, but the table needs "
            f"{shape}. Correct it or leave it out."
        )
    return labels.astype(str).tolist()
