"""Refuses settings that cannot work, before anything is trained or written."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from ml_collections import ConfigDict

from mcm import memory, references
from mcm.config import keys, presets
from mcm.data.domains import Task
from mcm.errors import InputError
from mcm.experiments import EXPERIMENTS, methods
from mcm.experiments.backbones import PROJECTED
from mcm.experiments.methods import OPTIMIZERS, RECIPES
from mcm.io import files, libraries
from mcm.kinds.ladder import Ladder
from mcm.runtime import history

_MAX_SEED = 2**31
_BYTES_A_PAIR = 200  # of columns of sets: four matrices, their optimiser's slots, and copies
_NOT_WITH_FULL = ("experiment", "compare", "preset", "k1", "k2", "network.noise")
# With ladder=full, the others shape the paper's networks on top of it.
_OF_THE_PAPER = (*_NOT_WITH_FULL, "depths", "recipe", "start_from_g", "search", "network.family")
_CHOICES: dict[str, Collection[str]] = {
    "experiment": EXPERIMENTS,
    "ladder": ("full", "paper"),
    "recipe": RECIPES,
    "preset": presets.NAMES,
    "train.optimizer": OPTIMIZERS,
    "train.precision": ("float32", "bfloat16"),
}


def check(config: ConfigDict) -> None:
    """Refuses what is wrong whatever the data are, so it can run before they are read."""
    _check_choices(config, _CHOICES)
    _check_own_parts(config)
    if config.tensorboard:
        libraries.optional("tensorboard", history.EVENTS)
    for key, (kind, default, _, least, most, only) in keys.table().items():
        if (value := config[key]) is None and default is not None:
            _refuse(config, key, f"a value of type {kind.__name__}, such as {default!r}")
        if None not in (value, least) and not (least <= value <= most and value < math.inf):
            _refuse(config, key, f"{least} or more" + f", and at most {most}" * (most < math.inf))
        if only and value != default and config.experiment not in only:
            raise InputError(f"--config.{key} does not apply to {config.experiment}. Drop it.")
    if config.seed + (count := max(config.num_seeds, config.sets.restarts)) > _MAX_SEED:
        _refuse(config, "seed", f"less than {_MAX_SEED - count}")
    if (config.train.average_decay or 0) >= 1:
        _refuse(config, "train.average_decay", "less than 1")
    if (betas := config.train.betas) is not None and not (len(betas) == 2 and _within(betas, 0, 1)):
        _refuse(config, "train.betas", "two numbers from 0 to less than 1")
    if (turns := config.train.turns) and not (len(turns) == 2 and _within(turns, 1, 100, int)):
        _refuse(config, "train.turns", "() or two whole numbers: the critics' and the mappings'")
    if config.sweep.lam is not None and not _within(config.sweep.lam, 0, math.inf):
        _refuse(config, "sweep.lam", "one or more numbers from 0")
    for key, least in {"n": 2, "m": 1, "widths": 2}.items():
        if not _within(config.generalization[key], least, 10**6, int):
            _refuse(config, f"generalization.{key}", f"one or more whole numbers from {least}")
    if config.ladder == "full" and (key := paper_only(config, _NOT_WITH_FULL)):
        raise InputError(
            f"--config.{key} is for the paper's networks alone. Drop either it or "
            "--config.ladder=full."
        )
    for name, value in config.data.items():
        if isinstance(value, str) and files.is_url(value):
            _refuse(config, f"data.{name}", "a local path, to which you copy or mount the data")
    if config.g and config.k1 is not None:
        raise InputError("A supplied g fixes k1. Give --config.g or --config.k1, not both.")
    if config.k2 is not None and config.sweep.k2:
        raise InputError("Give --config.k2 or --config.sweep.k2, not both.")
    if config.preset and config.experiment == "toy":
        raise InputError("The paper's toy has no published settings. Drop --config.preset.")
    if not config.compare and (config.sweep.k2 or config.sweep.lam):
        raise InputError(
            "sweep.k2 and sweep.lam are for comparisons. Add --config.compare=True, or use grid.k2 "
            "and grid.lam for a run at each value."
        )


def paper_only(config: ConfigDict, among: tuple[str, ...] = _OF_THE_PAPER) -> str:
    """A key that the config sets, and that only the paper's networks have."""
    given = [key for key in among if config[key] != keys.KEYS[key].default]
    own = [key for key in references.KEYS if references.is_reference(config[key])]
    return next(iter(given + own), "")


def check_task(config: ConfigDict, task: Task) -> None:
    """Refuses what does not apply to this kind of data."""
    if config.preset and task.kind != "images":
        raise InputError("The paper's preset is for images. Drop --config.preset.")
    if config.ladder == "full" and not (task.kind == "images" or task.for_full_ladder):
        raise InputError(
            "Only images and your own tables have a full ladder. Drop --config.ladder."
        )
    if (only := EXPERIMENTS[config.experiment].only) not in ("", task.kind):
        raise InputError(
            f"This experiment needs {only}. Give some, with --config.data.kind={only}."
        )


