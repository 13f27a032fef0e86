"""Affine maps, and their fits to known pairs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcm.align import _axes
from mcm.errors import InputError
from mcm.theory import _checks


class Affine(NamedTuple):
    """The map x -> x @ matrix + offset, from ... x D to ... x E. `matrix` is D x E.

    >>> align.Affine(np.array([[2.0], [0.0]]), np.array([1.0]))(np.array([[3.0, 9.0]]))
    array([[7.]])
    """

    matrix: np.ndarray
    offset: np.ndarray

    def __call__(self, x: Any) -> Any:
        return x @ self.matrix + self.offset


def procrustes(a: ArrayLike, b: ArrayLike) -> Affine:
    """The rotation or reflection R, and the shift t, that minimise |a R + t - b|^2.

    Row i of `a`, N x D, matches row i of `b`, N x E. R = U V', where U S V' is the singular value
    decomposition of the centred a' b. If D > E, that R maximises the correlation instead.

    >>> a = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]])
    >>> align.procrustes(a, a[:, ::-1] + 5)(np.array([1.0, 3.0])).round()
    array([8., 6.])
    """
    a, b = tables(a, b, paired=True)
    return through_means(_axes.polar((a - a.mean(0)).T @ (b - b.mean(0))), a, b)


def ridge(a: ArrayLike, b: ArrayLike, *, penalty: float = 1e-3) -> Affine:
    """The W and t that minimise |a W + t - b|^2 + penalty * N * v * |W|^2.

    Row i of `a`, N x D, matches row i of `b`, N x E. v is the mean variance of a's columns, so
    `penalty` has no units.

    >>> a = np.array([[0.0], [1.0], [2.0]])
    >>> align.ridge(a, 2 * a + 1)(np.array([3.0])).round(1)
    array([7.])
    """
    a, b = tables(a, b, paired=True)
    left, values, right = np.linalg.svd(a - a.mean(0), full_matrices=False)
    damping = _checks.positive("penalty", penalty) * len(a) * (a.var(0).mean() or 1)
    return through_means(right.T * (values / (values**2 + damping)) @ (left.T @ b), a, b)


def gaussian_transport(a: ArrayLike, b: ArrayLike, *, axes: int = 256) -> Affine:
    """The affine map that gives `a` the mean and covariance of `b`, and moves its rows least.

    Both are unpaired, N x D and M x D. With covariances S and T, the matrix is
    S^-1/2 (S^1/2 T S^1/2)^1/2 S^-1/2. It acts on the leading principal `axes` of both tables
    together, and only shifts the rest.

    >>> a = np.array([[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]])
    >>> align.gaussian_transport(a, a * [2, 3] + 5)(np.array([1.0, 1.0])).round()
    array([7., 8.])
    """
    a, b = unpaired(a, b)
    if a.shape[1] != b.shape[1]:
        raise InputError("Gaussian transport moves rows within a space. Give tables of one width.")
    x, y = a - a.mean(0), b - b.mean(0)
    basis, _ = _axes.leading(np.vstack([x, y]), axes, np.random.default_rng(0))
    ours, theirs = ((rows @ basis).T @ (rows @ basis) / len(rows) for rows in (x, y))
    # A direction in which only one table varies is stretched by a bounded factor.
    ours, theirs = ours + 1e-6 * theirs, theirs + 1e-6 * ours
    root, inverse = _axes.power(ours, 0.5), _axes.power(ours, -0.5)
    change = inverse @ _axes.power(root @ theirs @ root, 0.5) @ inverse - np.eye(len(root))
    return through_means(np.eye(len(basis)) + basis @ change @ basis.T, a, b)


def through_means(matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> Affine:
    return Affine(matrix, b.mean(0) - a.mean(0) @ matrix)


def tables(a: ArrayLike, b: ArrayLike, *, paired: bool) -> tuple[np.ndarray, np.ndarray]:
    a, b = _checks.array("a", a), _checks.array("b", b)
    if a.ndim != 2 or b.ndim != 2 or not (a.size and b.size) or (paired and len(a) != len(b)):
        wanted = "N x D and N x E, with a row for each pair" if paired else "N x D and M x E"
        raise InputError(f"The tables have shapes {a.shape} and {b.shape}. Give {wanted}.")
    return a, b


def unpaired(a: ArrayLike, b: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    sides = tables(a, b, paired=False)
    if not all(len(rows) >= 4 and np.ptp(rows, axis=0).any() for rows in sides):
        raise InputError("A search needs rows that differ. Give at least 4 on each side.")
    return sides


def centred_anchors(
    anchors: tuple[ArrayLike, ArrayLike] | None, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    if anchors is None:
        return None
    u, v = tables(*anchors, paired=True)
    if (u.shape[1], v.shape[1]) != (a.shape[1], b.shape[1]):
        raise InputError("The anchors differ in width from a and b. Give rows of those.")
    return u - a.mean(0), v - b.mean(0)
