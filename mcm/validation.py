"""Checks a config, and fills in the keys that were left unset."""

import copy
import math
from collections.abc import Collection, Mapping
from typing import Any

from ml_collections import ConfigDict

from mcm import presets
from mcm.config import FALLBACKS, defaults, flatten, override
from mcm.data.domains import Task
from mcm.errors import InputError
from mcm.experiments import EXPERIMENTS
from mcm.kinds import KINDS
from mcm.kinds.kind import Kind
from mcm.recipes import RECIPES
from mcm.recipes.game import OPTIMIZERS
from mcm.runtime import devices

_MAX_DEPTH = 64
_MAX_SEED = 2**31
_CHOICES: dict[str, Collection[str]] = {
    "experiment": EXPERIMENTS,
    "recipe": RECIPES,
    "preset": presets.NAMES,
    "train.optimizer": OPTIMIZERS,
    "train.precision": ("float32", "bfloat16"),
}
_AT_LEAST = {
    0: (
        *("seed", "threshold", "lam", "network.noise", "dpm.weight", "sets.learning_rate"),
        *("train.learning_rate", "train.critic_learning_rate", "train.average_decay"),
        *("train.weight_decay", "train.decay_share", "loss.adversarial", "loss.feature_matching"),
        *("loss.intensity", "loss.circularity", "loss.identity", "loss.curriculum", "loss.penalty"),
    ),
    0.001: ("loss.blur", "loss.clip", "dpm.margin", "generalization.error"),
    1: (
        *("num_seeds", "network.width", "network.critic_width", "train.steps", "train.h_steps"),
        *("train.batch_size", "train.log_every", "train.evaluate_every", "train.checkpoint_every"),
        "sets.restarts",
    ),
}
_BELONGS_TO: dict[str, Collection[str]] = {  # by key, or by group of keys
    "compare": ("alg1",),
    **dict.fromkeys(("g", "k1", "k2"), ("alg1", "sets")),
    "sweep.supervised": ("depth_sweep", "gan_only"),
    "dpm": ("dpm_search",),
    **{name: (name,) for name in ("norms", "sets", "generalization")},
}


def check(config: ConfigDict) -> None:
    """Refuses what is wrong whatever the data are, so it can run before they are read."""
    _check_choices(config, _CHOICES)
    for least, keys in _AT_LEAST.items():
        for key in keys:
            if config[key] is not None and not least <= config[key] < math.inf:
                _refuse(config, key, f"{least} or more")
    if config.seed + (count := max(config.num_seeds, config.sets.restarts)) > _MAX_SEED:
        _refuse(config, "seed", f"less than {_MAX_SEED - count}")
    if (config.train.average_decay or 0) >= 1:
        _refuse(config, "train.average_decay", "less than 1")
    if (config.train.decay_share or 0) > 1:
        _refuse(config, "train.decay_share", "at most 1")
    if (betas := config.train.betas) is not None and not (len(betas) == 2 and _within(betas, 0, 1)):
        _refuse(config, "train.betas", "two numbers from 0 to less than 1")
    if (turns := config.train.turns) and not (len(turns) == 2 and _within(turns, 1, 100, int)):
        _refuse(config, "train.turns", "() or two whole numbers: the critics' and the mappings'")
    if config.sweep.lam is not None and not _within(config.sweep.lam, 0, math.inf):
        _refuse(config, "sweep.lam", "one or more numbers from 0")
    for key, least in {"n": 2, "m": 1, "widths": 2}.items():
        if not _within(config.generalization[key], least, 10**6, int):
            _refuse(config, f"generalization.{key}", f"one or more whole numbers from {least}")
    if config.g and config.k1 is not None:
        raise InputError("A supplied g fixes k1. Give --config.g or --config.k1, not both.")
    for key, default in flatten(defaults()).items():
        experiments = _BELONGS_TO.get(key) or _BELONGS_TO.get(key.partition(".")[0], EXPERIMENTS)
        if config[key] != default and config.experiment not in experiments:
            raise InputError(f"--config.{key} does not apply to {config.experiment}. Drop it.")
    if config.k2 is not None and config.sweep.k2:
        raise InputError("Give --config.k2 or --config.sweep.k2, not both.")
    if config.preset and config.experiment == "toy":
        raise InputError("The paper's toy has no published settings. Drop --config.preset.")
    if not config.compare and (config.sweep.k2 or config.sweep.lam):
        raise InputError("sweep.k2 and sweep.lam are for comparisons. Add --config.compare=True.")


