"""The config keys, in one table. `descriptions` says what each means."""

import difflib
import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mcm import references
from mcm.errors import InputError
from mcm.io import pretrained
from mcm.kinds import loading


class Key(NamedTuple):
    """A key's type and limits.

    Attributes:
        default: Its value in a new config. With None, it is filled in once the data are known.
        fallback: Its value then, if neither the preset, the experiment nor the kind has one.
        least, most: The limits of a number.
        only: The experiments that it applies to, if not all.
    """

    type: type
    default: Any = None
    fallback: Any = None
    least: float | None = None
    most: float = math.inf
    only: tuple[str, ...] = ()


_COUNT, _WEIGHT, _SMALL = Key(int, least=1), Key(float, least=0), 0.001
_ALG1, _STUDY = ("alg1", "sets"), ("generalization",)
KEYS = {
    "experiment": Key(str, "alg1"),
    "name": Key(str, ""),
    "preset": Key(str, ""),
    "seed": Key(int, 0, least=0),
    "num_seeds": Key(int, 2, least=1),
    "ladder": Key(str),
    "recipe": Key(str),
    "rungs": Key(tuple, (), only=("alg1",)),
    "depths": Key(tuple),
    "threshold": Key(float, fallback=0.1, least=0),
    "k1": Key(int, only=_ALG1),
    "g": Key(str, "", only=_ALG1),
    "k2": Key(int, only=_ALG1),
    "lam": _WEIGHT,
    "start_from_g": Key(bool, fallback=True),
    "search_size": Key(int, fallback=0, least=0),
    "layout_only": Key(bool, fallback=False),
    "search": Key(bool, fallback=True),
    "compare": Key(bool, False, only=("alg1",)),
    "worker": Key(bool, False),
    "max_devices": Key(int, 0, least=0),
    "max_stages": Key(int, 0, least=0),
    "tensorboard": Key(bool, False),
    "descriptor": Key(str, fallback=""),
    "grid": Key(dict),
    "sweep.k2": Key(tuple),
    "sweep.lam": Key(tuple),
    "sweep.supervised": Key(bool, False, only=("depth_sweep", "gan_only")),
    "norms.depth": Key(int, 18, only=("norms",)),
    "dpm.weight": Key(float, 1.0, least=0, only=("dpm_search",)),
    "dpm.margin": Key(float, 0.5, least=_SMALL, only=("dpm_search",)),
    "sets.restarts": Key(int, 16, least=1, only=("sets",)),
    "sets.learning_rate": Key(float, 0.02, least=0, only=("sets",)),
    "generalization.n": Key(tuple, (2, 4, 8, 16), only=_STUDY),
    "generalization.m": Key(tuple, (16, 64, 256, 1024, 4096), only=_STUDY),
    "generalization.widths": Key(tuple, (4, 16, 64, 128), only=_STUDY),
    "generalization.error": Key(float, 0.3, least=_SMALL, only=_STUDY),
    **dict.fromkeys(("network.family", "network.critic"), Key(str)),
    **dict.fromkeys(("network.width", "network.critic_width"), _COUNT),
    "network.h_family": Key(str, fallback=""),
    "network.backbone": Key(str, fallback=pretrained.DEFAULT),
    "network.noise": Key(int, 0, least=0),
    "network.variety": Key(int, fallback=0, least=0),
    **dict.fromkeys(("train.steps", "train.h_steps", "train.batch_size"), _COUNT),
    "train.stop_early": Key(bool),
    "train.turns": Key(tuple, fallback=()),
    "train.precision": Key(str, fallback="float32"),
    "train.optimizer": Key(str, fallback="adam"),
    **dict.fromkeys(("train.learning_rate", "train.critic_learning_rate"), _WEIGHT),
    "train.betas": Key(tuple, fallback=(0.5, 0.999)),
    "train.weight_decay": Key(float, fallback=0.0, least=0),
    # Averaging the weights matched B better than decaying the rate did.
    "train.decay_share": Key(float, fallback=0.0, least=0, most=1),
    "train.average_decay": Key(float, fallback=0.998, least=0),
    "train.log_every": Key(int, fallback=50, least=1),
    "train.evaluate_every": Key(int, fallback=250, least=1),
    "train.checkpoint_every": Key(int, fallback=500, least=1),
    **dict.fromkeys(("loss.adversarial", "loss.feature_matching"), _WEIGHT),
    "loss.published_features": Key(bool, fallback=False),
    **dict.fromkeys(("loss.intensity", "loss.circularity"), _WEIGHT),
    "loss.colour": Key(float, fallback=10.0, least=0),
    "loss.thumbnail": Key(int, fallback=0, least=0),
    "loss.curriculum": Key(int, fallback=0, least=0),
    "loss.identity": Key(float, fallback=0.0, least=0),
    "loss.clip": Key(float, fallback=0.01, least=_SMALL),
    "loss.penalty": Key(float, fallback=10.0, least=0),
    "loss.blur": Key(float, fallback=0.02, least=_SMALL),
    "data.task": Key(str, "edges2shoes"),
    **{f"data.{name}": Key(str, "") for name in ("a", "b", "root", "kind", "pairs_a", "pairs_b")},
    **dict.fromkeys(("data.anchors_a", "data.anchors_b"), Key(str, "")),
}


