"""Tables in arrays, .npy files and .npz files."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcm.data.tables.format import TableFormat, as_rows, check_finite
from mcm.data.tables.options import TableOptions, UnsettledError, flag
from mcm.data.tables.table import Chunk, Table, listing, match_columns, rows_per_chunk
from mcm.errors import InputError


def open_array(
    array: Any,
    *,
    source: str,
    options: TableOptions,
    expected: TableFormat | None,
    columns: Sequence[str] = (),
    ids: Sequence[str] | None = None,
) -> Table:
    rows = as_rows(array, source=source)
    places = list(range(rows.shape[1]))
    if expected and expected.columns and columns:
        places = match_columns(columns, expected, source=source)
    elif not expected or expected.shape != rows.shape[1:]:
        ignored = set(options.ignored)
        places = [at for at in places if not {str(at + 1), *columns[at : at + 1]} & ignored]

    def chunks() -> Iterator[Chunk]:
        step = rows_per_chunk(rows.shape[1])
        for start in range(0, len(rows), step):
            values = np.zeros(rows[start : start + step].shape)
            values[:, places] = rows[start : start + step, places]  # Errors count every column.
            check_finite(values, source=source, rows_before=start)
            yield Chunk(values.take(places, axis=1), list(ids[start : start + step]) if ids else [])

    left_out = rows.shape[1] - len(places)
    return Table(
        source=source,
        width=len(places),
        chunks=chunks(),
        columns=tuple(columns[at] for at in places) if columns else (),
        id_name=None if ids is None else "id",
        headings=tuple(columns) or ("",) * rows.shape[1],
        notes=(f"{left_out} more columns left out",) if left_out else (),
    )


def open_numpy(path: Path, *, options: TableOptions, expected: TableFormat | None) -> Table:
    """Opens a .npy file without loading it, or loads the table from a .npz file."""
    columns, ids = None, None
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(array, np.lib.npyio.NpzFile):
            with array as archive:
                array = _choose_array(archive, options.npz_key, path)
                columns = _labels(archive, "columns", array.shape[1:], path)
                ids = _labels(archive, "ids", array.shape[:1], path)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, is no NumPy file, or holds pickled objects. "
            "Save it again with np.save(path, np.asarray(table, float))."
        ) from None
    if columns and len(set(columns)) < len(columns):
        raise InputError(f"{path} repeats a name in 'columns'. Give each column its own name.")
    return open_array(
        array, source=str(path), options=options, expected=expected, columns=columns or (), ids=ids
    )


def _choose_array(archive: np.lib.npyio.NpzFile, key: str, path: Path) -> np.ndarray:
    if key in archive.files:
        return np.asarray(archive[key])
    tables = [name for name in archive.files if _holds_table(archive, name)]
    if len(tables) == 1:
        return archive[tables[0]]
    if tables:
        raise UnsettledError(
            f"{path} holds several tables: {listing(tables)}. "
            f"Choose one, as in {flag('npz_key', tables[0])}."
        )
    raise InputError(f"{path} holds no 2-D array of numbers. Save the table as rows x columns.")


def _holds_table(archive: np.lib.npyio.NpzFile, name: str) -> bool:
    try:
        array = np.asarray(archive[name])
    except ValueError:  # Pickled objects beside the table do no harm while they stay unread.
        return False
    return array.ndim == 2 and array.dtype.kind in "biuf"


def _labels(
    archive: np.lib.npyio.NpzFile, name: str, shape: tuple[int, ...], path: Path
) -> list[str] | None:
    if name not in archive.files:
        return None
    labels = archive[name]
    if labels.shape != shape:
        raise InputError(
            f"{path}: {name!r} has shape {labels.shape}, but the table needs "
            f"{shape}. Correct it or leave it out."
        )
    return labels.astype(str).tolist()
