"""How batches of sets enter a network: checked, and with their padding cleared."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mcm.errors import InputError
from mcm.networks._checks import as_mask, as_numbers


def checked_batch(x: jax.Array, mask: jax.Array | None) -> tuple[jax.Array, jax.Array]:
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


def dense(parent: nn.Module, name: str, outputs: int, x: jax.Array, **options: Any) -> jax.Array:
    """Applies the parent's Dense layer `name`, saying so if its weights are for other sets."""
    if parent.has_variable("params", name):
        expected = len(parent.get_variable("params", name)["kernel"])
        if expected != x.shape[-1]:
            raise InputError(
                f"Layer {name} has weights for {expected} inputs but got {x.shape[-1]}. Give sets "
                "with the D they were made for, padded to the same n for FlatMLP and SortedMLP."
            )
    return nn.Dense(outputs, name=name, **options)(x)
