"""Finds an affine map between two unpaired tables, where descent from random weights fails.

Each table is put in a frame of its own, chosen so that the true map is a rotation between the
frames. The best rotations of each pair of frames are then compared by the cost of matching rows.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mcm.evaluation import verdict
from mcm.evaluation.distances import matching_cost, transport
from mcm.kinds import rotations

_MAX_AXES = 64
_MATCHED_ROWS = 1000

_Linear = Callable[[np.ndarray], np.ndarray]  # as a function, since a matrix can be very large


class Found(NamedTuple):
    """`x @ forward` maps centred rows of A to B. `ties` counts unlike maps that fit as well."""

    forward: np.ndarray
    backward: np.ndarray
    ties: int


def search(a: np.ndarray, b: np.ndarray, *, seed: int, margin: float = 0) -> Found:
    """`a` and `b` are centred, and may differ in width and in number of rows.

    With a `margin`, only maps that move rows by that much for each coordinate are considered.
    """
    generator = np.random.default_rng(seed)
    a, b = (generator.permutation(rows.astype(np.float64)) for rows in (a, b))
    same_width = a.shape[1] == b.shape[1]
    candidates = [*([_by_column(a, b)] if same_width else []), *_rotated(a, b, generator)]
    if margin:
        moving = (each for each in candidates if np.abs(each(a) - a).mean() >= margin)
        candidates = [*moving, np.negative]

    count = min(len(a), len(b), _MATCHED_ROWS)
    outputs, reference = [candidate(a[:count]) for candidate in candidates], b[:count]
    costs = np.array([matching_cost(output, reference) for output in outputs])
    best = int(costs.argmin())
    # On symmetric data, the costs of maps that are equally right differed by up to about this.
    margins = np.full(len(costs), (8 / count + 0.003) * b.var(0).sum())
    if (
        same_width and not margin
    ):  # the likeliest truth, so it stays in the running where no map fits well
        margins[0] += max(transport(outputs[best], reference), 0) / 4

    # Candidates come simplest first, and the simplest that ties wins, or its better-fitting twin.
    tied = np.flatnonzero(costs <= costs[best] + margins)
    unit = verdict.typical_gap(b)
    twins = len(verdict.distinct([outputs[best], outputs[tied[0]]], unit=unit)) == 1
    chosen = candidates[best if twins else tied[0]]
    backward = np.linalg.lstsq(chosen(a), a, rcond=1e-6)[0]
    ties = len(verdict.distinct([outputs[index] for index in tied], unit=unit)) - 1
    return Found(chosen(np.eye(a.shape[1])), backward, ties)


def _by_column(a: np.ndarray, b: np.ndarray) -> _Linear:
    """The columns may measure the same things in other units."""
    factors = b.std(0) / np.where(a.std(0) > 1e-6, a.std(0), np.inf)
    return lambda rows: rows * factors


def _rotated(a: np.ndarray, b: np.ndarray, generator: np.random.Generator) -> Iterator[_Linear]:
    (axes_a, spread_a), (axes_b, spread_b) = _principal_axes(a), _principal_axes(b)
    rank = min(len(spread_a), len(spread_b), _MAX_AXES)
    axes_a, axes_b = axes_a[:, :rank], axes_b[:, :rank]
    spread_a, spread_b = spread_a[:rank], spread_b[:rank]
    frames = [
        # A rotation and one scale factor preserve principal axes...
        (axes_a / np.linalg.norm(spread_a), axes_b / np.linalg.norm(spread_b)),
        # ...and any invertible linear map preserves the kurtosis axes of whitened rows.
        (_kurtosis_axes(a, axes_a / spread_a), _kurtosis_axes(b, axes_b / spread_b)),
    ]
    for frame_a, frame_b in frames:
        x, y = a[:_MATCHED_ROWS] @ frame_a, b[:_MATCHED_ROWS] @ frame_b
        for rotation in rotations.between(x, y, generator):
            yield _product(frame_a @ rotation, np.linalg.pinv(frame_b))


def _product(first: np.ndarray, second: np.ndarray) -> _Linear:
    return lambda rows: rows @ first @ second


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes along which the rows vary, and the standard deviation along each."""
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    varying = np.flatnonzero(variances > 1e-10 * variances[-1])[::-1]
    return axes[:, varying], np.sqrt(variances[varying])


def _kurtosis_axes(rows: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    white = rows @ whitening
    weighted = white * np.linalg.norm(white, axis=1, keepdims=True)
    return whitening @ np.linalg.eigh(weighted.T @ weighted)[1][:, ::-1]
