"""Writes a table in the kind of file that its extension names."""

import csv
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mcm.data import numpy_files
from mcm.data.tables.cells import protect
from mcm.data.tables.table import Table
from mcm.files import replacing


def write_table(table: Table, path: Path) -> int:
    """Writes all of the table or nothing, and returns its number of rows."""
    with replacing(path) as scratch:
        return _WRITERS[path.suffix.lower()](table, scratch)


def _write_text(table: Table, path: Path) -> int:
    delimiter = "," if path.suffix.lower() == ".csv" else "\t"
    if table.id_name is not None and table.columns:
        table = dataclasses.replace(table, columns=(_id_heading(table), *table.columns))
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        if table.columns:
            writer.writerow(map(protect, table.columns))
        for values, ids in table.chunks:
            rows = values.tolist()
            if ids:
                rows = [[protect(name), *row] for name, row in zip(ids, rows, strict=True)]
            writer.writerows(rows)
            count += len(rows)
    return count


def _id_heading(table: Table) -> str:
    heading = table.id_name or "id"
    while heading in table.columns:
        heading += "_id"
    return heading


def _write_npy(table: Table, path: Path) -> int:
    return numpy_files.write_npy(path, (values for values, _ in table.chunks), (table.width,))


def _write_npz(table: Table, path: Path) -> int:
    chunks = list(table.chunks)
    arrays: dict[str, Any] = {
        "values": np.concatenate([np.empty((0, table.width)), *(c.values for c in chunks)])
    }
    if table.columns:
        arrays["columns"] = np.array(table.columns)
    if table.id_name is not None:
        arrays["ids"] = np.array([name for chunk in chunks for name in chunk.ids], str)
    with path.open("wb") as file:
        np.savez(file, **arrays)
    return len(arrays["values"])


_WRITERS = {
    ".csv": _write_text,
    ".tsv": _write_text,
    ".txt": _write_text,
    ".npy": _write_npy,
    ".npz": _write_npz,
}
