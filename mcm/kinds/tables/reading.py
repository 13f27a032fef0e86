"""Opens a table from a path or an array."""

import dataclasses
import os
from pathlib import Path

from mcm.data import numpy_files
from mcm.data.flags import UnsettledError, flag
from mcm.data.inputs import Source
from mcm.data.tables.arrays import open_array, open_numpy
from mcm.data.tables.format import TableFormat
from mcm.data.tables.options import TableOptions
from mcm.data.tables.table import MAX_COLUMNS, Table
from mcm.data.tables.text import open_text
from mcm.errors import InputError

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
TABLE_SUFFIXES = (*_TEXT_SUFFIXES, *numpy_files.SUFFIXES)


def open_table(
    source: Source,
    *,
    options: TableOptions,
    expected: TableFormat | None = None,
    array_name: str = "The array",
) -> Table:
    """With `expected`, the table comes with the training table's columns, in their order."""
    if expected:
        options = dataclasses.replace(
            options,
            decimal=expected.decimal if options.decimal == "auto" else options.decimal,
            ignore_columns=options.ignore_columns or expected.ignore_columns,
            npz_key=options.npz_key or expected.npz_key,
        )
    if isinstance(source, str | os.PathLike):
        table = _open_file(Path(source).expanduser(), options, expected)
    else:
        table = open_array(source, source=array_name, options=options, expected=expected)
    if expected and (table.width,) != expected.shape:
        raise UnsettledError(
            f"{table.source} has {table.width} columns of numbers, but the training table had "
            f"{expected.shape[0]}. Give the same columns in the same order, and name any others "
            f"with {flag('id_column', 'NUMBER')} or {flag('ignore_columns', 'NUMBERS')}."
        )
    if table.width == 0:
        raise InputError(f"{table.source} has no columns but ids and ignored ones. Keep some.")
    if table.width > MAX_COLUMNS:
        raise InputError(
            f"{table.source} has {table.width:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Check that each item is a row, or reduce the columns first, as with PCA."
        )
    return table


def _open_file(path: Path, options: TableOptions, expected: TableFormat | None) -> Table:
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not path.is_file() or path.suffix.lower() not in TABLE_SUFFIXES:
            raise InputError(
                f"{path} is not a table file. Save it as one of: {', '.join(TABLE_SUFFIXES)}."
            )
        opener = open_text if path.suffix.lower() in _TEXT_SUFFIXES else open_numpy
        return opener(path, options=options, expected=expected)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
