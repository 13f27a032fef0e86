"""Named methods: which networks, terms and transforms each one trains with.

Each function takes `parts`, the networks that it may draw on, by these names: `a_to_b`, `b_to_a`,
`critic_a`, `critic_b` and, to guide `a_to_b`, `g`. Without `g`, batches hold its outputs.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from mcm.networks import families
from mcm.recipes import plans
from mcm.recipes.game import play
from mcm.recipes.plans import Plan, Planner
from mcm.runtime.method import FORWARD, Method, Part, Settings
from mcm.training import terms
from mcm.training.terms import Passes

_EARLY_SHARE, _LATE_SHARE = 0.01, 0.5  # of circularity in DiscoGAN's objective


class Recipe(NamedTuple):
    """How outputs are made to look like their target, and what ties two directions together.

    With no ties, or no weight on circularity, only A to B is trained.
    """

    match: Planner
    ties: tuple[Planner, ...] = ()


RECIPES = {
    "gan_only": Recipe(plans.cross_entropy),
    "discogan": Recipe(plans.cross_entropy, (plans.squared_return, plans.identity)),
    "wgan": Recipe(plans.clipped_wasserstein, (plans.squared_return, plans.identity)),
    "wgan_gp": Recipe(plans.penalized_wasserstein, (plans.squared_return, plans.identity)),
    "cyclegan": Recipe(plans.least_squares, (plans.absolute_return, plans.identity)),
    "transport": Recipe(plans.transport, (plans.squared_return,)),
    "set_transport": Recipe(plans.sliced_transport, (plans.squared_return,)),
}


def plain(parts: dict[str, Part], settings: Settings, *, margin: float = 0) -> Method:
    """The config's recipe (Eq. 3). With a `margin`, items must move that far (Section 5.1)."""
    recipe = RECIPES[settings["recipe"]]
    two_way = recipe.ties and settings["loss.circularity"]
    directions = [("a", "b"), ("b", "a")] if two_way else [("a", "b")]
    matches = [recipe.match(*direction, settings) for direction in directions]
    # Where several items of B share one of A, no trip through A could tell them apart.
    tied = directions[:1] if families.noise_size(parts[FORWARD].architecture) else directions
    ties = [tie(*direction, settings) for tie in recipe.ties for direction in tied if two_way]
    if ties and (updates := settings["loss.curriculum"]):
        matches = [_switched(plan, updates, 1 - _EARLY_SHARE, 1 - _LATE_SHARE) for plan in matches]
        ties = [_switched(plan, updates, _EARLY_SHARE, _LATE_SHARE) for plan in ties]
    pushes = [plans.push(*direction, settings, margin) for direction in directions if margin]
    return play(parts, settings, *matches, *ties, *pushes, steps=settings["train.steps"])


def favours_identity(settings: Settings) -> bool:
    """Whether `plain` has an identity term."""
    tied = plans.identity in RECIPES[settings["recipe"]].ties
    return bool(tied and settings["loss.circularity"] and settings["loss.identity"])


def guided(parts: dict[str, Part], settings: Settings, *, lam: float) -> Method:
    """The discrepancy that g minimised, plus lambda * R[h, g] (Algorithm 1, line 3)."""
    match = RECIPES[settings["recipe"]].match("a", "b", settings)
    return play(parts, settings, match, _near_g(parts, lam), steps=settings["train.h_steps"])


def imitating(parts: dict[str, Part], settings: Settings) -> Method:
    """R[h, g] alone: a network of another size fitted to g (Table 2b)."""
    return play(parts, settings, _near_g(parts, 1.0), steps=settings["train.h_steps"])


def supervised(parts: dict[str, Part], settings: Settings) -> Method:
    """The risk against true targets, for a control whose batches are pairs."""
    risk = {"risk": (1.0, terms.absolute_risk("fake_b", "b"))}
    plan = Plan(plans.mapped("a", "b"), risk)
    return play(parts, settings, plan, steps=settings["train.steps"])


def regression(parts: dict[str, Part], settings: Settings, *, shuffle: bool) -> Method:
    """The squared risk of a network on sets. With `shuffle`, each step reorders their rows."""

    def predict(network: Callable[[jax.Array], jax.Array], passes: Passes) -> jax.Array:
        sets = passes["a"]
        if shuffle:
            order = jax.random.uniform(passes["key"], sets.shape[:2]).argsort(1)
            sets = jnp.take_along_axis(sets, order[..., None], axis=1)
        return network(sets)

    risk = {"risk": (1.0, terms.squared_risk("predicted", "b"))}
    plan = Plan({"predicted": plans.Pass(FORWARD, predict)}, risk)
    return play(parts, settings, plan, steps=settings["train.steps"])


def _near_g(parts: dict[str, Part], weight: float) -> Plan:
    passes = plans.mapped("a", "b") | ({"guide": plans.through("g", "a")} if "g" in parts else {})
    return Plan(passes, {"distillation": (weight, terms.absolute_risk("fake_b", "guide"))})


def _switched(plan: Plan, updates: int, before: float, after: float) -> Plan:
    """Scales the mappings' terms by `before` for a number of updates, and then by `after`."""
    objective = {
        name: (optax.piecewise_constant_schedule(weight * before, {updates: after / before}), term)
        for name, (weight, term) in plan.mapping.items()
        if weight
    }
    return plan._replace(mapping=objective)
