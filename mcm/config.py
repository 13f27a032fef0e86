"""The config keys and their defaults. docs/configuration.md describes each."""

import difflib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mcm.data import sources
from mcm.errors import InputError

__all__ = ["defaults"]

# For keys that neither the user, the preset, the experiment nor the kind of data sets.
FALLBACKS: dict[str, Any] = {
    "threshold": 0.1,
    "start_from_g": True,
    "search": True,
    "descriptor": "",
    "train.turns": (),
    "train.optimizer": "adam",
    "train.precision": "float32",
    "train.betas": (0.5, 0.999),
    "train.weight_decay": 0.0,
    "train.decay_share": 0.0,  # averaging the weights matched B better than decaying the rate did
    "train.average_decay": 0.998,
    "train.log_every": 50,
    "train.evaluate_every": 250,
    "train.checkpoint_every": 500,
    "loss.published_features": False,
    "loss.curriculum": 0,
    "loss.identity": 0.0,
    "loss.clip": 0.01,
    "loss.penalty": 10.0,
    "loss.blur": 0.02,
}


def defaults() -> ConfigDict:
    """Returns a locked config. Most keys left as None are filled in once the data are known."""
    values = {
        "experiment": "alg1",
        "name": "",
        "preset": "",
        "seed": 0,
        "num_seeds": 2,
        "g": "",
        "compare": False,
        "worker": False,
        **_unset(recipe=str, depths=tuple, threshold=float, k1=int, k2=int, lam=float),
        **_unset(start_from_g=bool, search=bool, descriptor=str),
        "sweep": {"supervised": False, **_unset(k2=tuple, lam=tuple)},
        "norms": {"depth": 18},
        "dpm": {"weight": 1.0, "margin": 0.5},
        "sets": {"restarts": 16, "learning_rate": 0.02},
        "generalization": {
            "n": (2, 4, 8, 16),
            "m": (16, 64, 256, 1024, 4096),
            "widths": (4, 16, 64, 128),
            "error": 0.3,
        },
        "network": {"noise": 0, **_unset(family=str, width=int, critic=str, critic_width=int)},
        "train": {
            **_unset(
                steps=int, h_steps=int, batch_size=int, turns=tuple, optimizer=str, precision=str
            ),
            **_unset(learning_rate=float, critic_learning_rate=float, betas=tuple),
            **_unset(weight_decay=float, decay_share=float, average_decay=float),
            **_unset(log_every=int, evaluate_every=int, checkpoint_every=int),
        },
        "loss": {
            **_unset(adversarial=float, feature_matching=float, published_features=bool),
            **_unset(intensity=float, circularity=float, curriculum=int, identity=float),
            **_unset(clip=float, penalty=float, blur=float),
        },
        "data": {
            "task": "edges2shoes",
            **dict.fromkeys(("a", "b", "root", "kind", "pairs_a", "pairs_b"), ""),
            **sources.OPTIONS,
        },
    }
    return ConfigDict(values).lock()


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


def check_key(key: str) -> None:
    keys = list(flatten(defaults()))
    if key not in keys:
        close = [k for k in keys if k.endswith(f".{key}")] or difflib.get_close_matches(key, keys)
        hint = f"Did you mean {close[0]}?" if close else "docs/configuration.md lists the keys."
        raise InputError(f"There is no config key {key}. {hint}")


def override(config: ConfigDict, values: Mapping[str, Any]) -> None:
    """Sets dotted keys in place."""
    for key, value in values.items():
        check_key(key)
        group, _, name = key.rpartition(".")
        owner = config[group] if group else config
        if isinstance(value, list | range):
            value = tuple(value)
        elif isinstance(value, np.generic):
            value = value.item()
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        try:
            owner[name] = value
        except TypeError:
            wanted = owner.get_type(name).__name__
            raise InputError(f"Config key {key} is {value!r}. Its type must be {wanted}.") from None


def _unset(**types: type) -> dict[str, Any]:
    return {name: placeholder(kind) for name, kind in types.items()}
