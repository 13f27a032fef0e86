"""Builds the library's methods from a config, and says what each one depends on."""

import functools
import inspect
import json
import math
import types
import zlib
from collections.abc import Callable
from typing import Any

import jax
import optax
from ml_collections import ConfigDict

from mcm import recipes, training
from mcm.networks import families
from mcm.networks.families import Architecture
from mcm.runtime.records import Record
from mcm.training import Method, Objective, Term
from mcm.training.transforms import Batch

_NEED_MORE = ("distillation", "supervised")  # than two unpaired sides
RECIPES: dict[str, Callable[..., Objective]] = {
    name: getattr(recipes, name) for name in recipes.__all__ if name not in _NEED_MORE
}
OPTIMIZERS = {
    "adam": lambda rate, settings: optax.adam(rate, *settings["train.betas"]),
    "rmsprop": lambda rate, settings: optax.rmsprop(rate, decay=0.99, eps_in_sqrt=False),
}
_RATES = {"mapping": "train.learning_rate", "critic": "train.critic_learning_rate"}
_TIES = ("circularity", "identity", "curriculum")

_built: dict[str, Method] = {}  # equal methods are one object, so that they compile once


class Settings:
    """A config's values by dotted key. `read` keeps those that were asked for: the fingerprint."""

    def __init__(self, config: ConfigDict) -> None:
        self._config, self.read = config, Record()

    def __getitem__(self, key: str) -> Any:
        return self.read.setdefault(key, self._config[key])


def objective(settings: Settings, *, two_way: bool, one_to_many: bool = False) -> Objective:
    """The config's recipe (Eq. 3). Each of its arguments is the key `loss.<argument>`."""
    recipe, fixed = RECIPES[settings["recipe"]], dict[str, Any](one_to_many=one_to_many)
    names = inspect.signature(recipe).parameters
    if not (two_way and "circularity" in names and settings["loss.circularity"]):
        fixed |= dict.fromkeys(_TIES, 0)
    return recipe(**{n: fixed[n] if n in fixed else settings[f"loss.{n}"] for n in names})


def build(
    objective: Objective, architectures: dict[str, Architecture], settings: Settings, *, steps: int
) -> Method:
    """`architectures` has one for each of the objective's networks."""
    players, turns = [p for p in _RATES if p in objective.players.values()], {}
    if "critic" in players and settings["train.turns"]:
        turns = dict(zip(("critic", "mapping"), settings["train.turns"], strict=True))
    precision = settings["train.precision"]
    method = training.build_method(
        objective,
        {name: families.build(architectures[name], precision) for name in objective.players},
        {p: optimizer(settings, settings[_RATES[p]], steps * turns.get(p, 1)) for p in players},
        turns=turns,
        average_decay=settings["train.average_decay"],
    )
    key = json.dumps([described(objective), architectures, settings.read, steps], sort_keys=True)
    return _built.setdefault(key, method)


def optimizer(settings: Settings, rate: float, updates: int) -> optax.GradientTransformation:
    schedule: optax.ScalarOrSchedule = rate
    if decaying := round(settings["train.decay_share"] * updates):
        schedule = optax.linear_schedule(rate, 0, decaying, transition_begin=updates - decaying)
    chosen = OPTIMIZERS[settings["train.optimizer"]](schedule, settings)
    if weight_decay := settings["train.weight_decay"]:
        return optax.chain(optax.add_decayed_weights(weight_decay), chosen)
    return chosen


def fingerprint(method: Method, example: Batch) -> Record:
    """What no setting shows: the objective, and the networks that it trains, with their sizes."""
    frozen: Record = {name: {} for name, player in method.objective.players.items() if not player}
    params = jax.eval_shape(method.init, jax.random.key(0), example, frozen).params
    sizes = {n: sum(math.prod(w.shape) for w in jax.tree.leaves(params[n])) for n in params}
    networks: Any = method.networks
    return {
        "objective": described(method.objective),
        "network": {
            f"{name} {key}": value
            for name, network in networks.items()
            for key, value in {**network.architecture, "weights": sizes[name]}.items()
        },
    }


def described(objective: Objective) -> Record:
    """Saved stages hold these texts, so a recipe's names and terms are part of the format."""
    passes = {name: f"{each.network}({each.reads})" for name, each in objective.passes.items()}
    return passes | {name: _formula(term) for name, term in objective.terms.items() if term.weight}


def _formula(term: Term) -> str:
    loss, arguments = term.loss, [name for name in term.reads if not name.endswith("_mask")]
    if isinstance(loss, functools.partial):
        # Rounded, as a value that comes from the data can differ in its last digits.
        arguments += [
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in loss.keywords.items()
        ]
        loss = loss.func
    name = getattr(loss, "__name__", type(loss).__name__)
    # mcm's own losses may be corrected between releases, but an edit to another is a new objective.
    if isinstance(loss, types.FunctionType) and not loss.__module__.startswith("mcm."):
        code = loss.__code__
        constants = [each for each in code.co_consts if not inspect.iscode(each)]
        name += f"#{zlib.crc32(repr((code.co_code, code.co_names, constants)).encode()):x}"
    weight = "schedule" if callable(term.weight) else f"{term.weight:g}"
    return f"{weight} * {name}({', '.join(arguments)})"