def resolve(config: ConfigDict, task: Task) -> ConfigDict:
    """Returns a checked copy, filled in from the preset, the experiment and the kind of data."""
    config, kind = copy.deepcopy(config), KINDS[task.kind]
    if config.preset and task.kind != "images":
        raise InputError("The paper's preset is for images. Drop --config.preset.")
    experiment = EXPERIMENTS[config.experiment]
    if (only := experiment.only) not in ("", task.kind):
        raise InputError(
            f"This experiment needs {only}. Give some, with --config.data.kind={only}."
        )
    for_experiment = experiment.defaults(config, kind)
    config.recipe = config.recipe or for_experiment.get("recipe", kind.recipe)
    for_kind = kind.defaults(task, config.recipe)
    studying = config.experiment != "alg1" or config.compare or config.preset
    if not (studying or config.network.noise):  # an identity term would silence the noise
        for_kind = for_kind | kind.aids(task, config.recipe)
    layers = FALLBACKS | for_kind | for_experiment | presets.values(config)
    override(config, {key: value for key, value in layers.items() if config[key] is None})
    if config.train.h_steps is None:
        config.train.h_steps = config.train.steps
    _check_choices(config, {"network.family": kind.families, "network.critic": kind.critics})
    _check_training(config, task)
    _check_depths(config, kind, task.kind)
    return config


def _check_training(config: ConfigDict, task: Task) -> None:
    devices.check_batch_size(config.train.batch_size)
    networks = config.network.family, config.network.critic
    batch_terms = config.loss.feature_matching or config.loss.intensity
    if config.train.batch_size == 1 and (batch_terms or networks != ("residual", "patch")):
        _refuse(config, "train.batch_size", "2 or more, as these losses or networks need")
    if config.recipe == "wgan_gp" and config.network.critic == "encoder":
        _refuse(config, "network.critic", "unnormalized, as a gradient penalty is for each item")
    if config.recipe == "transport" and task.kind == "sets":
        _refuse(config, "recipe", "set_transport, which ignores the order of rows")
    if config.recipe == "set_transport" and task.kind != "sets":
        _refuse(config, "recipe", f"transport for {task.kind}")
    if config.recipe == "set_transport" and config.train.batch_size < 4:
        _refuse(config, "train.batch_size", "4 or more, as this recipe compares a batch's halves")
    unlike = task.a.format.shape != task.b.format.shape
    if config.loss.identity and unlike:
        _refuse(config, "loss.identity", "0, as items of A and B differ in shape")


def _check_depths(config: ConfigDict, kind: Kind, noun: str) -> None:
    valid = range(kind.min_depth, _MAX_DEPTH + 1, kind.depth_step)
    for key in ("depths", "k1", "k2", "sweep.k2", "norms.depth"):
        if (given := config[key]) is None:
            continue
        depths = given if isinstance(given, tuple) else (given,)
        if not depths or any(type(depth) is not int or depth not in valid for depth in depths):
            _refuse(config, key, f"{valid[0]}, {valid[1]}, {valid[2]}, ... {valid[-1]} for {noun}")
    least_k1 = min(config.depths) if config.k1 is None else config.k1
    for key, k2 in {"k2": config.k2, "sweep.k2": min(config.sweep.k2 or [None])}.items():
        if k2 is not None and k2 <= least_k1 and not config.g:
            _refuse(config, key, f"more than {least_k1}, as h must be deeper than g")


def _check_choices(config: ConfigDict, choices: Mapping[str, Collection[str]]) -> None:
    for key, names in choices.items():
        if config[key] not in (None, *names):
            _refuse(config, key, f"one of: {', '.join(filter(None, names))}")


def _within(values: tuple[Any, ...], least: float, below: float, kind: Any = int | float) -> bool:
    return bool(values) and all(isinstance(v, kind) and least <= v < below for v in values)


def _refuse(config: ConfigDict, key: str, wanted: str) -> None:
    raise InputError(f"--config.{key} is {config[key]!r}. Use {wanted}.")
