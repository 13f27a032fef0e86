"""Excel workbooks. A sheet is laid out as freely as a text file, and is read by the same rules."""

import contextlib
import itertools
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcm.errors import InputError
from mcm.io.libraries import explained, optional
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Chunk, Expected, ReadOptions, Table, listing, rows_per_chunk
from mcm.io.text import cells
from mcm.io.text.columns import describe
from mcm.io.text.header import Row
from mcm.io.text.numbers import is_number

_STAND_IN = "0.5"  # for a formula without a result, which then counts as a column of values


class Sheet(NamedTuple):
    """An input's sheet, which is the file `part` within the workbook.

    `header` is its row of names, or 0, and `first` its first row of values. They count from 1.
    """

    path: Path
    name: str
    part: str
    header: int
    first: int
    has_vectors: bool

    def formulas(self) -> list[str]:
        """A description of them, if it has any."""
        with _workbook(self.path) as book:
            found = (cell.data_type == "f" for row in _cells(book[self.name]) for cell in row)
            return ["its formulas"] if any(found) else []


class _Uncalculated(str):
    """A formula whose result the file does not hold."""


def open_sheet(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    with _workbook(path) as book:
        samples = {sheet.title: cells.sample(_rows(path, sheet)) for sheet in book.worksheets}
        parts = {sheet.title: sheet._worksheet_path for sheet in book.worksheets}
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
    header = layout.header
    _check_calculated(header.body, layout)

    def chunks() -> Iterator[Chunk]:
        with _workbook(path) as book:
            rows = _rows(path, book[name], header.body[0].line, header.width)
            while block := list(itertools.islice(rows, rows_per_chunk(header.width))):
                _check_calculated(block, layout)
                yield layout.parse(block)

    def extras() -> list[str]:
        others = [other for other, rows in samples.items() if rows and other != name]
        with zipfile.ZipFile(path) as book:
            drawn = any(part.startswith(("xl/comments", "xl/drawings")) for part in book.namelist())
        found = {
            f"the sheets {listing(others)}": others,
            "the title rows": header.titles,
            "the comments, charts or pictures": drawn,
        }
        return [description for description, is_there in found.items() if is_there]

    first = header.body[0].line if header.body else header.line + 1
    table = layout.table(cells.without_summaries(chunks(), str(path)), [f"sheet {name!r}"])
    return table._replace(
        places=tuple(layout.columns.values),
        other_places=tuple(layout.columns.others(header.width)),
        has_mixed_types=True,
        extras=extras,
        template=Sheet(path, name, parts[name], header.line, first, bool(layout.vectors)),
    )


def _check_calculated(rows: Iterable[Row], layout: cells.Layout) -> None:
    columns = layout.columns
    places = columns.values if columns.id is None else [columns.id, *columns.values]
    for row, at in itertools.product(rows, places):
        if at < len(row.stored) and isinstance(row.stored[at], _Uncalculated):
            raise InputError(
                f"{layout.source}, row {row.line}, {describe(at, layout.header.names)} is the "
                f"formula {row.stored[at][:40]!r}, which was never calculated. Open the workbook "
                "in Excel or LibreOffice, have it calculated, and save it."
            )


@contextlib.contextmanager
def _workbook(path: Path, *, results: bool = False) -> Iterator[Any]:
    """With its formulas, or with their `results`."""
    openpyxl = optional("openpyxl", "Excel files")
    with explained(path, "an Excel workbook"), path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # of styles, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=results)
        yield book


def _cells(sheet: Any, first: int = 1) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs record them wrongly.
    return sheet.iter_rows(min_row=first)


def _rows(path: Path, sheet: Any, first: int = 1, width: int = 0) -> Iterator[Row]:
    for line, stored in enumerate(_values(path, sheet, first), first):
        stored += [None] * (width - len(stored))
        yield Row(line, list(map(_as_text, stored)), stored)


def _values(path: Path, sheet: Any, first: int) -> Iterator[list[Any]]:
    """From the first formula on, the sheet is read a second time, for the results."""
    rows = _cells(sheet, first)
    for row in rows:
        if any(cell.data_type == "f" for cell in row):
            break
        yield [cell.value for cell in row]
        first += 1
    else:
        return
    with zipfile.ZipFile(path) as parts:  # Programs that cannot calculate ask Excel to do so.
        is_stale = b'fullCalcOnLoad="1"' in parts.read("xl/workbook.xml")
    with _workbook(path, results=True) as book:
        both = zip(itertools.chain([row], rows), _cells(book[sheet.title], first), strict=True)
        for formulas, results in both:
            yield [_result(*pair, is_stale) for pair in zip(formulas, results, strict=True)]


def _result(formula: Any, result: Any, is_stale: bool) -> Any:
    """In place of a result, openpyxl stores nothing, and XlsxWriter 0."""
    is_absent = result.data_type == "n" and (
        result.value is None or (is_stale and not result.value)
    )
    if formula.data_type == "f" and is_absent:
        return _Uncalculated(getattr(formula.value, "text", formula.value))
    return result.value


def _as_text(value: Any) -> str:
    """A further digit keeps a stored 1.234 from looking like a thousand."""
    if isinstance(value, _Uncalculated):
        return _STAND_IN
    if isinstance(value, float) and len(repr(value).partition(".")[2]) == 3:
        return f"{value:.4f}"
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)
