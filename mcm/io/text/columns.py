"""Decides which columns of a text table hold values, which holds ids, and which are left out."""

import collections
import itertools
import re
from typing import NamedTuple

from mcm.data.flags import UnsettledError, flag
from mcm.data.tables.cells import is_integer, is_number, is_text
from mcm.data.tables.format import TableFormat
from mcm.data.tables.header import Header, is_id_name, is_label_name
from mcm.data.tables.options import TableOptions
from mcm.data.tables.table import listing, match_columns
from mcm.errors import InputError

# A number with a unit, a currency or brackets. A column of these is data in need of cleaning.
_DECORATED = re.compile(
    r"\D{0,4}\d+[.,]\d+(\D{0,8}|[dD][-+]\d+)|[^\w#]{1,3}[\d.,]+\)?|-?\d+( ?%| \D{1,5})"
)
_MIN_COUNTER_ROWS = 12  # Fewer integers are too often in order by chance.


class Columns(NamedTuple):
    """Places in a row. `blank` columns have no name, and nothing in them so far."""

    values: list[int]
    id: int | None
    blank: list[int]


def choose_columns(
    header: Header, *, options: TableOptions, expected: TableFormat | None, source: str
) -> Columns:
    names = header.names
    filled = [
        [row.cells[at] for row in header.body if at < len(row.cells) and row.cells[at]]
        for at in range(header.width)
    ]
    blank = [at for at in range(header.width) if not filled[at] and not (names and names[at])]
    free = sorted(set(range(header.width)) - set(blank))
    # A later file may come without the columns that training ignored.
    if not expected or len(free) > expected.shape[0] + _is_mostly_text(filled[free[0]]):
        free = sorted(set(free) - {_find(name, header) for name in options.ignored})
    if not free:
        return Columns([], None, blank)

    matched: list[int] = []
    if expected and expected.columns and names:
        matched = match_columns(names, expected, source=source)
    elif expected and (len(free),) == expected.shape and not names:
        matched = [] if _is_mostly_text(filled[free[0]]) else free
    spare = sorted(set(free) - set(matched))

    id_place = _find(options.id_column, header)
    if id_place is not None and options.id_column not in names and _has_fractions(filled[id_place]):
        id_place = None  # The number is meant for the other table.
    if id_place is None and options.id_column != "none":
        as_trained = _find(expected.id_column, header) if expected else None
        id_place = as_trained if as_trained in spare else _guess_id(spare, names, filled)
        if id_place is None and spare and spare[0] == free[0] and _is_counter(filled[spare[0]]):
            if matched or (expected and (len(free) - 1,) == expected.shape):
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
    at: int, header: Header, cells: list[str], *, options: TableOptions, source: str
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
