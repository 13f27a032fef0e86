"""The work that is timed, on random images."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mcm import config, recipes, validation
from mcm.data.domains import Domain, Task
from mcm.data.images.format import ImageFormat
from mcm.experiments import stages
from mcm.experiments.context import Context
from mcm.networks import families
from mcm.runtime.method import Method, Settings, start_state
from mcm.training.state import TrainState

_IMAGES = 256


class Workload(NamedTuple):
    """`block` is how many steps are timed at once on a CPU."""

    size: int
    channels: int
    depth: int
    settings: dict[str, Any]
    block: int


WORKLOADS = {
    "small, GAN only": Workload(32, 1, 4, {"recipe": "gan_only", "train.batch_size": 32}, 50),
    "small, two-way": Workload(32, 1, 4, {"train.batch_size": 32}, 25),
    "published": Workload(64, 3, 8, {"preset": "paper"}, 1),
}


class Prepared(NamedTuple):
    """`settings` are the resolved config's, by dotted key."""

    task: Task
    settings: dict[str, Any]
    method: Method
    state: TrainState

    def weights(self) -> dict[str, np.ndarray]:
        """By names such as `a_to_b/params/encode_0/kernel`."""
        return families.flatten(jax.tree.map(np.array, self.state.params))


def plain(task: Task, keys: dict[str, Any], *, depth: int) -> tuple[Context, Method]:
    """What stage one would train, given these config keys."""
    given = config.defaults()
    config.override(given, keys)
    context = Context(validation.resolve(given, task), task, Path())
    settings = Settings(context.config)
    return context, recipes.plain(stages.plain_parts(context, settings, depth), settings)


def prepare(workload: Workload, **changes: Any) -> Prepared:
    form = ImageFormat(workload.size, workload.channels)
    images = np.random.default_rng(0).integers(256, size=(2, _IMAGES, *form.shape), dtype=np.uint8)
    a, b = (Domain(side, side, form, "") for side in images)
    task = Task("random", a, b)
    # Two sets of random images look alike, which would add a term that the rival lacks.
    keys = {"loss.identity": 0.0} | workload.settings | changes
    context, method = plain(task, keys, depth=workload.depth)
    state = start_state(method, task, seed=0, given={})
    return Prepared(task, config.flatten(context.config), method, state)
