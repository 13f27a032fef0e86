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


def defaults() -> ConfigDict:
    """Returns a locked config. Most keys left as None follow from the kind of data."""
    values = {
        "experiment": "alg1",
        "name": "",
        "seed": 0,
        "num_seeds": 2,
        "recipe": placeholder(str),
        "depths": placeholder(tuple),
        "threshold": 0.1,
        "k1": placeholder(int),
        "g": "",
        "k2": placeholder(int),
        "lam": placeholder(float),
        "start_from_g": True,
        "network": {"width": placeholder(int), "critic_width": placeholder(int)},
        "train": {
            "steps": placeholder(int),
            "h_steps": placeholder(int),
            "batch_size": placeholder(int),
            "learning_rate": placeholder(float),
            "critic_learning_rate": placeholder(float),
            "average_decay": 0.998,
            "log_every": 50,
            "evaluate_every": 250,
            "checkpoint_every": 500,
        },
        "loss": {
            "adversarial": placeholder(float),
            "feature_matching": placeholder(float),
            "intensity": placeholder(float),
            "circularity": placeholder(float),
            "blur": 0.02,
        },
        "data": {
            "task": "edges2shoes",
            **dict.fromkeys(("a", "b", "root", "kind", "pairs_a", "pairs_b"), ""),
            **sources.OPTIONS,
        },
    }
    return ConfigDict(values).lock()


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
