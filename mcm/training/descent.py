"""Gradient descent for one or more players that share a forward pass."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from mcm.training.state import Batch, Metrics, Params, Transform
from mcm.training.terms import Passes, Term
from mcm.training.transforms import select

# Weighted terms by name. A weight is a number, or a function of the number of updates so far.
Objective = Mapping[str, tuple[optax.ScalarOrSchedule, Term]]
Forward = Callable[[jax.Array, Params, Batch], Passes]


class Player(NamedTuple):
    """The networks that one optimiser owns, and what it minimises."""

    owns: Sequence[str]
    objective: Objective
    optimizer: optax.GradientTransformation


def descend(forward: Forward, **players: Player) -> Transform:
    """Updates all players at once, each on its own objective, from one call of `forward`.

    For players that take turns, chain one `descend` for each. A network that no player owns is
    frozen. Metrics are `player/term`, unweighted, and `player/loss`.
    """

    def init(params: Params) -> Any:
        optimizers = {
            name: player.optimizer.init(select(params, player.owns))
            for name, player in players.items()
        }
        return {"count": jnp.int32(0), "optimizers": optimizers}

    def update(
        key: jax.Array, params: Params, slot: Any, batch: Batch
    ) -> tuple[Params, Any, Metrics]:
        def losses(owned: dict[str, Params]) -> tuple[Metrics, Metrics]:
            merged = {name: weights for own in owned.values() for name, weights in own.items()}
            passes = forward(key, params | merged, batch)
            totals, metrics = Metrics(), Metrics()
            for name, player in players.items():
                totals[name], values = _evaluate(player.objective, passes, slot["count"])
                metrics |= {f"{name}/{term}": value for term, value in values.items()}
            return totals, metrics

        owned = {name: select(params, player.owns) for name, player in players.items()}
        totals, pull_back, metrics = jax.vjp(losses, owned, has_aux=True)
        updated, optimizers = dict(params), {}
        for name, player in players.items():
            # The compiler drops the other players' share of each backward pass, as it is unused.
            (gradients,) = pull_back({other: jnp.float32(other == name) for other in players})
            changes, optimizers[name] = player.optimizer.update(
                gradients[name], slot["optimizers"][name], owned[name]
            )
            updated |= optax.apply_updates(owned[name], changes)
            metrics[f"{name}/loss"] = totals[name]
        return updated, {"count": slot["count"] + 1, "optimizers": optimizers}, metrics

    return Transform(init, update)


def _evaluate(objective: Objective, passes: Passes, count: jax.Array) -> tuple[jax.Array, Metrics]:
    total, values = jnp.float32(0), {}
    for name, (weight, term) in objective.items():
        values[name] = term(passes)
        total += (weight(count) if callable(weight) else weight) * values[name]
    return total, values
