"""The summands of objectives.

A term reads named results of a recipe's forward pass, so terms that need the same pass share it.
A critic's result is a pair: one logit an item, and a list of hidden activations.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

Passes = Mapping[str, Any]
Term = Callable[[Passes], jax.Array]


def critic_cross_entropy(real: str, fake: str) -> Term:
    """-(E log D(real) + E log(1 - D(fake))) / 2, which is log 2 for a critic that cannot tell."""

    def term(passes: Passes) -> jax.Array:
        (real_logits, _), (fake_logits, _) = passes[real], passes[fake]
        return (jax.nn.softplus(-real_logits).mean() + jax.nn.softplus(fake_logits).mean()) / 2

    return term


def adversarial(fake: str) -> Term:
    """-E log D(fake): the generator's non-saturating stand-in for the discrepancy in Eq. 3."""
    return lambda passes: jax.nn.softplus(-passes[fake][0]).mean()


def feature_matching(real: str, fake: str) -> Term:
    """The sum over the critic's layers of the mean squared gap between batch-mean activations."""

    def term(passes: Passes) -> jax.Array:
        layers = zip(passes[real][1], passes[fake][1], strict=True)
        return jnp.stack([jnp.square(x.mean(0) - y.mean(0)).mean() for x, y in layers]).sum()

    return term


def circularity(original: str, returned: str) -> Term:
    """E (h'(h(x)) - x)^2, per coordinate (Eq. 3)."""
    return lambda passes: jnp.square(passes[returned] - passes[original]).mean()


def distillation(student: str, teacher: str) -> Term:
    """R[h, g] = E |h(x) - g(x)|, per coordinate (Algorithm 1, line 3)."""
    return lambda passes: jnp.abs(passes[student] - passes[teacher]).mean()
