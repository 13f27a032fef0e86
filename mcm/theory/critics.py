"""The discrepancy as Eq. 3 defines it, by ascent on two critics with bounded weights (Eq. 87)."""

import functools
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from mcm.errors import InputError
from mcm.theory import _checks
from mcm.theory.leaky import leaky_relu

# Each layer's weights, 2 x in x out, and biases, 2 x 1 x out. The first axis holds the two critics.
_Critics = list[tuple[jax.Array, jax.Array]]
_Loss = Callable[[jax.Array], jax.Array]

_LOSSES: dict[str, _Loss] = {"absolute": jnp.abs, "squared": jnp.square}
_SIGNS = (1.0, -1.0) * 4  # four starts for each sign of the difference
_SLOPE = 0.2
_FIRST_STEP = 0.3  # as a share of max_norm


def critic_discrepancy(
    x: ArrayLike,
    y: ArrayLike,
    *,
    depth: int = 1,
    width: int = 16,
    max_norm: float = 1.0,
    loss: Literal["absolute", "squared"] = "absolute",
    steps: int = 200,
    seed: int = 0,
) -> float:
    """A lower estimate of sup |E loss(c(x) - c'(x)) - E loss(c(y) - c'(y))|.

    The critics are scalar Leaky ReLU networks with `depth` activations. Every matrix and bias has
    a spectral norm of at most `max_norm`, so the samples should be of about unit scale. Without
    biases, the absolute loss could not tell {v} from {v / 2, 3 v / 2}.

    The pair is fitted and chosen on a random half of each sample, and scored on the other.
    """
    x, y = _checks.samples(x, y, least=2)
    if loss not in _LOSSES:
        raise InputError(f"loss is {loss!r}. Give one of {', '.join(map(repr, _LOSSES))}.")
    hidden = [_checks.integer("width", width)] * _checks.integer("depth", depth, least=0)
    max_norm, steps = _checks.positive("max_norm", max_norm), _checks.integer("steps", steps)
    generator = np.random.default_rng(_checks.integer("seed", seed, least=0))
    halves = (np.array_split(generator.permutation(each), 2) for each in (x, y))
    fitting, held_out = zip(*halves, strict=True)
    starts = _starts(generator, np.concatenate(fitting), [*hidden, 1], max_norm)
    score = float(_fit_and_score(starts, fitting, held_out, max_norm, steps, loss=_LOSSES[loss]))
    if not np.isfinite(score):
        raise InputError("The critics overflowed float32. Scale down the samples or max_norm.")
    return max(score, 0.0)


def _starts(
    generator: np.random.Generator, items: np.ndarray, widths: list[int], max_norm: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    # Each unit's kink starts on an item. Critics that are linear on the data often get no gradient.
    values, layers = generator.choice(items, size=(len(_SIGNS), 1, max(widths))), []
    for width in widths:
        weights = generator.normal(size=(len(_SIGNS), 2, values.shape[-1], width))
        weights *= max_norm / np.linalg.norm(weights, 2, axis=(2, 3), keepdims=True)
        values = values @ weights
        biases = -np.diagonal(values, axis1=2, axis2=3)[:, :, None]
        values = leaky_relu(values + biases, _SLOPE)
        layers.append((weights, biases))
    return layers


@functools.partial(jax.jit, static_argnames="loss")
def _fit_and_score(
    starts: _Critics,
    fitting: tuple[jax.Array, jax.Array],
    held_out: tuple[jax.Array, jax.Array],
    max_norm: float,
    steps: int,
    *,
    loss: _Loss,
) -> jax.Array:
    def run(critics: _Critics, sign: jax.Array) -> tuple[jax.Array, jax.Array]:
        def gap(critics: _Critics, samples: tuple[jax.Array, jax.Array]) -> jax.Array:
            return sign * (_risk(critics, samples[0], loss) - _risk(critics, samples[1], loss))

        def step(index: int, critics: _Critics) -> _Critics:
            # Not Adam: rescaling coordinates one by one would move a maximum on the boundary.
            gradient = jax.grad(gap)(critics, fitting)
            norm = jnp.sqrt(sum(jnp.square(each).sum() for each in jax.tree.leaves(gradient)))
            rate = _FIRST_STEP * max_norm * (1 - index / steps) / jnp.maximum(norm, 1e-20)
            return jax.tree.map(lambda w, g: _clip(w + rate * g, max_norm), critics, gradient)

        critics = jax.lax.fori_loop(0, steps, step, critics)
        return gap(critics, fitting), gap(critics, held_out)

    fitted, scored = jax.vmap(run)(starts, jnp.array(_SIGNS))
    return scored[fitted.argmax()]


def _risk(critics: _Critics, x: jax.Array, loss: _Loss) -> jax.Array:
    for weights, biases in critics[:-1]:
        x = jax.nn.leaky_relu(x @ weights + biases, _SLOPE)
    first, second = x @ critics[-1][0] + critics[-1][1]
    return loss(first - second).mean()


def _clip(matrices: jax.Array, max_norm: float) -> jax.Array:
    """The nearest matrices whose spectral norm is at most max_norm."""
    left, values, right = jnp.linalg.svd(matrices, full_matrices=False)
    return left * jnp.minimum(values, max_norm)[:, None, :] @ right
