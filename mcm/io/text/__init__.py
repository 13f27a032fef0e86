"""Tables in delimited text. The first rows settle the layout, and every row must then fit it."""

import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mcm.errors import InputError
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Choose, Chunk, Expected, ReadOptions, Table, listing, rows_per_chunk
from mcm.io.text import spelling
from mcm.io.text.layout import Columns, Header, choose_columns, describe, find_header
from mcm.io.text.spelling import Dialect, Numbers, Row, is_number, protect, unprotect

__all__ = ["open_text", "protect", "write_text"]

_SAMPLE_ROWS = 100
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


def open_text(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    source = str(path)
    dialect = spelling.sniff_dialect(path)
    sample = _sample(path, dialect)
    if _is_one_column(sample, dialect, options, expected, source):
        dialect = dialect._replace(delimiter=";")
        sample = _sample(path, dialect)
    header = find_header(
        sample,
        delimiter=dialect.delimiter,
        header=options.header,
        known=expected.columns if expected and options.header != "no" else (),
        source=source,
    )
    _check_widths(header.body[:1], header, dialect, source)
    columns = choose_columns(header, options=options, expected=expected, source=source)
    numbers = spelling.choose_numbers(
        (row.cells[at] for row in header.body for at in columns.values if at < len(row.cells)),
        delimiter=dialect.delimiter,
        decimal=options.decimal,
        source=source,
    )
    names = header.names or [""] * header.width
    chunks = functools.partial(_chunks, path, dialect, header, columns, numbers)
    return Table(
        source=source,
        width=len(columns.values),
        chunks=chunks(),
        columns=tuple(names[at] for at in columns.values) if header.names else (),
        id_name=None if columns.id is None else names[columns.id],
        headings=tuple(names),
        notes=tuple(_notes(dialect, header, columns, numbers)),
        read_chosen=chunks,
    )


def write_text(table: Table, path: Path, *, delimiter: str) -> int:
    if table.id_name is not None and table.columns:
        table = table._replace(columns=(_id_heading(table), *table.columns))
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        if table.columns:
            writer.writerow(map(protect, table.columns))
        for values, ids, _ in table.chunks:
            rows = values.tolist()
            if values.dtype == object:
                rows = [[protect(x) if isinstance(x, str) else x for x in row] for row in rows]
            elif table.dtype != values.dtype:  # with only the digits that it holds
                rows = values.astype(table.dtype).astype(str).tolist()
            if ids:
                rows = [[protect(name), *row] for name, row in zip(ids, rows, strict=True)]
            writer.writerows(rows)
            count += len(rows)
    return count


def _id_heading(table: Table) -> str:
    heading = table.id_name or "id"
    while heading in table.columns:
        heading += "_id"
    return heading


def _sample(path: Path, dialect: Dialect) -> list[Row]:
    rows = itertools.islice(dialect.rows(path), _SAMPLE_ROWS)
    return [Row(row.line, _trim([cell.strip() for cell in row.cells])) for row in rows]


def _trim(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _is_one_column(
    sample: list[Row],
    dialect: Dialect,
    options: ReadOptions,
    expected: Expected | None,
    source: str,
) -> bool:
    """Tells one column with decimal commas from two columns of integers."""
    split = [",".join(row.cells) for row in sample if len(row.cells) > 1]
    if dialect.delimiter != "," or dialect.declared or not split:
        return False
    if not all(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", text) for text in split):
        return False
    if expected:
        return expected.width == 1
    if options.decimal == "auto":
        raise UnsettledError(
            f"{source}: {split[0]!r} may be one number or two. Set {flag('decimal', 'comma')} "
            f"for one column, or {flag('decimal', 'point')} for two."
        )
    return options.decimal == "comma"


def _notes(dialect: Dialect, header: Header, columns: Columns, numbers: Numbers) -> Iterator[str]:
    if dialect.encoding != "utf-8-sig":
        yield f"encoded as {dialect.encoding}"
    if header.width > 1:
        yield f"separated by {spelling.DELIMITER_NAMES[dialect.delimiter]}"
    if numbers.mark == ",":
        yield "decimal commas"
    if header.titles:
        yield f"title rows skipped: {header.titles}"
    names = [header.names[at] for at in columns.values] if header.names else []
    yield f"named {listing(names)}" if names else "no header"
    yield "no ids" if columns.id is None else f"ids in {describe(columns.id, header.names)}"
    if left_out := sorted(set(range(header.width)) - {*columns.values, columns.id}):
        yield "left out " + ", ".join(describe(at, header.names) for at in left_out)


def _chunks(
    path: Path,
    dialect: Dialect,
    header: Header,
    columns: Columns,
    numbers: Numbers,
    choose: Choose | None = None,
) -> Iterator[Chunk]:
    if not header.body:
        return
    with contextlib.closing(dialect.rows(path)) as all_rows:
        body = itertools.dropwhile(lambda row: row.line < header.body[0].line, all_rows)
        last = header.body[0]
        while rows := list(itertools.islice(body, rows_per_chunk(header.width))):
            _check_widths(rows, header, dialect, str(path))
            last = rows[-1]
            if choose:
                rows = [rows[at] for at in choose(len(rows), _ids(rows, columns))]
            yield _parse(rows, header, columns, numbers, str(path))
    if columns.id is not None and last.cells[columns.id].strip(": ").casefold() in _SUMMARIES:
        raise InputError(
            f"{path}, row {last.line} ({last.cells[columns.id]!r}) looks like a summary of the "
            "rows above it. Delete it, or give it another id if it is an item."
        )


def _check_widths(rows: list[Row], header: Header, dialect: Dialect, source: str) -> None:
    """Pads short rows, whose empty cells are reported by column if they are needed."""
    for line, cells in rows:
        if len(cells) == header.width:
            continue
        count = len(_trim(cells))
        if count > header.width or (count < header.width and dialect.delimiter == " "):
            hint = "; quote cells that hold a comma" if dialect.delimiter == "," else ""
            raise InputError(
                f"{source}, row {line} has {count} cells, but the table has {header.width} "
                f"columns. Give every row the same cells{hint}."
            )
        cells += [""] * (header.width - len(cells))


def _parse(
    rows: list[Row], header: Header, columns: Columns, numbers: Numbers, source: str
) -> Chunk:
    for (line, cells), at in itertools.product(rows, columns.blank):
        if cells[at].strip():
            raise InputError(
                f"{source}, row {line}, column {at + 1} holds {cells[at][:40]!r}, but the column "
                "is empty in the first rows. Fill the column or empty it."
            )
    flat = [cells[at] for _, cells in rows for at in columns.values]
    values = numbers.parse_all(flat).reshape(len(rows), len(columns.values))
    if not (finite := np.isfinite(values)).all():
        row, column = divmod(int(finite.argmin()), values.shape[1])
        at = columns.values[column]
        where = f"{source}, row {rows[row].line}, {describe(at, header.names)}"
        cell = rows[row].cells[at].strip()
        if is_number(cell) and np.isnan(values[row, column]):
            raise UnsettledError(f"{where}: {numbers.advice(cell)}")
        problem = f"is {cell[:40]!r}, not a finite number" if cell else "is empty"
        raise InputError(f"{where} {problem}. Fill in the value or remove the row.")
    return Chunk(values, _ids(rows, columns), [row.line for row in rows])


def _ids(rows: list[Row], columns: Columns) -> list[str]:
    return [] if columns.id is None else [unprotect(row.cells[columns.id].strip()) for row in rows]
