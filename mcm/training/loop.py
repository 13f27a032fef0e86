"""The one training loop."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mcm.errors import DivergedError
from mcm.training.transforms import Batch, TrainState, Transform, step

_QUEUED = 4  # enough to keep a device busy, and few enough to stop soon when asked

# Metrics of one type share an array, steps x names, as each array takes a transfer of its own.
_Packed = dict[tuple[str, ...], Any]


class Draws(NamedTuple):
    """The batches of several steps, which one dispatch gathers on the device and trains on.

    Step i of `steps` reads `data[name][picks[name][i]]`, or `data[name]` if that has no picks.
    """

    data: dict[str, Any]
    picks: dict[str, Any]
    steps: int


def train(
    transform: Transform,
    state: TrainState,
    batches: Iterable[Batch | Draws],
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
    advance, first = compile_step(transform), int(state.step) + 1
    # On a CPU, each step that is queued would take scratch space of its own.
    queued = 0 if jax.default_backend() == "cpu" else _QUEUED
    state = state if donate else jax.tree.map(jnp.copy, state)
    pending: list[_Packed] = []
    counts = []
    for batch in itertools.islice(batches, steps):
        state, metrics = advance(state, batch)
        pending.append(metrics)
        counts.append(batch.steps if isinstance(batch, Draws) else 1)
        if len(pending) > queued:
            pending[-queued - 1] = fetched = jax.device_get(pending[-queued - 1])
            if not all(np.isfinite(values).all() for values in fetched.values()):
                break
    history = _unpacked(jax.device_get(pending), counts)
    if not (finite := np.isfinite([*history.values()]).all(0)).all():
        index = finite.argmin()
        broken = ", ".join(name for name in history if not np.isfinite(history[name][index]))
        raise DivergedError(f"{broken} stopped being finite at step {first + index}.")
    if not _all_finite(state):
        raise DivergedError(f"The weights stopped being finite by step {int(state.step)}.")
    return state, history


@functools.lru_cache(maxsize=16)
def compile_step(transform: Transform) -> jax.stages.Wrapped:
    @jax.jit
    def one(state: TrainState, batch: Batch) -> tuple[TrainState, _Packed]:
        state, metrics = step(transform, state, batch)
        groups: dict[Any, list[str]] = {}
        for name in sorted(metrics):
            groups.setdefault(jnp.result_type(metrics[name]), []).append(name)
        return state, {tuple(g): jnp.array([[metrics[n] for n in g]]) for g in groups.values()}

    def several(state: TrainState, draws: Draws) -> tuple[TrainState, _Packed]:
        def batch(index: Any) -> Batch:
            return draws.data | {n: draws.data[n][rows[index]] for n, rows in draws.picks.items()}

        def body(index: jax.Array, carried: tuple[TrainState, _Packed]) -> Any:
            state, own = one(carried[0], batch(index))
            return state, {names: carried[1][names].at[index].set(own[names][0]) for names in own}

        room = len(next(iter(draws.picks.values())))
        shapes = jax.eval_shape(lambda: one(state, batch(0))[1])
        blank = {names: jnp.zeros((room, len(names)), x.dtype) for names, x in shapes.items()}
        return jax.lax.fori_loop(0, draws.steps, body, (state, blank))

    def advance(state: TrainState, batch: Batch | Draws) -> tuple[TrainState, _Packed]:
        return several(state, batch) if isinstance(batch, Draws) else one(state, batch)

    return jax.jit(advance, donate_argnums=0)


def _unpacked(dispatches: list[_Packed], counts: list[int]) -> dict[str, np.ndarray]:
    history: dict[str, np.ndarray] = {}
    for names in dispatches[0] if dispatches else ():
        rows = [each[names][:count] for each, count in zip(dispatches, counts, strict=True)]
        history |= zip(names, np.concatenate(rows).T, strict=True)
    return history


@jax.jit
def _all_finite(state: TrainState) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()
