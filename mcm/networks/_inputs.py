"""How sizes, sets, masks and images enter a network.

The checks read only shapes and types, so they hold under `jit`.
"""

import numbers

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mcm.errors import InputError


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(
            f"{name} is {value!r}. Give a whole number of at least {least}, static under jit."
        )


def as_numbers(x: ArrayLike) -> jax.Array:
    x = jnp.asarray(x)
    if not (jnp.issubdtype(x.dtype, jnp.floating) or jnp.issubdtype(x.dtype, jnp.integer)):
        raise InputError(f"The values have type {x.dtype}. Convert them to floats or integers.")
    return x


def as_sets(x: ArrayLike) -> jax.Array:
    x = as_numbers(x)
    if x.ndim < 2 or x.shape[-1] == 0:
        raise InputError(
            f"Shape {x.shape} is not a set of n rows and D >= 1 columns. "
            "For sets of single numbers, give x[..., None]."
        )
    return x


def as_mask(mask: ArrayLike, x: jax.Array) -> jax.Array:
    mask = jnp.asarray(mask)
    if mask.dtype != bool or mask.shape != x.shape[:-1]:
        raise InputError(
            f"The mask has type {mask.dtype} and shape {mask.shape}. "
            f"Give booleans of shape {x.shape[:-1]}, true for real rows and false for padding."
        )
    return mask


def checked_batch(x: ArrayLike, mask: ArrayLike | None) -> tuple[jax.Array, jax.Array]:
    """The sets with zeros for padding, and a mask even if none was given."""
    x = as_numbers(x)
    if x.ndim != 3 or 0 in x.shape[1:]:
        raise InputError(
            f"Shape {x.shape} is not a batch of sets, N x n x D with n and D at least 1. "
            "Give x[None] for one set, or x[..., None] for sets of single numbers."
        )
    mask = jnp.ones(x.shape[:2], bool) if mask is None else as_mask(mask, x)
    return without_padding(x, mask), mask


def without_padding(x: jax.Array, mask: jax.Array) -> jax.Array:
    # A product with the mask would keep NaNs. So would the weights' gradients, if this came later.
    return jnp.where(mask[..., None], x, 0)


def check_images(x: jax.Array, *, square: bool = False) -> None:
    if x.ndim != 4 or (square and x.shape[1] != x.shape[2]):
        raise InputError(
            f"Shape {x.shape} is not a batch of {'square ' * square}images, N x H x W x channels. "
            "Give x[None] for one image, or x[..., None] for grey ones."
        )
