"""What a text table's first rows show: its titles and header, and what each column holds."""

import collections
import itertools
import re
from typing import NamedTuple

from mcm.errors import InputError
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Expected, ReadOptions, listing, match_columns
from mcm.io.text.spelling import Row, is_integer, is_number, is_text, unprotect

_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|id[ _.-].*|unnamed: 0)|.*[a-z](ID|Id)|")
_LABEL_NAME = re.compile(r"#|index|idx|row|no\.?|nr\.?|name|key|sample|subject|patient", re.I)
# A number with a unit, a currency or brackets. A column of these is data in need of cleaning.
_DECORATED = re.compile(
    r"\D{0,4}\d+[.,]\d+(\D{0,8}|[dD][-+]\d+)|[^\w#]{1,3}[\d.,]+\)?|-?\d+( ?%| \D{1,5})"
)
_MIN_COUNTER_ROWS = 12  # Fewer integers are too often in order by chance.


class Header(NamedTuple):
    """`names` has one entry for each of `width` columns, or none. `body` is the data rows."""

    names: list[str]
    width: int
    body: list[Row]
    titles: int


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
            return _with_names(names, rows[at + 1 :], titles=at)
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
        at = named[-1]
        _refuse_second_header(rows, named, delimiter=delimiter, width=width, source=source)
        return _with_names(_names(rows[at], delimiter), rows[at + 1 :], titles=at)

    def is_title(row: Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        is_remark = len(filled) == 1 or (delimiter == " " and len(filled) != width)
        return _is_comment(row) or (is_remark and is_text(filled[0]))

    titles = len(list(itertools.takewhile(is_title, leading[:-1] if leading == rows else leading)))
    first, *rest = rows[titles:]
    if header == "auto":
        header = _judge_first_row(first, [row.cells for row in rest], numeric, source)
    if header == "yes":
        return _with_names(_names(first, delimiter), rest, titles=titles)
    return Header([], width, [first, *rest], titles)


def _cell(cells: list[str], at: int) -> str:
    return cells[at] if at < len(cells) else ""


def _is_comment(row: Row) -> bool:
    return row.cells[0] == "#" or row.cells[0].startswith("# ")


def _names(row: Row, delimiter: str) -> list[str]:
    first, *rest = row.cells
    if delimiter == " " and first == "#":  # np.savetxt writes its header as a comment.
        return rest
    return [unprotect(" ".join(name.split())) for name in (first.removeprefix("# "), *rest)]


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


def _with_names(names: list[str], body: list[Row], *, titles: int) -> Header:
    cells = [row.cells for row in body]
    width = _usual_width(cells)
    if len(names) == width - 1 and _has_row_names(cells, width):
        names = ["", *names]
    return Header(names, len(names), body, titles)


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
    if (_counts(cells) and (len(cells) > 2 or not integers_below)) or _is_axis(cells, below):
        raise UnsettledError(
            f"{source}, row {first.line} ({', '.join(cells[:3])}, ...) may be names or data. "
            f"Say whether it is a header: {flag('header', 'yes')} or {flag('header', 'no')}."
        )
    return "no"


def _counts(cells: list[str]) -> bool:
    return any(cells == [str(start + at) for at in range(len(cells))] for start in (0, 1))


def _is_axis(cells: list[str], below: list[list[str]]) -> bool:
    """Years or wavelengths: numbers in order, each spelled or sized unlike its column."""
    try:
        axis, *values = ([float(c.replace(",", ".")) for c in row] for row in (cells, *below))
    except ValueError:
        return False
    if len(axis) < 2 or len(values) < 10 or sorted(set(axis)) not in (axis, axis[::-1]):
        return False
    if all(map(is_integer, cells)) and not any(is_integer(c) for row in below for c in row):
        return True
    spans = [(min(column), max(column)) for column in zip(*values, strict=True)]
    return all(
        not 2 * low - high <= value <= 2 * high - low
        for value, (low, high) in zip(axis, spans, strict=True)
    )


class Columns(NamedTuple):
    """Places in a row. `blank` columns have no name, and nothing in them so far."""

    values: list[int]
    id: int | None
    blank: list[int]


def choose_columns(
    header: Header, *, options: ReadOptions, expected: Expected | None, source: str
) -> Columns:
    names = header.names
    filled = [
        [row.cells[at] for row in header.body if at < len(row.cells) and row.cells[at]]
        for at in range(header.width)
    ]
    blank = [at for at in range(header.width) if not filled[at] and not (names and names[at])]
    free = sorted(set(range(header.width)) - set(blank))
    # A later file may come without the columns that training ignored.
    if not expected or len(free) > expected.width + _is_mostly_text(filled[free[0]]):
        free = sorted(set(free) - {_find(name, header) for name in options.ignored})
    if not free:
        return Columns([], None, blank)

    matched: list[int] = []
    if expected and expected.columns and names:
        matched = match_columns(names, expected, source=source)
    elif expected and len(free) == expected.width and not names:
        matched = [] if _is_mostly_text(filled[free[0]]) else free
    spare = sorted(set(free) - set(matched))

    id_place = _find(options.id_column, header)
    if id_place is not None and options.id_column not in names and _has_fractions(filled[id_place]):
        id_place = None  # The number is meant for the other table.
    if id_place is None and options.id_column != "none":
        as_trained = _find(expected.id_column, header) if expected else None
        id_place = as_trained if as_trained in spare else _guess_id(spare, names, filled)
        if id_place is None and spare and spare[0] == free[0] and _is_counter(filled[spare[0]]):
            if matched or (expected and len(free) - 1 == expected.width):
                id_place = spare[0]
            elif not expected and len(free) > 1:
                raise UnsettledError(
                    f"{source}, {describe(spare[0], names)} counts upwards, so it may be ids or "
                    f"data. Set {flag('id_column', spare[0] + 1)} or {flag('id_column', 'none')}."
                )

    values = matched or [at for at in free if at != id_place]
    if not matched and id_place is not None and values and names and _is_index(names[values[0]]):
        values = values[1:] if values[0] == free[0] else values  # A row index beside real ids.
    for at in sorted(set(values) - set(matched)):
        _check_holds_data(at, header, filled[at], options=options, source=source)
    if names:
        _check_names(values, names, source)
    return Columns(values, id_place, blank)


def describe(at: int, names: list[str]) -> str:
    return f"column {at + 1}" + (f" ({names[at][:40]!r})" if names and names[at] else "")


def _find(wanted: str, header: Header) -> int | None:
    if wanted in ("auto", "none", ""):
        return None
    if wanted in header.names:
        return header.names.index(wanted)
    return int(wanted) - 1 if is_integer(wanted) and 1 <= int(wanted) <= header.width else None


def _is_index(name: str) -> bool:
    return name in ("", "Unnamed: 0")


def _is_mostly_text(cells: list[str]) -> bool:
    return 2 * sum(map(is_text, cells)) > len(cells)


def _has_fractions(cells: list[str]) -> bool:
    return any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in cells)


