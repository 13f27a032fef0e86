"""The one training loop."""

import functools
import itertools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from mcm.errors import DivergedError
from mcm.training.transforms import Batch, TrainState, Transform, step

_QUEUED = 4  # enough to keep a device busy, and few enough to stop soon when asked


def train(
    transform: Transform,
    state: TrainState,
    batches: Iterable[Batch],
    *,
    steps: int | None = None,
    donate: bool = False,
) -> tuple[TrainState, dict[str, np.ndarray]]:
    """Compiles `step`, and runs it on each batch. It needs no config, and writes no file.

    Args:
        transform, state: What to train, and where to start. Call again with the result to go on.
        batches: Dicts of N x ... arrays. Batches sharded over a mesh train on all its devices.
        steps: How many to take. By default, until the batches end.
        donate: Lets the loop reuse the memory of `state`, which is then deleted.

    Returns:
        The last state, and for each metric an array with one value for each step.

    Raises:
        mcm.DivergedError: A metric or a weight stopped being finite.

    >>> x = np.random.default_rng(0).normal(size=(100, 1))
    >>> pairs = training.batches({"anchor_a": x, "anchor_b": 2 * x}, size=16)
    >>> objective = recipes.supervised(risk=losses.squared_risk)
    >>> method = training.build_method(objective, {"a_to_b": nn.Dense(1)}, optax.sgd(0.1))
    >>> state = method.init(jax.random.key(0), next(pairs))
    >>> state, history = training.train(method.transform, state, pairs, steps=100)
    >>> round(method.weights(state)["a_to_b"]["params"]["kernel"].item(), 2)
    2.0
    >>> history["mapping/loss"].shape
    (100,)
    """
    advance, first, pending = compile_step(transform), int(state.step) + 1, []
    # On a CPU, each step that is queued would take scratch space of its own.
    queued = 0 if jax.default_backend() == "cpu" else _QUEUED
    state = state if donate else jax.tree.map(jnp.copy, state)
    for batch in itertools.islice(batches, steps):
        state, metrics = advance(state, batch)
        pending.append(metrics)
        if len(pending) > queued:
            pending[-queued - 1] = fetched = jax.device_get(pending[-queued - 1])
            if not np.isfinite([*fetched.values()]).all():
                break
    history = jax.device_get(pending)
    for number, metrics in enumerate(history, first):
        if broken := [name for name, value in metrics.items() if not np.isfinite(value)]:
            raise DivergedError(f"{', '.join(broken)} stopped being finite at step {number}.")
    if not _all_finite(state):
        raise DivergedError(f"The weights stopped being finite by step {int(state.step)}.")
    names = history[0] if history else ()
    return state, {name: np.array([each[name] for each in history]) for name in names}


@functools.lru_cache(maxsize=8)
def compile_step(transform: Transform) -> jax.stages.Wrapped:
    return jax.jit(functools.partial(step, transform), donate_argnums=0)


@jax.jit
def _all_finite(state: TrainState) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()
