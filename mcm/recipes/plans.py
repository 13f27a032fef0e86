"""The pieces that recipes are made of. Each goes from a `source` side to a `target`, "a" or "b"."""

import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

from mcm.networks.set_mappings import sorted_slices
from mcm.runtime.method import Settings
from mcm.training import terms
from mcm.training.terms import Passes, Term

_Terms = Mapping[str, tuple[Any, Term]]


class Pass(NamedTuple):
    """`run` gets the network, if any, as a function, and the batch, earlier passes and a "key"."""

    network: str
    run: Callable[[Any, Passes], Any]


class Plan(NamedTuple):
    """Forward passes in order, and the terms that mappings and critics minimise over them.

    `clip` bounds the critics' weights, unless it is 0.
    """

    passes: dict[str, Pass]
    mapping: _Terms
    critic: _Terms = types.MappingProxyType({})
    clip: float = 0


Planner = Callable[[str, str, Settings], Plan]


def through(network: str, reads: str) -> Pass:
    return Pass(network, lambda apply, passes: apply(passes[reads]))


def mapped(source: str, target: str) -> dict[str, Pass]:
    return {f"fake_{target}": through(f"{source}_to_{target}", source)}


def cross_entropy(source: str, target: str, settings: Settings) -> Plan:
    real, fake = _judged(target)
    critic = {f"cross_entropy_{target}": (1.0, terms.critic_cross_entropy(real, fake))}
    return _contest(source, target, settings, terms.adversarial(fake), critic)


def least_squares(source: str, target: str, settings: Settings) -> Plan:
    real, fake = _judged(target)
    critic = {
        f"real_{target}": (0.5, terms.least_squares(real, label=1)),
        f"fake_{target}": (0.5, terms.least_squares(fake, label=0)),
    }
    return _contest(source, target, settings, terms.least_squares(fake, label=1), critic)


def clipped_wasserstein(source: str, target: str, settings: Settings) -> Plan:
    return _wasserstein(source, target, settings)._replace(clip=settings["loss.clip"])


def penalized_wasserstein(source: str, target: str, settings: Settings) -> Plan:
    def slopes(critic: Callable[[Any], Any], passes: Passes) -> jax.Array:
        real, fake = passes[target], passes[f"fake_{target}"]
        key = jax.random.fold_in(passes["key"], ord(target))
        share = jax.random.uniform(key, (len(real),) + (1,) * (real.ndim - 1))
        between = share * real + (1 - share) * fake
        return jax.grad(lambda x: critic(x)[0].reshape(len(x), -1).mean(1).sum())(between)

    plan, name = _wasserstein(source, target, settings), f"slopes_{target}"
    penalty = (settings["loss.penalty"], terms.gradient_penalty(name))
    passes = plan.passes | {name: Pass(f"critic_{target}", slopes)}
    return Plan(passes, plan.mapping, {**plan.critic, f"penalty_{target}": penalty})


def transport(source: str, target: str, settings: Settings) -> Plan:
    """A transport distance for a critic. It keeps a good start, as a GAN does not."""
    distance = terms.transport(target, f"fake_{target}", blur=settings["loss.blur"])
    return Plan(mapped(source, target), {f"transport_{target}": (1.0, distance)})


def sliced_transport(source: str, target: str, settings: Settings) -> Plan:
    """The same between sets, on features that ignore the order of their rows."""

    def sliced(reads: str) -> Pass:
        return Pass("", lambda _, passes: sorted_slices(passes["key"], passes[reads]))

    real, fake = f"sliced_{target}", f"sliced_fake_{target}"
    passes = mapped(source, target) | {real: sliced(target), fake: sliced(f"fake_{target}")}
    distance = terms.unbiased_transport(real, fake, blur=settings["loss.blur"])
    return Plan(passes, {f"transport_{target}": (1.0, distance)})


def squared_return(source: str, target: str, settings: Settings) -> Plan:
    return _return(source, target, settings, terms.squared_risk)


def absolute_return(source: str, target: str, settings: Settings) -> Plan:
    return _return(source, target, settings, terms.absolute_risk)


def identity(source: str, target: str, settings: Settings) -> Plan:
    """Items that are already of `target` should stay as they are."""
    if not (weight := settings["loss.identity"]):
        return Plan({}, {})
    kept = f"kept_{target}"
    term = (weight, terms.absolute_risk(target, kept))
    return Plan({kept: through(f"{source}_to_{target}", target)}, {f"identity_{target}": term})


def push(source: str, target: str, settings: Settings, margin: float) -> Plan:
    """Items should move by at least `margin`."""
    term = terms.nearness(source, f"fake_{target}", margin=margin)
    return Plan({}, {f"nearness_{source}": (settings["dpm.weight"], term)})


def _judged(target: str) -> tuple[str, str]:
    return f"judged_{target}", f"judged_fake_{target}"


def _contest(source: str, target: str, settings: Settings, fooling: Term, critic: _Terms) -> Plan:
    """Mapped items should look like `target` to its critic."""
    (real, fake), items = _judged(target), f"fake_{target}"
    judging = {real: through(f"critic_{target}", target), fake: through(f"critic_{target}", items)}
    features = terms.feature_matching(real, fake, published=settings["loss.published_features"])
    mapping = {
        f"adversarial_{target}": (settings["loss.adversarial"], fooling),
        f"features_{target}": (settings["loss.feature_matching"], features),
        f"intensity_{target}": (settings["loss.intensity"], terms.intensity(target, items)),
    }
    return Plan(mapped(source, target) | judging, mapping, critic)


def _wasserstein(source: str, target: str, settings: Settings) -> Plan:
    real, fake = map(terms.critic_score, _judged(target))
    critic = {f"real_{target}": (-1.0, real), f"fake_{target}": (1.0, fake)}
    return _contest(source, target, settings, lambda passes: -fake(passes), critic)


def _return(source: str, target: str, settings: Settings, risk: Callable[[str, str], Term]) -> Plan:
    """Items of `source` should survive the trip to `target` and back."""
    returned = f"returned_{source}"
    circularity = (settings["loss.circularity"], risk(source, returned))
    passes = {returned: through(f"{target}_to_{source}", f"fake_{target}")}
    return Plan(passes, {f"circularity_{source}": circularity})
