"""Trains many seeds of a small network at once, with no checkpoints."""

import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np

from mcm.runtime.method import Method, fresh_state
from mcm.training import state as train_state
from mcm.training.state import Batch, Params, TrainState

Trainer = Callable[[Sequence[int], dict[str, np.ndarray]], list[Params]]


def trainer(method: Method, *, steps: int, batch_size: int, paired: bool = False) -> Trainer:
    """Returns a function from seeds and data to each seed's final weights, on the host.

    The data are held on the device. They are items x ... for each side, shared by the seeds. If
    `paired`, they are seeds x items x ..., and a batch takes the same rows of each side. A seed
    that diverges ends with non-finite weights.
    """

    def train_one(seed: jax.Array, data: Batch) -> Params:
        shapes = {side: items.shape[1:] for side, items in data.items()}

        def advance(_: int, state: TrainState) -> TrainState:
            key, batch = jax.random.fold_in(jax.random.key(seed), state.step), {}
            for index, (side, items) in enumerate(data.items()):
                own_key = jax.random.fold_in(key, 0 if paired else index)
                rows = jax.random.randint(own_key, (batch_size * method.shares,), 0, len(items))
                batch[side] = items[rows]
            return train_state.step(method.transform, state, batch)[0]

        state = fresh_state(method, shapes, seed=seed, given={})
        return method.final_weights(jax.lax.fori_loop(0, steps, advance, state))

    train_all = jax.jit(jax.vmap(train_one, in_axes=(0, 0 if paired else None)))

    def train(seeds: Sequence[int], data: dict[str, np.ndarray]) -> list[Params]:
        stacked = jax.device_get(train_all(np.array(seeds, np.int32), data))
        picks = (functools.partial(np.take, indices=at, axis=0) for at in range(len(seeds)))
        return [jax.tree.map(pick, stacked) for pick in picks]

    return train
