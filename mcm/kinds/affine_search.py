"""Finds an affine map between two unpaired tables, where descent from random weights fails.

Each table is put in a frame of its own, chosen so that the true map is close to a change of
signs. Many starts are then refined by alternating nearest neighbours and Procrustes, on the
leading axes first, and the refined candidates are compared by transport distance.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from mcm.evaluation import verdict
from mcm.evaluation.distances import squared_distances, transport

_MAX_AXES = 64
_LEADING_AXES = 5
_ADDED_AXES = 3
_RANDOM_STARTS = 96
_FINALISTS = 8
_FLIPPED_AXES = 16
_COARSE_ROWS, _FINE_ROWS = 400, 1000


class Found(NamedTuple):
    """`x @ forward` maps centred rows of A to B. `ties` counts unlike maps that fit as well."""

    forward: np.ndarray
    backward: np.ndarray
    ties: int


def search(a: np.ndarray, b: np.ndarray, *, seed: int) -> Found:
    """`a` and `b` are centred, and may differ in width and in number of rows."""
    generator = np.random.default_rng(seed)
    a, b = (generator.permutation(rows.astype(np.float64)) for rows in (a, b))
    candidates = list(_candidates(a, b, generator))
    a, b = a[:_FINE_ROWS], b[:_FINE_ROWS]
    scores = np.array([transport(a @ matrix, b) for matrix in candidates])
    best = candidates[scores.argmin()]
    resamples = [transport(*map(generator.permutation, (a @ best, b))) for _ in range(5)]
    noise = 3 * np.std(resamples) + 0.005 * b.var(0).sum()
    unit = verdict.typical_gap(b)
    tied = [candidates[index] for index in np.flatnonzero(scores <= scores.min() + noise)]
    # The columns may measure the same things in other units. If that fits about as well as an
    # unlike map does, it is the likelier truth.
    if a.shape[1] == b.shape[1]:
        by_column = _by_column(a, b)
        fits = transport(a @ by_column, b) <= scores.min() + abs(scores.min()) / 4 + noise
        if fits and len(_distinct([best, by_column], a, unit=unit)) == 2:
            best = by_column
    ties = len(_distinct([best, *tied], a, unit=unit)) - 1
    return Found(best, np.linalg.lstsq(a @ best, a, rcond=1e-6)[0], ties)


def _candidates(a: np.ndarray, b: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if a.shape[1] == b.shape[1]:
        yield _by_column(a, b)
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
        for rotation in _rotations(a[:_FINE_ROWS] @ frame_a, b[:_FINE_ROWS] @ frame_b, rng):
            yield frame_a @ rotation @ np.linalg.pinv(frame_b)


def _by_column(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.diag(b.std(0) / np.maximum(a.std(0), 1e-9))


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes along which the rows vary, and the standard deviation along each."""
    _, values, axes = np.linalg.svd(rows / np.sqrt(len(rows)), full_matrices=False)
    varying = values > 1e-5 * values[0]
    return axes[varying].T, values[varying]


def _kurtosis_axes(rows: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    white = rows @ whitening
    weighted = white * np.linalg.norm(white, axis=1, keepdims=True)
    return whitening @ np.linalg.eigh(weighted.T @ weighted)[1][:, ::-1]


def _rotations(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The best few unlike rotations that carry the cloud x onto the cloud y."""
    leading = min(x.shape[1], _LEADING_AXES)
    starts = [np.diag(signs) for signs in itertools.product((1.0, -1.0), repeat=leading)]
    if leading > 1:  # axes of nearly equal spread are mixed, not only flipped
        starts += list(stats.ortho_group.rvs(leading, _RANDOM_STARTS, random_state=rng))
    few_x, few_y = x[:_COARSE_ROWS, :leading], y[:_COARSE_ROWS, :leading]
    coarse = [_refine(few_x, few_y, start, rounds=12) for start in starts]
    ranked = [rotation for rotation, _ in sorted(coarse, key=lambda fit: fit[1])]
    finalists = _distinct(ranked, few_x, unit=verdict.typical_gap(few_y))[:_FINALISTS]
    fits = [_extend(x, y, rotation) for rotation in finalists]
    best, *others = sorted(fits, key=lambda fit: fit[1])
    yield _flip_while_better(x, y, *best)
    yield from (rotation for rotation, _ in others)


def _extend(x: np.ndarray, y: np.ndarray, rotation: np.ndarray) -> tuple[np.ndarray, float]:
    """Brings in the remaining axes a few at a time, each placed by the matches so far."""
    for axes in [*range(len(rotation), x.shape[1], _ADDED_AXES), x.shape[1]]:
        rotation, cost = _refine(x[:, :axes], y[:, :axes], rotation, rounds=15)
    return rotation, cost


def _flip_while_better(
    x: np.ndarray, y: np.ndarray, rotation: np.ndarray, cost: float
) -> np.ndarray:
    """Refinement cannot undo a wrong reflection, so each leading axis is tried the other way."""
    for _ in range(3):
        before = cost
        for axis in range(min(len(rotation), _FLIPPED_AXES)):
            flipped = rotation.copy()
            flipped[axis] *= -1
            trial = _refine(x, y, flipped, rounds=20)
            rotation, cost = min((rotation, cost), trial, key=lambda fit: fit[1])
        if cost > 0.98 * before:
            break
    return rotation


def _refine(
    x: np.ndarray, y: np.ndarray, rotation: np.ndarray, *, rounds: int
) -> tuple[np.ndarray, float]:
    """Returns a better rotation and its cost. The given one may cover only the leading axes."""
    x, y, cost = x.astype(np.float32), y.astype(np.float32), np.inf
    for _ in range(rounds):
        known = len(rotation)
        gaps = squared_distances(x[:, :known] @ rotation.astype(np.float32), y[:, :known])
        # Matching in both directions stops one cloud from settling on a corner of the other.
        matches = x.T @ y[gaps.argmin(1)] / len(x) + x[gaps.argmin(0)].T @ y / len(y)
        left, _, right = np.linalg.svd(matches)
        rotation, previous, cost = left @ right, cost, gaps.min(1).mean() + gaps.min(0).mean()
        if abs(previous - cost) < 1e-3 * cost:
            break
    return rotation, float(cost)


def _distinct(matrices: list[np.ndarray], rows: np.ndarray, *, unit: float) -> list[np.ndarray]:
    """Keeps each map that disagrees with all the earlier ones kept."""
    kept: list[np.ndarray] = []
    for matrix in matrices:
        gaps = (verdict.item_gaps(rows @ matrix, rows @ other).mean() for other in kept)
        if all(gap > verdict.DISAGREEMENT_LIMIT * unit for gap in gaps):
            kept.append(matrix)
    return kept
