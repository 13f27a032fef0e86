"""What a recipe hands to a stage: networks by name, and the transform that trains them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from mcm.data.domains import Task
from mcm.networks import families
from mcm.networks.families import Architecture
from mcm.training.state import Params, TrainState, Transform, initial_state

FORWARD, BACKWARD = "a_to_b", "b_to_a"  # networks with these names are exported


class Part(NamedTuple):
    """A network, and the side of the task ("a" or "b") whose items it reads."""

    architecture: Architecture
    reads: str


class Method(NamedTuple):
    """`final_weights` picks the mappings to export out of a train state, by network name."""

    parts: dict[str, Part]
    transform: Transform
    final_weights: Callable[[TrainState], Params]


def start_state(method: Method, task: Task, *, seed: int, given: Params) -> TrainState:
    """Draws fresh weights, and overlays `given` ones, which may cover only part of a network."""
    init_key, train_key = jax.random.split(jax.random.key(seed))
    params = {}
    for index, (name, part) in enumerate(method.parts.items()):
        example = np.zeros((1, *getattr(task, part.reads).format.shape), np.float32)
        init = jax.jit(families.build(part.architecture).init)
        fresh = families.flatten(init(jax.random.fold_in(init_key, index), example))
        params[name] = families.unflatten(fresh | families.flatten(given.get(name, {})))
    return initial_state(method.transform, train_key, params)
