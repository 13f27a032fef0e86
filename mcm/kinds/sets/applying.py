"""Maps files of sets: arrays of many, or one cloud each."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcm import memory, progress
from mcm.io.clouds import Cloud
from mcm.io.table import check_finite
from mcm.kinds.kind import Mapper
from mcm.kinds.sets import loading

_CHUNK_VALUES = 2**20
_BYTES_A_COLUMN, _BYTES_A_UNIT = 48, 12  # for each row of a set, as measured
_STEP = 0.01  # of the training data's spread, in the differences that give a slope


def mapper_of(mapping: Any, noise: int) -> Mapper:
    """Refuses a set that memory cannot hold, as the network reads each in one piece."""
    units = mapping.architecture["width"] if mapping.depth else 0
    columns = max(mapping.source.shape[1], mapping.target.shape[1])

    def function(sets: Any) -> Any:
        rows = max(map(len, sets))
        padded = 1 << (rows - 1).bit_length()
        size = padded * (_BYTES_A_COLUMN * columns + _BYTES_A_UNIT * units)
        fix = "Split it into random samples, and map each of those."
        memory.require(size, f"Mapping a set of {rows:,} rows", fix)
        return mapping(sets, noise=noise)

    return Mapper(function, mapping.source, mapping.target)


def convert(
    mapper: Mapper, folder: Path, names: list[str], options: loading.SetOptions
) -> Iterator[tuple[str, Any]]:
    """Gives a `Cloud` for a file of one, and for an array of sets its chunks."""
    columns = mapper.source.shape[1]

    def opened(path: Path) -> Any:
        if loading.holds_one_cloud(path, options):
            return loading.read_cloud(path, options, columns)
        return loading.open_array(path, options, columns)

    def batches(path: Path, sets: np.ndarray) -> Iterator[np.ndarray]:
        step = _CHUNK_VALUES // math.prod(sets.shape[1:]) or 1
        yield np.empty((0, sets.shape[1], mapper.target.shape[1]))  # No sets have a shape too.
        for start in range(0, len(sets), step):
            check_finite(sets[start : start + step], source=str(path), item="set", before=start)
            mapper.on_inputs(sets[start : start + step])
            yield mapper.function(sets[start : start + step])

    # A wrong layout is reported before anything is written.
    for name in progress.each(names[1:], "Checking", unit="file"):
        opened(folder / name)
    for name in progress.each(names, "Mapping", unit="file"):
        content = opened(folder / name)
        is_cloud = isinstance(content, Cloud)
        yield name, _mapped(mapper, content) if is_cloud else batches(folder / name, content)


def _mapped(mapper: Mapper, cloud: Cloud) -> Cloud:
    mapper.on_inputs([cloud.points])
    points, normals = mapper.function([cloud.points])[0], None
    if cloud.normals is not None and points.shape[1] == 3:
        normals, parts = np.empty_like(points), 6 * points.size // _CHUNK_VALUES + 1
        # Every part spans the cloud, as the mapping reads a set as a whole.
        for rows in (slice(part, None, parts) for part in range(parts)):
            normals[rows] = _carried(mapper, cloud.points[rows], cloud.normals[rows])
    return cloud._replace(points=points, normals=normals)


def _carried(mapper: Mapper, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Keeps normals at right angles to the mapped surface, by the Jacobian's inverse transpose."""
    steps = _STEP * mapper.source.scale * np.array([np.eye(3), -np.eye(3)])
    moved = mapper.function([(points[:, None, None] + steps).reshape(-1, 3)])[0]
    ahead, behind = moved.reshape(-1, 2, 3, 3).swapaxes(0, 1)
    turned = (np.linalg.pinv(ahead - behind) @ np.nan_to_num(normals)[..., None])[..., 0]
    return turned / np.linalg.norm(turned, axis=1, keepdims=True).clip(1e-300)
