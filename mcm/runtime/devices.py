"""Training on a mesh of devices: each batch is split among them, and the state is replicated."""

import functools
import itertools
import math
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mcm import memory, training
from mcm.runtime import process
from mcm.training import Method, TrainState, Transform
from mcm.training.loop import Draws, compile_step
from mcm.training.transforms import Batch, Params

_T = TypeVar("_T")

BATCH_AXES = ("process", "device")
_AXES = ("process", "copy", "device")
_LEAST_VALUES = 2**16  # of a device's share of a batch: fewer do not repay summing the gradients


def mesh_shape(batch_size: int, *, processes: int, devices: int) -> tuple[int, int, int]:
    """The sizes of `mesh`'s axes, where each process has that many `devices`."""
    sharing = math.gcd(batch_size, processes)
    each = max(n for n in range(1, devices + 1) if batch_size // sharing % n == 0)
    return sharing, processes // sharing, each


def mesh(batch_size: int, max_devices: int = 0, item_values: int = _LEAST_VALUES) -> Mesh:
    """As many devices of each process as can share a batch equally and gain from it.

    Every process must step, so those that the batch has no share for repeat another's, along the
    axis "copy".
    """
    own = [jax.local_devices(process_index=index) for index in range(jax.process_count())]
    available = min(len(devices[: max_devices or None]) for devices in own)
    useful = max(batch_size * item_values // (_LEAST_VALUES * len(own)), 1)
    shape = mesh_shape(batch_size, processes=len(own), devices=min(available, useful))
    # Not jax.make_mesh, whose explicit axes forbid terms that mix a batch's items.
    return Mesh(np.reshape([devices[: shape[-1]] for devices in own], shape), _AXES)


def only(device: Any) -> Mesh:
    return Mesh(np.reshape([device], (1, 1, 1)), _AXES)


def alike(first: Mesh, max_devices: int = 0) -> list[Mesh]:
    """A mesh of one process, and as many more of its shape as the spare devices make."""
    own = np.array(jax.local_devices()[: max_devices or None])
    grids = own[: len(own) // first.size * first.size].reshape(-1, *first.devices.shape)
    return [Mesh(grid, _AXES) for grid in grids]


def memory_limit() -> int:
    """In bytes, of one device."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or memory.limit()


def describe(lanes: Sequence[Mesh]) -> str:
    """Names the devices that train, so that a fall back to the CPU is seen."""
    each, kind = lanes[0].size // lanes[0].shape["copy"], lanes[0].devices.flat[0].device_kind
    text = f"Devices: {(used := each * len(set(lanes)))} of {jax.device_count()} ({kind})."
    if len(lanes) > 1:
        text += f" Up to {len(lanes)} stages run at once" + f", on {each} each" * (used > 1) + "."
    if used < jax.device_count():
        text += " A stage takes those that its batch can keep busy, and max_devices can cap them."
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


def train(
    transform: Transform,
    state: TrainState,
    batches: Iterator[Batch | Draws],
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

    def until(step: int, stop: int) -> Iterator[Batch | Draws]:
        for batch in batches:
            yield batch
            step += batch.steps if isinstance(batch, Draws) else 1
            if pause(step) or step == stop:
                return

    for stop in stops:
        while (step := int(state.step)) < stop:
            state, history = training.train(transform, state, until(step, stop), donate=True)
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