def table() -> dict[str, Key]:
    """`KEYS`, and each kind's reading options."""
    return KEYS | {f"data.{n}": Key(type(v), v) for n, v in loading.all_options().items()}


def defaults() -> ConfigDict:
    """Returns a locked config. Most keys left as None are filled in once the data are known."""
    values: dict[str, Any] = {}
    for dotted, key in table().items():
        group, _, name = dotted.rpartition(".")
        owner = values.setdefault(group, {}) if group else values
        owner[name] = placeholder(key.type) if key.default is None else key.default
    config = ConfigDict(values).lock()
    config.loss.unlock()  # A user's recipe brings keys of its own, which are checked against it.
    return config


def completed(partial: ConfigDict) -> ConfigDict:
    """A copy laid over the defaults, which catches unknown keys and fills in missing ones."""
    config = defaults()
    override(config, flatten(partial))
    return config


def flatten(config: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """The config's values by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping | ConfigDict):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def is_of_a_recipe(key: str) -> bool:
    """Whether a user's recipe could bring this key."""
    group, _, name = key.partition(".")
    return group == "loss" and name.isidentifier() and key not in KEYS


def check_key(key: str) -> None:
    keys = list(KEYS if key in KEYS else table())  # The table takes far longer to build.
    if key not in keys:
        close = [k for k in keys if k.endswith(f".{key}")] or difflib.get_close_matches(key, keys)
        hint = f"Did you mean {close[0]}?" if close else "--show_config lists the keys."
        if key.removeprefix("sweep.") in keys:
            hint = f"To sweep that key, use grid.{key.removeprefix('sweep.')}."
        raise InputError(f"There is no config key {key}. {hint}")


def override(config: ConfigDict, values: Mapping[str, Any]) -> None:
    """Sets dotted keys in place. The recipe goes first, as it can bring keys of its own."""
    for key, value in sorted(values.items(), key=lambda item: not item[0].endswith("recipe")):
        if key.startswith("grid."):  # `grid.cells` checks these, on each cell's own config
            config.grid = (config.grid or {}) | {key.removeprefix("grid."): value}
            continue
        has_own_recipe = references.is_reference(config.recipe) or "recipe" in (config.grid or ())
        if not (has_own_recipe and is_of_a_recipe(key)):
            check_key(key)
        group, _, name = key.rpartition(".")
        owner = config[group] if group else config
        if key == "rungs":
            listed = value if isinstance(value, list | tuple) else [value]
            value = tuple(references.of(each) if callable(each) else each for each in listed)
        elif callable(value) and key in references.KEYS:
            value = references.of(value)
        elif isinstance(value, list | range):
            value = tuple(value)
        elif isinstance(value, np.generic):
            value = value.item()
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        if is_of_a_recipe(key):  # Its type is checked against the recipe's default.
            with owner.unlocked(), owner.ignore_type():
                owner[name] = value
            continue
        try:
            owner[name] = value
        except TypeError:
            wanted = owner.get_type(name).__name__
            if has_own_recipe and group == "loss":
                wanted += ", as it is one of mcm's. Rename that argument of your recipe"
            raise InputError(f"Config key {key} is {value!r}. Its type must be {wanted}.") from None
