"""Writes a table as delimited text, compressed or not, or as word vectors."""

import contextlib
import csv
import io
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from xopen import xopen

from mcm.errors import InputError
from mcm.io import carrying
from mcm.io.table import Chunk, Table
from mcm.io.text.cells import Layout
from mcm.io.text.dialect import Dialect
from mcm.io.text.header import Row
from mcm.io.text.numbers import Numbers, protect, unprotect
from mcm.io.text.vectors import Vectors

SUFFIXES = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".vec": " "}  # with the delimiter written

_WORD = re.compile("[^ \t\n]+")
_CALCULATES = re.compile(r"^\s*=|[(|!]|[\w\"]\s*[-+*/^&=<>]\s*[\w\"]")


class TextFile(NamedTuple):
    """An input and how it was read, by which an output is written like it."""

    path: Path
    dialect: Dialect
    layout: Layout


def with_places(table: Table) -> Table:
    """Adds to an opened text table what an output needs in order to keep the rest of it."""
    columns, header = table.template.layout.columns, table.template.layout.header
    return table._replace(
        places=tuple(columns.values),
        other_places=tuple(columns.others(header.width)),
        extras=lambda: ["the title rows"] if header.titles else [],
    )


def write_text(table: Table, path: Path, *, suffix: str, compression: str | None = None) -> int:
    try:
        return _write(table._replace(code_page=""), path, suffix, compression, table.code_page)
    except UnicodeEncodeError as error:
        raise InputError(
            f"The output for {table.source} would have {error.object[error.start]!r} beside text "
            "that is not in UTF-8. Save every file again as CSV in UTF-8."
        ) from None


def _write(table: Table, path: Path, suffix: str, compression: str | None, code_page: str) -> int:
    source = table.template if isinstance(table.template, TextFile) else None
    words = source if source and source.dialect.words else None
    # A column that gives both ids and values has no one place to keep.
    is_copy = table.keeps_others and not words and set(table.places).isdisjoint(table.other_places)
    has_mark = source and is_copy and source.dialect.encoding.lower() == "utf-8-sig"
    with path.open("wb") as raw, contextlib.ExitStack() as stack:
        packed: Any = raw
        if compression:
            packed = stack.enter_context(xopen(raw, "wb", format=compression, threads=0))
        encoding = code_page or ("utf-8-sig" if has_mark else "utf-8")
        file = stack.enter_context(io.TextIOWrapper(packed, encoding, newline=""))
        if suffix == ".vec" or (suffix == ".txt" and words):
            return _write_words(table, file, path.parent, words)
        if source and is_copy:
            return _write_like_input(table, source, file, suffix)
        return _write_cells(table, file, suffix)


def _write_cells(table: Table, file: IO[str], suffix: str) -> int:
    carrying.check_nothing_lost(table, f"A {suffix} file")
    writer, count = csv.writer(file, delimiter=SUFFIXES[suffix], lineterminator="\n"), 0
    if table.columns or any(table.others[table.id_name is not None :]):
        names = carrying.in_order(table, table.value_names, carrying.other_names(table))
        writer.writerow(map(protect, names))
    order = carrying.row_order(table)
    for chunk in table.chunks:
        others = [list(map(_as_text, column)) for column in carrying.other_columns(table, chunk)]
        if chunk.ids:
            others[0] = list(map(protect, chunk.ids))
        beside = np.array(others, object).reshape(len(others), len(chunk.values))
        writer.writerows(np.hstack([_numbers(table, chunk.values), beside.T])[:, order].tolist())
        count += len(chunk.values)
    return count


def _write_like_input(table: Table, source: TextFile, file: IO[str], suffix: str) -> int:
    """Reads the input again, and replaces the cells whose values have changed."""
    path, dialect, layout = source
    header, numbers, delimiter = layout.header, layout.numbers, dialect.delimiter
    if suffix not in map(str.lower, path.suffixes[-2:]):
        delimiter, numbers = SUFFIXES[suffix], numbers._replace(mark=".")
    elif not layout.has_marks(header.body):
        numbers = numbers._replace(mark=".")
    writer, count = csv.writer(file, delimiter=delimiter, lineterminator="\n"), 0
    # A whole vector goes back into its one cell.
    shown = table._replace(width=1, columns=()) if layout.vectors else table
    if layout.vectors and header.names:
        shown = shown._replace(columns=(header.names[layout.vectors.place],))
    places = carrying.value_places(shown)
    others = sorted(set(range(header.width)) - set(table.places))
    order = carrying.order(shown, others)
    _write_top(shown, source, file, delimiter, others)
    with contextlib.closing(dialect.lines(path)) as lines:
        rows = (row for row, _ in dialect.rows(lines, dialect.skipped, str(path)))
        for chunk in table.chunks:
            cells = _cells_on(rows, chunk.lines, header.width)
            if layout.vectors:
                new = _new_vectors(table, chunk, cells[:, places[0]], layout.vectors)
            else:
                new = _new_numbers(table, chunk, cells[:, places], numbers)
            for at in others:
                keep = _as_text if at == layout.columns.id else _as_it_was
                cells[:, at] = list(map(keep, cells[:, at]))
            writer.writerows(np.hstack([new, cells[:, others]])[:, order].tolist())
            count += len(new)
    return count


