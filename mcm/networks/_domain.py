"""The fundamental domain of sets, and functions moved to it and back (Propositions 1 and 2)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mcm.errors import InputError
from mcm.networks._checks import as_sets
from mcm.networks._sort import sort_rows

_SetFunction = Callable[[jax.Array], jax.Array]


def in_domain(x: ArrayLike, *, unit_cube: bool = False) -> jax.Array:
    """Whether x[0, 0] >= x[1, 0] >= ... >= x[n - 1, 0], for each set in ... x n x D.

    With `unit_cube`, entries must also lie in [0, 1], as in Proposition 1. A set that holds a NaN
    is never in the domain.
    """
    x = as_sets(x)
    allowed = (x >= 0) & (x <= 1) if unit_cube else ~jnp.isnan(x)
    return (x[..., :-1, 0] >= x[..., 1:, 0]).all(axis=-1) & allowed.all(axis=(-2, -1))


def restrict(f: _SetFunction) -> _SetFunction:
    """Lambda of Proposition 2: f on the fundamental domain, and NaN outside it.

    NaN stands in for an error, which could not be raised under `jit`. The result of f must begin
    with its input's batch axes.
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
    """
    return lambda x: g(sort_rows(x))
