"""Writes a table as delimited text, compressed or not, or as word vectors."""

import contextlib
import csv
import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from xopen import xopen

from mcm.errors import InputError
from mcm.io.table import Table
from mcm.io.text.cells import Layout
from mcm.io.text.dialect import Dialect
from mcm.io.text.numbers import protect, unprotect

SUFFIXES = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".vec": " "}  # with the delimiter written


class TextFile(NamedTuple):
    """An input and how it was read, by which an output is written like it."""

    path: Path
    dialect: Dialect
    layout: Layout


def write_text(table: Table, path: Path, *, suffix: str, compression: str | None = None) -> int:
    """Plain text gets the other columns only on request, as scripts count on its columns."""
    with path.open("wb") as raw, contextlib.ExitStack() as stack:
        packed: Any = raw
        if compression:
            packed = stack.enter_context(xopen(raw, "wb", format=compression, threads=0))
        file = stack.enter_context(io.TextIOWrapper(packed, "utf-8", newline=""))
        words = isinstance(table.template, TextFile) and table.template.dialect.words
        if suffix == ".vec" or (suffix == ".txt" and words):
            has_counts = bool(table.template.dialect.skipped) if words else True
            return _write_words(table, file, path.parent, has_counts=has_counts)
        if not (compression or table.keeps_others):
            table = table._replace(others=())
        return _write_cells(table, file, SUFFIXES[suffix])


def _write_cells(table: Table, file: IO[str], delimiter: str) -> int:
    writer, count = csv.writer(file, delimiter=delimiter, lineterminator="\n"), 0
    names = table.label_names(table.value_names)
    if table.columns or any(table.others[table.id_name is not None :]):
        writer.writerow(map(protect, table.in_order(names, table.value_names)))
    for chunk in table.chunks:
        labels = [list(map(_as_text, column)) for column in table.labels(chunk)]
        labels[: bool(chunk.ids)] = [list(map(protect, chunk.ids))] * bool(chunk.ids)
        rows = zip(_numbers(table, chunk.values), *labels, strict=True)
        writer.writerows(table.in_order(beside, row) for row, *beside in rows)
        count += len(chunk.values)
    return count


def _write_words(table: Table, file: IO[str], folder: Path, *, has_counts: bool) -> int:
    count = 0
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=folder) as body:
        for values, words, *_ in table.chunks:
            if len(words) < len(values) or not all(re.fullmatch("[^ \t\n]+", x) for x in words):
                raise InputError(
                    f"Word vectors need an id without spaces for each row of {table.source}. "
                    "Give an --output that ends in .csv."
                )
            rows = zip(words, _numbers(table, values), strict=True)
            body.writelines(f"{word} {' '.join(map(str, row))}\n" for word, row in rows)
            count += len(values)
        file.write(f"{count} {table.width}\n" * has_counts)
        body.seek(0)
        shutil.copyfileobj(body, file)
    return count


def _numbers(table: Table, values: np.ndarray) -> list[list[Any]]:
    if values.dtype == object:
        return [[protect(x) if isinstance(x, str) else x for x in row] for row in values.tolist()]
    if table.dtype != values.dtype:  # with only the digits that it holds
        return values.astype(table.dtype).astype(str).tolist()
    return values.tolist()


def _as_text(cell: Any) -> str:
    return "" if cell is None else protect(unprotect(str(cell)))
