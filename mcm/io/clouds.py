"""Files that hold one point cloud each. A mapped cloud keeps all else that its file held."""

import io
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io import numpy_files

_IN_ARRAYS = numpy_files.Wanted((2,), "points", "n x D")
_AXES, _NORMALS = ("x", "y", "z"), ("nx", "ny", "nz")
_COMMENTS = ("#", "//")
_ROUNDING = 1e-5  # of a cloud's extent: the most that a file's own type may lose


class Ply(NamedTuple):
    """A PLY file's bytes, and its elements as trimesh reads them."""

    header: bytes
    body: bytes
    elements: dict[str, Any]

    @property
    def is_text(self) -> bool:
        return isinstance(self.elements["vertex"]["data"], dict)

    @property
    def before_vertices(self) -> list[Any]:
        return list(self.elements.values())[: list(self.elements).index("vertex")]


class Cloud(NamedTuple):
    """n x D points, their n x 3 normals if any, and the rest of an .xyz or a .ply file."""

    points: np.ndarray
    normals: np.ndarray | None = None
    other_columns: np.ndarray | None = None
    ply: Ply | None = None


def read_numpy(path: Path, *, columns: int = 3, key: str = "") -> Cloud:
    """All of an array's columns are coordinates."""
    return Cloud(np.array(numpy_files.load(path, _IN_ARRAYS, key=key)))


