"""The one training loop."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mcm.errors import DivergedError
from mcm.training.transforms import Batch, TrainState, Transform, step

_QUEUED = 4  # enough to keep a device busy, and few enough to stop soon when asked
# What goes into CUDA graphs: XLA's own choice, and convolutions, which it would launch one by one.
_GRAPHS_OPTION = "xla_gpu_enable_command_buffer"
_IN_GRAPHS = "CONDITIONAL,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,FUSION,CONVOLUTION"

# Metrics of one type share an array, steps x names, as each array takes a transfer of its own.
_Packed = dict[tuple[str, ...], Any]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Draws:
    """The batches of several steps, which one dispatch gathers on the device and trains on.

    Step i of `steps` reads `data[name][picks[name][i]]`, or `data[name]` if that has no picks.
    The picks can have more rows than `steps`, so that short dispatches share the compiled program.

    With `fixed_count`, the device takes a step for every row, and discards those beyond `steps`.
    A GPU needs that: where the count is not compiled in, it waits for the host after every step.
    """

    data: dict[str, Any]
    picks: dict[str, Any]
    steps: int
    fixed_count: bool = dataclasses.field(default=False, metadata={"static": True})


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
            before, history = carried
            after, own = one(before, batch(index))
            if draws.fixed_count:
                after = jax.tree.map(
                    functools.partial(jnp.where, index < draws.steps), after, before
                )
            return after, {names: history[names].at[index].set(own[names][0]) for names in own}

        room = len(next(iter(draws.picks.values())))
        shapes = jax.eval_shape(lambda: one(state, batch(0))[1])
        blank = {names: jnp.zeros((room, len(names)), x.dtype) for names, x in shapes.items()}
        count = room if draws.fixed_count else draws.steps
        return jax.lax.fori_loop(0, count, body, (state, blank))

    def advance(state: TrainState, batch: Batch | Draws) -> tuple[TrainState, _Packed]:
        return several(state, batch) if isinstance(batch, Draws) else one(state, batch)

    return jax.jit(advance, donate_argnums=0, compiler_options=_compiler_options())


def _compiler_options() -> dict[str, str] | None:
    """They are this program's alone, and would override what the user chose in XLA_FLAGS."""
    if jax.default_backend() != "gpu" or _GRAPHS_OPTION in os.environ.get("XLA_FLAGS", ""):
        return None
    return {_GRAPHS_OPTION: _IN_GRAPHS}


def _unpacked(dispatches: list[_Packed], counts: list[int]) -> dict[str, np.ndarray]:
    history: dict[str, np.ndarray] = {}
    for names in dispatches[0] if dispatches else ():
        rows = [each[names][:count] for each, count in zip(dispatches, counts, strict=True)]
        history |= zip(names, np.concatenate(rows).T, strict=True)
    return history


def _all_finite(state: TrainState) -> bool:
    leaves = jax.tree.leaves(state)
    if jax.default_backend() == "cpu" and jax.device_count() == 1:  # NumPy has nothing to compile.
        return all(np.isfinite(np.array(leaf)).all() for leaf in leaves)
    return bool(_finite_on_devices(leaves))


@jax.jit
def _finite_on_devices(leaves: list[jax.Array]) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in leaves]).all()
