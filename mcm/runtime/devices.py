"""Training on a mesh of devices: each batch is split among them, and the state is replicated."""

import functools
import itertools
import math
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mcm import training
from mcm.data import streams as data_streams
from mcm.data.streams import Stream
from mcm.runtime import process
from mcm.training import Method, TrainState, Transform
from mcm.training.loop import compile_step
from mcm.training.transforms import Batch, Params

_T = TypeVar("_T")

_GROUP_STEPS, _GROUP_VALUES = 25, 2**21
_BATCH_AXES = ("process", "device")


def mesh_shape(batch_size: int, *, processes: int, devices: int) -> tuple[int, int, int]:
    """The sizes of `mesh`'s axes, where each process has that many `devices`."""
    sharing = math.gcd(batch_size, processes)
    each = max(n for n in range(1, devices + 1) if batch_size // sharing % n == 0)
    return sharing, processes // sharing, each


def mesh(batch_size: int, max_devices: int = 0) -> Mesh:
    """The most devices of each process that can share a batch equally, up to any `max_devices`.

    Every process must step, so those that the batch has no share for repeat another's, along the
    axis "copy".
    """
    own = [jax.local_devices(process_index=index) for index in range(jax.process_count())]
    available = min(len(devices[: max_devices or None]) for devices in own)
    shape = mesh_shape(batch_size, processes=len(own), devices=available)
    grid = np.reshape([devices[: shape[-1]] for devices in own], shape)
    # Not jax.make_mesh, whose explicit axes forbid terms that mix a batch's items.
    return Mesh(grid, ("process", "copy", "device"))


def describe(mesh: Mesh) -> str:
    """Names the devices that train, so that a fall back to the CPU is seen."""
    sharing = mesh.size // mesh.shape["copy"]
    text = f"Devices: {sharing} of {jax.device_count()} ({mesh.devices.flat[0].device_kind})."
    if sharing < jax.device_count():
        text += " Their number must divide train.batch_size, and max_devices can cap it."
    chosen = jax.config.jax_platforms  # type: ignore[attr-defined]
    if jax.default_backend() == "cpu" and not chosen and shutil.which("nvidia-smi"):
        text += (
            "\nWarning: NVIDIA's driver is installed, but JAX found no GPU. Install mcm with its "
            "extra cuda13 or cuda12, or set JAX_PLATFORMS=cpu if the CPU is what you want."
        )
    return text


def replicate(arrays: _T, mesh: Mesh) -> _T:
    """Puts arrays that are equal in every process on all of the mesh's devices."""
    everywhere = NamedSharding(mesh, PartitionSpec())
    return jax.make_array_from_process_local_data(everywhere, jax.tree.map(np.array, arrays))


def batches(
    streams: Sequence[Stream], mesh: Mesh, *, size: int, seed: int, steps: range
) -> Iterator[Batch]:
    """Yields each step's batch, while a thread reads this process's share of the next ones.

    It reads small batches in groups: waking it for each would slow a short step by a tenth.
    """
    values = size * sum(x.size for x in data_streams.example(streams).values())
    group = min(max(_GROUP_VALUES // values, 1), _GROUP_STEPS)
    count, index = size // mesh.shape["process"], jax.process_index() // mesh.shape["copy"]
    share = slice(index * count, (index + 1) * count)
    split = NamedSharding(mesh, PartitionSpec(_BATCH_AXES))

    def place(some: range) -> list[Batch]:
        own = [data_streams.draw(streams, size=size, seed=seed, step=s, share=share) for s in some]
        return jax.make_array_from_process_local_data(split, own)

    with ThreadPoolExecutor(1, "batches") as reader:
        coming = reader.submit(place, steps[:group])
        for start in range(group, len(steps) + group, group):
            ready, coming = coming.result(), reader.submit(place, steps[start : start + group])
            yield from ready


def train(
    transform: Transform,
    state: TrainState,
    batches: Iterator[Batch],
    mesh: Mesh,
    *,
    stops: Sequence[int],
    pause: Callable[[int], object] = lambda step: False,
) -> Generator[tuple[TrainState, dict[str, float]], None, None]:
    """Trains up to each step of `stops`, and yields the state and the mean metrics since the last.

    It yields early if `pause(step)` is true. A yielded state is donated to the next step, so it is
    valid only until the iterator advances.
    """
    transform, first = replicating(transform, mesh), next(batches)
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
def replicating(transform: Transform, mesh: Mesh) -> Transform:
    """Left to itself, the compiler could split what a step returns among the devices."""
    everywhere = NamedSharding(mesh, PartitionSpec())

    def update(*arguments: Any) -> Any:
        return jax.lax.with_sharding_constraint(transform.update(*arguments), everywhere)

    return Transform(transform.init, update)
