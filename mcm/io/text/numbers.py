"""What a cell of text holds: a number in one of its spellings, a missing value, or words."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcm.io.options import UnsettledError, flag

_MINUS = "\N{MINUS SIGN}"
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_MISSING = re.compile(r"|-|\.|\?|#?n/?a|<na>|none|null|[-+]?nan|#[a-z/0]+[!?]", re.I)
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.I)
_AMBIGUOUS = re.compile(rf"[-+{_MINUS}]?[1-9]\d{{0,2}}[.,]\d{{3}}")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _spelling(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}([{grouping}{_SPACES}]\d{{3}})+"
    return re.compile(rf"[-+{_MINUS}]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_NUMBER = re.compile("|".join([r"-?\d+\.?\d*", *(x.pattern for x in _SPELLINGS.values())]))
_MARK_NAMES = {".": "point", ",": "comma"}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_integer(cell: str) -> bool:
    return re.fullmatch(r"-?\d{1,30}", cell) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    return not (is_number(cell) or is_missing(cell) or _INFINITE.fullmatch(cell))


class Numbers(NamedTuple):
    """Reads numbers with one decimal `mark`. Unless `grouped`, the other mark alone is refused."""

    mark: str = "."
    grouped: bool = False

    def parse(self, cell: str) -> float:
        """Returns the value of a stripped cell, or NaN if it has none."""
        if not _SPELLINGS[self.mark].fullmatch(cell):
            return math.nan
        if not self.grouped and _AMBIGUOUS.fullmatch(cell) and self.mark not in cell:
            return math.nan
        digits = re.sub(rf"[^-+\deE{self.mark}]", "", cell.replace(_MINUS, "-"))
        return float(digits.replace(",", "."))

    def parse_all(self, cells: list[str]) -> np.ndarray:
        """Like `parse` for every cell, but far faster where they are spelled plainly."""
        joined = "\0".join(cells)
        # float() would read 1_0 as ten, and a point as the decimal mark.
        if "_" not in joined and (self.mark == "." or "." not in joined):
            plain = cells if self.mark == "." else joined.replace(",", ".").split("\0")
            try:
                return np.fromiter(map(float, plain), np.float64, len(cells))
            except ValueError:
                pass
        return np.array([self.parse(cell.strip()) for cell in cells])

    def advice(self, cell: str) -> str:
        """Says what to do about a number that was refused for its decimal mark."""
        return (
            f"{cell!r} does not fit this file's decimal {_MARK_NAMES[self.mark]}. Use one mark "
            f"throughout, or set {flag('decimal', 'point')} or {flag('decimal', 'comma')}."
        )


def choose_numbers(
    columns: Sequence[Sequence[str]], *, delimiter: str, decimal: str, source: str
) -> Numbers:
    """Finds the decimal mark from the cells that only one mark explains, or else from `decimal`."""
    marked = [[c for c in cells if ("." in c or "," in c) and is_number(c)] for cells in columns]
    if clear := [cell for cells in marked for cell in cells if not _AMBIGUOUS.fullmatch(cell)]:
        points = sum(bool(_SPELLINGS["."].fullmatch(cell)) for cell in clear)
        mark, other = ".," if 2 * points >= len(clear) else ",."
        # 1,845 is a thousand in a column of whole numbers, but may be a slip among fractions.
        mixed = [cells for cells in marked if other in "".join(cells)]
        is_whole = mixed and not any(mark in "".join(cells) for cells in mixed)
        is_shown = any(other in cell for cell in clear)
        return Numbers(mark, grouped=bool(is_whole or is_shown or decimal == _MARK_NAMES[mark]))
    # Where commas or spaces part the cells, a point is not used for thousands.
    is_point = delimiter in (",", " ")
    doubtful = [cell for cells in marked for cell in cells if not is_point or "." not in cell]
    for cells, with_marks in zip(columns, marked, strict=True):  # as 2.978 is beside 833
        doubtful += with_marks * any(re.fullmatch(r"-?[1-9]\d{0,2}", cell) for cell in cells)
    if delimiter == "," and any(marked) and not doubtful:
        return Numbers(".", grouped=decimal == "point")  # A comma is meant for the other table.
    if decimal != "auto":
        return Numbers("." if decimal == "point" else ",", grouped=True)
    if doubtful:
        raise UnsettledError(
            f"{source}: {doubtful[0]!r} may have a decimal mark or a thousands separator. "
            f"Name the decimal mark: {flag('decimal', 'point')} or {flag('decimal', 'comma')}."
        )
    return Numbers("," if delimiter == ";" else ".")


def protect(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not is_number(text) else text


def unprotect(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and protect(cell[1:]) == cell else cell
