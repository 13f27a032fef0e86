"""What every format of clouds is read into, and how new numbers are stored in any of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcm.errors import InputError

AXES = ("x", "y", "z")
_ROUNDING = 1e-5  # of a cloud's extent: the most that a file's own type may lose


class Cloud(NamedTuple):
    """The points of a file, and all else that it holds.

    Attributes:
        points: n x D, with NaN for a missing point. An archive of many sets gives N x n x D.
        normals: m x 3, if the file has any.
        feet: For each normal, the number of the point at which it stands.
        is_mirrored: Whether a mapping has reflected the points, so that faces must be turned over.
        doubt: Why it cannot be mapped, if columns may or may not be normals. It can be trained on.
        comments: Their text, in the file's own encoding.
        columns: Further values of each point by name, if an .xyz file could take them over.
        untransferable: Describes what only the file's own format can hold.
        original: The file as its reader parsed it, which the same format's writer fills in.
    """

    points: np.ndarray
    normals: np.ndarray = np.empty((0, 3))
    feet: np.ndarray = np.empty(0, int)
    has_faces: bool = False
    is_mirrored: bool = False
    doubt: str = ""
    comments: Sequence[bytes] = ()
    columns: Sequence[tuple[str, np.ndarray]] = ()
    untransferable: Sequence[str] = ()
    original: object = None


def single(content: object, path: Path) -> Cloud:
    if not isinstance(content, Cloud) or content.points.ndim != 2:
        raise InputError(
            f"A {path.suffix} file holds one cloud, and the input is an array of many. Give an "
            "--output that ends in .npy or .npz."
        )
    return content


def check_nothing_lost(lost: Sequence[str], path: Path) -> None:
    if lost:
        raise InputError(
            f"A {path.suffix} file cannot hold the input's {', '.join(lost)}. Give an --output "
            "with the input's suffix."
        )


def float_type(stored: np.dtype, points: np.ndarray) -> np.dtype:
    """The `stored` type, or doubles if it would lose the points' shape, as far from the origin."""
    doubles = np.dtype(np.float64).newbyteorder(stored.byteorder)
    if stored.kind != "f":
        return doubles
    present = points[~np.isnan(points).any(-1)]
    reach = np.abs(present).max(initial=0)
    extent = np.ptp(present, axis=0).max() if len(present) > 1 else reach
    return doubles if reach * float(np.finfo(stored).eps) > _ROUNDING * extent else stored


def as_cells(values: np.ndarray, earlier: np.ndarray | None = None) -> np.ndarray:
    """Numbers as text, in an array of `bytes`. An unchanged one keeps its `earlier` text."""
    cells = np.array([b"%.15g" % value for value in values.ravel().tolist()], object)
    cells = cells.reshape(values.shape)
    if earlier is None or earlier.shape != values.shape:
        return cells
    return np.where(are_equal(earlier.astype(np.float64), values), earlier, cells)


def are_equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first == second) | (np.isnan(first) & np.isnan(second))
