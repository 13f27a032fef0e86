"""Excel workbooks. A sheet is laid out as freely as a text file, and is read by the same rules."""

import contextlib
import datetime
import itertools
import numbers
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcm.errors import InputError
from mcm.io.libraries import explained, optional
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Chunk, Expected, ReadOptions, Table, listing, rows_per_chunk
from mcm.io.text import cells
from mcm.io.text.header import Row
from mcm.io.text.numbers import is_number

_MAX_ROWS = 2**20


class _Sheet(NamedTuple):
    name: str


def open_sheet(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    with _workbook(path) as book:
        samples = {sheet.title: cells.sample(_rows(sheet)) for sheet in book.worksheets}
    if not samples:
        raise InputError(f"{path} has no sheet of cells. Check that it is the right file.")
    filled = [n for n, rows in samples.items() if any(any(map(is_number, r.cells)) for r in rows)]
    name = options.part_among(samples, str(path)) if len(filled) > 1 else [*filled, *samples][0]
    if not name:
        raise UnsettledError(
            f"{path} has numbers in several sheets: {listing(filled)}. Choose one, as in "
            f"{flag('array', filled[0])}."
        )
    layout = cells.Layout.of(
        samples[name], source=str(path), delimiter=",", options=options, expected=expected
    )

    def chunks() -> Iterator[Chunk]:
        with _workbook(path) as book:
            rows = _rows(book[name], layout.header.body[0].line, layout.header.width)
            while block := list(itertools.islice(rows, rows_per_chunk(layout.header.width))):
                yield layout.parse(block)

    table = layout.table(cells.without_summaries(chunks(), str(path)), [f"sheet {name!r}"])
    return table._replace(template=_Sheet(name))


@contextlib.contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    openpyxl = optional("openpyxl", "Excel files")
    with explained(path, "an Excel workbook"), path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # of styles, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield book


def _rows(sheet: Any, first: int = 1, width: int = 0) -> Generator[Row, None, None]:
    sheet.reset_dimensions()  # Some programs record them wrongly.
    for line, stored in enumerate(sheet.iter_rows(min_row=first, values_only=True), first):
        stored = [*stored, *[None] * (width - len(stored))]
        yield Row(line, list(map(_as_text, stored)), stored)


def _as_text(value: Any) -> str:
    """A further digit keeps a stored 1.234 from looking like a thousand."""
    if isinstance(value, float) and len(repr(value).partition(".")[2]) == 3:
        return f"{value:.4f}"
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)


def write_sheet(table: Table, path: Path) -> int:
    openpyxl = optional("openpyxl", "Excel files")
    book, count = openpyxl.Workbook(write_only=True), 0
    sheet = book.create_sheet(table.template.name if isinstance(table.template, _Sheet) else None)

    def as_cell(value: Any) -> Any:
        is_date = isinstance(value, datetime.date | datetime.time)
        if value is None or isinstance(value, numbers.Real):
            return value
        if is_date and not getattr(value, "tzinfo", None):
            return value
        text = openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", str(value))
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # and never a formula
        return cell

    try:
        if table.columns or any(table.others):
            names = table.in_order(table.label_names(table.value_names), table.value_names)
            sheet.append(list(map(as_cell, names)))
        for chunk in table.chunks:
            if (count := count + len(chunk.values)) >= _MAX_ROWS:
                raise InputError(
                    f"A sheet holds under {_MAX_ROWS:,} rows, and {table.source} has more. Give an "
                    "--output that ends in .csv or .parquet."
                )
            for row, *labels in zip(chunk.values.tolist(), *table.labels(chunk), strict=True):
                sheet.append(table.in_order(list(map(as_cell, labels)), row))
    finally:  # Saving also removes openpyxl's temporary file.
        with path.open("wb") as file:
            book.save(file)
    return count
