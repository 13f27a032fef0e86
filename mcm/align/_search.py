"""Finds an affine map between two unpaired tables, where descent from random weights fails.

Each table is put in a frame of its own, chosen so that the true map is a rotation between the
frames. The best rotations of each pair of frames are then compared by the cost of matching rows.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mcm.align import _affine, _axes, _rotations
from mcm.align._affine import Affine
from mcm.errors import InputError
from mcm.evaluation import distances

_MAX_AXES = 64
_MATCHED_ROWS, _REFINED_ROWS = 1000, 3000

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
    generator, sides = np.random.default_rng(seed), _affine.unpaired(a, b)
    same_width = sides[0].shape[1] == sides[1].shape[1]
    if margin and not same_width:
        raise InputError("A margin compares a row with its image. Give tables of one width.")
    x, y = (generator.permutation(rows - rows.mean(0)) for rows in sides)
    candidates = [_by_column(x, y)] if same_width else []
    for whiten in (False, True):
        candidates += _rotated(x, y, _frames(x, y, generator, whiten=whiten), generator)
    if known := _affine.centred_anchors(anchors, *sides):
        candidates.append(_product(_affine.ridge(*known).matrix))
    if margin:
        moving = (each for each in candidates if np.abs(each(x) - x).mean() >= margin)
        candidates = [*moving, np.negative]
    chosen, *rivals = _tied(candidates, x, y, known, favoured=same_width and not margin)
    forward = _affine.through_means(chosen(np.eye(x.shape[1])), *sides)
    backward = _affine.through_means(np.linalg.lstsq(chosen(x), x, rcond=1e-6)[0], *sides[::-1])
    return forward, backward, len(rivals)


def rotations(
    a: ArrayLike,
    b: ArrayLike,
    anchors: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    whiten: bool = False,
    start: Affine | None = None,
    seed: int = 0,
) -> list[Affine]:
    """Finds the rotation or reflection, scale and shift that carry `a`, N x D, onto `b`, M x E.

    It starts from each table's principal axes, so these should differ in spread; `landmarks` needs
    no such order. The maps cover up to 64 axes, and drop the rest.

    Args:
        a, b: Unpaired rows.
        anchors: Known pairs, K x D and K x E, which give a start and break ties.
        whiten: Whether to rotate between the whitened tables, which reaches any linear map.
        start: A rough map, which is sharpened in place of a search.
        seed: Seeds the search's random starts.

    Returns:
        The best map, followed by any unlike ones that match as well.

    >>> a, other = np.random.default_rng(0).exponential([3, 1], size=(2, 500, 2))
    >>> (found,) = align.rotations(a, 2 * other[:, ::-1])
    >>> np.abs(found.matrix).round()
    array([[0., 2.],
           [2., 0.]])
    """
    generator, sides = np.random.default_rng(seed), _affine.unpaired(a, b)
    x, y = (generator.permutation(rows - rows.mean(0)) for rows in sides)
    frame_a, frame_b = frames = _frames(x, y, generator, whiten=whiten)
    u, v = x[:_REFINED_ROWS] @ frame_a, y[:_REFINED_ROWS] @ frame_b

    def sharpened(products: np.ndarray) -> _Linear:
        turn = _rotations.refined(u, v, _axes.polar(products))
        return _product(frame_a @ turn, np.linalg.pinv(frame_b))

    if start is not None:
        found = [sharpened(u.T @ (x[:_REFINED_ROWS] @ start.matrix @ frame_b))]
    else:
        found, known = _rotated(x, y, frames, generator), _affine.centred_anchors(anchors, *sides)
        if whiten:
            turn = _rotations.by_sources(u, v, generator)
            found.insert(0, _product(frame_a @ turn, np.linalg.pinv(frame_b)))
        if known:
            found.append(sharpened((known[0] @ frame_a).T @ (known[1] @ frame_b)))
        found = _tied(found, x, y, known)
    return [_affine.through_means(each(np.eye(x.shape[1])), *sides) for each in found]


def _tied(
    candidates: list[_Linear],
    x: np.ndarray,
    y: np.ndarray,
    anchors: tuple[np.ndarray, np.ndarray] | None,
    *,
    favoured: bool = False,
) -> list[_Linear]:
    """The unlike candidates that match about as well as the best, the simplest first.

    They come simplest first. If `favoured`, the first stays in the running where no map fits well.
    """
    count = min(len(x), len(y), _MATCHED_ROWS)
    outputs, reference = [candidate(x[:count]) for candidate in candidates], y[:count]
    unit, kept = distances.typical_distance(y), np.arange(len(candidates))
    if anchors is not None:  # they outrank the costs, which unequal proportions can mislead
        errors = np.array([np.abs(each(anchors[0]) - anchors[1]).mean(1) for each in candidates])
        excess = errors - errors[errors.mean(1).argmin()]
        noise = excess.std(1) / np.sqrt(max(excess.shape[1] - 1, 1))
        kept = kept[excess.mean(1) <= np.clip(2 * noise, 0.05 * unit, distances.DISTINCT * unit)]
    # Matching is slow, so a third of the rows first rule out most candidates.
    for size, slack in ((count // 3 + 1, 2), (count, 1)):
        if len(kept) == 1:
            return [candidates[kept[0]]]
        costs = np.array([distances.matching_cost(outputs[at][:size], y[:size]) for at in kept])
        best = kept[costs.argmin()]
        # On symmetric data, the costs of maps that are equally right differed by up to about this.
        margins = np.full(len(costs), slack * (8 / size + 0.003) * y.var(0).sum())
        if favoured and kept[0] == 0:
            margins[0] += max(distances.transport(outputs[best], reference), 0) / 4
        kept = kept[costs <= costs.min() + margins]
    if len(distances.distinct([outputs[best], outputs[kept[0]]], unit=unit)) == 1:
        kept[0] = best  # the simplest one's better-fitting twin
    unlike = distances.distinct([outputs[at] for at in kept], unit=unit)
    return [candidates[at] for at in kept[unlike]]


def _by_column(a: np.ndarray, b: np.ndarray) -> _Linear:
    """The columns may measure the same things in other units."""
    factors = b.std(0) / np.where(a.std(0) > 1e-6, a.std(0), np.inf)
    return lambda rows: rows * factors


def _frames(
    a: np.ndarray, b: np.ndarray, generator: np.random.Generator, *, whiten: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Axes for each table, between which the true map is a rotation."""
    (axes_a, spread_a), (axes_b, spread_b) = (
        _axes.leading(x, _MAX_AXES, generator) for x in (a, b)
    )
    rank = min(len(spread_a), len(spread_b))
    axes_a, axes_b = axes_a[:, :rank], axes_b[:, :rank]
    spread_a, spread_b = spread_a[:rank], spread_b[:rank]
    if whiten:  # any invertible linear map preserves the kurtosis axes of whitened rows
        return _kurtosis_axes(a, axes_a / spread_a), _kurtosis_axes(b, axes_b / spread_b)
    return axes_a / np.linalg.norm(spread_a), axes_b / np.linalg.norm(spread_b)


def _rotated(
    a: np.ndarray, b: np.ndarray, frames: tuple[np.ndarray, ...], generator: np.random.Generator
) -> list[_Linear]:
    x, y = a[:_MATCHED_ROWS] @ frames[0], b[:_MATCHED_ROWS] @ frames[1]
    back = np.linalg.pinv(frames[1])
    return [_product(frames[0] @ turn, back) for turn in _rotations.between(x, y, generator)]


def _product(*matrices: np.ndarray) -> _Linear:
    return lambda rows: functools.reduce(np.matmul, matrices, rows)


def _kurtosis_axes(rows: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    white = rows @ whitening
    weighted = white * np.linalg.norm(white, axis=1, keepdims=True)
    return whitening @ np.linalg.eigh(weighted.T @ weighted)[1][:, ::-1]
