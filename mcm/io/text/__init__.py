"""Tables in delimited text, compressed or not, and word vectors."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mcm.io.options import UnsettledError, flag
from mcm.io.table import Chunk, Expected, ReadOptions, Table, first_bad, rows_per_chunk
from mcm.io.text import cells, summaries, words
from mcm.io.text.dialect import DELIMITERS, Dialect, sniff
from mcm.io.text.header import Row
from mcm.io.text.numbers import is_number, protect
from mcm.io.text.writing import TextFile

__all__ = ["open_text", "protect"]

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
    if dialect.words and options.decimal == "auto":  # Their numbers have no thousands separators.
        options = dataclasses.replace(options, decimal="point")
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
    if dialect.words:
        chunks = words.checked(chunks, dialect.declared, source)
    else:
        chunks = summaries.without_summaries(chunks, source)
    table = layout.table(chunks, notes if layout.header.width > 1 else [])
    code_page = "" if dialect.encoding.lower().startswith("utf") else dialect.encoding
    return table._replace(template=TextFile(path, dialect, layout), code_page=code_page)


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
    size = _CHUNKS_PER_BLOCK * rows_per_chunk(max(layout.header.width, layout.width))
    # Whole numbers show no decimal mark, and a sorted column may reach 1.024 only after them.
    is_open = layout.delimiter != "," and not layout.has_marks(layout.header.body)
    with contextlib.closing(dialect.lines(path)) as every:
        lines = itertools.islice(every, done - dialect.skipped, None)
        while block := list(itertools.islice(lines, size)):
            if layout.header.width == 1:  # how pandas writes a missing value, even in the last row
                block = ["NaN\n" if line == '""\n' else line for line in block]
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
    # Arrow gives a column one type.
    if layout.vectors or not columns.values or columns.id in columns.values:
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
