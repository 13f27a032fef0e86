"""The one training loop: data parallel, and the same for every recipe and kind of data."""

import functools
import itertools
from collections.abc import Callable, Generator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mcm.data.domains import Task
from mcm.errors import DivergedError
from mcm.runtime import allocator, batches, devices
from mcm.training import state as train_state
from mcm.training.state import Metrics, TrainState, Transform

_QUEUED = 4  # enough to keep a device busy, and few enough to stop soon when asked


def compile_step(transform: Transform) -> jax.stages.Wrapped:
    return jax.jit(
        functools.partial(train_state.step, transform),
        in_shardings=(devices.replicated(), devices.split_by_item()),
        out_shardings=devices.replicated(),
        donate_argnums=0,
    )


def train(
    transform: Transform,
    state: TrainState,
    task: Task,
    *,
    seed: int,
    batch_size: int,
    stops: Sequence[int],
    pause: Callable[[int], object] = lambda step: False,
) -> Generator[tuple[TrainState, dict[str, float]], None, None]:
    """Trains up to each step of `stops`, and yields the state and the mean metrics since the last.

    It yields early if `pause(step)` is true. Values reach the host only at a stop. A
    yielded state is donated to the next step, so it is valid only until the iterator advances.
    """
    step = int(state.step)
    # On a CPU, each step that is queued would take scratch space of its own.
    queued = 0 if jax.default_backend() == "cpu" else _QUEUED
    coming = batches.on_devices(
        task, seed=seed, steps=range(step, stops[-1]), batch_size=batch_size
    )
    first = next(coming)
    advance = compile_step(transform).lower(state, first).compile()
    allocator.release_gaps()
    coming = itertools.chain([first], coming)
    for stop in stops:
        while step < stop:
            pending = []
            for batch in itertools.islice(coming, stop - step):
                state, metrics = advance(state, batch)
                pending.append(metrics)
                if len(pending) > queued:
                    jax.block_until_ready(pending[-queued - 1])
                if pause(step + len(pending)):
                    break
            means = _finite_means(jax.device_get(pending), first_step=step + 1)
            step += len(pending)
            if not _all_finite(state):
                raise DivergedError(f"The weights stopped being finite at step {step}.")
            yield state, means


@jax.jit
def _all_finite(state: TrainState) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()


def _finite_means(steps: list[Metrics], *, first_step: int) -> dict[str, float]:
    for step, metrics in enumerate(steps, first_step):
        if broken := [name for name, value in metrics.items() if not np.isfinite(value)]:
            raise DivergedError(f"{', '.join(broken)} stopped being finite at step {step}.")
    return {name: float(np.mean([metrics[name] for metrics in steps])) for name in steps[0]}
