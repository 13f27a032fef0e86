"""Checks a config, and fills in the keys that follow from the data."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from mcm.config import override
from mcm.data.domains import Task
from mcm.errors import InputError
from mcm.experiments import EXPERIMENTS
from mcm.kinds import KINDS
from mcm.recipes import RECIPES
from mcm.runtime import devices

_MAX_DEPTH = 64
_MAX_SEED = 2**31
_CHOICES: dict[str, Mapping[str, Any]] = {"experiment": EXPERIMENTS, "recipe": RECIPES}
_MINIMA = {
    "seed": 0,
    "num_seeds": 1,
    "threshold": 0,
    "lam": 0,
    "network.width": 1,
    "network.critic_width": 1,
    "train.steps": 1,
    "train.h_steps": 1,
    "train.batch_size": 2,
    "train.learning_rate": 0,
    "train.critic_learning_rate": 0,
    "train.average_decay": 0,
    "train.log_every": 1,
    "train.evaluate_every": 1,
    "train.checkpoint_every": 1,
    "loss.adversarial": 0,
    "loss.feature_matching": 0,
    "loss.intensity": 0,
    "loss.circularity": 0,
    "loss.blur": 0.001,
}


def check(config: ConfigDict) -> None:
    """Refuses what is wrong whatever the data are, so it can run before they are read."""
    for key, choices in _CHOICES.items():
        if config[key] not in (None, *choices):
            _refuse(config, key, f"one of: {', '.join(choices)}")
    for key, least in _MINIMA.items():
        if config[key] is not None and not least <= config[key] < math.inf:
            _refuse(config, key, f"{least} or more")
    if config.seed >= _MAX_SEED:
        _refuse(config, "seed", f"less than {_MAX_SEED}")
    if config.train.average_decay >= 1:
        _refuse(config, "train.average_decay", "less than 1")
    if config.g and config.k1 is not None:
        raise InputError("A supplied g fixes k1. Give --config.g or --config.k1, not both.")


def resolve(config: ConfigDict, task: Task) -> ConfigDict:
    """Returns a checked copy with the defaults for this kind of data."""
    config, kind = copy.deepcopy(config), KINDS[task.kind]
    if config.train.h_steps is None:
        config.train.h_steps = config.train.steps
    override(config, {key: v for key, v in kind.defaults(task).items() if config[key] is None})
    devices.check_batch_size(config.train.batch_size)

    valid = range(kind.min_depth, _MAX_DEPTH + 1, kind.depth_step)
    for key, depths in {"depths": config.depths, "k1": [config.k1], "k2": [config.k2]}.items():
        if config[key] is None:
            continue
        if not depths or any(type(depth) is not int or depth not in valid for depth in depths):
            _refuse(
                config, key, f"{valid[0]}, {valid[1]}, {valid[2]}, ... {valid[-1]} for {task.kind}"
            )
    least_k1 = min(config.depths) if config.k1 is None else config.k1
    if config.k2 is not None and config.k2 <= least_k1 and not config.g:
        _refuse(config, "k2", f"more than {least_k1}, as h must be deeper than g")
    return config


def _refuse(config: ConfigDict, key: str, wanted: str) -> None:
    raise InputError(f"--config.{key} is {config[key]!r}. Use {wanted}.")
