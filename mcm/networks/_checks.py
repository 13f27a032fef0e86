"""Checks of sets, masks and sizes. They read only shapes and types, so they hold under `jit`."""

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
