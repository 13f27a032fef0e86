"""Training on all devices: one mesh axis splits each batch, and the state is replicated."""

import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mcm import training
from mcm.data import streams as data_streams
from mcm.data.streams import Stream
from mcm.errors import InputError
from mcm.runtime import hosts, process
from mcm.training import Method, TrainState, Transform
from mcm.training.loop import compile_step
from mcm.training.transforms import Batch, Params

_T = TypeVar("_T")

_GROUP_STEPS, _GROUP_VALUES = 25, 2**21


def replicate(arrays: _T) -> _T:
    """Puts arrays that are equal in every process on all devices."""
    return jax.make_array_from_process_local_data(_sharding(), jax.tree.map(np.array, arrays))


def check_batch_size(batch_size: int) -> None:
    if batch_size % (count := jax.device_count()):
        raise InputError(
            f"A batch of {batch_size} does not divide among {count} devices. "
            f"Set --config.train.batch_size to a multiple of {count}."
        )


def batches(streams: Sequence[Stream], *, size: int, seed: int, steps: range) -> Iterator[Batch]:
    """Yields each step's batch, while a thread reads this process's share of the next ones.

    It reads small batches in groups: waking it for each would slow a short step by a tenth.
    """
    values = size * sum(x.size for x in data_streams.example(streams).values())
    group, share = min(max(_GROUP_VALUES // values, 1), _GROUP_STEPS), hosts.own_share(size)

    def place(some: range) -> list[Batch]:
        own = [data_streams.draw(streams, size=size, seed=seed, step=s, share=share) for s in some]
        return jax.make_array_from_process_local_data(_sharding("data"), own)

    with ThreadPoolExecutor(1, "batches") as reader:
        coming = reader.submit(place, steps[:group])
        for start in range(group, len(steps) + group, group):
            ready, coming = coming.result(), reader.submit(place, steps[start : start + group])
            yield from ready


def train(
    transform: Transform,
    state: TrainState,
    batches: Iterator[Batch],
    *,
    stops: Sequence[int],
    pause: Callable[[int], object] = lambda step: False,
) -> Generator[tuple[TrainState, dict[str, float]], None, None]:
    """Trains up to each step of `stops`, and yields the state and the mean metrics since the last.

    It yields early if `pause(step)` is true. A yielded state is donated to the next step, so it is
    valid only until the iterator advances.
    """
    transform, first = replicating(transform), next(batches)
    compile_step(transform).lower(state, first).compile()
    process.release_gaps()
    batches = itertools.chain([first], batches)

    def until(steps: range) -> Iterator[Batch]:
        for step, batch in zip(steps, batches, strict=False):
            yield batch
            if pause(step + 1):
                return

    for stop in stops:
        while steps := range(int(state.step), stop):
            state, history = training.train(transform, state, until(steps), donate=True)
            yield state, {name: float(values.mean()) for name, values in history.items()}


def seeds_together(
    method: Method, *, steps: int, batch_size: int, paired: bool = False
) -> Callable[[Sequence[int], dict[str, np.ndarray]], list[Params]]:
    """Returns a function from seeds and data to each seed's final weights, trained under `vmap`.

    The data are held on one device. They are items x ... for each side, shared by the seeds. If
    `paired`, they are seeds x items x ..., and a batch takes the same rows of each side. A seed
    that diverges ends with non-finite weights.
    """

    def train_one(seed: jax.Array, data: Batch) -> Params:
        def advance(_: int, state: TrainState) -> TrainState:
            key, batch = jax.random.fold_in(jax.random.key(seed), state.step), {}
            for index, (side, items) in enumerate(data.items()):
                own_key = jax.random.fold_in(key, 0 if paired else index)
                rows = jax.random.randint(own_key, (batch_size * method.turns,), 0, len(items))
                batch[side] = items[rows]
            return training.step(method.transform, state, batch)[0]

        state = method.init(jax.random.key(seed), {side: x[:1] for side, x in data.items()})
        return method.weights(jax.lax.fori_loop(0, steps, advance, state))

    train_all = jax.jit(jax.vmap(train_one, in_axes=(0, 0 if paired else None)))

    def train(seeds: Sequence[int], data: dict[str, np.ndarray]) -> list[Params]:
        stacked = jax.device_get(train_all(np.array(seeds, np.int32), data))
        picks = (functools.partial(np.take, indices=at, axis=0) for at in range(len(seeds)))
        return [jax.tree.map(pick, stacked) for pick in picks]

    return train


@functools.cache
def replicating(transform: Transform) -> Transform:
    """Left to itself, the compiler could split what a step returns among the devices."""

    def update(*arguments: Any) -> Any:
        return jax.lax.with_sharding_constraint(transform.update(*arguments), _sharding())

    return Transform(transform.init, update)


def _sharding(*axes: str) -> NamedSharding:
    # Not jax.make_mesh, whose explicit axes forbid terms that mix a batch's items.
    mesh = Mesh(sorted(jax.devices(), key=lambda device: device.process_index), ("data",))
    return NamedSharding(mesh, PartitionSpec(*axes))
