"""Clouds as text, with a line for each point. Mapping rewrites only the cells that it changes."""

import codecs
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io.clouds import normals
from mcm.io.clouds.cloud import AXES, Cloud, as_cells, check_nothing_lost, single

_BLANKS, _COMMAS = re.compile(rb"(\s+)"), re.compile(rb"(\s*,\s*)")


class _XyzFile(NamedTuple):
    """The file's bytes, as comments and labels may be in any encoding.

    Attributes:
        mark: The byte order mark, if it begins with one.
        rows: The numbers of the lines that hold points.
        cells: Their cells, as `bytes`. The first `columns` are coordinates.
        triples: The places of each normal's three columns.
    """

    mark: bytes
    lines: list[bytes]
    rows: list[int]
    separator: re.Pattern[bytes]
    cells: np.ndarray
    columns: int
    triples: list[list[int]]


def read_xyz(path: Path, *, columns: int = 3, key: str = "") -> Cloud:
    """The first `columns` are coordinates. A comment above the points may name all the columns."""
    content = path.read_bytes()
    mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    lines = content.removeprefix(mark).splitlines(keepends=True)
    data = [_data(line) for line in lines]
    rows = [number for number, text in enumerate(data) if text]
    # One separator alone, so that decimal commas and empty cells cannot pass for columns.
    comma = b"," if rows and b"," in data[rows[0]] else None
    try:
        table = [data[number].split(comma) for number in rows]
        for number, row in zip(rows, table, strict=True):
            if len(row) != len(table[0]):
                raise ValueError(f"line {number + 1} has {len(row)} cells, not {len(table[0])}")
        cells = np.array(table, object) if rows else np.empty((0, columns), object)
        points = cells[:, :columns].astype(np.float64)
        names = _names(lines[: rows[0]] if rows else [], cells.shape[1], path)
        found = _find_normals(cells, names) if columns == 3 else normals.Found()
        vectors = [cells[:, places].astype(np.float64) for places in found.triples]
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{path} is not a table of points ({error}). Give each point a line of numbers with "
            "decimal points, and begin any other line with #."
        ) from None

    separator = _COMMAS if comma else _BLANKS
    remarks = (
        line.strip()[len(text) :].lstrip(b", \t") for line, text in zip(lines, data, strict=True)
    )
    has_more = cells.shape[1] > columns + 3 * min(len(vectors), 1)
    return Cloud(
        points,
        np.concatenate([np.empty((0, 3)), *vectors]),
        np.tile(np.arange(len(points)), len(vectors)),
        doubt=_doubt(path, found.doubtful[0]) if found.doubtful else "",
        comments=[remark.lstrip(b"#/ ") for remark in remarks if remark],
        untransferable=["further columns"] if has_more else [],
        original=_XyzFile(mark, lines, rows, separator, cells, columns, list(found.triples)),
    )


def write_xyz(content: object, path: Path) -> int:
    cloud = single(content, path)
    if isinstance(cloud.original, _XyzFile):
        path.write_bytes(_rewritten(cloud, cloud.original))
    else:
        check_nothing_lost(cloud.untransferable, path)
        path.write_bytes(_converted(cloud))
    return 1


def _data(line: bytes) -> bytes:
    """Without its comment, and without a separator at its end."""
    return line.partition(b"#")[0].partition(b"//")[0].strip().rstrip(b", \t")


def _names(comments: list[bytes], count: int, path: Path) -> list[str]:
    """Those of a comment such as `//X,Y,Z,R,G,B`, or none."""
    for line in reversed(comments):
        names = line.decode("latin-1").lower().lstrip("#/ \t").replace(",", " ").split()
        if len(names) == count and set(names) >= set(AXES):
            if set(names[:3]) != set(AXES):
                raise InputError(f"{path} has other columns before x, y and z. Put those first.")
            return names
    return []


def _find_normals(cells: np.ndarray, names: list[str]) -> normals.Found:
    if not names:
        return normals.by_length(cells.shape[1], lambda at: cells[:, at])
    found = normals.by_name(names, lambda at: cells[:, at])
    order = [AXES.index(name) for name in names[:3]]  # surveys may give y before x
    return found._replace(triples=[[places[axis] for axis in order] for places in found.triples])


def _doubt(path: Path, start: int) -> str:
    return (
        f"{path}: columns {start + 1} to {start + 3} may or may not be normals, which must be "
        "turned. Name every column in a first line, as in `# x y z nx ny nz` or `# x y z r g b`."
    )


def _rewritten(cloud: Cloud, file: _XyzFile) -> bytes:
    coordinates = as_cells(cloud.points, file.cells[:, : file.columns]).tolist()
    places = [at for triple in file.triples for at in triple]
    by_point = cloud.normals.reshape(len(file.triples), len(file.rows), 3).swapaxes(0, 1)
    turned = as_cells(by_point.reshape(len(file.rows), len(places)), file.cells[:, places]).tolist()
    lines = file.lines.copy()
    for number, point, normal in zip(file.rows, coordinates, turned, strict=True):
        indent, data, rest = lines[number].partition(_data(lines[number]))
        parts = file.separator.split(data)  # cells, with the separators between them
        for at, cell in zip(places, normal, strict=True):
            parts[2 * at] = cell.strip()
        gap = parts[1] if len(parts) > 1 else b" "
        if len(point) == file.columns:
            parts[: 2 * len(point) : 2] = [cell.strip() for cell in point]
        else:
            parts[: 2 * file.columns - 1] = [gap.join(point)]
        lines[number] = b"".join([indent, *parts, rest])
    return b"".join([file.mark, *lines])


def _converted(cloud: Cloud) -> bytes:
    """A cloud from another format, with a comment that names any further columns."""
    names, table = [*AXES], [as_cells(cloud.points)]
    if len(cloud.normals):
        names += normals.NAMES
        table.append(as_cells(cloud.normals))
    for name, values in cloud.columns:
        names.append(name)
        table.append(values.astype("S").astype(object))  # with every digit
    comments = [*cloud.comments, " ".join(names).encode("latin-1")] if table[1:] else cloud.comments
    lines = [b"# " + text for text in comments]
    lines += [b" ".join(row) for row in np.column_stack(table).tolist()]
    return b"".join(line + b"\n" for line in lines)
