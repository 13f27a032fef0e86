"""Named methods: which networks, terms and transforms each one trains with.

Each recipe takes `parts`, the networks that it may draw on, by these names: `a_to_b`, `b_to_a`,
`critic_a`, `critic_b` and, to guide `a_to_b`, `g`.
"""

import functools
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


def gan_only(parts: dict[str, Part], config: ConfigDict) -> Method:
    """One direction and the adversarial loss alone, as in the text of Algorithm 1."""
    return _game(parts, config, _match("a", "b", config))


def discogan(parts: dict[str, Part], config: ConfigDict) -> Method:
    """Both directions, tied by circularity (Eq. 3), as in the paper's experiments."""
    matches = _match("a", "b", config), _match("b", "a", config)
    returns = _return("a", "b", config), _return("b", "a", config)
    return _game(parts, config, *matches, *returns)


def transport(parts: dict[str, Part], config: ConfigDict) -> Method:
    """Eq. 3 with a transport distance for each critic. It keeps a good start, as a GAN does not."""
    matches = _carry("a", "b", config), _carry("b", "a", config)
    returns = _return("a", "b", config), _return("b", "a", config)
    return _game(parts, config, *matches, *returns)


def guided(parts: dict[str, Part], config: ConfigDict) -> Method:
    """The discrepancy that g minimised, plus lambda * R[h, g] (Algorithm 1, line 3)."""
    match = _carry if config.recipe == "transport" else _match
    distillation = (config.lam, terms.distillation("fake_b", "guide"))
    guidance = _Plan({"guide": ("g", "a")}, {"distillation": distillation}, {})
    return _game(parts, config, match("a", "b", config), guidance)


RECIPES = {
    "gan_only": gan_only,
    "discogan": discogan,
    "transport": transport,
}  # those that can train g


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
            f"intensity_{target}": (loss.intensity, terms.intensity(target, f"fake_{target}")),
        },
        critic={f"cross_entropy_{target}": (1.0, terms.critic_cross_entropy(real, fake))},
    )


def _carry(source: str, target: str, config: ConfigDict) -> _Plan:
    """Mapped items of `source` should lie where those of `target` do."""
    fake = f"fake_{target}"
    distance = (1.0, terms.transport(target, fake, blur=config.loss.blur))
    return _Plan({fake: (f"{source}_to_{target}", source)}, {f"transport_{target}": distance}, {})


def _return(source: str, target: str, config: ConfigDict) -> _Plan:
    """Items of `source` should survive the trip to `target` and back."""
    returned = f"returned_{source}"
    circularity = (config.loss.circularity, terms.circularity(source, returned))
    passes = {returned: (f"{target}_to_{source}", f"fake_{target}")}
    return _Plan(passes, {f"circularity_{source}": circularity}, {})


def _game(parts: dict[str, Part], config: ConfigDict, *plans: _Plan) -> Method:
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

    # The rates stay constant: averaging the weights matched B better than decaying them did.
    train, adam = config.train, functools.partial(optax.adam, b1=0.5)
    players = {"mapping": Player(mappings, objective, adam(train.learning_rate))}
    if critics:
        players["critic"] = Player(critics, critic_objective, adam(train.critic_learning_rate))
    game = descend(forward, **players)
    transform = chain(game=game, average=average_weights(mappings, train.average_decay))
    return Method(used, transform, lambda state: state.slots["average"]["weights"])
