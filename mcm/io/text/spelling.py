"""How a text table is spelled: its encoding, its delimiter, and the numbers in its cells."""

import codecs
import csv
import itertools
import math
import re
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io.options import UnsettledError, flag

_MINUS = "\N{MINUS SIGN}"
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_MISSING = re.compile(r"|-|\?|#?n/?a|none|null|[-+]?(nan|inf|infinity)|#[a-z/0]+[!?]", re.I)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
DELIMITER_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SNIFFED_LINES = 60
_SNIFFED_CHARACTERS = 2000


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


class Numbers(NamedTuple):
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


class Row(NamedTuple):
    """`line` counts from 1, as an editor or a spreadsheet shows it."""

    line: int
    cells: list[str]


class Dialect(NamedTuple):
    encoding: str
    delimiter: str
    declared: bool = False  # By a first line such as "sep=;".

    def rows(self, path: Path) -> Generator[Row, None, None]:
        """Yields the rows that are not empty."""
        line = int(self.declared)
        with path.open(encoding=self.encoding, errors="replace", newline="") as file:
            lines: Iterator[str] = itertools.islice(file, line, None)
            if self.delimiter == " ":
                lines = (text.strip().replace("\t", " ") for text in lines)
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
                        yield Row(line + 1, cells)
                    line = reader.line_num + self.declared
            except csv.Error as error:
                raise InputError(
                    f"{path}, row {line + 1} cannot be split into cells ({error}). "
                    "Check that each opening quote is closed at the end of its cell."
                ) from None


def sniff_dialect(path: Path) -> Dialect:
    encoding = _sniff_encoding(path)
    with path.open(encoding=encoding, errors="replace") as file:
        if declared := re.match(r'"?sep=([\t;|, ])', file.readline(), re.IGNORECASE):
            return Dialect(encoding, declared[1], declared=True)
        file.seek(0)
        filled = (line[:_SNIFFED_CHARACTERS] for line in file if line.strip(",;| \t\n"))
        lines = list(itertools.islice(filled, _SNIFFED_LINES))
    return Dialect(encoding, _sniff_delimiter(lines[len(lines) // 2 :]))


def _sniff_encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4096)
        if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            return "utf-32"
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if b"\0" in start or start.startswith((b"PK\3\4", b"\x1f\x8b")):
            for encoding, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
                if high_bytes.count(0) > 0.9 * len(high_bytes) and b"\0\0\0" not in start:
                    return encoding
            raise InputError(
                f"{path} is not text. Unpack it, or export it from its program as CSV."
            )
        # The whole file decides, because the first accent may come in the last id.
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            decoder.decode(start)
            while block := file.read(2**20):
                decoder.decode(block)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            if not start.startswith(codecs.BOM_UTF8):
                return "cp1252"
    return "utf-8-sig"


def _sniff_delimiter(lines: list[str]) -> str:
    def numeric_share(delimiter: str) -> float:
        cells: list[str] = []
        split = 0
        for line in lines:
            text = " ".join(line.split()) if delimiter == " " else line
            row = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            split += len(row) > 1
            cells += [cell.strip() for cell in row if cell.strip()]
        return sum(map(is_number, cells)) / max(1, len(cells)) if 2 * split > len(lines) else 0

    # These three rarely occur inside cells. Commas and spaces do, so they have to compete.
    for delimiter in "\t;|":
        if numeric_share(delimiter) > 0:
            return delimiter
    return " " if numeric_share(" ") > numeric_share(",") else ","
