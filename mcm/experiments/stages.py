"""The stages that experiments are made of: a plain network, a guided one, and a supplied one."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcm import files, recipes
from mcm.experiments.context import Context
from mcm.networks import families
from mcm.networks.families import Architecture
from mcm.runtime import mapping_store, run_directory
from mcm.runtime.mapping import Mapping
from mcm.runtime.method import BACKWARD, FORWARD, Method, Part
from mcm.runtime.stage import MAPPING_FOLDERS, Cadence, Stage, Start, Trained, run_stage

# The config keys that every recipe reads.
_TRAINING_KEYS = (
    "network.critic_width",
    "train.learning_rate",
    "train.critic_learning_rate",
    "train.average_decay",
    "loss.adversarial",
    "loss.feature_matching",
    "loss.intensity",
    "loss.blur",
)


def train_plain(context: Context, *, depth: int, seed: int) -> Trained:
    """Trains the config's recipe at one depth, sharing nothing with any other seed."""
    config, kind, task = context.config, context.kind, context.task
    parts = _parts(context, kind.mapping(task.b.format, depth, config.network.width))
    parts[BACKWARD] = Part(kind.mapping(task.a.format, depth, config.network.width), "b")
    method = recipes.RECIPES[config.recipe](parts, config)
    settings = _settings(context, "recipe", "network.width", "train.steps")
    if BACKWARD in method.parts:
        settings |= _settings(context, "loss.circularity")

    steps = config.train.steps
    start: Callable[[], Start] = functools.partial(Start, {})
    if kind.search and depth == kind.min_depth:
        # Descent on small batches only adds noise to what the search found on many rows.
        start, steps = functools.partial(kind.search, task, seed), 0
    elif kind.search:
        shallower = train_plain(context, depth=depth - kind.depth_step, seed=seed)
        settings["shallower network"] = mapping_store.digest(shallower.export)
        weights = {name: families.learned_part(m.weights) for name, m in shallower.mappings.items()}
        start = functools.partial(Start, weights, shallower.warnings)
    name = f"g-k{depth}-seed{seed}"
    return _run(context, name, method, start, settings, depth, seed, steps)


def train_guided(context: Context, *, g_export: Path, depth: int, seed: int) -> Trained:
    """Trains h beside a frozen g. Whoever trained g, and whenever, it is read from its export."""
    config, kind = context.config, context.kind
    g = mapping_store.load(g_export)
    settings = _settings(context, "recipe", "lam", "start_from_g", "train.h_steps")
    settings["g"] = mapping_store.digest(g_export)
    weights = {"g": g.weights}
    if config.start_from_g:
        architecture = kind.deepen(g, depth)
        weights[FORWARD] = families.learned_part(g.weights)
    else:
        architecture = kind.mapping(g.target, depth, config.network.width)
        settings |= _settings(context, "network.width")
    parts = _parts(context, architecture) | {"g": Part(g.architecture, "a")}
    method = recipes.guided(parts, config)
    name = f"h-k{depth}-seed{seed}-lam{config.lam:g}-from-k{g.depth}"
    start = functools.partial(Start, weights)
    return _run(context, name, method, start, settings, depth, seed, config.train.h_steps)


def copy_supplied(context: Context, export: Path) -> Trained:
    """Copies the user's g into the run, so that the run opens without the original."""
    directory = _directory(context, f"g-supplied-{mapping_store.digest(export)[:8]}")
    sources = {FORWARD: export, BACKWARD: export.with_name(MAPPING_FOLDERS[BACKWARD])}
    if export.name != MAPPING_FOLDERS[FORWARD] or not sources[BACKWARD].is_dir():
        del sources[BACKWARD]
    mappings = {}
    for name, source in sources.items():
        mappings[name] = mapping_store.load(source)
        if (copy := directory / MAPPING_FOLDERS[name]).resolve() != source.resolve():
            shutil.copytree(source, copy, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return Trained(directory, mappings)


def _parts(context: Context, architecture: Architecture) -> dict[str, Part]:
    critic = context.kind.critic(context.config.network.critic_width)
    critics = {f"critic_{side}": Part(critic, side) for side in "ab"}
    return {FORWARD: Part(architecture, "a"), **critics}


def _settings(context: Context, *keys: str) -> dict[str, Any]:
    return {key: context.config[key] for key in keys}


def _directory(context: Context, name: str) -> Path:
    return context.workdir / run_directory.STAGES / name


def _run(
    context: Context,
    name: str,
    method: Method,
    start: Callable[[], Start],
    settings: dict[str, Any],
    depth: int,
    seed: int,
    steps: int,
) -> Trained:
    train, directory = context.config.train, _directory(context, name)

    def observe(mapping: Mapping) -> dict[str, float]:
        outputs = mapping.map_encoded(context.inputs)
        files.write_bytes(directory / "samples.png", context.draw(context.inputs, {name: outputs}))
        return context.evaluator(outputs)

    stage = Stage(
        directory=directory,
        task=context.task,
        method=method,
        start=start,
        depth=depth,
        seed=seed,
        steps=steps,
        batch_size=train.batch_size,
        settings=settings | _settings(context, *_TRAINING_KEYS),
    )
    cadence = Cadence(train.log_every, train.evaluate_every, train.checkpoint_every)
    if name not in context.finished:
        context.finished[name] = run_stage(stage, cadence=cadence, observe=observe)
    return context.finished[name]
