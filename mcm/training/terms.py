"""The summands of objectives.

A term reads named results of a recipe's forward pass, so terms that need the same pass share it.
A critic's result is a pair: its logits, and a list of hidden activations.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from mcm.training import sinkhorn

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


def least_squares(judged: str, *, label: float) -> Term:
    """E (D(x) - label)^2, where 1 labels real items and 0 mapped ones."""
    return lambda passes: jnp.square(passes[judged][0] - label).mean()


def critic_score(judged: str) -> Term:
    """E D(x). Its gap between real and mapped items estimates the Wasserstein-1 distance."""
    return lambda passes: passes[judged][0].mean()


def gradient_penalty(slopes: str) -> Term:
    """E (|grad D(x)| - 1)^2, from a pass that holds the critic's gradient at each item."""

    def term(passes: Passes) -> jax.Array:
        squares = jnp.square(passes[slopes]).reshape(len(passes[slopes]), -1).sum(1)
        return jnp.square(jnp.sqrt(squares + 1e-12) - 1).mean()  # a norm has no gradient at 0

    return term


def feature_matching(real: str, fake: str, *, published: bool = False) -> Term:
    """The sum over the critic's layers of the mean squared gap between mean activations.

    As `published` in DiscoGAN, it skips the first layer and keeps the batch's sampling noise.
    """

    def term(passes: Passes) -> jax.Array:
        layers = list(zip(passes[real][1], passes[fake][1], strict=True))
        if published:
            gaps = [jnp.square(x.mean(0) - y.mean(0)).mean() for x, y in layers[1:]]
        else:
            gaps = [_squared_gap_of_means(reals, fakes) for reals, fakes in layers]
        return jnp.stack(gaps).sum()

    return term


def intensity(real: str, fake: str) -> Term:
    """The mean squared gap between mean values, for each channel.

    A critic with no biases and batch normalisation is blind to its input's scale, so without this
    term nothing ties the outputs' brightness to B's.
    """

    def channel_means(items: jax.Array) -> jax.Array:
        return items.reshape(len(items), -1, items.shape[-1]).mean(1)

    return lambda passes: _squared_gap_of_means(
        channel_means(passes[real]), channel_means(passes[fake])
    )


def transport(real: str, fake: str, *, blur: float) -> Term:
    """The Sinkhorn divergence between two batches, per coordinate, less its constant part.

    That is OT(fake, real) - OT(fake, fake) / 2, where OT is the cost of the best soft matching.
    The second part stops the soft matching from shrinking the fakes. `blur` is the softness, as a
    share of the mean squared distance between real items.
    """

    def term(passes: Passes) -> jax.Array:
        x, y = (passes[name].reshape(len(passes[name]), -1) for name in (fake, real))
        softness = blur * 2 * y.var(0).mean() + 1e-6
        return sinkhorn.cost(x, y, softness) - sinkhorn.cost(x, x, softness) / 2

    return term


def unbiased_transport(real: str, fake: str, *, blur: float) -> Term:
    """As `transport`, but OT(fake, fake) is between the batch's two halves.

    In many dimensions, matching small batches costs much even when their laws are equal, and less
    if the fakes shrink. Independent halves carry the same bias, so it cancels.
    """

    def term(passes: Passes) -> jax.Array:
        half = len(passes[real]) // 2
        x, y = (
            passes[name][: 2 * half].reshape(half, 2, -1).swapaxes(0, 1) for name in (fake, real)
        )
        softness = blur * 2 * y.var((0, 1)).mean() + 1e-6
        between = sinkhorn.cost(x[0], y[0], softness) + sinkhorn.cost(x[1], y[1], softness)
        return (between - sinkhorn.cost(x[0], x[1], softness)) / 2

    return term


def squared_risk(first: str, second: str) -> Term:
    """E (x - y)^2, per coordinate. Circularity (Eq. 3) is this between x and h'(h(x))."""
    return lambda passes: jnp.square(passes[second] - passes[first]).mean()


def absolute_risk(first: str, second: str) -> Term:
    """E |x - y|, per coordinate. R[h, g] (Algorithm 1, line 3) is this between h(x) and g(x)."""
    return lambda passes: jnp.abs(passes[first] - passes[second]).mean()


def nearness(original: str, moved: str, *, margin: float) -> Term:
    """max(0, margin - E |x - h(x)|), which pushes h from the identity (Section 5.1).

    The paper has no margin, and then the term falls without limit on unbounded outputs.
    """
    return lambda passes: jax.nn.relu(margin - absolute_risk(original, moved)(passes))


def _squared_gap_of_means(reals: jax.Array, fakes: jax.Array) -> jax.Array:
    # The gap between batch means also holds the fakes' variance over the batch size, which would
    # reward outputs for being alike. That share is subtracted.
    mean = fakes.mean(0)
    sampling_noise = (jnp.square(fakes).mean(0) - jnp.square(mean)) / (len(fakes) - 1)
    return (jnp.square(reals.mean(0) - mean) - sampling_noise).mean()
