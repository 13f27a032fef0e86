"""Aligns two embedding spaces with no pairs, from the layout of their clusters.

Two models of the same things place their clusters at much the same angles to one another. Matching
those angles gives a rough rotation, which nearest neighbours then sharpen, on the leading axes
first. The idea is that of mini-vec2vec (arXiv:2510.02348).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mcm import cancellation
from mcm.align import _affine, _axes, _offloading
from mcm.align._affine import Affine

_LEADING_AXES = 64
_CLUSTERINGS, _CENTRES, _LLOYD_ROUNDS, _ORDERS = 16, 32, 12, 50
_CLUSTERED_ROWS, _DESCRIBED_ROWS, _NEIGHBOURS = 8000, 1000, 20
_ROUNDS, _DRAWN_ROWS = 80, 2000
_WIDENING_ROWS, _MOMENTUM = 4000, 0.7


class _Space(NamedTuple):
    """Centred rows of unit length on their principal axes, and the spread along each axis."""

    rows: np.ndarray
    axes: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, count: int, generator: np.random.Generator) -> "_Space":
        directions = unit((table - table.mean(0)).astype(np.float32))
        axes, spread = _axes.leading(directions, count, generator)
        return cls(directions @ axes, axes, spread)


def landmarks(
    a: ArrayLike,
    b: ArrayLike,
    anchors: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    start: Affine | None = None,
    seed: int = 0,
    axes: int = 1024,
) -> Affine:
    """Finds the rotation, scale and shift between two spaces of embeddings, N x D and M x E.

    The rows should embed like things, but need share none. It takes some 5,000 rows a side, on
    many topics; for a few tight clusters, use `rotations`. The search does not know when it has
    failed: compare the results of several seeds, or let `mcm.fit` do so.

    Args:
        a, b: Unpaired rows.
        anchors: Known pairs, K x D and K x E, which take the place of the matched clusters. About
            ten are enough.
        start: A rough map, which is sharpened in place of a search.
        seed: Seeds the clustering and the draws of rows.
        axes: The map covers this many leading principal axes at most, and drops the rest.

    >>> generator, turn = np.random.default_rng(0), np.eye(8)[::-1]
    >>> topics = generator.normal(size=(30, 8))
    >>> a, other = topics[generator.integers(30, size=(2, 400))]
    >>> found = align.landmarks(a, other @ turn, (a[:10], a[:10] @ turn))
    >>> bool(np.abs(found.matrix - turn).max() < 0.2)
    True
    """
    generator, sides = np.random.default_rng(seed), _affine.unpaired(a, b)
    source, target = (_Space.of(rows, axes, generator) for rows in sides)
    x, y = (np.ascontiguousarray(space.rows[:, :_LEADING_AXES]) for space in (source, target))
    known = _affine.centred_anchors(anchors, *sides)
    held = known and (unit(known[0]) @ source.axes).T @ (unit(known[1]) @ target.axes)
    if start is not None:
        turn = source.axes.T @ start.matrix @ target.axes
    else:
        turn = _from_clusters(source, target, generator) if held is None else held
    # Fresh rows in each round shake the map out of the optima that one sample would hold it in.
    drawn = min(_DRAWN_ROWS, len(x) // 2, len(y) // 2)
    turn = turn[:_LEADING_AXES, :_LEADING_AXES].astype(np.float32)
    for _ in range(_ROUNDS if start is None else _ROUNDS // 4):
        u, v = _drawn(x, drawn, generator), _drawn(y, drawn, generator)
        turn = _axes.polar(_mutual_pairs(u, v, turn) + _part(held, turn.shape))
    for width, rounds in ((2 * _LEADING_AXES, 4), (axes, 8)):
        x, y, gathered = source.rows[:, :width], target.rows[:, :width], np.float32(0)
        for _ in range(rounds):
            u, v = _drawn(x, _WIDENING_ROWS, generator), _drawn(y, _WIDENING_ROWS, generator)
            pairs = _nearest_pairs(u, v, turn)
            gathered = _MOMENTUM * gathered + pairs + _part(held, pairs.shape)
            turn = _axes.polar(gathered)
    matrix = source.axes @ turn @ target.axes.T
    spread = np.linalg.norm(source.spread[:, None] * turn)
    scale = np.sqrt(sides[1].var(0).sum() / sides[0].var(0).sum()) / spread
    return _affine.through_means(matrix * scale * np.linalg.norm(target.spread), *sides)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)


def _from_clusters(source: _Space, target: _Space, generator: np.random.Generator) -> np.ndarray:
    # Half a whitening keeps the first few axes from deciding every cluster.
    x, y = (
        unit(space.rows[:, :_LEADING_AXES] / np.sqrt(space.spread[:_LEADING_AXES]))
        for space in (source, target)
    )
    count, found = min(_CENTRES, len(x) // 2, len(y) // 2), []
    for _ in range(_CLUSTERINGS):
        cancellation.check()
        ours, theirs = (_centres(rows, count, generator) for rows in (x, y))
        found.append((ours, theirs[_matching(_layout(ours), _layout(theirs), generator)]))
    # Right matchings imply one rotation, while each wrong one implies its own.
    implied = unit(np.stack([(ours.T @ theirs).ravel() for ours, theirs in found]))
    support = np.abs(np.linalg.eigh(implied @ implied.T - np.eye(len(found)))[1][:, -1])
    kept = [found[index] for index in np.argsort(support)[len(found) // 2 :]]
    marks_x, marks_y = (unit(np.concatenate(side)) for side in zip(*kept, strict=True))
    u, v = _drawn(x, _DESCRIBED_ROWS, generator), _drawn(y, 5 * _DESCRIBED_ROWS, generator)
    likeness, near = unit(u @ marks_x.T) @ unit(v @ marks_y.T).T, min(_NEIGHBOURS, count)
    return _axes.polar(u.T @ v[np.argpartition(likeness, -near)[:, -near:]].mean(1))


def _centres(rows: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Lloyd's k-means, in float32 products: several times faster here than SciPy's."""
    rows = _drawn(rows, _CLUSTERED_ROWS, generator)
    centres, places = rows[:count], np.arange(len(rows) + 1)
    for _ in range(_LLOYD_ROUNDS):
        nearest = (rows @ centres.T - np.square(centres).sum(1) / 2).argmax(1)
        members = sparse.csc_array((np.ones_like(rows[:, 0]), nearest, places), (count, len(rows)))
        sizes = members.sum(1)[:, None]
        centres = np.where(sizes > 0, members @ rows / np.maximum(sizes, 1), centres)
    return centres


