"""What a recipe hands to a stage: networks by name, and the transform that trains them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from mcm.data.domains import Task
from mcm.networks import families
from mcm.networks.families import Architecture
from mcm.training.state import Params, TrainState, Transform, initial_state

FORWARD, BACKWARD = "a_to_b", "b_to_a"  # networks with these names are exported
DIRECTIONS = {FORWARD: "A to B", BACKWARD: "B to A"}


class Settings:
    """A config's values by dotted key. `read` keeps those that were asked for: the fingerprint."""

    def __init__(self, config: ConfigDict) -> None:
        self._config = config
        self.read: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        return self.read.setdefault(key, self._config[key])


class Part(NamedTuple):
    """A network, and the side of the task ("a" or "b") whose items it reads."""

    architecture: Architecture
    reads: str


class Method(NamedTuple):
    """`final_weights` picks the mappings to export out of a train state, by network name.

    A step reads `shares` batches at once, one for each turn that a player takes.
    """

    parts: dict[str, Part]
    transform: Transform
    final_weights: Callable[[TrainState], Params]
    shares: int = 1


def start_state(method: Method, task: Task, *, seed: int, given: Params) -> TrainState:
    shapes = {"a": task.a.format.shape, "b": task.b.format.shape}
    return fresh_state(method, shapes, seed=seed, given=given)


def fresh_state(
    method: Method, shapes: dict[str, tuple[int, ...]], *, seed: int | jax.Array, given: Params
) -> TrainState:
    """Draws fresh weights, and overlays `given` ones, which may cover only part of a network."""
    init_key, train_key = jax.random.split(jax.random.key(seed))
    params = {}
    for index, (name, part) in enumerate(method.parts.items()):
        example = np.zeros((1, *shapes[part.reads]), np.float32)
        init = jax.jit(families.build(part.architecture).init)
        fresh = families.flatten(init(jax.random.fold_in(init_key, index), example))
        params[name] = families.unflatten(fresh | families.flatten(given.get(name, {})))
    return initial_state(method.transform, train_key, params)
