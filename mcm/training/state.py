"""The train state, the transform that advances it, and one step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

Params = dict[str, Any]  # weights by network name
Batch = dict[str, jax.Array]  # items by domain name
Metrics = dict[str, jax.Array]


class Transform(NamedTuple):
    """A pair of pure functions, like an optax transformation.

    `init(params)` returns the slot that the transform carries between steps, and
    `update(key, params, slot, batch)` returns new params, a new slot and scalar metrics.
    """

    init: Callable[[Params], Any]
    update: Callable[[jax.Array, Params, Any, Batch], tuple[Params, Any, Metrics]]


class TrainState(NamedTuple):
    """Everything that a resumed run needs, as arrays."""

    step: jax.Array
    key: jax.Array  # raw key data, which checkpoints can store
    params: Params
    slots: Any


def initial_state(transform: Transform, key: jax.Array, params: Params) -> TrainState:
    state = TrainState(jnp.int32(0), jax.random.key_data(key), params, transform.init(params))
    # The loop donates the state, which would delete any buffer shared with a caller or a slot.
    return jax.tree.map(jnp.copy, state)


def step(transform: Transform, state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
    params, slots, metrics = transform.update(key, state.params, state.slots, batch)
    return TrainState(state.step + 1, state.key, params, slots), metrics
