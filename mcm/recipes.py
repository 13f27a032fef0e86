"""Named methods: which networks, terms and transforms each one trains with.

Each recipe takes `parts`, the networks that it may draw on, by these names: `a_to_b`, `b_to_a`,
`critic_a`, `critic_b` and, to guide `a_to_b`, `g`.
"""

from typing import Any, NamedTuple

import jax
import optax
from ml_collections import ConfigDict

from mcm.networks import families
from mcm.runtime.method import BACKWARD, FORWARD, Method, Part
from mcm.training import terms
from mcm.training.descent import Objective, Player, descend
from mcm.training.state import Batch, Params
from mcm.training.transforms import average_weights, chain


class _Plan(NamedTuple):
    """Forward passes, and the terms that the mappings and the critics minimise over them.

    Passes run in order. Each names a network, and the side or earlier pass that it reads.
    """

    passes: dict[str, tuple[str, str]]
    mapping: Objective
    critic: Objective


def gan_only(parts: dict[str, Part], config: ConfigDict, *, steps: int) -> Method:
    """One direction and the adversarial loss alone, as in the text of Algorithm 1."""
    return _game(parts, config, steps, _match("a", "b", config))


def discogan(parts: dict[str, Part], config: ConfigDict, *, steps: int) -> Method:
    """Both directions, tied by circularity (Eq. 3), as in the paper's experiments."""
    matches = _match("a", "b", config), _match("b", "a", config)
    returns = _return("a", "b", config), _return("b", "a", config)
    return _game(parts, config, steps, *matches, *returns)


def guided(parts: dict[str, Part], config: ConfigDict, *, steps: int) -> Method:
    """The adversarial loss plus lambda * R[h, g] (Algorithm 1, line 3). No player owns g."""
    distillation = (config.lam, terms.distillation("fake_b", "guide"))
    guidance = _Plan({"guide": ("g", "a")}, {"distillation": distillation}, {})
    return _game(parts, config, steps, _match("a", "b", config), guidance)


RECIPES = {"gan_only": gan_only, "discogan": discogan}  # those that can train g


def _match(source: str, target: str, config: ConfigDict) -> _Plan:
    """Mapped items of `source` should look like `target`."""
    real, fake, loss = f"judged_{target}", f"judged_fake_{target}", config.loss
    return _Plan(
        passes={
            f"fake_{target}": (f"{source}_to_{target}", source),
            real: (f"critic_{target}", target),
            fake: (f"critic_{target}", f"fake_{target}"),
        },
        mapping={
            f"adversarial_{target}": (loss.adversarial, terms.adversarial(fake)),
            f"features_{target}": (loss.feature_matching, terms.feature_matching(real, fake)),
        },
        critic={f"cross_entropy_{target}": (1.0, terms.critic_cross_entropy(real, fake))},
    )


def _return(source: str, target: str, config: ConfigDict) -> _Plan:
    """Items of `source` should survive the trip to `target` and back."""
    returned = f"returned_{source}"
    circularity = (config.loss.circularity, terms.circularity(source, returned))
    passes = {returned: (f"{target}_to_{source}", f"fake_{target}")}
    return _Plan(passes, {f"circularity_{source}": circularity}, {})


def _game(parts: dict[str, Part], config: ConfigDict, steps: int, *plans: _Plan) -> Method:
    """Mappings and critics descend at once; the result is the mappings' averaged weights."""
    passes, objective, critic_objective = (
        {name: value for table in tables for name, value in table.items()}
        for tables in zip(*plans, strict=True)
    )
    used = {network: parts[network] for network, _ in passes.values()}
    mappings = [name for name in used if name in (FORWARD, BACKWARD)]
    critics = [name for name in used if name.startswith("critic")]

    def forward(key: jax.Array, params: Params, batch: Batch) -> terms.Passes:
        results: dict[str, Any] = dict(batch)
        for name, (network, reads) in passes.items():
            apply = families.build(used[network].architecture).apply
            results[name] = apply(params[network], results[reads])
        return results

    train = config.train
    game = descend(
        forward,
        mapping=Player(mappings, objective, _adam(train.learning_rate, steps)),
        critic=Player(critics, critic_objective, _adam(train.critic_learning_rate, steps)),
    )
    transform = chain(game=game, average=average_weights(mappings, train.average_decay))
    return Method(used, transform, lambda state: state.slots["average"]["weights"])


def _adam(learning_rate: float, steps: int) -> optax.GradientTransformation:
    """The rate holds for half of the steps and then falls to zero."""
    half = steps // 2
    schedule = optax.linear_schedule(learning_rate, 0.0, steps - half, transition_begin=half)
    return optax.adam(schedule, b1=0.5)
