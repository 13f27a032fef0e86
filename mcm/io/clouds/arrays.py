"""Sets in NumPy's files. A mapped archive keeps its other arrays, and the names of all."""

import contextlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io import numpy_files
from mcm.io.clouds.cloud import Cloud, check_nothing_lost, float_type
from mcm.io.table import first_named

_ONE_CLOUD = numpy_files.Wanted((2,), "points", "n x D")
_NORMALS = re.compile(r"(vertex_|point_)?normals?|vn", re.IGNORECASE)
_FACES = re.compile(r"faces?|triangles|tris|f", re.IGNORECASE)


class Batches(NamedTuple):
    """An array of sets in parts, and the type to store it in."""

    parts: Iterable[np.ndarray]
    dtype: np.dtype


class _Archive(NamedTuple):
    """The arrays of a .npz file that need no unpickling, and the names of those that may change."""

    path: Path
    arrays: dict[str, np.ndarray]
    points: str
    normals: list[str]
    faces: list[str]


def read_numpy(path: Path, *, columns: int = 3, key: str = "") -> Cloud:
    """All of an array's columns are coordinates."""
    points = np.array(numpy_files.load(path, _ONE_CLOUD, key=key))
    return Cloud(points, original=points.dtype)


def read_archive(path: Path, points: np.ndarray, *, key: str) -> Cloud:
    """The rest of the .npz file from which `points`, one set or many, were read."""
    arrays = {}
    try:
        with np.load(path) as stored:
            names = list(stored.files)
            for name in names:
                with contextlib.suppress(ValueError):  # of objects, which are copied unread
                    arrays[name] = np.asarray(stored[name])
    except (EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged. Save it again.") from None
    numeric = {name: array for name, array in arrays.items() if array.dtype.kind in "biuf"}
    alike = [name for name, array in numeric.items() if array.shape == points.shape]
    chosen = first_named(key, alike) or alike[0]
    others = [name for name in numeric if name != chosen and points.shape[-1] == 3]
    normals = [name for name in others if _NORMALS.fullmatch(name)]
    faces = [name for name in others if _FACES.fullmatch(name) and _holds_corners(arrays[name])]
    misfits = [name for name in [*normals, "face_normals"] if name in others and name not in alike]
    doubt = ""
    if misfits:
        doubt = (
            f"{path}: {misfits[0]!r} is not one normal a point, and cannot be turned. Remove it."
        )
        normals = []
    vectors = [arrays[name].reshape(-1, 3) for name in normals]
    return Cloud(
        points,
        np.concatenate([np.empty((0, 3)), *vectors]),
        np.tile(np.arange(points.size // points.shape[-1]), len(normals)),
        has_faces=bool(faces),
        doubt=doubt,
        untransferable=[f"array {name!r}" for name in names if name not in (chosen, *normals[:1])],
        original=_Archive(path, arrays, chosen, normals, faces),
    )


def numpy_writer(write: Callable[..., int]) -> Callable[[Cloud | Batches, Path], int]:
    """Makes a writer of batches, for a .npy or a .npz file, into one of sets."""

    def write_sets(content: Cloud | Batches, path: Path) -> int:
        if isinstance(content, Batches):
            return write(content.parts, path, content.dtype)
        if isinstance(content.original, _Archive) and path.suffix.lower() == ".npz":
            _write_archive(content, content.original, path)
        else:
            check_nothing_lost(_beside_points(content), path)
            write([content.points], path, float_type(_stored_type(content), content.points))
        return len(content.points) if content.points.ndim == 3 else 1

    return write_sets


def _holds_corners(array: np.ndarray) -> bool:
    return array.dtype.kind in "iu" and array.ndim > 1 and array.shape[-1] in (3, 4)


def _beside_points(cloud: Cloud) -> list[str]:
    held = [*cloud.untransferable, *(name for name, _ in cloud.columns)]
    held += ["normals"] if len(cloud.normals) else []
    return [*held, "comments"] if cloud.comments else held


def _stored_type(cloud: Cloud) -> np.dtype:
    if isinstance(cloud.original, _Archive):
        return cloud.original.arrays[cloud.original.points].dtype
    return cloud.original if isinstance(cloud.original, np.dtype) else np.dtype(np.float64)


def _write_archive(cloud: Cloud, archive: _Archive, path: Path) -> None:
    arrays = archive.arrays
    new = {archive.points: cloud.points.astype(float_type(_stored_type(cloud), cloud.points))}
    by_name = np.array_split(cloud.normals, max(len(archive.normals), 1))
    for name, vectors in zip(archive.normals, by_name, strict=False):
        dtype = float_type(arrays[name].dtype, np.eye(3))
        new[name] = vectors.reshape(arrays[name].shape).astype(dtype)
    if cloud.is_mirrored:
        new |= {name: arrays[name][..., ::-1] for name in archive.faces}
    with zipfile.ZipFile(archive.path) as source, zipfile.ZipFile(path, "w") as target:
        for member in source.infolist():
            name = member.filename.removesuffix(".npy")
            if name in new:
                buffer = io.BytesIO()
                np.save(buffer, new[name])
                target.writestr(member, buffer.getvalue())
            else:
                target.writestr(member, source.read(member))
