"""The one training loop: data parallel, and the same for every recipe and kind of data."""

import functools
from collections.abc import Iterable, Iterator

import jax
import numpy as np

from mcm.data.domains import PairedTask, Task
from mcm.errors import DivergedError
from mcm.runtime import devices
from mcm.training import state as train_state
from mcm.training.state import Metrics, TrainState, Transform


def draw_batch(task: Task, *, seed: int, step: int, batch_size: int) -> dict[str, np.ndarray]:
    """A pure function of its arguments, so resuming replays nothing."""
    batch = {}
    for index, (name, domain) in enumerate({"a": task.a, "b": task.b}.items()):
        generator = np.random.default_rng(
            [seed, step, 0 if isinstance(task, PairedTask) else index]
        )
        rows = generator.integers(len(domain.train), size=batch_size)
        batch[name] = domain.format.encode(domain.train[rows])
    return batch


def train(
    transform: Transform,
    state: TrainState,
    task: Task,
    *,
    seed: int,
    batch_size: int,
    stops: Iterable[int],
) -> Iterator[tuple[TrainState, dict[str, float]]]:
    """Trains up to each step of `stops`, and yields the state and the mean metrics since the last.

    The host waits for the devices only at a stop. A yielded state is donated to the next step, so
    it is valid only until the iterator advances.
    """
    advance = jax.jit(
        functools.partial(train_state.step, transform),
        in_shardings=(devices.replicated(), devices.split_by_item()),
        out_shardings=devices.replicated(),
        donate_argnums=0,
    )
    start = int(state.step)
    for stop in stops:
        pending = []
        for step in range(start, stop):
            batch = draw_batch(task, seed=seed, step=step, batch_size=batch_size)
            state, metrics = advance(state, batch)
            pending.append(metrics)
        means = _finite_means(jax.device_get(pending), first_step=start + 1)
        if not all(np.isfinite(leaf).all() for leaf in jax.device_get(jax.tree.leaves(state))):
            raise DivergedError(f"The weights stopped being finite at step {stop}.")
        yield state, means
        start = stop


def _finite_means(steps: list[Metrics], *, first_step: int) -> dict[str, float]:
    for step, metrics in enumerate(steps, first_step):
        if broken := [name for name, value in metrics.items() if not np.isfinite(value)]:
            raise DivergedError(f"{', '.join(broken)} stopped being finite at step {step}.")
    return {name: float(np.mean([metrics[name] for metrics in steps])) for name in steps[0]}
