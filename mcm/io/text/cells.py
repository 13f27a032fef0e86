"""How numbers and text are spelled in the cells of a text table."""

import dataclasses
import math
import re
from collections.abc import Iterable

import numpy as np

from mcm.data.flags import UnsettledError, flag

_MINUS = "\N{MINUS SIGN}"
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_MISSING = re.compile(r"|-|\?|#?n/?a|none|null|[-+]?(nan|inf|infinity)|#[a-z/0]+[!?]", re.I)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _spelling(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}([{grouping}{_SPACES}]\d{{3}})+"
    return re.compile(rf"[-+{_MINUS}]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_MARK_NAMES = {".": "point", ",": "comma"}


def is_number(cell: str) -> bool:
    return any(spelling.fullmatch(cell) for spelling in _SPELLINGS.values())


def is_integer(cell: str) -> bool:
    return re.fullmatch(r"-?\d{1,30}", cell) is not None


def is_text(cell: str) -> bool:
    """Whether the cell is neither a number nor a usual way to say that one is missing."""
    return not is_number(cell) and not _MISSING.fullmatch(cell)


@dataclasses.dataclass(frozen=True)
class Numbers:
    """Reads numbers with one decimal `mark`. Unless `grouped`, the other mark alone is refused."""

    mark: str = "."
    grouped: bool = False

    def parse(self, cell: str) -> float:
        """Returns the value of a stripped cell, or NaN if it has none."""
        if not _SPELLINGS[self.mark].fullmatch(cell):
            return math.nan
        if not self.grouped and _is_ambiguous(cell) and self.mark not in cell:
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


def choose_numbers(cells: Iterable[str], *, delimiter: str, decimal: str, source: str) -> Numbers:
    """Finds the decimal mark from the cells that only one mark explains, or else from `decimal`."""
    marked = [cell for cell in cells if ("." in cell or "," in cell) and is_number(cell)]
    clear = [cell for cell in marked if not _is_ambiguous(cell)]
    points = sum(bool(_SPELLINGS["."].fullmatch(cell)) for cell in clear)
    usual = "," if delimiter == ";" else "."
    if clear:
        mark = "." if 2 * points >= len(clear) else ","
        both_marks = any("." in cell and "," in cell for cell in clear)
        return Numbers(mark, grouped=both_marks or decimal == _MARK_NAMES[mark])
    unusual = [cell for cell in marked if usual not in cell]
    if delimiter == "," and marked and not unusual:
        return Numbers(".", grouped=decimal == "point")  # A comma is meant for the other table.
    if decimal != "auto":
        return Numbers("." if decimal == "point" else ",", grouped=True)
    if unusual:
        raise UnsettledError(
            f"{source}: {unusual[0]!r} may have a decimal mark or a thousands separator. "
            f"Name the decimal mark: {flag('decimal', 'point')} or {flag('decimal', 'comma')}."
        )
    return Numbers(usual)


def _is_ambiguous(cell: str) -> bool:
    return re.fullmatch(rf"[-+{_MINUS}]?[1-9]\d{{0,2}}[.,]\d{{3}}", cell) is not None


def protect(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not is_number(text) else text


def unprotect(cell: str) -> str:
    return cell[1:] if protect(cell[1:]) == cell else cell