def read_xyz(path: Path, *, columns: int = 3, key: str = "") -> Cloud:
    """The first `columns` are coordinates. Three more are normals if they have unit length."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of an empty file
            lines = [line.rstrip(", \t") for line in path.read_text("utf-8-sig").splitlines()]
            rows = (re.split("|".join(_COMMENTS), line)[0].strip() for line in lines)
            # One separator alone, so that decimal commas and empty cells cannot pass for columns.
            delimiter = "," if "," in next(filter(None, rows), "") else None
            table = np.loadtxt(lines, comments=_COMMENTS, delimiter=delimiter, ndmin=2)
    except ValueError as error:
        raise InputError(
            f"{path} is not a table of points ({str(error).split(';')[0].rstrip('.')}). Give each "
            "point a line of numbers with decimal points, and begin any other line with #."
        ) from None
    points, rest = np.hsplit(table if table.size else np.empty((0, columns)), [columns])
    lengths = np.linalg.norm(rest[:, :3], axis=1)
    if columns == 3 and rest.shape[1] >= 3 and np.allclose(lengths, 1, atol=0.01):
        return Cloud(points, rest[:, :3], rest[:, 3:])
    return Cloud(points, other_columns=rest)


def read_ply(path: Path, *, columns: int = 3, key: str = "") -> Cloud:
    """The vertices of a text or binary file."""
    content = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):  # of casts in elements that stay as bytes
            ply = _parsed_ply(content)
            vertex = ply.elements["vertex"]

            def table(names: Iterable[str]) -> np.ndarray:
                return np.column_stack([vertex["data"][name] for name in names]).astype(np.float64)

            normals = table(_NORMALS) if vertex["properties"].keys() >= set(_NORMALS) else None
            return Cloud(table(_AXES), normals, ply=ply)
    except MemoryError:
        raise
    except Exception:  # trimesh reports damage with many types of exception.
        raise InputError(
            f"{path} is not a whole PLY file of vertices with x, y and z, or is binary and mixes "
            "triangles with other faces. Export it again, as points or triangles."
        ) from None


def _parsed_ply(content: bytes) -> Ply:
    from trimesh.exchange import ply  # slow to import

    start, end, body = re.split(rb"(end_header.*\n)", content, maxsplit=1)
    if not re.search(rb"(?i)format\s+(ascii|binary_(little|big)_endian)\s", start):
        raise ValueError("trimesh would take any other format for little-endian.")
    loaded = ply.load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)
    parsed = Ply(start + end, body, elements := loaded["metadata"]["_ply_raw"])
    if parsed.is_text:
        # trimesh drops surplus lines and numbers, and rounds text to the type that is declared.
        lines, vertex = body.rstrip().splitlines(), elements["vertex"]
        first = sum(each["length"] for each in parsed.before_vertices)
        table = np.loadtxt(lines[first : first + vertex["length"]], comments=None, ndmin=2)
        if (len(lines), len(table)) != (
            sum(e["length"] for e in elements.values()),
            vertex["length"],
        ):
            raise ValueError("The header counts other lines than there are.")
        vertex["data"] = dict(zip(vertex["properties"], table.T, strict=True))
    return parsed


def numpy_writer(write: Callable[..., int]) -> Callable[[Any, Path], int]:
    """Lets a writer of batches of sets write one `Cloud` too, as n x D."""

    def write_either(content: Any, path: Path) -> int:
        if not isinstance(content, Cloud):
            return write(content, path)
        write([content.points], path)
        return 1

    return write_either


def write_xyz(cloud: Any, path: Path) -> int:
    _check_single(cloud, path)
    _write_text(path, np.hstack([part for part in cloud[:3] if part is not None]))
    return 1


def write_ply(cloud: Any, path: Path) -> int:
    """Changes only the coordinates and normals of the file that was read.

    trimesh's own writer would round doubles, split faces and drop the elements it does not know.
    """
    _check_single(cloud, path)
    if cloud.points.shape[1] != 3:
        raise InputError(
            f"A .ply file holds 3 coordinates, and this mapping gives {cloud.points.shape[1]}. Map "
            "one file at a time, to an --output that ends in .npy or .xyz."
        )
    new = dict(zip(_AXES, cloud.points.T, strict=True))
    new |= {} if cloud.normals is None else dict(zip(_NORMALS, cloud.normals.T, strict=True))
    header, body, elements = ply = cloud.ply or _plain_ply(new)
    vertex, before = elements["vertex"], ply.before_vertices
    values = {name: new.get(name, vertex["data"][name]) for name in vertex["properties"]}
    types = dict(vertex["properties"])
    # Single precision would lose a small cloud's shape far from the origin, as on a map's grid.
    reach = np.abs(cloud.points).max(initial=0)
    extent = np.ptp(cloud.points, axis=0).max() if len(cloud.points) > 1 else reach
    is_far = reach * np.finfo(np.float32).eps > _ROUNDING * extent
    for name in (name for name in new if "f" not in types[name] or (is_far and name in _AXES)):
        types[name] = f"{types[name][0]}f8"
        pattern = rb"(element\s+vertex.*?property\s+)\w+(\s+%b\s)" % name.encode()
        header = re.sub(pattern, rb"\1double\2", header, count=1, flags=re.DOTALL)
    if ply.is_text:
        lines, start = body.splitlines(keepends=True), sum(each["length"] for each in before)
        _write_text(text := io.BytesIO(), np.column_stack(list(values.values())))
        parts = [*lines[:start], text.getvalue(), *lines[start + vertex["length"] :]]
    else:
        start = sum(each["data"].nbytes for each in before)
        records = np.rec.fromarrays(list(values.values()), dtype=list(types.items()))
        parts = [body[:start], records.tobytes(), body[start + vertex["data"].nbytes :]]
    path.write_bytes(b"".join([header, *parts]))
    return 1


def _plain_ply(values: dict[str, np.ndarray]) -> Ply:
    count, names = len(values["x"]), "".join(f"property double {name}\n" for name in values)
    header = f"ply\nformat ascii 1.0\nelement vertex {count}\n{names}end_header\n"
    vertex = {"length": count, "properties": dict.fromkeys(values, "<f8"), "data": values}
    return Ply(header.encode(), b"", {"vertex": vertex})


def _write_text(file: Path | io.BytesIO, table: np.ndarray) -> None:
    np.savetxt(file, table, fmt="%.15g")


def _check_single(content: Any, path: Path) -> None:
    if not isinstance(content, Cloud):
        raise InputError(
            f"A {path.suffix} file holds one cloud, and the input is an array of many. Give an "
            "--output that ends in .npy or .npz."
        )
