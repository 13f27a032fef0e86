"""Exact mappings from the segment [0, 1] x {0.5} to the segment [0, 1] x {2} (Sec. 3.1)."""

import numpy as np
from numpy.typing import ArrayLike

from mcm.errors import InputError
from mcm.theory import _checks
from mcm.theory.leaky import leaky_relu


def toy_weights(*, bias: ArrayLike = (0, 0), flipped: bool = False) -> np.ndarray:
    """The W for which s(W x + b) sends (x_1, 0.5) to (x_1, 2), or if flipped to (1 - x_1, 2).

    The flipped matrix has 2 - 2 b_1 where the paper prints 1 - 2 b_1, which gives s(0.5 - x_1).
    """
    bias = _checks.array("bias", bias)
    if bias.shape != (2,):
        raise InputError(f"bias has shape {bias.shape}. Give two numbers.")
    first = [-1, 2 - 2 * bias[0]] if flipped else [1, -2 * bias[0]]
    return np.array([first, [0, 4 - 2 * bias[1]]])


def toy_mapping(
    points: ArrayLike, *, bias: ArrayLike = (0, 0), flipped: bool = False, slope: float = 0.2
) -> np.ndarray:
    """s(W x + b), with the W of `toy_weights`. On the segment, bias and slope have no effect."""
    weights = toy_weights(bias=bias, flipped=flipped)
    return leaky_relu(_points(points) @ weights.T + np.asarray(bias), _checks.slope(slope))


def tent_mapping(points: ArrayLike, *, slope: float = 0.2) -> np.ndarray:
    """A third solution, (1 - |2 x_1 - 1|, 2), from two hidden units: s(u) + s(-u) = (1 - a) |u|.

    It folds the segment, so no invertible network of any depth computes it.
    """
    slope, centred = _checks.slope(slope), 2 * _points(points)[..., 0] - 1
    first = 1 - (leaky_relu(centred, slope) + leaky_relu(-centred, slope)) / (1 - slope)
    return np.stack([first, np.full_like(first, 2)], axis=-1)


def _points(points: ArrayLike) -> np.ndarray:
    points = _checks.array("points", points)
    if points.shape[-1:] != (2,):
        raise InputError(f"points has shape {points.shape}. Give rows (x_1, 0.5).")
    return points
