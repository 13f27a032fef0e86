"""Writes a table to an Excel workbook: into a copy of its input, or else as a new one.

In a copy, only the mapped cells and their names are replaced, so other formulas hold their earlier
results until Excel calculates them. A dropped row keeps its place, with its mapped cells empty, as
formulas count on places.
"""

import datetime
import decimal
import math
import re
from pathlib import Path
from typing import Any

from mcm.errors import InputError
from mcm.io import carrying, sheet_edits
from mcm.io.excel import Sheet
from mcm.io.libraries import optional
from mcm.io.table import Table, whole

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 2**20, 2**14, 2**15 - 1
_CHARACTERS_A_NUMBER = 25  # at most, within a vector
_DIGITS = 15  # that Excel shows of a number
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_OTHER_FORMAT = "Give an --output that ends in .csv or .parquet."


def write_sheet(table: Table, path: Path) -> int:
    check(table)
    return _write_into_copy(table, path) if _fits_input(table) else _write_new(table, path)


def check(table: Table) -> None:
    """Refuses an output that would lose a part of its input, or that no sheet can hold."""
    sheet = table.template
    if _fits_input(table):
        if _new_names(table) and sheet_edits.has_tables(sheet.path, sheet.part):
            raise InputError(
                f"B has other names than the columns of an Excel table in {table.source}. In "
                "Excel, convert that table to a range, or pass --nokeep_columns for a plain sheet."
            )
        return
    if not isinstance(sheet, Sheet):
        carrying.check_nothing_lost(table, "A new .xlsx file")
    elif table.keeps_others and (lost := [*table.extras(), *sheet.formulas()]):
        raise InputError(
            f"B's columns do not fit the places of those in {table.source}, and a new sheet would "
            f"lose {'; '.join(lost)}. Pass --nokeep_columns for only the ids and values."
        )
    if table.width + len(carrying.other_names(table)) > _MAX_COLUMNS:
        raise InputError(
            f"A sheet holds {_MAX_COLUMNS:,} columns, and the output for {table.source} has more. "
            + _OTHER_FORMAT
        )
    _check_rows(table, table.length or 0)


def _check_rows(table: Table, count: int) -> None:
    if count >= _MAX_ROWS:
        raise InputError(
            f"A sheet holds under {_MAX_ROWS:,} rows, and the output for {table.source} has more. "
            + _OTHER_FORMAT
        )


def _fits_input(table: Table) -> bool:
    """Whether each value and name has a cell of its own to replace, so that no other cell moves."""
    sheet = table.template
    if not (isinstance(sheet, Sheet) and table.keeps_others):
        return False
    if sheet.has_vectors:
        return table.width * _CHARACTERS_A_NUMBER <= _MAX_CHARACTERS
    free = set(table.places) - set(table.other_places)
    is_taken = not set(table.columns).isdisjoint(table.others)
    return len(free) == table.width and not is_taken and bool(sheet.header or not table.columns)


def _places(table: Table) -> list[int]:
    """Formulas count on a column's place, so B's first takes that of A's first, wherever it is."""
    return carrying.value_places(table, as_trained=True)


def _new_names(table: Table) -> dict[int, str]:
    if table.template.has_vectors or not table.template.header:
        return {}
    named = zip(_places(table), table.value_names, strict=True)
    return {at: name for at, name in named if name != table.headings[at]}


def _write_into_copy(table: Table, path: Path) -> int:
    sheet, rows = table.template, whole(table)
    if sheet.has_vectors:
        places, values = list(table.places), carrying.as_vector_cells(table, rows)
    else:
        places, values = _places(table), rows.values.astype(table.dtype)
    edits = sheet_edits.Edits(
        sheet.header, _new_names(table), sheet.first, places, list(rows.lines), values
    )
    sheet_edits.write_copy(sheet.path, sheet.part, edits, path)
    return len(values)


def _write_new(table: Table, path: Path) -> int:
    openpyxl = optional("openpyxl", "Excel files")
    book, count = openpyxl.Workbook(write_only=True), 0
    sheet = book.create_sheet(table.template.name if isinstance(table.template, Sheet) else None)

    def as_cell(value: Any) -> Any:
        if value is None or isinstance(value, bool) or _is_excel_time(value):
            return value
        if isinstance(value, float) and math.isnan(value):
            return None
        if len(text := str(value)) > _MAX_CHARACTERS or _CONTROLS.search(text):
            raise InputError(
                f"{table.source} has text that is too long for a sheet, or holds control "
                f"characters: {text[:40]!r}. {_OTHER_FORMAT}"
            )
        # As text, since openpyxl would round a number, and take "=1" for a formula.
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "n" if _is_excel_number(value) else "s"
        return cell

    order = carrying.row_order(table)
    try:
        if table.columns or any(table.others):
            names = carrying.in_order(table, table.value_names, carrying.other_names(table))
            sheet.append(list(map(as_cell, names)))
        for chunk in table.chunks:
            count += len(chunk.values)
            _check_rows(table, count)
            others = carrying.other_columns(table, chunk)
            for values, *beside in zip(carrying.numbers(table, chunk), *others, strict=True):
                row = [*values, *beside]
                sheet.append([as_cell(row[at]) for at in order])
    finally:  # Saving also removes openpyxl's temporary file.
        with path.open("wb") as file:
            book.save(file)
    return count


def _is_excel_number(value: Any) -> bool:
    """A long id is not: Excel would replace its last digits with zeros."""
    if isinstance(value, int | decimal.Decimal):
        return len(decimal.Decimal(value).as_tuple().digits) <= _DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _is_excel_time(value: Any) -> bool:
    """Excel counts milliseconds from 1900, in no time zone."""
    if not isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return False
    micro = getattr(value, "microsecond", 0) or getattr(value, "microseconds", 0)
    nano = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    is_early = getattr(value, "year", 1900) < 1900
    return not (micro % 1000 or nano or is_early or getattr(value, "tzinfo", None))
