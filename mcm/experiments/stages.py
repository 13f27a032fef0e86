"""The stages that experiments are made of: a plain network, a guided one, and a supplied one."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcm import files, recipes
from mcm.data.domains import GuidedTask, Task
from mcm.errors import DivergedError
from mcm.experiments.context import Context
from mcm.kinds import load_mapping
from mcm.networks import families
from mcm.networks.families import Architecture
from mcm.runtime import guide, hosts, mapping_store
from mcm.runtime.mapping import Mapping
from mcm.runtime.method import BACKWARD, FORWARD, Method, Part, Settings
from mcm.runtime.stage import MAPPING_FOLDERS, Cadence, Stage, Start, Trained, run_stage


def train_plain(context: Context, *, depth: int, seed: int, margin: float = 0) -> Trained:
    """Trains the config's recipe at one depth, sharing nothing with any other seed.

    With a `margin`, the mapping is pushed that far from the identity.
    """
    kind, settings = context.kind, Settings(context.config)
    method = recipes.plain(plain_parts(context, settings, depth), settings, margin=margin)
    steps = settings["train.steps"]
    start: Callable[[], Start] = _random_start
    if margin:
        settings.read["dpm.margin"] = context.config.dpm.margin
    search = kind.families[settings["network.family"]].search
    if search and settings["search"]:
        if depth == kind.min_depth:
            # Descent on small batches only adds noise to what the search found on many rows.
            start, steps = functools.partial(search, context.task, seed, margin), 0
        else:
            before = train_plain(context, depth=depth - kind.depth_step, seed=seed, margin=margin)
            settings.read["shallower network"] = mapping_store.digest(before.export)
            weights = {key: families.learned_part(m.weights) for key, m in before.mappings.items()}
            start = functools.partial(Start, weights, before.warnings)
    name = f"{'dpm' if margin else 'g'}-k{depth}-seed{seed}"
    return train(context, name, method, settings, depth=depth, seed=seed, steps=steps, start=start)


def train_guided(context: Context, *, g_export: Path, depth: int, seed: int, lam: float) -> Trained:
    """Trains h beside a frozen g. Whoever trained g, and whenever, it is read from its export."""
    g, settings = load_mapping(g_export), Settings(context.config)
    settings.read |= {"g": mapping_store.digest(g_export), "lam": lam}
    weights = {"g": g.weights}
    if settings["start_from_g"]:
        architecture = context.kind.family_of(g).deepen(g, depth)
        weights[FORWARD] = families.learned_part(g.weights)
    else:
        architecture = plain_architecture(context, settings, depth, noise=g.noise_size)
    task, frozen = beside(context, g)
    parts = {FORWARD: Part(architecture, "a")} | frozen | _critics(context, settings)
    method = recipes.guided(parts, settings, lam=lam)
    name = f"h-k{depth}-seed{seed}-lam{lam:g}-from-k{g.depth}"
    start, steps = functools.partial(Start, weights), settings["train.h_steps"]
    keys: dict[str, Any] = {"depth": depth, "seed": seed, "steps": steps, "start": start}
    return train(context, name, method, settings, task=task, **keys)


def beside(context: Context, g: Mapping) -> tuple[Task, dict[str, Part]]:
    """Returns a task whose batches hold g's outputs or, failing that, g as a part."""
    drawn = context.config.train.h_steps * context.config.train.batch_size
    task = guide.with_outputs(context.task, g, items_drawn=drawn)
    return task, {} if isinstance(task, GuidedTask) else {"g": Part(g.architecture, "a")}


def copy_supplied(context: Context, export: Path) -> Trained:
    """Copies the user's g into the run, so that the run opens without the original."""
    directory = context.directory(f"g-supplied-{mapping_store.digest(export)[:8]}")
    sources = {FORWARD: export, BACKWARD: export.with_name(MAPPING_FOLDERS[BACKWARD])}
    if export.name != MAPPING_FOLDERS[FORWARD] or not sources[BACKWARD].is_dir():
        del sources[BACKWARD]
    mappings = {name: load_mapping(source) for name, source in sources.items()}
    for name, mapping in mappings.items():
        hosts.by_leader(
            functools.partial(mapping_store.save, directory / MAPPING_FOLDERS[name], mapping)
        )
    return Trained(directory, mappings)


def plain_architecture(
    context: Context, settings: Settings, depth: int, *, noise: int = 0, target: str = "b"
) -> Architecture:
    family = context.kind.families[settings["network.family"]]
    form = getattr(context.task, target).format
    return family.mapping(form, depth, settings["network.width"]) | (
        {"noise": noise} if noise else {}
    )


def plain_parts(context: Context, settings: Settings, depth: int) -> dict[str, Part]:
    forward = plain_architecture(context, settings, depth, noise=settings["network.noise"])
    backward = plain_architecture(context, settings, depth, target="a")
    mappings = {FORWARD: Part(forward, "a"), BACKWARD: Part(backward, "b")}
    return mappings | _critics(context, settings)


def _random_start() -> Start:
    return Start({})


def train(
    context: Context,
    name: str,
    method: Method,
    settings: Settings,
    *,
    depth: int,
    seed: int,
    steps: int,
    start: Callable[[], Start] = _random_start,
    task: Task | None = None,
) -> Trained:
    """Runs a method as the stage `name`. `settings` are those that it was built from."""
    config, directory = context.config.train, context.directory(name)

    def observe(mapping: Mapping) -> dict[str, float]:
        outputs = mapping.map_encoded(context.inputs)
        files.write_bytes(directory / "samples.png", context.draw(context.inputs, {name: outputs}))
        return context.evaluator(outputs)

    stage = Stage(
        directory=directory,
        task=task or context.task,
        method=method,
        start=start,
        depth=depth,
        seed=seed,
        steps=steps,
        batch_size=config.batch_size,
        settings=settings.read,
    )
    cadence = Cadence(config.log_every, config.evaluate_every, config.checkpoint_every)
    if name not in context.ended:
        try:
            context.ended[name] = run_stage(stage, cadence=cadence, observe=observe)
        except DivergedError as error:
            context.ended[name] = error
    if isinstance(outcome := context.ended[name], DivergedError):
        raise outcome
    return outcome


def _critics(context: Context, settings: Settings) -> dict[str, Part]:
    critic = context.kind.critics[settings["network.critic"]](settings["network.critic_width"])
    return {f"critic_{side}": Part(critic, side) for side in "ab"}
