"""A column with a whole vector in each cell, as JSON, Python, NumPy and PostgreSQL print them."""

import collections
import re
from typing import NamedTuple

import numpy as np

from mcm.io.options import UnsettledError, flag
from mcm.io.table import Expected, ReadOptions, bad_cell, listing
from mcm.io.text.header import Header, Row, is_label_name
from mcm.io.text.numbers import is_missing, is_number, is_text

_CALL = re.compile(r"(?:array|tensor)\((\[.*\])[^\[\]]*\)", re.S)  # array([1., 2.], dtype=float32)
_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # np.float64(1.0), in a list of NumPy's numbers
_BRACKETS = re.compile(r"\[\[(.*)\]\]|\[(.*)\]|\{(.*)\}|\((.*)\)", re.S)
_ELLIPSIS = "..."
_IN_A_LINE = re.compile(r"\b(array|tensor)\(\[[^()]*\)|\[+[^\[\]]*\]+|\{[^{}]*\}|\([^()]*\)")
STAND_IN = "0.5e0"  # a number that takes a vector's place while the layout is found
_SHORT = 3  # A vector with at most so many more numbers than stand beside it may be a box or range.


class Vectors(NamedTuple):
    """The place in a row of the column that is the table, and how many numbers its cells hold."""

    place: int
    length: int

    def parse(self, cell: str, where: str, *, drop_missing: bool) -> np.ndarray:
        """`where` is what messages call the cell."""
        entries = _entries(cell)
        if _ELLIPSIS in entries:
            raise UnsettledError(
                f"{where} was printed with '...' in place of most of its numbers. Save the vectors "
                "again, as lists with .tolist() or in a Parquet file."
            )
        values = np.full(self.length, np.nan)
        if len(entries) == self.length:
            values[:] = list(map(_as_float, entries))
        if np.isfinite(values).all():
            return values
        gaps = [x for x, value in zip(entries, values, strict=False) if not np.isfinite(value)]
        lacks = is_missing(cell) or (len(entries) == self.length and all(map(is_missing, gaps)))
        if lacks and drop_missing:
            return values
        problem = f"is {cell[:40]!r}, not {self.length} finite numbers" if cell else "is empty"
        raise bad_cell(where, problem, is_missing=lacks)


def _entries(cell: str) -> list[str]:
    """What stands between the brackets of a cell, or nothing if it has none."""
    call = _CALL.fullmatch(cell)
    brackets = _BRACKETS.fullmatch(call[1] if call else cell)
    if not brackets:
        return []
    inside = _SCALAR.sub(r"\1", "".join(brackets.groups("")))
    if cell[0] == "(" and is_number(inside):  # (1,234) is an accountant's negative number.
        return []
    return list(map(str.strip, inside.split(","))) if "," in inside else inside.split()


def _as_float(entry: str) -> float:
    try:
        return float(entry)
    except ValueError:
        return np.nan


def is_vector(cell: str) -> bool:
    if not cell.endswith(("]", "}", ")")):
        return False
    entries = _entries(cell)
    numbers = sum(not is_text(entry) for entry in entries[:8])
    return len(entries) > 1 and 2 * numbers >= len(entries[:8])


def is_unfinished(line: str) -> bool:
    """Whether a line of text ends within a quoted vector."""
    return re.search(r'"(array\(|tensor\()?\[[^"]*\Z', line) is not None


def with_stand_ins(line: str) -> str:
    """With a number in place of each vector, whose commas and spaces part no cells."""
    return _IN_A_LINE.sub(lambda found: STAND_IN if is_vector(found[0]) else found[0], line)


def as_numbers(rows: list[Row]) -> list[Row]:
    """With a number in place of each vector, so that a header is found as in any other table."""
    return [
        row._replace(cells=[STAND_IN if is_vector(cell) else cell for cell in row.cells])
        if re.search(r"[\]})]", "".join(row.cells))
        else row
        for row in rows
    ]


def choose_vectors(
    header: Header, *, options: ReadOptions, expected: Expected | None, source: str
) -> Vectors | None:
    """The column of vectors that is the table, if there is one. Other columns then accompany it."""
    if expected and not set(expected.columns).isdisjoint(header.names):
        return None
    names = [name or str(at + 1) for at, name in enumerate(header.names or [""] * header.width)]
    found, beside = {}, 0
    for at, name in enumerate(names):
        cells = [row.cells[at] for row in header.body[:20] if at < len(row.cells)]
        if name in options.ignored or str(at + 1) in options.ignored:
            continue
        if length := _length(cells):
            found[name] = Vectors(at, length)
        elif any(map(is_number, cells)) and not (header.names and is_label_name(header.names[at])):
            beside += name != options.id_column
    if expected and beside:  # Those may be the columns that it was trained on.
        found = {name: each for name, each in found.items() if each.length == expected.width}
    if not found:
        return None
    first = next(iter(found))
    is_short = beside and not expected and found[first].length <= beside + _SHORT
    if len(found) == 1 and not is_short:
        return found[first]
    if chosen := options.part_among(found, source):
        return found[chosen]
    raise UnsettledError(
        f"{source} has vectors in {listing(list(found))}, beside other numbers. Choose one column "
        f"as the table, as in {flag('array', first)}, or leave them out with "
        f"{flag('ignore_columns', ','.join(found))}."
    )


def _length(cells: list[str]) -> int:
    """That of a column's vectors, or 0 if it holds none."""
    vectors = list(filter(is_vector, cells))
    if not vectors or 2 * len(vectors) <= sum(not is_missing(cell) for cell in cells):
        return 0
    lengths = collections.Counter(len(_entries(cell)) for cell in vectors)
    is_ragged = len(lengths) > 1 and "." not in "".join(vectors)  # as lists of tokens are
    return 0 if is_ragged else lengths.most_common(1)[0][0]