def _new_numbers(table: Table, chunk: Chunk, old: np.ndarray, numbers: Numbers) -> np.ndarray:
    new = _numbers(table, chunk.values)
    if numbers.mark == ",":
        new = np.char.replace(new.astype(str), ".", ",").astype(object)
    is_same = numbers.parse_all(old.ravel().tolist()).reshape(old.shape) == chunk.values
    return np.where(is_same, old, new)


def _new_vectors(table: Table, chunk: Chunk, old: np.ndarray, vectors: Vectors) -> np.ndarray:
    new = carrying.as_vector_cells(table, chunk)
    for at, cell in enumerate(old):
        if np.array_equal(vectors.parse(cell.strip(), "", drop_missing=True), chunk.values[at]):
            new[at] = cell
        elif cell.startswith("{"):  # PostgreSQL reads an array only in braces.
            new[at] = "{" + new[at, 0][1:-1] + "}"
    return new


def _write_top(
    table: Table, source: TextFile, file: IO[str], delimiter: str, others: list[int]
) -> None:
    """The titles and the names, each as its line was if nothing in it changes."""
    path, dialect, layout = source
    header, is_alike = layout.header, delimiter == dialect.delimiter
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    with contextlib.closing(dialect._replace(skipped=0).lines(path)) as every:
        lines = list(itertools.islice(every, header.body[0].line - 1 if header.body else None))
    file.writelines(lines[: dialect.skipped] if is_alike else [])
    rows = list(dialect.rows(lines[dialect.skipped :], dialect.skipped, str(path)))

    distinct = dict(zip(table.other_places, carrying.other_names(table), strict=True))
    names, of_b = table.value_names, set(table.value_names)
    for at in others:
        is_kept = header.names and header.names[at] not in of_b
        names.append(header.names[at] if is_kept else distinct.get(at, ""))
    names = [names[at] for at in carrying.order(table, others)]
    for row, last in rows:
        cells = list(map(_as_it_was, row.cells))
        if row.line == header.line and (names != header.names or not is_alike):
            if table.columns or any(table.others):
                writer.writerow(map(protect, names))
        elif is_alike and cells == row.cells:
            file.writelines(lines[row.line - 1 : last])
        else:
            writer.writerow(cells)
    if table.columns and not header.names:
        writer.writerow(map(protect, names))


def _cells_on(rows: Iterator[Row], lines: Sequence[int], width: int) -> np.ndarray:
    """The next rows that start on these lines."""
    cells = np.full((len(lines), width), "", object)
    for at, line in enumerate(lines):
        found = next(row.cells for row in rows if row.line == line)[:width]
        cells[at, : len(found)] = found
    return cells


def _write_words(table: Table, file: IO[str], folder: Path, words_file: TextFile | None) -> int:
    """Words that came from a `words_file` go back as they were, even with spaces."""
    is_copy = words_file is not None
    has_counts = bool(words_file.dialect.skipped) if words_file else True
    carrying.check_nothing_lost(table, "A file of word vectors", holds_columns=False)
    count = 0
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=folder) as body:
        for values, words, *_ in table.chunks:
            if len(words) < len(values) or not (is_copy or all(map(_WORD.fullmatch, words))):
                raise InputError(
                    f"Word vectors need an id without spaces for each row of {table.source}. "
                    "Give an --output that ends in .csv."
                )
            rows = zip(words, _numbers(table, values).tolist(), strict=True)
            body.writelines(f"{word} {' '.join(map(str, row))}\n" for word, row in rows)
            count += len(values)
        file.write(f"{count} {table.width}\n" * has_counts)
        body.seek(0)
        shutil.copyfileobj(body, file)
    return count


def _numbers(table: Table, values: np.ndarray) -> np.ndarray:
    """As objects whose text is that of the cells."""
    if values.dtype == object:
        rows = [[protect(x) if isinstance(x, str) else x for x in row] for row in values.tolist()]
        return np.array(rows, object).reshape(values.shape)
    if table.dtype != values.dtype:  # with only the digits that it holds
        return values.astype(table.dtype).astype(str).astype(object)
    return values.astype(object)


def _as_text(cell: Any) -> str:
    return "" if cell is None else protect(unprotect(str(cell)))


def _as_it_was(cell: str) -> str:
    """A cell of a text file, such as "-" or "+/-", is changed only if it would calculate."""
    return protect(cell) if _CALCULATES.search(cell) else cell
