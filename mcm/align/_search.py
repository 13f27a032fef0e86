"""Finds an affine map between two unpaired tables, where descent from random weights fails.

Each table is put in a frame of its own, chosen so that the true map is a rotation between the
frames. The best rotations of each pair of frames are then compared by the cost of matching rows.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from mcm.align import _affine, _rotations
from mcm.align._affine import Affine
from mcm.errors import InputError
from mcm.evaluation import distances

_MAX_AXES = 64
_MATCHED_ROWS = 1000

_Linear = Callable[[np.ndarray], np.ndarray]  # as a function, since a matrix can be very large


def search(
    a: ArrayLike,
    b: ArrayLike,
    anchors: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    seed: int = 0,
    margin: float = 0,
) -> tuple[Affine, Affine, int]:
    """Finds the affine map that best carries the rows of `a`, N x D, onto those of `b`, M x E.

    It tries a rescaling of each column, rotations with one scale factor, and general linear maps.
    Of those that match about as well as the best, it keeps the simplest.

    Args:
        a, b: Unpaired rows.
        anchors: Known pairs, K x D and K x E. Their `ridge` fit becomes a candidate, and among
            maps that tie, the one that carries them best is kept.
        seed: Seeds the search's random starts.
        margin: Only maps that move centred rows this far in each coordinate are considered.

    Returns:
        The map, its least-squares inverse, and the number of unlike maps that match as well. If
        that is not 0, the data do not say which is right.

    >>> a, other = np.random.default_rng(0).exponential(size=(2, 500, 1))
    >>> forward, backward, ties = align.search(a, 10 - 3 * other)
    >>> forward(np.array([1.0])).round(), ties
    (array([7.]), 0)
    """
    generator, sides = np.random.default_rng(seed), _affine.tables(a, b, paired=False)
    same_width, count = sides[0].shape[1] == sides[1].shape[1], min(*map(len, sides), _MATCHED_ROWS)
    if count < 4 or not all(np.ptp(rows, axis=0).any() for rows in sides):
        raise InputError("A search needs rows that differ. Give at least 4 on each side.")
    if margin and not same_width:
        raise InputError("A margin compares a row with its image. Give tables of one width.")
    x, y = (generator.permutation(rows - rows.mean(0)) for rows in sides)
    candidates = [*([_by_column(x, y)] if same_width else []), *_rotated(x, y, generator)]
    if anchors is not None:
        known = _affine.tables(*anchors, paired=True)
        if [rows.shape[1] for rows in known] != [x.shape[1], y.shape[1]]:
            raise InputError("The anchors differ in width from a and b. Give rows of those.")
        candidates.append(_product(_affine.ridge(*known).matrix))
    if margin:
        moving = (each for each in candidates if np.abs(each(x) - x).mean() >= margin)
        candidates = [*moving, np.negative]

    outputs, reference = [candidate(x[:count]) for candidate in candidates], y[:count]
    costs = np.array([distances.matching_cost(output, reference) for output in outputs])
    best, unit = int(costs.argmin()), distances.typical_distance(y)
    # On symmetric data, the costs of maps that are equally right differed by up to about this.
    margins = np.full(len(costs), (8 / count + 0.003) * y.var(0).sum())
    if same_width and not margin:  # the likeliest truth stays in the running where no map fits well
        margins[0] += max(distances.transport(outputs[best], reference), 0) / 4
    tied = np.flatnonzero(costs <= costs[best] + margins)
    if anchors is not None:
        u, v = (rows - side.mean(0) for rows, side in zip(known, sides, strict=True))
        errors = np.array([np.abs(candidates[index](u) - v).mean() for index in tied])
        tied = tied[errors <= errors.min() + distances.DISTINCT * unit]
        best = int(tied[costs[tied].argmin()])

    # Candidates come simplest first, and the simplest that ties wins, or its better-fitting twin.
    twins = len(distances.distinct([outputs[best], outputs[tied[0]]], unit=unit)) == 1
    chosen = candidates[best if twins else tied[0]]
    forward = _affine.through_means(chosen(np.eye(x.shape[1])), *sides)
    backward = _affine.through_means(np.linalg.lstsq(chosen(x), x, rcond=1e-6)[0], *sides[::-1])
    return forward, backward, len(distances.distinct([outputs[at] for at in tied], unit=unit)) - 1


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
        for rotation in _rotations.between(x, y, generator):
            yield _product(frame_a @ rotation, np.linalg.pinv(frame_b))


def _product(*matrices: np.ndarray) -> _Linear:
    return lambda rows: functools.reduce(np.matmul, matrices, rows)


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes along which the rows vary, and the standard deviation along each."""
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    varying = np.flatnonzero(variances > 1e-10 * variances[-1])[::-1]
    return axes[:, varying], np.sqrt(variances[varying])


def _kurtosis_axes(rows: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    white = rows @ whitening
    weighted = white * np.linalg.norm(white, axis=1, keepdims=True)
    return whitening @ np.linalg.eigh(weighted.T @ weighted)[1][:, ::-1]
