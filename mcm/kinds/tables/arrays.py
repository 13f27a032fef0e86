"""Tables in arrays, .npy files and .npz files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcm.data import numpy_files
from mcm.data.tables.format import TableFormat, as_rows, check_finite
from mcm.data.tables.options import TableOptions
from mcm.data.tables.table import Chunk, Table, match_columns, rows_per_chunk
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
    array = numpy_files.load(path, "rows", key=options.npz_key)
    beside = numpy_files.named_arrays(path, ("columns", "ids"))
    columns = _labels(beside, "columns", array.shape[1:], path)
    ids = _labels(beside, "ids", array.shape[:1], path)
    if columns and len(set(columns)) < len(columns):
        raise InputError(f"{path} repeats a name in 'columns'. Give each column its own name.")
    return open_array(
        array, source=str(path), options=options, expected=expected, columns=columns or (), ids=ids
    )


def _labels(
    beside: dict[str, np.ndarray], name: str, shape: tuple[int, ...], path: Path
) -> list[str] | None:
    if name not in beside:
        return None
    labels = beside[name]
    if labels.shape != shape:
        raise InputError(
            f"{path}: {name!r} has shape {labels.shape}, but the table needs "
            f"{shape}. Correct it or leave it out."
        )
    return labels.astype(str).tolist()
