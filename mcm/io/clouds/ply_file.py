"""The PLY container, read and written without changing any value, name, type or comment.

A body is taken as one array of *units*: the bytes of a binary file, or the words of a text file.
Mesh libraries do not serve here, as they round numbers and drop the elements they do not know.
"""

import dataclasses
import re
from typing import Literal

import numpy as np

_Order = Literal["=", "<", ">"]
_ORDERS: dict[str, _Order] = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_C_TYPES = {"char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16"}
_C_TYPES |= {"int": "int32", "uint": "uint32", "float": "float32", "double": "float64"}


@dataclasses.dataclass
class Property:
    """One column of an element.

    Attributes:
        line: The number of the header's line that declares it.
        length_type: Set if each record holds a list of values, and not just one.
        values: Those of all records, end to end. A text file's stay words, as `bytes`.
        lengths: How many values each record holds.
    """

    name: str
    line: int
    type: np.dtype
    length_type: np.dtype | None = None
    values: np.ndarray = dataclasses.field(init=False)
    lengths: np.ndarray = dataclasses.field(init=False)


@dataclasses.dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class PlyFile:
    """`header` holds the lines with their endings, and `tail` any white space after binary data."""

    header: list[bytes]
    order: _Order
    elements: list[Element]
    tail: bytes = b""

    @property
    def is_text(self) -> bool:
        return self.order == "="

    def size(self, dtype: np.dtype) -> int:
        """The units that one value takes."""
        return 1 if self.is_text else dtype.itemsize

    def make_double(self, column: Property) -> None:
        column.type = np.dtype(np.float64).newbyteorder(self.order)
        declared = self.header[column.line]
        self.header[column.line] = re.sub(rb"(property\s+)\w+", rb"\1double", declared, count=1)


def parse(content: bytes) -> PlyFile:
    """Raises a `ValueError` that says what is wrong."""
    end = re.search(rb"^end_header[ \t\r]*\n", content, re.MULTILINE)
    if not end or content[:3].lower() != b"ply":
        raise ValueError("it has no header from ply to end_header")
    ply, body = _parse_header(content[: end.end()]), content[end.end() :]
    units = np.array(body.split(), object) if ply.is_text else np.frombuffer(body, np.uint8)
    words_in_lines = [len(line.split()) for line in body.splitlines()] if ply.is_text else []
    line_bounds = np.unique(np.cumsum([0, *words_in_lines]))  # without blank lines
    start = 0
    for element in ply.elements:
        if element.count > len(units):
            raise ValueError("it is shorter than its header says")
        if ply.is_text:
            bounds = line_bounds[line_bounds >= start][: element.count + 1]
        else:
            bounds = _record_bounds(ply, element, body, start)
        if len(bounds) <= element.count or bounds[-1] > len(units):
            raise ValueError("it is shorter than its header says")
        _read_element(ply, element, units, bounds)
        start = int(bounds[-1])
    ply.tail = b"" if ply.is_text else body[start:]
    if start < len(units) and (ply.is_text or ply.tail.strip()):
        raise ValueError("it is longer than its header says")
    return ply


def as_bytes(ply: PlyFile) -> bytes:
    body = [_write_element(ply, element) for element in ply.elements]
    return b"".join([*ply.header, *body, ply.tail])


def _parse_header(header: bytes) -> PlyFile:
    lines, elements = header.splitlines(keepends=True), list[Element]()
    order: _Order | None = None
    for number, line in enumerate(lines):
        match line.decode("latin-1").split():
            case ["format", name, _] if name.lower() in _ORDERS:
                order = _ORDERS[name.lower()]
            case ["element", name, count] if order and count.isdecimal():
                elements.append(Element(name, int(count)))
            case ["property", "list", length, kind, name] if order and elements:
                column = Property(name, number, _type(kind, order), _type(length, order))
                elements[-1].properties.append(column)
            case ["property", kind, name] if order and elements:
                elements[-1].properties.append(Property(name, number, _type(kind, order)))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"line {number + 1} of its header is not valid")
    # The Point Cloud Library declares faces that have no properties, and so no data.
    return PlyFile(lines, order or "=", [each for each in elements if each.properties])


def _type(name: str, order: _Order) -> np.dtype:
    sized = _C_TYPES.get(name, name)
    if not re.fullmatch(r"u?int(8|16|32|64)|float(16|32|64)", sized):
        raise ValueError(f"it has the unknown type {name!r}")
    return np.dtype(sized).newbyteorder(order)


def _record_bounds(ply: PlyFile, element: Element, body: bytes, start: int) -> np.ndarray:
    """Where each record of a binary element begins, and where the last one ends."""
    if all(column.length_type is None for column in element.properties):
        size = sum(column.type.itemsize for column in element.properties)
        return start + size * np.arange(element.count + 1)
    order: Literal["big", "little"] = "big" if ply.order == ">" else "little"
    layout = [
        (0 if column.length_type is None else column.length_type.itemsize, column.type.itemsize)
        for column in element.properties
    ]
    bounds, at = [start], start
    for _ in range(element.count):
        for length_size, size in layout:
            count = int.from_bytes(body[at : at + length_size], order) if length_size else 1
            at += length_size + count * size
        bounds.append(at)
    return np.array(bounds)


def _read_element(ply: PlyFile, element: Element, units: np.ndarray, bounds: np.ndarray) -> None:
    at, ends = bounds[:-1].copy(), bounds[1:]
    mismatch = ValueError(f"a line of its {element.name} data does not match the header")

    def take(dtype: np.dtype, counts: np.ndarray) -> np.ndarray:
        """The next `counts` values of each record."""
        widths = counts * ply.size(dtype)
        if ((widths < 0) | (widths > ends - at)).any():
            raise mismatch
        found = units[places(at, widths)]
        at[:] += widths
        return found if ply.is_text else found.view(dtype)

    ones = np.ones(element.count, np.int64)
    for column in element.properties:
        column.lengths = ones
        if column.length_type is not None:
            column.lengths = take(column.length_type, ones).astype(np.int64)
        column.values = take(column.type, column.lengths)
    if (at != ends).any():
        raise mismatch


def _write_element(ply: PlyFile, element: Element) -> bytes:
    fields = []  # each one's units, and how many of them belong to each record
    for column in element.properties:
        if column.length_type is not None:
            lengths = column.lengths.astype("S" if ply.is_text else column.length_type)
            fields.append((lengths, np.full(element.count, ply.size(column.length_type))))
        fields.append((column.values, column.lengths * ply.size(column.type)))
    sizes = np.sum([widths for _, widths in fields], axis=0)
    ends = np.cumsum(sizes)
    units, at = np.empty(sizes.sum(), object if ply.is_text else np.uint8), ends - sizes
    for values, widths in fields:
        units[places(at, widths)] = values if ply.is_text else values.view(np.uint8)
        at += widths
    if not ply.is_text:
        return units.tobytes()
    newline = b"\r\n" if ply.header[0].endswith(b"\r\n") else b"\n"
    words = units.tolist()
    lines = (words[end - size : end] for size, end in zip(sizes, ends, strict=True))
    return b"".join(b" ".join(line) + newline for line in lines)


def places(starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The ranges from each start, of each width, end to end."""
    before = np.cumsum(widths) - widths
    return np.repeat(starts - before, widths) + np.arange(widths.sum())
