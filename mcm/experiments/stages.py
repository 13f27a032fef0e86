"""The stages that experiments are made of: a plain network, a guided one, and a supplied one."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path

from mcm import files, recipes
from mcm.experiments.context import Context
from mcm.networks import families
from mcm.networks.families import Architecture
from mcm.runtime import mapping_store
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
    g, settings = mapping_store.load(g_export), Settings(context.config)
    settings.read |= {"g": mapping_store.digest(g_export), "lam": lam}
    weights = {"g": g.weights}
    if settings["start_from_g"]:
        architecture = context.kind.family_of(g).deepen(g, depth)
        weights[FORWARD] = families.learned_part(g.weights)
    else:
        architecture = plain_architecture(context, settings, depth, noise=g.noise_size)
    parts = {FORWARD: Part(architecture, "a"), "g": Part(g.architecture, "a")}
    method = recipes.guided(parts | _critics(context, settings), settings, lam=lam)
    name = f"h-k{depth}-seed{seed}-lam{lam:g}-from-k{g.depth}"
    start, steps = functools.partial(Start, weights), settings["train.h_steps"]
    return train(context, name, method, settings, depth=depth, seed=seed, steps=steps, start=start)


def copy_supplied(context: Context, export: Path) -> Trained:
    """Copies the user's g into the run, so that the run opens without the original."""
    directory = context.directory(f"g-supplied-{mapping_store.digest(export)[:8]}")
    sources = {FORWARD: export, BACKWARD: export.with_name(MAPPING_FOLDERS[BACKWARD])}
    if export.name != MAPPING_FOLDERS[FORWARD] or not sources[BACKWARD].is_dir():
        del sources[BACKWARD]
    mappings = {}
    for name, source in sources.items():
        mappings[name] = mapping_store.load(source)
        if (copy := directory / MAPPING_FOLDERS[name]).resolve() != source.resolve():
            shutil.copytree(source, copy, dirs_exist_ok=True, copy_function=shutil.copyfile)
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
) -> Trained:
    """Runs a method as the stage `name`. `settings` are those that it was built from."""
    config, directory = context.config.train, context.directory(name)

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
        batch_size=config.batch_size,
        settings=settings.read,
    )
    cadence = Cadence(config.log_every, config.evaluate_every, config.checkpoint_every)
    if name not in context.finished:
        context.finished[name] = run_stage(stage, cadence=cadence, observe=observe)
    return context.finished[name]


def _critics(context: Context, settings: Settings) -> dict[str, Part]:
    critic = context.kind.critics[settings["network.critic"]](settings["network.critic_width"])
    return {f"critic_{side}": Part(critic, side) for side in "ab"}
