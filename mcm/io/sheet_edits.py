"""Copies a workbook with some cells of one sheet replaced.

It edits the sheet's XML, as saving with openpyxl would lose every formula's result, the last digit
of numbers, and the shapes and extensions that it does not know.
"""

import io
import re
import xml.sax
import zipfile
from pathlib import Path
from typing import IO, NamedTuple
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

import numpy as np

from mcm.errors import InputError
from mcm.io.libraries import optional


class Edits(NamedTuple):
    """Rows count from 1, and places in a row from 0.

    Attributes:
        header, names: The row of names, and its new ones by their places.
        first: The first row of values. A later one that is not among the `lines` loses its own.
        places, lines: The column and the row of each of the `values`.
    """

    header: int
    names: dict[int, str]
    first: int
    places: list[int]
    lines: list[int]
    values: np.ndarray


def has_tables(path: Path, part: str) -> bool:
    """Whether the sheet has a range formatted as a table, which keeps its own copy of the names."""
    with zipfile.ZipFile(path) as book:
        return bool(re.search(rb"<(\w+:)?tablePart ", book.read(part)))


def write_copy(source: Path, part: str, edits: Edits, path: Path) -> None:
    """`part` is the sheet's file within the workbook."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            if name == part:
                edited = io.BytesIO()
                xml.sax.parse(io.BytesIO(old.read(name)), _SheetEditor(edited, edits, source))
                new.writestr(name, edited.getbuffer())
            elif name.endswith(("[Content_Types].xml", "workbook.xml.rels")):
                new.writestr(name, re.sub(rb"<[^<>]*calcChain[^<>]*/>", b"", old.read(name)))
            elif name.endswith("/workbook.xml"):
                new.writestr(name, _recalculating(old.read(name)))
            elif not name.endswith("calcChain.xml"):  # a cache that lists any replaced formulas
                new.writestr(name, old.read(name))


def _recalculating(workbook: bytes) -> bytes:
    """Has Excel calculate the formulas on opening, as their results are those of the old cells."""
    workbook = re.sub(rb'\sfullCalcOnLoad="\w*"', b"", workbook)
    changed, count = re.subn(rb"<(\w+:)?calcPr\b", rb'\g<0> fullCalcOnLoad="1"', workbook)
    if count:
        return changed
    *_, before = re.finditer(rb"</(\w+:)?(sheets|externalReferences|definedNames)>", workbook)
    added = b'<%scalcPr fullCalcOnLoad="1"/>' % (before[1] or b"")
    return workbook[: before.end()] + added + workbook[before.end() :]


class _SheetEditor(XMLGenerator):
    """Passes the XML on, but for the content of the cells that are replaced."""

    def __init__(self, output: IO[bytes], edits: Edits, source: Path) -> None:
        super().__init__(output, "utf-8", short_empty_elements=True)
        self._edits, self._source = edits, source
        self._utils = optional("openpyxl.utils", "Excel files")
        self._rows = {line: at for at, line in enumerate(edits.lines)}
        self._line, self._place = 0, -1
        self._new: dict[int, str | np.floating | None] = {}  # for the cells of the present row
        self._is_replacing = False

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        tag = name.rpartition(":")[2]
        if self._is_replacing:
            self._check_not_shared(attrs.get("ref"))
            return
        if tag == "row":
            self._start_row(int(attrs["r"]) if "r" in attrs else self._line + 1)
        elif tag == "c":
            self._place += 1
            if "r" in attrs:
                self._place = self._utils.coordinate_to_tuple(attrs["r"])[1] - 1
            if self._place in self._new:
                self._replace(name, attrs, self._new[self._place])
                return
        super().startElement(name, attrs)

    def endElement(self, name: str) -> None:
        if name.rpartition(":")[2] == "c":
            self._is_replacing = False
        if not self._is_replacing:
            super().endElement(name)

    def characters(self, content: str) -> None:
        if not self._is_replacing:
            super().characters(content)

    def _start_row(self, line: int) -> None:
        edits, self._line, self._place = self._edits, line, -1
        if line in self._rows:
            self._new = dict(zip(edits.places, edits.values[self._rows[line]], strict=True))
        elif line >= edits.first:
            self._new = dict.fromkeys(edits.places)
        else:
            self._new = dict(edits.names) if line == edits.header else {}

    def _replace(self, name: str, attrs: AttributesImpl, value: str | np.floating | None) -> None:
        """The cell keeps its place and its style."""
        kept = {key: attrs[key] for key in ("r", "s") if key in attrs}
        tags = [] if value is None else ["v"]
        if isinstance(value, str):
            kept["t"], tags = "inlineStr", ["is", "t"]
        elif attrs.get("t") == "b" and value in (0, 1):
            kept["t"] = "b"
        prefix = name.removesuffix("c")
        super().startElement(name, AttributesImpl(kept))
        for tag in tags:
            super().startElement(prefix + tag, AttributesImpl({}))
        if value is not None:
            super().characters(value if isinstance(value, str) else str(value).removesuffix(".0"))
        for tag in reversed(tags):
            super().endElement(prefix + tag)
        self._is_replacing = True

    def _check_not_shared(self, cells: str | None) -> None:
        """Excel stores a formula that fills a range only in its first cell."""
        if cells:
            left, _, right, _ = self._utils.range_boundaries(cells)
            if not set(range(left - 1, right)) <= self._new.keys():
                raise InputError(
                    f"In {self._source}, one formula fills {cells}, of which only some columns "
                    "are mapped. Paste those cells as values, or pass --nokeep_columns."
                )
