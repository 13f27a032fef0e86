"""NumPy's files, as arrays and as tables. Nothing in them is ever unpickled."""

import contextlib
import copy
import io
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
from mcm.io import carrying
from mcm.io.options import UnsettledError, flag
from mcm.io.table import (
    Chunk,
    Expected,
    ReadOptions,
    Table,
    first_named,
    listing,
    open_array,
    plain,
    whole,
)


class Wanted(NamedTuple):
    """Which array of an archive is meant: its numbers of axes, and how messages describe it."""

    axes: tuple[int, ...]
    items: str
    layout: str


class _Archive(NamedTuple):
    """An input. `key` names its table, unless that is a SciPy matrix of the class `sparse`."""

    path: Path
    key: str
    sparse: type | None


_ROWS = Wanted((2,), "rows", "rows x columns")
_SPARSE = frozenset(("format", "shape", "data"))  # the arrays in every file of SciPy's save_npz
_SPARSE_PARTS = _SPARSE | {"indices", "indptr", "row", "col", "coords", "offsets", "_is_array"}


def load(path: Path, wanted: Wanted, *, key: str | None = None) -> np.ndarray:
    """Maps a .npy file into memory, or loads a .npz file's one array that is as `wanted`.

    `key` is the `array` option, or None if the caller has none. An archive that lacks the key is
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
        return shapes.get(first_named(key, shapes), max(shapes.values(), key=len, default=()))


def open_table(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    """An archive may name its columns and rows, in the arrays "columns" and "ids", or be sparse."""
    with _opened(path) as stored:
        if isinstance(stored, np.ndarray):
            return open_array(stored, source=str(path), options=options, expected=expected)
        names = list(_headers(stored))
        if set(names) > _SPARSE:
            from scipy import sparse  # slow to import

            array = sparse.load_npz(path)
            archive, own = _Archive(path, "", type(array)), _SPARSE_PARTS
        else:
            key = options.part_among(names, str(path)) if len(names) > 1 else ""
            key = _choose(path, stored, _ROWS, key)
            array, archive, own = stored[key], _Archive(path, key, None), frozenset([key])
        others = [name for name in stored.files if name not in {*own, "columns", "ids"}]
    columns, ids = _labels(path, "columns", array.shape[1:]), _labels(path, "ids", array.shape[:1])
    table = open_array(
        array, source=str(path), options=options, expected=expected, columns=columns or (), ids=ids
    )
    extras = [f"the arrays {listing(others)}"] if others else []
    return table._replace(template=archive, extras=lambda: extras)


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
    table = carrying.as_bare(table, "A .npy file")
    width = table.width + len(table.others[table.id_name is not None :])
    batches = (plain(carrying.matrix(table, chunk)) for chunk in table.chunks)
    return write_npy(itertools.chain([np.empty((0, width))], batches), path, table.dtype)


def write_npz_table(table: Table, path: Path) -> int:
    """Each of the other columns of a frame or a text table becomes an array of its name."""
    is_copy = isinstance(table.template, _Archive)
    if not is_copy:
        carrying.check_nothing_lost(table, "A .npz file")
    rows = whole(table)
    arrays: dict[str, np.ndarray] = {}
    has_ids = table.id_name is not None
    names = carrying.other_names(table)[has_ids:]
    if table.array is None:
        for name, cells in zip(names, carrying.other_columns(table, rows)[has_ids:], strict=True):
            while name in {"values", "columns", "ids", *arrays}:
                name += "_input"
            arrays[name] = carrying.as_array(cells)
    if table.columns:
        arrays["columns"] = np.array(carrying.matrix_names(table))
    if is_copy:
        _write_like_input(table, rows, arrays, path)
    else:
        arrays |= {"ids": np.array(rows.ids, str)} if has_ids else {}
        with zipfile.ZipFile(path, "w") as archive:
            _add(archive, {"values": plain(carrying.matrix(table, rows)), **arrays})
    return len(rows.values)


def _write_like_input(table: Table, rows: Chunk, arrays: dict[str, np.ndarray], path: Path) -> None:
    """Copies all other members. An array with an entry for each row loses any dropped rows."""
    source, key, sparse_class = table.template
    values = carrying.matrix_like_input(table, rows)
    if sparse_class:
        from scipy import sparse

        content = io.BytesIO()
        sparse.save_npz(content, sparse_class(values), compressed=False)
        arrays |= np.load(io.BytesIO(content.getbuffer()))
    else:
        arrays[key] = values
    replaced = {*arrays, "columns", *(_SPARSE_PARTS if sparse_class else ())}
    with _opened(source) as stored:
        assert isinstance(stored, NpzFile) and stored.zip is not None
        members = {name.removesuffix(".npy"): name for name in stored.zip.namelist()}
        if len(rows.values) != table.length:
            kept = [line - 1 for line in rows.lines]
            for name, (shape, _) in _headers(stored).items():
                if name not in replaced and shape[:1] == (table.length,):
                    arrays[name] = stored[name][kept]
        with zipfile.ZipFile(path, "w", stored.zip.infolist()[0].compress_type) as archive:
            for name, member in members.items():
                if name in arrays:
                    _add(archive, {name: arrays.pop(name)})
                elif name not in replaced:
                    archive.writestr(member, stored.zip.read(member))
            _add(archive, arrays)


def _add(archive: zipfile.ZipFile, arrays: dict[str, np.ndarray]) -> None:
    """As np.savez does, whose own arguments would clash with a column named "file"."""
    for name, array in arrays.items():
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)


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
    named = first_named(key or "", headers)
    if named:
        return named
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
    raise UnsettledError(f"{problem}. Choose one, as in {flag('array', found[0])}.")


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
