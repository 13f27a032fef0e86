"""Which of a table's first rows are titles, which names the columns, and where the data begin."""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io.options import UnsettledError, flag
from mcm.io.text.numbers import is_integer, is_number, is_text, unprotect

_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|id[ _.-].*|unnamed: 0)|.*[a-z](ID|Id)|")
_LABEL_NAME = re.compile(r"#|index|idx|row|no\.?|nr\.?|name|key|sample|subject|patient", re.I)
_ENOUGH_ROWS = 10  # to say that a row is unlike the others


class Row(NamedTuple):
    """`line` counts from 1, as an editor shows it. `stored` are the cells in their own types."""

    line: int
    cells: list[str]
    stored: Sequence[Any] = ()


class Header(NamedTuple):
    """`names` has one entry for each of `width` columns, or none. `body` is the data rows.

    `line` is that of the names, or 0.
    """

    names: list[str]
    width: int
    body: list[Row]
    titles: int
    line: int = 0


def is_id_name(name: str) -> bool:
    """Whether a column of this name holds ids, whatever is in it. An index has an empty name."""
    return _ID_NAME.fullmatch(name) is not None


def is_label_name(name: str) -> bool:
    """Whether a column of this name may hold ids."""
    return is_id_name(name) or _LABEL_NAME.fullmatch(name) is not None


