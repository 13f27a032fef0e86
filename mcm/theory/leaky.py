"""The mapping paper's networks, square, invertible and without biases, and its toy example.

The toy maps the segment [0, 1] x {0.5} to the segment [0, 1] x {2} (Sec. 3.1).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mcm.errors import InputError
from mcm.theory import _checks


class LeakyNetwork:
    """F[W_{n+1}, ..., W_1] = W_{n+1} s ... s W_1, where s is Leaky ReLU (Eq. 5).

    Attributes:
        weights: W_1 to W_{n+1}, in order of application. As in the paper, each acts as W x.
        slope: The slope a of s below zero.
    """

    def __init__(self, weights: Sequence[ArrayLike], *, slope: float = 0.2) -> None:
        self.slope = _checks.slope(slope)
        self.weights = _checks.array("weights", weights).copy()
        self.weights.flags.writeable = False
        shape = self.weights.shape
        if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
            raise InputError(f"weights has shape {shape}. Give a list of M x M matrices.")
        if len(singular := np.flatnonzero(np.linalg.matrix_rank(self.weights) < shape[1])):
            raise InputError(f"weights[{singular[0]}] is singular. Give invertible matrices.")

    def __repr__(self) -> str:
        return f"LeakyNetwork(depth={self.depth}, width={self.width}, slope={self.slope})"

    @property
    def depth(self) -> int:
        """The number of activations: an upper bound on the function's complexity C(f)."""
        return len(self.weights) - 1

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Maps points that lie along the last axis."""
        return self.preactivations(x)[-1]

    def preactivations(self, x: ArrayLike) -> list[np.ndarray]:
        """`F[W_i, ..., W_1](x)` for i = 1 to n + 1. The last is the output."""
        x = _checks.array("x", x)
        if x.shape[-1:] != (self.width,):
            raise InputError(f"x has shape {x.shape}. Give a last axis of length {self.width}.")
        layers = [x @ self.weights[0].T]
        for matrix in self.weights[1:]:
            layers.append(leaky_relu(layers[-1], self.slope) @ matrix.T)
        return layers

    def after(self, inner: "LeakyNetwork") -> "LeakyNetwork":
        """x -> self(inner(x)). The two matrices that meet are multiplied, so depths add."""
        if (inner.width, inner.slope) != (self.width, self.slope):
            raise InputError(f"Cannot compose {self} with {inner}. Give one width and one slope.")
        joint = self.weights[0] @ inner.weights[-1]
        return LeakyNetwork([*inner.weights[:-1], joint, *self.weights[1:]], slope=self.slope)

    def inverse(self) -> "LeakyNetwork":
        """F[-W_1^-1, W_2^-1 / a, ..., W_n^-1 / a, -W_{n+1}^-1 / a], of the same depth (Eq. 16).

        It retraces this network: on f(x), its pre-activation n + 1 - i is
        `-s(F[W_i, ..., W_1](x)) / a` (Lemma 12).
        """
        matrices = np.linalg.inv(self.weights[::-1])
        # s^-1(y) = -s(-y / a). Between two activations the signs cancel, as they do at depth 0.
        matrices[:-1] /= -self.slope
        matrices[1:] *= -1
        return LeakyNetwork(list(matrices), slope=self.slope)

    def regauged(self, invariants: Sequence[ArrayLike]) -> "LeakyNetwork":
        """The same function with weights t_i W_i t_{i-1}^-1, for invariants t_1 to t_n (Eq. 24)."""
        taus = [_checks.array("An invariant", tau) for tau in invariants]
        if [tau.shape for tau in taus] != [(self.width, self.width)] * self.depth:
            raise InputError(
                f"The invariants do not fit {self}. Give {self.depth} matrices, one for each "
                f"activation, of {self.width} x {self.width}."
            )
        if not all(map(is_invariant, taus)):
            raise InputError(
                "A matrix does not commute with Leaky ReLU. Give permutation matrices with their "
                "rows scaled by positive numbers."
            )
        gauges = np.stack([np.eye(self.width), *taus, np.eye(self.width)])
        matrices = gauges[1:] @ self.weights @ np.linalg.inv(gauges[:-1])
        return LeakyNetwork(list(matrices), slope=self.slope)

    def padded(self) -> "LeakyNetwork":
        """The same function with two more activations, since s(-s(-x / a)) = x (Eq. 29)."""
        minus = -np.eye(self.width)
        return LeakyNetwork([minus / self.slope, minus, *self.weights], slope=self.slope)


def is_invariant(matrix: ArrayLike) -> bool:
    """Whether a matrix is invertible and commutes with Leaky ReLU, whatever the slope.

    Those are the permutations times a positive diagonal (Lemma 2). Zeros must be exact.
    """
    matrix = _checks.array("matrix", matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"matrix has shape {matrix.shape}. Give a square one.")
    used = matrix != 0
    return bool((matrix >= 0).all() and (used.sum(0) == 1).all() and (used.sum(1) == 1).all())


def ambiguous_pair(
    forward: LeakyNetwork, backward: LeakyNetwork, *, shuffle: LeakyNetwork
) -> tuple[LeakyNetwork, LeakyNetwork]:
    """(P h, h' P^-1) for a P that acts on B: circular whenever (h, h') is (Eq. 4).

    If P preserves B's distribution, the discrepancies of an exact solution stay zero too. The
    paper's text offers (h P, P^-1 h'), which is the pair for a P that acts on A.
    """
    return shuffle.after(forward), backward.after(shuffle.inverse())


def leaky_relu(x: np.ndarray, slope: float) -> np.ndarray:
    return np.where(x < 0, slope * x, x)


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
