"""Transforms that combine other transforms, or that act on weights without a gradient."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax

from mcm.training.state import Batch, Metrics, Params, Transform

_Update = tuple[Params, Any, Metrics]


def chain(**transforms: Transform) -> Transform:
    """Runs transforms in the order given, keeping each one's slot under its name."""

    def init(params: Params) -> Any:
        return {name: transform.init(params) for name, transform in transforms.items()}

    def update(key: jax.Array, params: Params, slots: Any, batch: Batch) -> _Update:
        slots, metrics = dict(slots), Metrics()
        for index, (name, transform) in enumerate(transforms.items()):
            own_key = jax.random.fold_in(key, index)
            params, slots[name], own = transform.update(own_key, params, slots[name], batch)
            if clashes := metrics.keys() & own.keys():
                raise ValueError(f"{name} reports {sorted(clashes)} again: rename its players.")
            metrics |= own
        return params, slots, metrics

    return Transform(init, update)


def repeat(
    transform: Transform, shares: Sequence[int], *, of: int, unroll: bool = False
) -> Transform:
    """Runs a transform once on each of the given shares of the batch; reports the last metrics.

    Chaining these over different shares makes players take turns, each on fresh items. Unless
    told to `unroll`, the transform is compiled once for all its shares.
    """

    def update(key: jax.Array, params: Params, slot: Any, batch: Batch) -> _Update:
        def turn(carried: tuple[Params, Any], share: jax.Array) -> tuple[Any, Metrics]:
            # Strided, so that every device holds a part of every share.
            items = {name: x.reshape(-1, of, *x.shape[1:])[:, share] for name, x in batch.items()}
            params, slot, metrics = transform.update(
                jax.random.fold_in(key, share), *carried, items
            )
            return (params, slot), metrics

        (params, slot), turns = jax.lax.scan(turn, (params, slot), jnp.array(shares), unroll=unroll)
        return params, slot, {name: values[-1] for name, values in turns.items()}

    return Transform(transform.init, update)


def clip_weights(owns: Sequence[str], limit: float) -> Transform:
    """Keeps the named networks' weights within [-limit, limit], as a WGAN critic needs."""

    def update(key: jax.Array, params: Params, slot: Any, batch: Batch) -> _Update:
        clipped = jax.tree.map(lambda w: jnp.clip(w, -limit, limit), select(params, owns))
        return params | clipped, slot, {}

    return Transform(lambda params: {}, update)


def average_weights(names: Sequence[str], decay: float) -> Transform:
    """Keeps a moving average of the named networks under `slot["weights"]`.

    The decay rises from zero, so that even a short run's average forgets the initial weights.
    """

    def init(params: Params) -> Any:
        return {"count": jnp.int32(0), "weights": select(params, names)}

    def update(key: jax.Array, params: Params, slot: Any, batch: Batch) -> _Update:
        count = slot["count"]
        rate = 1 - jnp.minimum(decay, count / (count + 9))
        weights = optax.incremental_update(select(params, names), slot["weights"], rate)
        return params, {"count": count + 1, "weights": weights}, {}

    return Transform(init, update)


def select(params: Params, names: Sequence[str]) -> Params:
    return {name: params[name] for name in names}