def find_header(
    rows: list[Row], *, delimiter: str, header: str, known: tuple[str, ...], source: str
) -> Header:
    """`rows` hold stripped cells without trailing empty ones; `known` are names to look for."""
    with_numbers = [row.cells for row in rows if any(map(is_number, row.cells))]
    typical = with_numbers[len(with_numbers) // 2 :]
    for at, row in enumerate(rows):
        names = _names(row, delimiter)
        if known and set(known) <= set(names):
            return _with_names(row, rows[at + 1 :], delimiter, titles=at)
        if any(map(is_number, row.cells)):
            break
    if not typical:
        raise InputError(f"{source} has no rows of numbers. Check that it is the right file.")
    width = _usual_width(typical)
    numeric = [at for at in range(width) if _mostly_numbers(typical, at)]

    def is_data(row: Row) -> bool:
        return not _is_comment(row) and all(is_number(_cell(row.cells, at)) for at in numeric)

    def is_names(row: Row) -> bool:
        names = _names(row, delimiter)
        if len(names) == width - 1 and _has_row_names(typical, width):
            names = ["", *names]
        too_long = len(names) > width and (delimiter == " " or _is_comment(row))
        texts = sum(is_text(_cell(names, at)) for at in numeric)
        return len(names) >= width and not too_long and 2 * texts > len(numeric)

    leading = list(itertools.takewhile(lambda row: not is_data(row), rows))
    if named := [at for at, row in enumerate(leading) if is_names(row)]:
        # Below a name for each column, a shorter row is an item that lacks its value.
        if len(named) > 1 and len(rows[named[-1]].cells) < len(rows[named[-2]].cells) == width:
            named.pop()
        at = named[-1]
        _refuse_second_header(rows, named, delimiter=delimiter, width=width, source=source)
        return _with_names(rows[at], rows[at + 1 :], delimiter, titles=at)

    def is_title(row: Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        is_remark = len(filled) == 1 or (delimiter == " " and len(filled) != width)
        return _is_comment(row) or (is_remark and is_text(filled[0]))

    titles = len(list(itertools.takewhile(is_title, leading[:-1] if leading == rows else leading)))
    first, *rest = rows[titles:]
    if header == "auto":
        header = _judge_first_row(first, [row.cells for row in rest], numeric, source)
    if header == "yes":
        return _with_names(first, rest, delimiter, titles=titles)
    return Header([], width, [first, *rest], titles)


def _cell(cells: list[str], at: int) -> str:
    return cells[at] if at < len(cells) else ""


def _is_comment(row: Row) -> bool:
    return row.cells[0] == "#" or row.cells[0].startswith("# ")


def _names(row: Row, delimiter: str) -> list[str]:
    # A sheet pads the text of its numbers, but 400.125 must be the same name as in a text file.
    pairs = zip(row.cells, row.stored or row.cells, strict=False)
    first, *rest = (str(stored) if isinstance(stored, float) else cell for cell, stored in pairs)
    if delimiter == " " and first == "#":  # np.savetxt writes its header as a comment.
        return rest
    return [unprotect(" ".join(name.split())) for name in (re.sub("^# (?!of )", "", first), *rest)]


def _usual_width(rows: list[list[str]]) -> int:
    counts = collections.Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _mostly_numbers(rows: list[list[str]], at: int) -> bool:
    return 2 * sum(is_number(_cell(cells, at)) for cells in rows) > len(rows)


def _has_row_names(rows: list[list[str]], width: int) -> bool:
    """R leaves the name of the first column out of the header, and numbers rows by default."""
    if not _mostly_numbers(rows, 0):
        return width > 1
    firsts = [cells[0] for cells in rows]
    return width > 2 and all(map(is_integer, firsts)) and len(set(firsts)) == len(firsts)


def _with_names(top: Row, body: list[Row], delimiter: str, *, titles: int) -> Header:
    names, cells = _names(top, delimiter), [row.cells for row in body]
    width = _usual_width(cells)
    if len(names) == width - 1 and _has_row_names(cells, width):
        names = ["", *names]
    return Header(names, len(names), body, titles, top.line)


def _refuse_second_header(
    rows: list[Row], named: list[int], *, delimiter: str, width: int, source: str
) -> None:
    if len(named) < 2 or width == 1:
        return
    above, below = rows[named[-2]], rows[named[-1]]
    alike = len(_names(above, delimiter)) == len(_names(below, delimiter))
    if alike and above.line + 1 == below.line and not _is_comment(above):
        raise InputError(
            f"{source}: rows {above.line} and {below.line} both hold text where numbers belong. "
            "Keep one row of column names, and delete the other, such as a row of units."
        )


def _judge_first_row(first: Row, rest: list[list[str]], numeric: list[int], source: str) -> str:
    """Says whether a row that is not plainly text names the columns: yes, no, or an error."""
    corner, *others = first.cells
    if others and rest and is_label_name(corner) and not is_label_name(rest[0][0]):
        # An empty corner may also be a missing value, unless row names follow below it.
        row_names = _has_row_names(rest, len(first.cells)) or _counts(others)
        if corner or row_names:
            return "yes"
    cells = [_cell(first.cells, at) for at in numeric]
    below = [[_cell(row, at) for at in numeric] for row in rest]
    if texts := [at for at in numeric if is_text(_cell(first.cells, at))]:
        cause = f", column {texts[0] + 1} is {first.cells[texts[0]][:40]!r}, not a number"
        fix = f"Correct the cell, or if the row names the columns, set {flag('header', 'yes')}."
        raise UnsettledError(f"{source}, row {first.line}{cause}. {fix}")
    if not below or not all(map(is_number, cells)):
        return "no"
    integers_below = sum(is_integer(cell) for row in below for cell in row)
    if cells[:1] == ["0"] and _counts(cells) and len(cells) > 1 and not integers_below:
        return "yes"  # The names that pandas gives by default.
    counts = _counts(cells) and (len(cells) > 2 or not integers_below)
    if counts or _is_axis(cells, below) or (0 not in numeric and _heads_ids(corner, rest)):
        raise UnsettledError(
            f"{source}, row {first.line} ({', '.join(cells[:3])}, ...) may be names or data. "
            f"Say whether it is a header: {flag('header', 'yes')} or {flag('header', 'no')}."
        )
    return "no"


def _counts(cells: list[str]) -> bool:
    return any(cells == [str(start + at) for at in range(len(cells))] for start in (0, 1))


def _heads_ids(corner: str, rest: list[list[str]]) -> bool:
    """As "gene" does above g1, g2 and g3."""
    has_digit = re.compile(r"\d").search
    return not has_digit(corner) and len(rest) > 1 and all(has_digit(row[0]) for row in rest)


def _is_axis(cells: list[str], below: list[list[str]]) -> bool:
    """Years, doses or wavelengths: numbers in order, and in some way unlike the rows below."""
    rows = [cells, *(row for row in below if all(map(is_number, row)))]
    if len(cells) < 2 or len(rows) <= _ENOUGH_ROWS:
        return False
    try:
        values = np.array([[float(cell.replace(",", ".")) for cell in row] for row in rows])
    except ValueError:  # An axis has no thousands separators, so its first row is data.
        return False
    with np.errstate(all="ignore"):
        steps = np.diff(values)
        low, high = values[1:].min(0), values[1:].max(0)
        is_outside = abs(values[0] - (low + high) / 2) > 1.5 * (high - low)
        is_even = np.ptp(steps, axis=1) < 1e-3 * abs(steps[:, 0])
    is_ordered: Any = (steps > 0).all(1) | (steps < 0).all(1)
    decimals = np.array(
        [[len(re.sub(r"^[^.,]*[.,]?", "", cell)) for cell in row] for row in rows[:20]]
    )
    signs: tuple[Any, ...] = (
        is_even & (len(cells) > 2),
        is_ordered & (len(cells) > 5),
        ((values > 1800) & (values < 2200)).all(1) & (abs(steps) <= 10).all(1),
        (decimals < np.median(decimals, axis=0)).all(1),
    )
    return is_ordered[0] and (is_outside.all() or any(s[0] and s[1:].mean() < 0.05 for s in signs))
