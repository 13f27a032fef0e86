"""Sorting as a network, and the fundamental domain of sets. Everything sorts in descending order.

Definitions and propositions are those of "Improved Generalization Bound of Permutation Invariant
Deep Neural Networks". docs/papers.md says where mcm departs from it.

`relu_max`, `relu_min`, `jth_largest` and `relu_weights` show that sorting is a ReLU network. They
are exact in real numbers but round in floats, and need finite inputs: in float32,
`relu_min(1e8, 1)` is 0. The Jacobian of the `relu_weights` network is wrong at ties and zeros, so
to sort or to train, use `sort`.

Functions of arrays take any batch axes, and work under `jit`, `vmap` and `grad` with `axis`, `j`
and `unit_cube` static.

>>> import jax, jax.numpy as jnp
>>> from mcm.networks import sorting
>>> z = jnp.array([3.0, 1.0, 4.0, 2.0])
>>> *hidden, last = sorting.relu_weights(4)
>>> for matrix in hidden:
...     z = jax.nn.relu(z @ matrix)
>>> print(z @ last)
[4. 3. 2. 1.]
"""

import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mcm.errors import InputError
from mcm.networks._batcher import comparators, sort_sets
from mcm.networks._inputs import as_mask, as_numbers, as_sets, check_count

__all__ = [
    "comparators",
    "extend",
    "in_domain",
    "jth_largest",
    "relu_max",
    "relu_min",
    "relu_weights",
    "restrict",
    "sort",
    "sort_rows",
]

_MOST_VALUES = 8

_SetFunction = Callable[[jax.Array], jax.Array]


def sort(x: ArrayLike, axis: int = -1) -> jax.Array:
    """Sorts along `axis`, largest first: Sort_1 in the proof of Proposition 2.

    NaNs come first, and -0.0 comes out as 0.0. The Jacobian is always a permutation matrix: at
    ties, that of a stable sort.

    >>> sorting.sort([2, 7, 4]).tolist()
    [7, 4, 2]
    """
    x = as_numbers(x)
    if not -x.ndim <= axis < x.ndim:
        raise InputError(f"Shape {x.shape} has no axis {axis}. Give the axis to sort along.")
    return jnp.moveaxis(sort_rows(jnp.moveaxis(x, axis, -1)[..., None])[..., 0], -1, axis)


