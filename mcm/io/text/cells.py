"""Turns rows of cells into a table. The first rows settle the layout, and the rest must fit it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Chunk, Expected, ReadOptions, Table, bad_cell
from mcm.io.text.columns import Columns, choose_columns, describe
from mcm.io.text.header import Header, Row, find_header
from mcm.io.text.numbers import Numbers, choose_numbers, is_missing, is_number, is_text, unprotect
from mcm.io.text.summaries import without_summaries as without_summaries
from mcm.io.text.vectors import Vectors, as_numbers, choose_vectors

SAMPLE_ROWS = 100
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 2**19, 13  # A very wide table is judged on fewer rows.


def sample(rows: Iterable[Row]) -> list[Row]:
    """The first rows that are not empty, stripped, and without their trailing empty cells."""
    found: list[Row] = []
    size = 0
    for row in rows:
        if cells := _trim(list(map(str.strip, row.cells))):
            found.append(row._replace(cells=cells))
            size += len(cells)
        if len(found) == SAMPLE_ROWS or (size > _SAMPLE_CELLS and len(found) >= _MIN_SAMPLE_ROWS):
            break
    return found


def _trim(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


class Layout(NamedTuple):
    """`delimiter` is empty for a table of one column. With `vectors`, one cell holds the values."""

    source: str
    delimiter: str
    header: Header
    columns: Columns
    numbers: Numbers
    drop_missing: bool
    vectors: Vectors | None = None

    @classmethod
    def of(
        cls,
        rows: list[Row],
        *,
        source: str,
        delimiter: str,
        options: ReadOptions,
        expected: Expected | None,
    ) -> "Layout":
        known = expected.columns if expected and options.header != "no" else ()
        header = find_header(
            as_numbers(rows), delimiter=delimiter, header=options.header, known=known, source=source
        )
        header = header._replace(body=rows[len(rows) - len(header.body) :])
        _check_widths(header.body[:1], header.width, delimiter, source)
        vectors = choose_vectors(header, options=options, expected=expected, source=source)
        columns = choose_columns(
            header, options=options, expected=expected, source=source, vectors=vectors
        )
        cells = _cells(header.body, columns)
        parted_by = delimiter if header.width > 1 else ""
        numbers = choose_numbers(cells, delimiter=parted_by, decimal=options.decimal, source=source)
        return cls(source, parted_by, header, columns, numbers, options.drop_missing, vectors)

    @property
    def width(self) -> int:
        """How many values a row holds."""
        return self.vectors.length if self.vectors else len(self.columns.values)

    def has_marks(self, rows: list[Row]) -> bool:
        return any(re.search("[.,]", "".join(cells)) for cells in _cells(rows, self.columns))

    def with_sample(self, rows: Iterable[Row], decimal: str) -> "Layout":
        """Judges the decimal mark again, with later rows beside the first."""
        cells = _cells(self.header.body + sample(rows), self.columns)
        numbers = choose_numbers(
            cells, delimiter=self.delimiter, decimal=decimal, source=self.source
        )
        return self._replace(numbers=numbers)

    def table(self, chunks: Iterator[Chunk], notes: Iterable[str]) -> Table:
        header, columns = self.header, self.columns
        names, notes = header.names or [""] * header.width, list(notes)
        notes += ["decimal commas"] * (self.numbers.mark == ",")
        if self.vectors:
            notes.append(f"a vector in each cell of {describe(self.vectors.place, header.names)}")
        is_named = header.names and not self.vectors
        notes += [f"title rows skipped: {header.titles}"] * bool(header.titles)
        if self.width == 1 and not columns.others(header.width):
            chunks = self._with_gaps(chunks)
        return Table(
            source=self.source,
            width=self.width,
            chunks=chunks if header.body else iter(()),
            columns=tuple(names[at] for at in columns.values) if is_named else (),
            id_name=None if columns.id is None else names[columns.id],
            headings=tuple(names),
            notes=(*notes, *columns.notes(header.names, header.width)),
            others=tuple(names[at] for at in columns.others(header.width)),
        )

    def _with_gaps(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """In a table of one column, an empty row before the last value is a missing value."""
        lines = [row.line for row in self.header.body]
        lines = [self.header.line, *lines] if self.header.line else lines
        if len(lines) > 1 and 1 not in np.diff(lines):  # Its rows are spaced out.
            yield from chunks
            return
        last = self.header.line or lines[0] - 1
        for chunk in chunks:
            if not chunk.lines:
                continue
            every = range(last + 1, chunk.lines[-1] + 1)
            values = np.full((len(every), 1), np.nan)
            values[np.array(chunk.lines) - every.start] = chunk.values
            if len(every) > len(chunk.lines) and not self.drop_missing:
                line = every[np.isnan(values).argmax()]
                column = describe(self.columns.values[0], self.header.names)
                raise bad_cell(f"{self.source}, row {line}, {column}", "is empty", is_missing=True)
            yield Chunk(values, [], every, np.empty((len(every), 0), object))
            last = every[-1]

    def parse(self, rows: list[Row]) -> Chunk:
        """Reads any spelling of a number, and names the first cell that holds none."""
        columns, width = self.columns, self.header.width
        rows = [row for row in rows if any(map(str.strip, row.cells))]
        _check_widths(rows, width, self.delimiter, self.source)
        for (line, cells, _), at in itertools.product(rows, columns.blank):
            if cells[at].strip():
                raise InputError(
                    f"{self.source}, row {line}, column {at + 1} holds {cells[at][:40]!r}, but the "
                    "column is empty in the first rows. Fill the column or empty it."
                )
        values = self._vectors(rows, self.vectors) if self.vectors else self._numbers(rows)
        places = columns.others(width)
        others = np.empty((len(rows), len(places)), object)
        for at, place in enumerate(places):
            others[:, at] = [(row.stored or row.cells)[place] for row in rows]
        ids = [] if columns.id is None else as_ids(row.cells[columns.id] for row in rows)
        return Chunk(values, ids, [row.line for row in rows], others)

    def _numbers(self, rows: list[Row]) -> np.ndarray:
        places = self.columns.values
        flat = [row.cells[at] for row in rows for at in places]
        values = self.numbers.parse_all(flat).reshape(len(rows), len(places))
        for row, column in np.argwhere(~np.isfinite(values)):
            self._refuse(rows[row], places[column], values[row, column])
        return values

    def _vectors(self, rows: list[Row], vectors: Vectors) -> np.ndarray:
        values, column = np.empty((len(rows), vectors.length)), vectors.place
        name = describe(column, self.header.names)
        for at, (line, cells, _) in enumerate(rows):
            where = f"{self.source}, row {line}, {name}"
            values[at] = vectors.parse(cells[column].strip(), where, drop_missing=self.drop_missing)
        return values

    def _refuse(self, row: Row, at: int, value: float) -> None:
        cell = row.cells[at].strip()
        if is_missing(cell) and self.drop_missing:
            return
        filled = [row.cells[place].strip() for place in self.columns.values]
        if filled[1:] and not any(map(is_number, filled)) and any(map(is_text, row.cells)):
            raise UnsettledError(
                f"{self.source}, row {row.line} holds no numbers. If it is a row of units or a "
                f"remark, delete it. Otherwise fill it in, or set {flag('drop_missing', True)}."
            )
        where = f"{self.source}, row {row.line}, {describe(at, self.header.names)}"
        if is_number(cell) and np.isnan(value):
            raise UnsettledError(f"{where}: {self.numbers.advice(cell)}")
        problem = f"is {cell[:40]!r}, not a finite number" if cell else "is empty"
        raise bad_cell(where, problem, is_missing=is_missing(cell))


def _cells(rows: list[Row], columns: Columns) -> list[list[str]]:
    return [[row.cells[at] for row in rows if at < len(row.cells)] for at in columns.values]


def as_ids(cells: Iterable[str]) -> list[str]:
    return [unprotect(cell.strip()) for cell in cells]


def _check_widths(rows: list[Row], width: int, delimiter: str, source: str) -> None:
    """Pads short rows, whose empty cells are reported by column if they are needed."""
    for line, cells, _ in rows:
        if len(cells) == width:
            continue
        count = len(_trim(cells))
        if count > width or (count < width and delimiter == " "):
            hint = "; quote cells that hold a comma" if delimiter in (",", "") else ""
            raise InputError(
                f"{source}, row {line} has {count} cells, but the table has {width} "
                f"columns. Give every row the same cells{hint}."
            )
        cells += [""] * (width - len(cells))
