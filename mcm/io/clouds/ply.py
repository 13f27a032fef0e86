"""Clouds and meshes in PLY files. Mapping changes coordinates, normals and the faces' winding."""

import copy
from pathlib import Path

import numpy as np

from mcm.errors import InputError
from mcm.io.clouds import normals, ply_file
from mcm.io.clouds.cloud import (
    AXES,
    Cloud,
    are_equal,
    as_cells,
    check_nothing_lost,
    float_type,
    single,
)
from mcm.io.clouds.ply_file import Element, PlyFile, Property

_SURFACES = ("face", "tristrips")


def read_ply(path: Path, *, columns: int = 3, key: str = "") -> Cloud:
    try:
        return _as_cloud(ply_file.parse(path.read_bytes()), path)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is not a whole PLY file: {error}. Export it again.") from None


def check_fits_ply(columns: int) -> None:
    if columns != 3:
        raise InputError(
            f"A .ply file holds 3 coordinates, and this mapping gives {columns}. Save the points "
            "as .npy or .xyz files, and give an --output with that suffix."
        )


def write_ply(content: object, path: Path) -> int:
    cloud = single(content, path)
    check_fits_ply(cloud.points.shape[1])
    ply = cloud.original if isinstance(cloud.original, PlyFile) else _blank(cloud, path)
    ply = copy.deepcopy(ply)
    _store(ply, _coordinates(ply), cloud.points)
    start = 0
    for element, triple in _normal_columns(ply):
        _store(ply, triple, cloud.normals[start : start + element.count])
        start += element.count
    if cloud.is_mirrored:
        for element in _surfaces(ply):
            _turn_over(element)
    path.write_bytes(ply_file.as_bytes(ply))
    return 1


def _as_cloud(ply: PlyFile, path: Path) -> Cloud:
    cloud, taken = Cloud(_numbers(_coordinates(ply)), original=ply), _coordinates(ply)
    vertices = _vertices(ply)
    untransferable = [
        f"{each.name} element" for each in ply.elements if each is not vertices and each.count
    ]
    for element, triple in _normal_columns(ply):
        feet = np.arange(element.count) if element is vertices else _first_corners(element)
        if ((feet < 0) | (feet >= vertices.count)).any():
            raise ValueError("a face has a corner that is no vertex")
        if element is vertices and len(cloud.normals):
            untransferable.append("second normals")
        all_normals = np.concatenate([cloud.normals, _numbers(triple)])
        cloud = cloud._replace(normals=all_normals, feet=np.concatenate([cloud.feet, feet]))
        taken += triple

    doubt = ""
    doubtful = _find_normals(vertices).doubtful
    if doubtful:
        names = ", ".join(_scalars(vertices)[at].name for at in doubtful)
        doubt = (
            f"{path}: {names} have unit length, so they may be normals, which must be turned. In "
            "the header, name them nx, ny and nz, or else give them names that do not end in x."
        )
    lines = {column.line for column in taken}
    others = [column for column in vertices.properties if column.line not in lines]
    untransferable += [f"list {each.name}" for each in others if each.length_type is not None]
    remarks = (line.strip() for line in ply.header if line.startswith((b"comment", b"obj_info")))
    return cloud._replace(
        has_faces=bool(_surfaces(ply)),
        doubt=doubt,
        comments=[line.removeprefix(b"comment").strip() for line in remarks],
        columns=[(column.name, column.values) for column in others],
        untransferable=untransferable,
    )


def _vertices(ply: PlyFile) -> Element:
    for element in ply.elements:
        if element.name == "vertex":
            return element
    raise ValueError("it has no vertices")


def _surfaces(ply: PlyFile) -> list[Element]:
    return [each for each in ply.elements if each.name in _SURFACES and each.count and _lists(each)]


def _scalars(element: Element) -> list[Property]:
    return [column for column in element.properties if column.length_type is None]


def _lists(element: Element) -> list[Property]:
    """A face's corners come first."""
    lists = [column for column in element.properties if column.length_type is not None]
    return sorted(lists, key=lambda column: not column.name.startswith("vertex_ind"))


def _coordinates(ply: PlyFile) -> list[Property]:
    by_name = {column.name.lower(): column for column in reversed(_scalars(_vertices(ply)))}
    if not by_name.keys() >= set(AXES):
        raise ValueError("its vertices lack x, y or z")
    return [by_name[axis] for axis in AXES]


def _find_normals(element: Element) -> normals.Found:
    scalars = _scalars(element)
    return normals.by_name([column.name for column in scalars], lambda at: scalars[at].values)


def _normal_columns(ply: PlyFile) -> list[tuple[Element, list[Property]]]:
    return [
        (element, [_scalars(element)[at] for at in places])
        for element in (_vertices(ply), *_surfaces(ply))
        for places in _find_normals(element).triples
    ]


def _first_corners(faces: Element) -> np.ndarray:
    corners = _lists(faces)[0]
    if not corners.lengths.all():
        raise ValueError("a face has no corners")
    return corners.values[np.cumsum(corners.lengths) - corners.lengths].astype(np.int64)


def _numbers(columns: list[Property]) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # of signalling NaN
        return np.column_stack([column.values.astype(np.float64) for column in columns])


def _store(ply: PlyFile, columns: list[Property], values: np.ndarray) -> None:
    if are_equal(_numbers(columns), values).all():
        return
    # Rounding a normal costs little, however alike all the normals are.
    shape = values if columns[0].name.lower() == "x" else np.eye(3)
    for column, new in zip(columns, values.T, strict=True):
        if float_type(column.type, shape) != column.type:
            ply.make_double(column)
        column.values = as_cells(new, column.values) if ply.is_text else new.astype(column.type)


def _turn_over(faces: Element) -> None:
    """Reverses each face's corners, and with them what it lists for each, such as `texcoord`."""
    if faces.name == "tristrips":
        raise InputError(
            "This mapping reflects, which would turn the input's triangle strips inside out. "
            "Export the mesh with plain faces."
        )
    corners = _lists(faces)[0].lengths
    backwards = np.repeat(np.cumsum(corners) - 1, corners)
    backwards -= ply_file.places(np.zeros_like(corners), corners)
    for column in _lists(faces):
        each = len(column.values) // max(len(backwards), 1)
        if each and (column.lengths == each * corners).all():
            column.values = column.values.reshape(-1, each)[backwards].ravel()


def _blank(cloud: Cloud, path: Path) -> PlyFile:
    """A file of zeros with room for a cloud from another format."""
    check_nothing_lost([*cloud.untransferable, *(name for name, _ in cloud.columns)], path)
    names = (*AXES, *normals.NAMES) if len(cloud.normals) else AXES
    lines = [b"ply", b"format ascii 1.0", *(b"comment " + text for text in cloud.comments)]
    lines.append(b"element vertex %d" % len(cloud.points))
    lines += [f"property double {name}".encode() for name in names]
    lines += [b"end_header", *[b"0 " * len(names)] * len(cloud.points)]
    return ply_file.parse(b"\n".join(lines) + b"\n")
