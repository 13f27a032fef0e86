"""Turns rows of cells into a table. The first rows settle the layout, and the rest must fit it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Chunk, Expected, ReadOptions, Table, bad_cell, joined
from mcm.io.text.columns import Columns, choose_columns, describe
from mcm.io.text.header import Header, Row, find_header
from mcm.io.text.numbers import Numbers, choose_numbers, is_missing, is_number, is_text, unprotect

SAMPLE_ROWS = 100

_SUMMARY = re.compile(
    r"(grand |sub ?)?totals?|sum|mean|average|avg|median|st(d|d?\.? ?dev)\.?|standard deviation"
    r"|m(in|ax)imum|summe|gesamt|mittelwert|moyenne",
    re.I,
)
_LAST_ROWS = 8  # where a summary is looked for


def sample(rows: Iterable[Row]) -> list[Row]:
    """The first rows that are not empty, stripped, and without their trailing empty cells."""
    stripped = (row._replace(cells=_trim([cell.strip() for cell in row.cells])) for row in rows)
    return list(itertools.islice((row for row in stripped if row.cells), SAMPLE_ROWS))


def _trim(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)]


class Layout(NamedTuple):
    source: str
    delimiter: str
    header: Header
    columns: Columns
    numbers: Numbers
    drop_missing: bool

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
            rows, delimiter=delimiter, header=options.header, known=known, source=source
        )
        _check_widths(header.body[:1], header.width, delimiter, source)
        columns = choose_columns(header, options=options, expected=expected, source=source)
        cells = _cells(header.body, columns)
        numbers = choose_numbers(cells, delimiter=delimiter, decimal=options.decimal, source=source)
        return cls(source, delimiter, header, columns, numbers, options.drop_missing)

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
        notes += [f"title rows skipped: {header.titles}"] * bool(header.titles)
        return Table(
            source=self.source,
            width=len(columns.values),
            chunks=chunks if header.body else iter(()),
            columns=tuple(names[at] for at in columns.values) if header.names else (),
            id_name=None if columns.id is None else names[columns.id],
            headings=tuple(names),
            notes=(*notes, *columns.notes(header.names, header.width)),
            others=tuple(names[at] for at in columns.others(header.width)),
        )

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
        flat = [row.cells[at] for row in rows for at in columns.values]
        values = self.numbers.parse_all(flat).reshape(len(rows), len(columns.values))
        for row, column in np.argwhere(~np.isfinite(values)):
            self._refuse(rows[row], columns.values[column], values[row, column])
        places = columns.others(width)
        others = np.empty((len(rows), len(places)), object)
        for at, place in enumerate(places):
            others[:, at] = [(row.stored or row.cells)[place] for row in rows]
        ids = [] if columns.id is None else as_ids(row.cells[columns.id] for row in rows)
        return Chunk(values, ids, [row.line for row in rows], others)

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
            hint = "; quote cells that hold a comma" if delimiter == "," else ""
            raise InputError(
                f"{source}, row {line} has {count} cells, but the table has {width} "
                f"columns. Give every row the same cells{hint}."
            )
        cells += [""] * (width - len(cells))


def without_summaries(chunks: Iterator[Chunk], source: str) -> Iterator[Chunk]:
    """Passes the chunks on, and then refuses a row at either end that sums up the others."""
    ends: list[Chunk] = []
    count, total = 0, np.zeros(1)
    for chunk in chunks:
        places = np.arange(len(chunk.values))
        ends += map(chunk.take, np.union1d(places[:1], places[-_LAST_ROWS:])[:, None])
        del ends[1:-_LAST_ROWS]
        count, total = count + len(places), total + np.nansum(chunk.values, axis=0)
        yield chunk
    values, ids, lines, _ = joined(ends, len(total))
    for at, row in enumerate(values):
        rest = total - (values[at:].sum(0) if at else row)
        is_sum = (abs(row - rest) <= 1e-3 * abs(row)) & (row != 0)
        # Small counts, or a single value, can equal the sum of the rest by chance.
        is_large = abs(row) > 3 * np.median(abs(values), axis=0) + 10 * (row == row.round())
        is_total = count > 2 * _LAST_ROWS and 2 * (is_sum & is_large).sum() > len(row)
        if is_total or (ids and _SUMMARY.fullmatch(ids[at].strip(": "))):
            name = f" ({ids[at]!r})" if ids and ids[at] else ""
            raise InputError(
                f"{source}, row {lines[at]}{name} looks like a summary of the other rows. Delete "
                "it, or if it is an item, move it to the middle of the table."
            )
