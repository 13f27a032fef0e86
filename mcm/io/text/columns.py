"""Which columns of a table hold values, which one holds ids, and which are left out.

Ids are a column named like "id" or "PatientID", distinct whole numbers named like "index" or
"sample", distinct text, codes such as 1A that are in order, or an unnamed index. Where they could
as well be data, the user is asked.
"""

import collections
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from mcm.errors import InputError
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Expected, ReadOptions, listing, match_columns
from mcm.io.text.header import Header, is_id_name, is_label_name
from mcm.io.text.numbers import is_integer, is_number, is_text
from mcm.io.text.vectors import Vectors, is_vector

# A number with a unit, a currency or brackets, or a ratio. Such a column is data, and not ids.
_DECORATED = re.compile(
    r"\D{0,4}\d+[.,]\d+(\D{0,8}|[dD][-+]\d+)"
    r"|([^\w#]{1,3}|[A-Z]{0,2}\$ ?|[A-Z]{3} )[\d.,' ]+\)?"
    r"|[-+]?\d[\d.,'\s]*(?<![.,])[^\d._-]\D{0,9}"
    r"|\d+[:/']\d+\W?"
    r"|-?\d+([.,]\d+[ (]| ?±).*|\d+ [a-z/]+[23]|\d+(,\d\d)+,\d{3}(\.\d+)?|[\d.,]+-"
)
_CODE = re.compile(r"\d+[A-Z]|[A-Z]{3} \d+|\d+:\d+")  # 1A, PAT 7 and 09:30, which look decorated
_ABBREVIATED = re.compile(r"no|nr|key", re.I)  # NO is also a gas
_MIN_COUNTER_ROWS = 12  # Fewer integers are too often in order by chance.


class Columns(NamedTuple):
    """Places in a row. `blank` columns have no name, and nothing in them so far."""

    values: list[int]
    id: int | None
    blank: list[int]

    def others(self, width: int) -> list[int]:
        """The places that hold no values, with that of any ids first."""
        rest = sorted(set(range(width)) - {*self.values, *self.blank, self.id})
        return rest if self.id is None else [self.id, *rest]

    def notes(self, names: list[str], width: int) -> Iterator[str]:
        yield f"named {listing([names[at] for at in self.values])}" if names else "no header"
        yield "no ids" if self.id is None else f"ids in {describe(self.id, names)}"
        if left_out := sorted(set(range(width)) - {*self.values, self.id}):
            more = f" and {len(left_out) - 10:,} more" if len(left_out) > 10 else ""
            yield "left out " + ", ".join(describe(at, names) for at in left_out[:10]) + more


def choose_columns(
    header: Header,
    *,
    options: ReadOptions,
    expected: Expected | None,
    source: str,
    vectors: Vectors | None = None,
) -> Columns:
    names = header.names
    filled = [
        [row.cells[at] for row in header.body if at < len(row.cells) and row.cells[at]]
        for at in range(header.width)
    ]
    blank = [at for at in range(header.width) if not filled[at] and not (names and names[at])]
    free = sorted(set(range(header.width)) - set(blank))
    # A later file may come without the columns that training ignored.
    if not (expected and free) or len(free) > expected.width + _is_mostly_text(filled[free[0]]):
        free = sorted(set(free) - {_find(name, header) for name in options.ignored})
    if not free:
        return Columns([], None, blank)

    matched: list[int] = []
    if vectors:
        matched = [vectors.place]
    elif expected and expected.columns and names:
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
        doubts = (
            (at, _doubt(names[at] if names else "", filled[at], at == free[0])) for at in spare
        )
        at, doubt = next((pair for pair in doubts if pair[1]), (0, ""))
        if doubt and id_place is None:
            if matched or (expected and len(free) - 1 == expected.width):
                id_place = at
            elif not expected and len(free) > 1:
                raise UnsettledError(
                    f"{source}, {describe(at, names)} {doubt}, so it may be ids or data. "
                    f"Set {flag('id_column', at + 1)} or {flag('id_column', 'none')}."
                )

    values = matched or [at for at in free if at != id_place]
    if not matched and id_place is not None and values and names and _is_index(names[values[0]]):
        values = values[1:] if values[0] == free[0] else values  # A row index beside real ids.
    for at in sorted(set(values) - set(matched)):
        _check_holds_data(at, header, filled[at], options=options, source=source)
    if names and not vectors:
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
    half = len(cells) // 2 + 1  # Numbers in the first half settle it.
    return any(map(is_text, cells[:half])) and 2 * sum(map(is_text, cells)) > len(cells)


def _has_fractions(cells: list[str]) -> bool:
    return any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in cells)


def _are_distinct_and_whole(cells: list[str]) -> bool:
    return not _has_fractions(cells) and len(set(cells)) == len(cells)


def _steps(cells: list[str]) -> set[int]:
    """Between whole numbers, or a step of 0 if there are others."""
    if not all(map(is_integer, cells)):
        return {0}
    return {int(below) - int(above) for above, below in itertools.pairwise(cells)}


def _are_codes_in_order(cells: list[str]) -> bool:
    """Amounts seldom rise from each row to the next, and those with a unit all end in it."""
    keys = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), cell) for cell in cells]
    is_rising = len(cells) >= _MIN_COUNTER_ROWS and keys == sorted(set(keys))
    return is_rising and all(map(_CODE.fullmatch, cells)) and len({x[-1] for x in cells}) > 1


def _doubt(name: str, cells: list[str], is_first: bool) -> str:
    """Why a column of numbers could be either ids or data, if it could."""
    if is_first and len(cells) >= _MIN_COUNTER_ROWS and min(_steps(cells)) > 0:
        return "counts upwards"
    if name.casefold() == "id":
        return "holds fractions"
    if _ABBREVIATED.fullmatch(name) and _are_distinct_and_whole(cells):
        return "holds distinct whole numbers"
    return ""


def _guess_id(spare: list[int], names: list[str], filled: list[list[str]]) -> int | None:
    def name_says_so(at: int) -> bool:
        cells = filled[at]
        if not names or _is_index(names[at]) or not is_label_name(names[at]):
            return False
        if _is_mostly_text(cells):
            return True
        if _ABBREVIATED.fullmatch(names[at]):
            return _steps(cells) <= {1}
        return (
            not _has_fractions(cells) if is_id_name(names[at]) else _are_distinct_and_whole(cells)
        )

    def is_distinct_text(at: int) -> bool:
        cells = filled[at]
        if not _is_mostly_text(cells) or is_vector(cells[0]):
            return False
        decorated = 2 * sum(bool(_DECORATED.fullmatch(cell)) for cell in cells) > len(cells)
        is_data = decorated and not _are_codes_in_order(cells)
        return 2 * len(set(cells)) > len(cells) and not is_data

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
        line, row, _ = next(row for row in header.body if is_text("".join(row.cells[at : at + 1])))
        as_ids = f", or if it holds ids, set {flag('id_column', at + 1)}"
        raise UnsettledError(
            f"{source}, row {line}, {describe(at, names)} is {row[at][:40]!r}, in a text column. "
            f"Make it plain numbers, or leave it out with {leave_out}"
            f"{as_ids if len(set(cells)) == len(cells) else ''}."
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
