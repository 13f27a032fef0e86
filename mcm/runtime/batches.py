"""A step's batch: drawn as a pure function of seed and step, and placed ahead of its use."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from mcm.data.domains import GuidedTask, PairedTask, Task
from mcm.runtime import devices, hosts
from mcm.training.state import Batch

_GROUP_STEPS, _GROUP_VALUES = 25, 2**21


def draw(task: Task, *, seed: int, step: int, batch_size: int) -> dict[str, np.ndarray]:
    """Reads only this process's share. Being pure, it lets a resumed run replay nothing."""
    batch = {}
    for index, (name, domain) in enumerate({"a": task.a, "b": task.b}.items()):
        stream = 0 if isinstance(task, PairedTask) else index
        rows = np.random.default_rng([seed, step, stream]).integers(
            len(domain.train), size=batch_size
        )[hosts.own_share(batch_size)]
        batch[name] = domain.format.encode(domain.train[rows])
        if name == "a" and isinstance(task, GuidedTask):
            batch["guide"] = task.guide[rows]
    return batch


def on_devices(task: Task, *, seed: int, steps: range, batch_size: int) -> Iterator[Batch]:
    """Yields each step's batch, while a thread reads and transfers the next ones.

    It reads small batches in groups: waking it for each would slow a short step by a tenth.
    """
    sharding = devices.split_by_item()
    values = batch_size * (math.prod(task.a.format.shape) + math.prod(task.b.format.shape))
    group = min(max(_GROUP_VALUES // values, 1), _GROUP_STEPS)

    def place(some: range) -> list[Batch]:
        own = [draw(task, seed=seed, step=step, batch_size=batch_size) for step in some]
        return jax.make_array_from_process_local_data(sharding, own)

    with ThreadPoolExecutor(1, "batches") as reader:
        coming = reader.submit(place, steps[:group])
        for start in range(group, len(steps) + group, group):
            ready, coming = coming.result(), reader.submit(place, steps[start : start + group])
            yield from ready
