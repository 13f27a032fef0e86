"""Maps files of sets: arrays of many, or one cloud each."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcm import memory, progress
from mcm.errors import InputError
from mcm.io import clouds, formats
from mcm.io.clouds import Batches, Cloud
from mcm.kinds.kind import Mapper
from mcm.kinds.sets import loading, surfaces
from mcm.kinds.sets.format import check_values
from mcm.runtime.sets import FixedSizeError

_CHUNK_VALUES = 2**20
_BYTES_A_COLUMN, _BYTES_A_UNIT = 48, 12  # for each row of a set, as measured


def mapper_of(mapping: Any, noise: int) -> Mapper:
    """Refuses a set that memory cannot hold, as the network reads each in one piece."""
    units = mapping.architecture["width"] if mapping.depth else 0
    columns = max(mapping.source.shape[1], mapping.target.shape[1])
    plain_source = dataclasses.replace(mapping.source, least_padding=0, zeros_missing=False)
    with_zeros = dataclasses.replace(mapping, source=plain_source)

    def function(sets: Any, *, zeros_are_points: bool = False) -> Any:
        rows = max(map(len, sets))
        padded = 1 << (rows - 1).bit_length()
        size = padded * (_BYTES_A_COLUMN * columns + _BYTES_A_UNIT * units)
        fix = "Split it into random samples, and map each of those."
        memory.require(size, f"Mapping a set of {rows:,} rows", fix)
        return (with_zeros if zeros_are_points else mapping)(sets, noise=noise)

    return Mapper(function, mapping.source, mapping.target)


def convert(
    mapper: Mapper, folder: Path, names: list[str], options: loading.SetOptions
) -> Iterator[tuple[str, Cloud | Batches]]:
    """A .npy file of many sets is mapped in batches, and any other file as a whole."""
    # A file that will be refused is reported before anything is written.
    for name in progress.each(names, "Checking", unit="file") if len(names) > 1 else ():
        _opened(mapper, folder / name, options)
        if formats.suffix(name) == ".ply":
            clouds.check_fits_ply(mapper.target.shape[1])
    for name in progress.each(names, "Mapping", unit="file"):
        content = _opened(mapper, folder / name, options)
        if isinstance(content, Cloud):
            yield name, _mapped(mapper, content, folder / name)
        else:
            yield name, Batches(_batches(mapper, content), _output_type(mapper, content))


def _opened(mapper: Mapper, path: Path, options: loading.SetOptions) -> Cloud | np.ndarray:
    columns = mapper.source.shape[1]
    is_archive = formats.suffix(path) == ".npz"
    if loading.holds_one_cloud(path, options):
        cloud = loading.read_cloud(path, options, columns)
    else:
        sets = np.asarray(loading.open_array(path, options, columns))
        for start, chunk in _chunks(sets):
            check_values(chunk, source=str(path), before=start)
        if not is_archive:
            return sets
        cloud = Cloud(sets)
    if is_archive:
        cloud = clouds.read_archive(path, cloud.points, key=options.array)
    if cloud.doubt:
        raise InputError(cloud.doubt)
    if len(cloud.normals) and mapper.target.shape[1] != 3:
        raise InputError(
            f"{path} has normals, which mean nothing among this mapping's "
            f"{mapper.target.shape[1]} coordinates. Save the points without them."
        )
    return cloud


def _chunks(sets: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    step = _CHUNK_VALUES // math.prod(sets.shape[1:]) or 1
    return ((start, sets[start : start + step]) for start in range(0, len(sets), step))


def _batches(mapper: Mapper, sets: np.ndarray) -> Iterator[np.ndarray]:
    yield np.empty((0, sets.shape[1], mapper.target.shape[1]))  # No sets have a shape too.
    for _, chunk in _chunks(sets):
        mapper.on_inputs(chunk)
        yield mapper.function(chunk)


def _output_type(mapper: Mapper, sets: np.ndarray) -> np.dtype:
    """It is needed before any output is known, so B's usual range stands for them."""
    usual = mapper.target.decode(np.array([[-1.0], [1.0]]))
    return clouds.float_type(sets.dtype, usual)


def _mapped(mapper: Mapper, cloud: Cloud, path: Path) -> Cloud:
    is_single = cloud.points.ndim == 2
    sets = [cloud.points] if is_single else cloud.points
    is_point = mapper.source.is_point(sets)
    present = [~np.isnan(each).any(1) for each in sets]
    if cloud.has_faces and not all(map(np.array_equal, is_point, present)):
        # A mesh has no padding, and its vertices at the origin are corners like any other.
        mapper = mapper._replace(function=functools.partial(mapper.function, zeros_are_points=True))
        is_point = present
    if is_single:
        mapper.on_inputs(sets)
        mapped = cloud._replace(points=mapper.function(sets)[0])
    else:
        mapped = cloud._replace(points=np.concatenate(list(_batches(mapper, cloud.points))))
    has_surface = cloud.has_faces or len(cloud.normals)
    if not (has_surface and cloud.points.size and mapper.target.shape[1] == 3):
        return mapped

    try:
        found = [
            surfaces.slopes(mapper.function, each[rows], mapper.source.scale)
            for each, rows in zip(sets, is_point, strict=True)
        ]
    except FixedSizeError:
        raise InputError(
            f"{path} has faces or normals, which a mapping of the flat family cannot turn. Save "
            "the points alone, or train the equivariant family."
        ) from None
    is_mapped = np.concatenate(list(is_point))
    jacobians = np.tile(np.eye(3), (len(is_mapped), 1, 1))  # what is not mapped is not turned
    jacobians[is_mapped] = np.concatenate(found)
    return mapped._replace(
        normals=surfaces.turned(cloud.normals, jacobians[cloud.feet]),
        is_mirrored=surfaces.reflects(jacobians[is_mapped]),
    )
