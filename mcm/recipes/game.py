"""Turns plans into a method: the forward pass, the players, their turns and their optimisers."""

import functools
from typing import Any

import jax
import optax

from mcm.networks import families
from mcm.recipes.plans import Pass, Plan
from mcm.runtime.method import BACKWARD, FORWARD, Method, Part, Settings
from mcm.training.descent import Forward, Player, descend
from mcm.training.state import Batch, Params, Transform
from mcm.training.terms import Passes
from mcm.training.transforms import average_weights, chain, clip_weights, repeat

OPTIMIZERS = {
    "adam": lambda rate, settings: optax.adam(rate, *settings["train.betas"]),
    "rmsprop": lambda rate, settings: optax.rmsprop(rate, decay=0.99, eps_in_sqrt=False),
}


def play(parts: dict[str, Part], settings: Settings, *plans: Plan, steps: int) -> Method:
    """The method's result is the mappings' averaged weights."""
    passes = {name: each for plan in plans for name, each in plan.passes.items()}
    used = {each.network: parts[each.network] for each in passes.values() if each.network}
    mappings = [name for name in used if name in (FORWARD, BACKWARD)]
    critics = [name for name in used if name.startswith("critic")]
    turns = settings["train.turns"] if critics else ()
    critic_turns, mapping_turns = turns or (1, 1)

    def player(role: str, owns: list[str], rate: str, updates: int) -> Player:
        weighted = (item for plan in plans for item in getattr(plan, role).items())
        objective = {name: (weight, term) for name, (weight, term) in weighted if weight}
        return Player(owns, objective, _optimizer(settings, settings[rate], updates))

    def clipped(descent: Transform) -> Transform:
        limit = max(plan.clip for plan in plans)
        return chain(descent=descent, clip=clip_weights(critics, limit)) if limit else descent

    forward = _forward(used, passes, settings["train.precision"])
    players = {"mapping": player("mapping", mappings, "train.learning_rate", steps * mapping_turns)}
    if critics:
        rate = "train.critic_learning_rate"
        players["critic"] = player("critic", critics, rate, steps * critic_turns)
    shares = sum(turns) or 1
    if turns:
        judging = clipped(descend(forward, critic=players["critic"]))
        mapping = descend(forward, mapping=players["mapping"])
        unroll = any(p.architecture["family"] not in families.FAST_IN_LOOPS for p in used.values())
        game = chain(
            critic=repeat(judging, range(critic_turns), of=shares, unroll=unroll),
            mapping=repeat(mapping, range(critic_turns, shares), of=shares, unroll=unroll),
        )
    else:
        game = clipped(descend(forward, **players))
    transform = chain(game=game, average=average_weights(mappings, settings["train.average_decay"]))
    return Method(used, transform, lambda state: state.slots["average"]["weights"], shares)


def _forward(parts: dict[str, Part], passes: dict[str, Pass], precision: str) -> Forward:
    noise_size = families.noise_size(parts[FORWARD].architecture)

    def forward(key: jax.Array, params: Params, batch: Batch) -> Passes:
        # One draw serves every network, so that h is compared with g under the same noise.
        noise = jax.random.normal(key, (len(batch["a"]), noise_size)) if noise_size else None
        results: dict[str, Any] = {**batch, "key": key}
        networks = {
            name: functools.partial(
                families.build(part.architecture).apply,
                params[name],
                noise=noise,
                precision=precision,
            )
            for name, part in parts.items()
        }
        for name, (network, run) in passes.items():
            results[name] = run(networks.get(network), results)
        return results

    return forward


def _optimizer(settings: Settings, rate: float, updates: int) -> optax.GradientTransformation:
    schedule: optax.ScalarOrSchedule = rate
    if decaying := round(settings["train.decay_share"] * updates):
        schedule = optax.linear_schedule(rate, 0, decaying, transition_begin=updates - decaying)
    optimizer = OPTIMIZERS[settings["train.optimizer"]](schedule, settings)
    if weight_decay := settings["train.weight_decay"]:
        return optax.chain(optax.add_decayed_weights(weight_decay), optimizer)
    return optimizer
