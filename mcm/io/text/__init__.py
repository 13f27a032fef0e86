"""Tables in delimited text, compressed or not, and word vectors."""

import contextlib
import csv
import dataclasses
import io
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from xopen import xopen

from mcm.errors import InputError
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Chunk, Expected, ReadOptions, Table, first_bad, rows_per_chunk
from mcm.io.text import cells
from mcm.io.text.dialect import DELIMITERS, Dialect, sniff
from mcm.io.text.header import Row
from mcm.io.text.numbers import is_number, protect, unprotect

__all__ = ["SUFFIXES", "open_text", "protect", "write_text"]

SUFFIXES = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".vec": " "}  # with the delimiter written

_CHUNKS_PER_BLOCK = 8  # Arrow spends some time on each column of a block.
# A delimiter, a whole row that could be one number, and the option's values for one and for two.
_SPLIT_NUMBERS = (
    (",", r"-?(\d+|[1-9]\d?\d?([.' ]\d{3})+),\d+([eE][-+]?\d+)?", "decimal", "comma", "point"),
    (",", r"-?[1-9]\d?\d?(,\d{3})+\.\d+", "delimiter", "none", "comma"),
    (" ", r"-?[1-9]\d?\d?( \d{3})+([.,]\d+)?", "delimiter", "none", "space"),
)


def open_text(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    source, dialect = str(path), sniff(path, options.delimiter)
    if dialect.words and options.id_column == "auto":  # Words may all be numbers, as nodes are.
        options = dataclasses.replace(options, id_column="1")
    if dialect.words and dialect.skipped:  # The first word may be "patient" or "name".
        options = dataclasses.replace(options, header="no")
    sample = _sample(path, dialect)
    if _is_one_column(sample, dialect, options, expected, source):
        dialect = dialect._replace(delimiter=";")
        sample = _sample(path, dialect)
    layout = cells.Layout.of(
        sample, source=source, delimiter=dialect.delimiter, options=options, expected=expected
    )
    chunks = _chunks(path, dialect, layout, options)
    name = next(name for name, each in DELIMITERS.items() if each == dialect.delimiter)
    notes = ["word vectors" if dialect.words else f"separated by {name}s"]
    table = layout.table(
        map(_with_words, chunks) if dialect.words else cells.without_summaries(chunks, source),
        notes * (layout.header.width > 1),
    )
    return table._replace(template=dialect)


def _with_words(chunk: Chunk) -> Chunk:
    """No spreadsheet opens such a file, so an apostrophe is part of its word."""
    return (
        chunk._replace(ids=list(chunk.others[:, 0]))
        if chunk.ids and chunk.others is not None
        else chunk
    )


def _sample(path: Path, dialect: Dialect) -> list[Row]:
    with contextlib.closing(dialect.lines(path)) as lines:
        return cells.sample(row for row, _ in dialect.rows(lines, dialect.skipped, str(path)))


def _is_one_column(
    sample: list[Row],
    dialect: Dialect,
    options: ReadOptions,
    expected: Expected | None,
    source: str,
) -> bool:
    """Tells one column of numbers such as 1,5 or 6 284 from two columns of integers."""
    rows = [row.cells for row in sample if len(row.cells) > 1 and not dialect.skipped]
    if dialect.delimiter == " ":  # A column's name may have several words.
        rows = list(itertools.dropwhile(lambda row: not all(map(is_number, row)), rows))
    split = [dialect.delimiter.join(row) for row in rows]
    for delimiter, pattern, key, one, two in _SPLIT_NUMBERS:
        if (
            delimiter == dialect.delimiter
            and split
            and all(re.fullmatch(pattern, x) for x in split)
        ):
            if not expected and getattr(options, key) not in (one, two):
                raise UnsettledError(
                    f"{source}: {split[0]!r} may be one number or two. Set {flag(key, one)} "
                    f"for one column, or {flag(key, two)} for two."
                )
            return expected.width == 1 if expected else getattr(options, key) == one
    return False


def _chunks(
    path: Path, dialect: Dialect, layout: cells.Layout, options: ReadOptions
) -> Iterator[Chunk]:
    """Blocks of plain numbers are read at once, and any other cell by cell."""
    done = layout.header.body[0].line - 1
    size = _CHUNKS_PER_BLOCK * rows_per_chunk(layout.header.width)
    # Whole numbers show no decimal mark, and a sorted column may reach 1.024 only after them.
    is_open = dialect.delimiter != "," and not layout.has_marks(layout.header.body)
    with contextlib.closing(dialect.lines(path)) as every:
        lines = itertools.islice(every, done - dialect.skipped, None)
        while block := list(itertools.islice(lines, size)):
            end = done + len(block)
            chunk = _at_once(block, dialect, layout)
            if chunk and not (
                first_bad(chunk.values, options) or (is_open and (chunk.values % 1 > 0).any())
            ):
                yield chunk._replace(lines=range(done + 1, end + 1))
                done = end
                continue
            rows = []
            for row, done in dialect.rows(
                itertools.chain(block, lines), end - len(block), str(path)
            ):
                rows.append(row)
                if done >= end:  # A quoted cell may have gone on past the block.
                    break
            if is_open and layout.has_marks(rows):
                marked = (row for row in rows if layout.has_marks([row]))
                layout, is_open = layout.with_sample(marked, options.decimal), False
            yield layout.parse(rows)


def _at_once(block: list[str], dialect: Dialect, layout: cells.Layout) -> Chunk | None:
    columns, width = layout.columns, layout.header.width
    if not columns.values or columns.id in columns.values:  # Arrow gives a column one type.
        return None
    types = dict.fromkeys(range(width), "string") | dict.fromkeys(columns.values, "float64")
    found = dialect.columns(block, types, layout.numbers.mark)
    if not found or any(any(found[at].to_pylist()) for at in columns.blank):
        return None
    # Arrow's own to_numpy imports pandas.
    values = np.column_stack([np.from_dlpack(found[at].combine_chunks()) for at in columns.values])
    others = np.array([found[at].to_pylist() for at in columns.others(width)], object)
    others = others.reshape(-1, len(block))
    return Chunk(values, [] if columns.id is None else cells.as_ids(others[0]), others=others.T)


def write_text(table: Table, path: Path, *, suffix: str, compression: str | None = None) -> int:
    """Plain text gets the other columns only on request, as scripts count on its columns."""
    with path.open("wb") as raw, contextlib.ExitStack() as stack:
        packed: Any = raw
        if compression:
            packed = stack.enter_context(xopen(raw, "wb", format=compression, threads=0))
        file = stack.enter_context(io.TextIOWrapper(packed, "utf-8", newline=""))
        words = isinstance(table.template, Dialect) and table.template.words
        if suffix == ".vec" or (suffix == ".txt" and words):
            has_counts = bool(table.template.skipped) if words else True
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
