"""Entropic optimal transport between the rows of two matrices, with uniform weights.

The cost is the mean squared gap per coordinate. Solvers run under `stop_gradient`: by the envelope
theorem, the optimal plan held fixed gives the exact first derivatives.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 3e-2  # the share of the plan's mass that may be misplaced
_MAX_ITERATIONS = 1000
_OVERSHOOT = 0.8
_COOLING = 4.0
_LARGEST_SCALING = 1e10
# A GPU's fixed schedule: the rounds that cool, all the rounds, and the iterations of each.
# It is less exact on heavy tails and uneven clusters, and more so below the default blur.
_COOLING_ROUNDS, _ROUNDS, _ITERATIONS_PER_ROUND = 6, 8, 16

_matmul = functools.partial(jnp.matmul, precision="highest")


def cost(x: jax.Array, y: jax.Array, epsilon: jax.Array) -> jax.Array:
    """OT(x, y) = min over plans P of <P, C> + epsilon KL(P | uniform)."""
    # Shifts and squared norms do not change the plan. Left in, they would swamp it in rounding.
    separable = jnp.square(x.mean(0) - y.mean(0)).mean() + x.var(0).mean() + y.var(0).mean()
    x, y = (x - x.mean(0)) * (2 / (x.shape[1] * epsilon)), y - y.mean(0)
    plan, value = _solve(lax.stop_gradient(_matmul(x, y.T)))
    return separable + epsilon * (value - _only_derivative((x * _matmul(plan, y)).sum()))


def self_cost(x: jax.Array, epsilon: jax.Array) -> jax.Array:
    """OT(x, x). Its kernel is symmetric with a unit diagonal, so a few plain updates suffice."""
    x = (x - x.mean(0)) * lax.rsqrt(x.shape[1] * epsilon)
    norms = jnp.square(x).sum(1)
    gaps = lax.stop_gradient(norms[:, None] + norms - 2 * _matmul(x, x.T))
    kernel = jnp.where(jnp.eye(len(x), dtype=bool), 1, jnp.exp(-jnp.maximum(gaps, 0)))
    # The undamped update's eigenvalues lie in [-1, 0], so this one's are within 1/3 of zero.
    start = lax.rsqrt(_matmul(kernel, jnp.ones_like(norms)))
    u = lax.fori_loop(0, 8, lambda _, u: u * (u * _matmul(kernel, u)) ** (-2 / 3), start)
    plan = u[:, None] * kernel * u / len(x)
    spent = 2 * (x * (plan.sum(1, keepdims=True) * x - _matmul(plan, x))).sum()
    value = 2 * jnp.log(u).mean() + jnp.log(len(x)) + 1 - plan.sum()
    return epsilon * (value + _only_derivative(spent))


def _only_derivative(x: jax.Array) -> jax.Array:
    return x - lax.stop_gradient(x)


def _solve(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The plan and the value for the costs `-scores` and an epsilon of 1.

    Epsilon scaling with absorption (Schmitzer, 2019): each round moves the scalings into the
    potentials f and g, lowers the temperature, and iterates on a fresh kernel. An iteration is then
    two matrix-vector products, some 15 times cheaper than one in the log domain.
    """
    # A GPU would wait for the host at every test of convergence. A CPU or a TPU tests it itself.
    if jax.default_backend() == "gpu":
        return _solve_on_schedule(scores)
    return _solve_to_tolerance(scores)


