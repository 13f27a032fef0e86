"""What a mapping does to a surface: how it turns normals, and whether it reflects."""

from collections.abc import Callable

import numpy as np

_STEP = 0.01  # of the training data's spread, in the differences that give a slope
_POINTS_AT_ONCE = 2**16
_DECIMALS = 9


def slopes(
    function: Callable[[list[np.ndarray]], np.ndarray], points: np.ndarray, spread: float
) -> np.ndarray:
    """The mapping's Jacobian at each of a set's n x 3 points, with a row for each input axis."""
    step = _STEP * spread
    offsets = step * np.array([np.eye(3), -np.eye(3)])
    found, parts = np.empty((len(points), 3, 3)), -(-len(points) // _POINTS_AT_ONCE)
    # Every part spans the cloud, as the mapping reads a set as a whole.
    for rows in (slice(part, None, parts) for part in range(parts)):
        moved = function([(points[rows, None, None] + offsets).reshape(-1, 3)])[0]
        ahead, behind = moved.reshape(-1, 2, 3, 3).swapaxes(0, 1)
        found[rows] = (ahead - behind) / (2 * step)
    return found


def reflects(jacobians: np.ndarray) -> bool:
    """Most points decide for all, as neighbouring faces must agree on which side is out."""
    return bool(np.sign(np.linalg.det(jacobians)).sum() < 0)


def turned(normals: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
    """Keeps normals at right angles to the mapped surface, by the Jacobian's inverse transpose.

    Each keeps its length, so zeros and NaN, which stand for unknown normals, stay as they are.
    """
    known = np.isfinite(normals).all(1) & normals.any(1)
    before = normals[known]
    after = (np.linalg.pinv(jacobians[known]) @ before[..., None])[..., 0]
    old_length, new_length = (np.linalg.norm(x, axis=1, keepdims=True) for x in (before, after))
    # Further digits would be only the slopes' own rounding.
    after = old_length * np.round(after / new_length.clip(1e-300), _DECIMALS)
    is_same = np.abs(after - before).max(1, keepdims=True) < old_length / 10**_DECIMALS
    result = normals.copy()
    result[known] = np.where(is_same, before, after)
    return result