def sort_rows(x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
    """The Sort layer of Proposition 2, for sets of shape ... x n x D.

    Rows are ordered by the first column, and ties by the later ones, so every order of a set's
    rows gives the same bits. For D > 1 it jumps where first entries cross. Rows that are false in
    `mask` (... x n) come last, as zeros. NaNs, -0.0 and gradients are as in `sort`.

    >>> sorting.sort_rows([[1, 5], [9, 9], [2, 0]], mask=[True, False, True]).tolist()
    [[2, 0], [1, 5], [0, 0]]
    """
    x = as_sets(x)
    if mask is None:
        return sort_sets(x)
    mask = as_mask(mask, x)
    lowest = -jnp.inf if jnp.issubdtype(x.dtype, jnp.floating) else jnp.iinfo(x.dtype).min
    rows = sort_sets(jnp.where(mask[..., None], x, lowest))
    real = jnp.arange(x.shape[-2]) < mask.sum(axis=-1, keepdims=True)
    return jnp.where(real[..., None], rows, 0)


def in_domain(x: ArrayLike, *, unit_cube: bool = False) -> jax.Array:
    """Whether x[0, 0] >= x[1, 0] >= ... >= x[n - 1, 0], for each set in ... x n x D.

    With `unit_cube`, entries must also lie in [0, 1], as in Proposition 1. A set that holds a NaN
    is never in the domain.

    >>> sorting.in_domain([[[2], [1]], [[1], [2]]]).tolist()
    [True, False]
    """
    x = as_sets(x)
    allowed = (x >= 0) & (x <= 1) if unit_cube else ~jnp.isnan(x)
    return (x[..., :-1, 0] >= x[..., 1:, 0]).all(axis=-1) & allowed.all(axis=(-2, -1))


def restrict(f: _SetFunction) -> _SetFunction:
    """Lambda of Proposition 2: f on the fundamental domain, and NaN outside it.

    NaN stands in for an error, which could not be raised under `jit`. The result of f must begin
    with its input's batch axes.

    >>> total = sorting.restrict(lambda x: x.sum((-2, -1)))
    >>> total(jnp.array([[[2.0], [1.0]], [[1.0], [2.0]]])).tolist()
    [3.0, nan]
    """

    def restricted(x: jax.Array) -> jax.Array:
        inside = in_domain(x)
        y = jnp.asarray(f(x))
        if y.shape[: inside.ndim] != inside.shape:
            raise InputError(
                f"The function gave shape {y.shape} for a batch of shape {inside.shape}. "
                "Give one result for each set, or vmap the restricted function."
            )
        return jnp.where(jnp.expand_dims(inside, range(inside.ndim, y.ndim)), y, jnp.nan)

    return restricted


def extend(g: _SetFunction) -> _SetFunction:
    """Phi of Proposition 2: the invariant function x -> g(Sort(x)).

    `extend(restrict(f))` is f for every invariant f. `restrict(extend(g))` is g on the domain,
    except for D > 1 where first entries tie: there an invariant function has only one value.

    >>> top_row = sorting.extend(lambda x: x[..., 0, :])
    >>> top_row(jnp.array([[1, 5], [2, 0]])).tolist()
    [2, 0]
    """
    return lambda x: g(sort_rows(x))


def relu_max(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """max(a, b) = relu(a - b) + b, elementwise.

    >>> sorting.relu_max([1.0, 5.0], 3.0).tolist()
    [3.0, 5.0]
    """
    a, b = _as_floats(a), _as_floats(b)
    return jax.nn.relu(a - b) + b


def relu_min(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """min(a, b) = a - relu(a - b), elementwise.

    >>> sorting.relu_min([1.0, 5.0], 3.0).tolist()
    [1.0, 3.0]
    """
    a, b = _as_floats(a), _as_floats(b)
    return a - jax.nn.relu(a - b)


def jth_largest(x: ArrayLike, j: int) -> jax.Array:
    """The j-th largest along the last axis, counting from 1, for at most 8 values.

    Proposition 3, corrected: max^(j)(z) = min over l of max^(j - 1)(z without z_l). The paper
    takes the max over l, which gives the largest value for every j.

    >>> print(sorting.jth_largest([3.0, 1.0, 4.0, 2.0], 2))
    3.0
    """
    x = _as_floats(x)
    if x.ndim == 0 or not 1 <= x.shape[-1] <= _MOST_VALUES:
        raise InputError(
            f"jth_largest takes 1 to {_MOST_VALUES} values on the last axis, since its size is "
            f"exponential, but got shape {x.shape}. For more, use sort(x)[..., j - 1]."
        )
    n = x.shape[-1]
    check_count("j", j, 1)
    if j > n:
        raise InputError(f"There is no rank {j} among {n} values. Give j from 1 to {n}.")

    # From the bottom of the recursion up, so that each subset is worked out once.
    subsets = list(itertools.combinations(range(n), n - j + 1))
    values = functools.reduce(relu_max, (x[..., members] for members in np.array(subsets).T))
    for size in range(n - j + 2, n + 1):
        places = {subset: place for place, subset in enumerate(subsets)}
        subsets = list(itertools.combinations(range(n), size))
        parts = [[places[part] for part in itertools.combinations(s, size - 1)] for s in subsets]
        values = functools.reduce(relu_min, [values[..., part] for part in np.array(parts).T])
    return values[..., 0]


def relu_weights(n: int) -> list[np.ndarray]:
    """Batcher's sort as float32 matrices: sort(x) = relu(... relu(x @ W[0]) ...) @ W[-1].

    Each layer of `comparators(n)` is one hidden layer of 2n units. There are no biases, and
    entries are -1, 0 or 1. The matrices are dense: 0.9 GB for n = 1,024.

    >>> hidden, last = sorting.relu_weights(2)
    >>> (np.maximum([-1.0, 2.0] @ hidden, 0) @ last).tolist()
    [2.0, -1.0]
    """
    layers = comparators(n)
    wires = np.arange(n)
    weights = []
    read = np.eye(n, dtype=np.float32)  # from the latest layer's units to the wires' values
    for u, v in (pairs.T for pairs in layers):
        # Units i and n + i hold relu(z) and relu(-z), where z is wire i, or z_u - z_v for i = u.
        read[:, u] -= read[:, v]
        weights.append(np.hstack([read, -read]))
        read = np.zeros((2 * n, n), np.float32)
        read[wires, wires], read[n + wires, wires] = 1, -1
        # max = z_v + relu(z_u - z_v) and min = z_v - relu(z_v - z_u).
        read[:, u] = read[:, v]
        read[u, u], read[n + u, v] = 1, -1
    return [*weights, read]


def _as_floats(x: ArrayLike) -> jax.Array:
    # Differences of integers can wrap around.
    x = as_numbers(x)
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(float)