def _solve_to_tolerance(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    def cool(state: tuple[Any, ...]) -> tuple[Any, ...]:
        _, _, g, previous, _, count = state
        temperature = jnp.maximum(previous / _COOLING, 1)
        kernel = _Kernel.at(scores, g, temperature)
        tolerance = jnp.where(temperature > 1, _COARSE_TOLERANCE, _TOLERANCE)
        v, error, count = _balance(kernel.entries, tolerance, count)
        return *kernel.absorb(v), temperature, error, count

    def unfinished(state: tuple[Any, ...]) -> jax.Array:
        *_, temperature, error, count = state
        return (temperature > 1) | ((error > _TOLERANCE) & (count < _MAX_ITERATIONS))

    # The first round sees scores of about 5, where a few iterations converge from any start.
    hottest = _COOLING * jnp.clip(jnp.sqrt(jnp.square(scores).mean()) / 5, 1, 1e12)
    start = (scores, hottest, jnp.zeros_like(scores[0]), hottest, hottest, 0)
    return lax.while_loop(unfinished, cool, start)[:2]


def _solve_on_schedule(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    # From the largest score, as a heavy tail would need hundreds of iterations from a typical one.
    hottest = jnp.maximum(jnp.abs(scores).max() / 20, 1)

    def cool(index: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        *_, g = state
        temperature = hottest ** jnp.maximum(1 - index / _COOLING_ROUNDS, 0)
        kernel = _Kernel.at(scores, g, temperature.astype(scores.dtype))
        v = jnp.ones_like(g)
        u = 1 / _matmul(kernel.entries, v)
        for _ in range(_ITERATIONS_PER_ROUND):  # unrolled, so that a round is one CUDA graph
            u, v, _ = _iterate(kernel.entries, u, v)
            u, v = (x.clip(1 / _LARGEST_SCALING, _LARGEST_SCALING) for x in (u, v))
        return kernel.absorb(v)

    return lax.fori_loop(0, _ROUNDS, cool, (scores, hottest, jnp.zeros_like(scores[0])))[:2]


class _Kernel(NamedTuple):
    """One round's: `entries` is exp((scores + g) / temperature + f + lift)."""

    entries: jax.Array
    f: jax.Array
    g: jax.Array
    lift: jax.Array
    temperature: jax.Array

    @classmethod
    def at(cls, scores: jax.Array, g: jax.Array, temperature: jax.Array) -> "_Kernel":
        logits = (scores + g) / temperature
        f = -logits.max(1)
        # Every row and column keeps a large entry, so that not even an outlier's can underflow.
        lift = jnp.maximum(-(logits + f[:, None]).max(0) - 10, 0)
        entries = jnp.exp(jnp.minimum(logits + f[:, None] + lift, 0))
        return cls(entries, f, g, lift, temperature)

    def absorb(self, v: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The plan, the value and the next g, given the columns' scalings."""
        n, m = self.entries.shape
        u = 1 / _matmul(self.entries, v)
        g = self.g + self.temperature * (self.lift + jnp.log(v))
        value = (self.f + jnp.log(u)).mean() + g.mean() + jnp.log(m)
        return u[:, None] * self.entries * v / n, value, g


def _balance(kernel: jax.Array, tolerance: jax.Array, count: jax.Array) -> tuple[Any, ...]:
    """Iterates until the marginals fit or the scalings grow too large."""

    def iterate(state: tuple[Any, ...]) -> tuple[Any, ...]:
        u, v, _, count = state
        return *_iterate(kernel, u, v), count + 1

    def unfinished(state: tuple[Any, ...]) -> jax.Array:
        u, v, error, count = state
        safe = jnp.maximum(u.max(), v.max()) < _LARGEST_SCALING
        return safe & (error > tolerance) & (count < _MAX_ITERATIONS)

    v = jnp.ones_like(kernel[0])
    return lax.while_loop(unfinished, iterate, (1 / _matmul(kernel, v), v, jnp.inf, count))[1:]


def _iterate(kernel: jax.Array, u: jax.Array, v: jax.Array) -> tuple[Any, ...]:
    """One over-relaxed Sinkhorn iteration: the new scalings, and the share of mass misplaced."""
    n, m = kernel.shape

    def relaxed(scaling: jax.Array, mass: jax.Array) -> jax.Array:
        # Capping the overshoot keeps every update an ascent of the dual (Thibault et al., 2021).
        return scaling / mass * jnp.where(mass < 1, 1 + _OVERSHOOT * (1 - mass), mass**-_OVERSHOOT)

    v = relaxed(v, v * _matmul(u, kernel) * (m / n))
    mass = u * _matmul(kernel, v)
    return relaxed(u, mass), v, jnp.abs(mass - 1).mean()
