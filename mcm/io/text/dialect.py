"""Finds a text table's encoding and delimiter, and splits it into rows."""

import codecs
import csv
import dataclasses
import itertools
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

from mcm.data.tables.cells import is_number
from mcm.errors import InputError

DELIMITER_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SNIFFED_LINES = 60
_SNIFFED_CHARACTERS = 2000


class Row(NamedTuple):
    """`line` counts from 1, as an editor or a spreadsheet shows it."""

    line: int
    cells: list[str]


@dataclasses.dataclass(frozen=True)
class Dialect:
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