def _is_counter(cells: list[str]) -> bool:
    return (
        len(cells) >= _MIN_COUNTER_ROWS
        and all(map(is_integer, cells))
        and all(int(above) < int(below) for above, below in itertools.pairwise(cells))
    )


def _guess_id(spare: list[int], names: list[str], filled: list[list[str]]) -> int | None:
    def name_says_so(at: int) -> bool:
        cells = filled[at]
        if not names or _is_index(names[at]) or not is_label_name(names[at]):
            return False
        whole = not _has_fractions(cells)
        if is_id_name(names[at]):
            return whole or _is_mostly_text(cells) or names[at].casefold() == "id"
        return _is_mostly_text(cells) or (whole and len(set(cells)) == len(cells))

    def is_distinct_text(at: int) -> bool:
        cells = filled[at]
        decorated = 2 * sum(bool(_DECORATED.fullmatch(cell)) for cell in cells) > len(cells)
        return _is_mostly_text(cells) and 2 * len(set(cells)) > len(cells) and not decorated

    def is_index(at: int) -> bool:
        return bool(names) and at == spare[0] and _is_index(names[at])

    tests = (name_says_so, is_distinct_text, is_index)
    return next((at for test in tests for at in spare if test(at)), None)


def _check_holds_data(
    at: int, header: Header, cells: list[str], *, options: ReadOptions, source: str
) -> None:
    names = header.names
    leave_out = flag("ignore_columns", names[at] if names and names[at].isidentifier() else at + 1)
    if _is_mostly_text(cells):
        line, row = next(row for row in header.body if is_text("".join(row.cells[at : at + 1])))
        raise UnsettledError(
            f"{source}, row {line}, {describe(at, names)} is {row[at][:40]!r}, in a text column. "
            f"Make it plain numbers, or leave it out with {leave_out}."
        )
    further_ids = names and names[at] and is_id_name(names[at]) and all(map(is_integer, cells))
    if further_ids and options.id_column == "auto":
        raise UnsettledError(
            f"{source}, {describe(at, names)} looks like a second id column. "
            f"Rename it if it is data, or leave it out with {leave_out}."
        )


def _check_names(values: list[int], names: list[str], source: str) -> None:
    if unnamed := [at for at in values if not names[at]]:
        raise UnsettledError(
            f"{source}, column {unnamed[0] + 1} has no name in the header. "
            f"Name it, or leave it out with {flag('ignore_columns', unnamed[0] + 1)}."
        )
    counts = collections.Counter(names)
    if repeated := sorted({names[at] for at in values if counts[names[at]] > 1}):
        raise InputError(
            f"{source} has several columns named {listing(repeated)}. Give each its own name."
        )