def _layout(centres: np.ndarray) -> np.ndarray:
    centred = centres - centres.mean(0)
    products = centred @ centred.T
    return products / max(np.linalg.norm(products), 1e-30)


def _matching(ours: np.ndarray, theirs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The order p with the greatest sum of `ours * theirs[p][:, p]`, by swaps from many starts."""

    def contrast(products: np.ndarray) -> np.ndarray:
        diagonal = np.diagonal(products, axis1=-2, axis2=-1)
        return diagonal[..., None] + diagonal[..., None, :] - products - products.swapaxes(-1, -2)

    orders = generator.permuted(np.tile(np.arange(len(ours)), (_ORDERS, 1)), axis=1)
    moving = np.arange(_ORDERS)
    while len(moving):
        ordered = theirs[orders[moving, :, None], orders[moving, None]]
        # What swapping each two places would add to the sum.
        gains = contrast(ours) * contrast(ordered) - 2 * contrast(ours @ ordered)
        gains = gains.reshape(len(moving), -1)
        improves = gains.max(1) > 1e-6
        moving, (i, j) = moving[improves], np.divmod(gains.argmax(1)[improves], len(ours))
        orders[moving, i], orders[moving, j] = orders[moving, j], orders[moving, i]
    return orders[(ours * theirs[orders[:, :, None], orders[:, None]]).sum((1, 2)).argmax()]


def _directions(x: np.ndarray, y: np.ndarray, turn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cancellation.check()
    return unit(x[:, : len(turn)] @ turn), unit(y[:, : turn.shape[1]])


def _mutual_pairs(x: np.ndarray, y: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """The sum of x_i' y_j over the rows that are each other's nearest."""
    nearest, mutual = _mutually_nearest(*_directions(x, y, turn))
    return x[mutual].T @ y[nearest[mutual]]


def _nearest_pairs(x: np.ndarray, y: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """The same over every row of either side and its nearest, also on axes that `turn` lacks."""
    ahead, back = _nearest_both_ways(*_directions(x, y, turn))
    return x.T @ y[ahead] + x[back].T @ y


@_offloading.over_pairs
def _mutually_nearest(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cosines = u @ v.T
    nearest = cosines.argmax(1)
    return nearest, cosines[np.arange(len(u)), nearest] == cosines.max(0)[nearest]


@_offloading.over_pairs
def _nearest_both_ways(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cosines = u @ v.T
    return cosines.argmax(1), (cosines == cosines.max(0)).argmax(0)


def _part(products: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | np.float32:
    return np.float32(0) if products is None else products[: shape[0], : shape[1]].astype("f4")


def _drawn(rows: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    return rows[generator.permutation(len(rows))[:count]]