def check_resolved(config: ConfigDict, task: Task, ladder: Ladder, resembled: str) -> None:
    """Refuses keys that are wrong together, or for these data.

    `resembled` is the recipe itself or, for the user's own, the one whose defaults it took.
    """
    _check_choices(config, {"network.family": ladder.families, "network.critic": ladder.critics})
    if config.network.h_family:
        _check_choices(config, {"network.h_family": ladder.families})
    _check_projected(config, task, resembled)
    _check_own_parts_apply(config)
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
    if config.loss.identity and task.a.item_shape != task.b.item_shape:
        _refuse(config, "loss.identity", "0, as items of A and B differ in shape")
    _check_depths(config, ladder.depths, task.kind)
    if task.kind == "sets":  # Scoring builds a square matrix before any stage can be measured.
        columns = max(side.item_shape[1] for side in (task.a, task.b))
        memory.require(
            _BYTES_A_PAIR * columns**2,
            f"Mapping sets of {columns:,} columns",
            "Give fewer columns, such as the leading principal components. If the rows and columns "
            "are swapped, save sets.transpose(0, 2, 1).",
        )


def _check_own_parts(config: ConfigDict) -> None:
    for key in references.KEYS:
        if references.is_reference(config[key]):
            references.imported(config[key])
    for rung in config.rungs:
        if not references.is_reference(rung):
            _refuse(config, "rungs", "a list of functions, each as module:name")
        references.imported(rung)
    if not references.is_reference(config.recipe):
        return
    taken = methods.recipe_keys(config.recipe)
    for key, value in keys.flatten(config).items():
        if not keys.is_of_a_recipe(key) or value is None:
            continue
        if key not in taken:
            known = ", ".join(taken) or "none"
            raise InputError(f"{config.recipe} has no key {key}. Use one of its own: {known}.")
        if not _is_like(value, taken[key]):
            _refuse(config, key, f"a value like {taken[key]!r}")


def _is_like(value: Any, default: Any) -> bool:
    if default is None or default is references.REQUIRED:
        return isinstance(value, int | float | str | tuple)
    return isinstance(value, int | float if type(default) in (int, float) else type(default))


def _check_own_parts_apply(config: ConfigDict) -> None:
    if config.rungs and config.ladder != "full":
        raise InputError(
            "--config.rungs join the full ladder, which is for your own tables and images, with "
            "none of the keys that select the paper's networks. Drop one or the other."
        )
    if references.is_reference(config.recipe):
        for key, default in methods.recipe_keys(config.recipe).items():
            if default is references.REQUIRED and config.get(key) is None:
                raise InputError(f"{config.recipe} has no default for {key}. Set --config.{key}.")
    if references.is_reference(config.network.critic):
        objective = methods.objective(methods.Settings(config), two_way=True)
        if "critic" not in objective.players.values():
            _refuse(config, "recipe", "one that trains your critic, such as discogan")


def _check_projected(config: ConfigDict, task: Task, resembled: str) -> None:
    for key in ("search_size", "loss.thumbnail", "network.variety"):
        if config[key] and task.kind != "images":
            _refuse(config, key, "0, as it is for images")
    if config.search_size and config.search_size not in range(16, 513, 8):
        _refuse(config, "search_size", "a multiple of 8 from 16 to 512, or 0 for the images' size")
    critic = config.network.critic
    if resembled != PROJECTED:
        if critic == "projected":
            _refuse(config, "recipe", f"{PROJECTED}, which the projected critic needs")
    elif task.kind != "images" or config.preset or config.experiment == "toy":
        _refuse(config, "recipe", "another, as that is for images, without the preset or the toy")
    elif config.ladder == "paper" and critic != "projected" and not references.is_reference(critic):
        _refuse(config, "network.critic", f"projected, which the recipe {PROJECTED} needs")


def _check_depths(config: ConfigDict, valid: tuple[int, ...], noun: str) -> None:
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
        can_be_own = key in references.KEYS
        if config[key] in (None, *names) or (can_be_own and references.is_reference(config[key])):
            continue
        own = ", or your own as module:name" * can_be_own
        _refuse(config, key, f"one of: {', '.join(filter(None, names))}{own}")


def _within(values: tuple[Any, ...], least: float, below: float, kind: Any = int | float) -> bool:
    return bool(values) and all(isinstance(v, kind) and least <= v < below for v in values)


def _refuse(config: ConfigDict, key: str, wanted: str) -> None:
    raise InputError(f"--config.{key} is {config[key]!r}. Use {wanted}.")
