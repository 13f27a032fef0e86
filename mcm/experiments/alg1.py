"""Algorithm 1: find the shallowest network g that matches B, then train a deeper h near it."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

from mcm.data.domains import Pairs
from mcm.errors import DivergedError, InputError
from mcm.experiments import publishing, results, stages
from mcm.experiments.context import Context
from mcm.experiments.outcome import Outcome
from mcm.kinds import load_mapping
from mcm.runtime import run_directory
from mcm.runtime.stage import Trained

_CLEARLY_WORSE = 0.01


def run(context: Context, pairs: Pairs | None) -> dict[str, Any]:
    # Every choice is made before the pairs are first passed on.
    return results.publish(*train(context), pairs)


def train(context: Context) -> tuple[Context, Outcome]:
    context, outcome = find_g(context)
    for g in outcome.with_role("g"):
        _train_h_and_repeats(context, outcome, g)
    return context, outcome


def find_g(context: Context) -> tuple[Context, Outcome]:
    """Begins the run with stage one. A supplied g changes how the context's data are scaled."""
    config, outcome, supplied = context.config, Outcome(), None
    if config.g:
        supplied = run_directory.find_mapping(Path(config.g).expanduser(), role="g")
        context = _fitted_to(context, supplied)
    publishing.begin(context)
    g: Trained | None
    if supplied:
        g, reason = stages.copy_supplied(context, supplied), f"the depth of the g in {config.g}"
    elif config.k1 is not None:
        g, reason = stages.train_plain(context, depth=config.k1, seed=config.seed), "as configured"
    else:
        g, limit = _find_shallowest(context, outcome), f"{context.threshold:.3g}"
        reason = f"the first depth with a held-out relative discrepancy within {limit}"
    if g:
        outcome.k1 = g.mapping.depth
        outcome.add("g", g)
        outcome.findings.append(f"k1 = {outcome.k1}, {reason}.")
    return context, outcome


def _train_h_and_repeats(context: Context, outcome: Outcome, g: Trained) -> None:
    config, k1 = context.config, g.mapping.depth
    k2 = k1 + 2 if config.k2 is None else config.k2
    if k2 <= k1:
        raise InputError(f"k1 came to {k1}, and h must be deeper. Raise or drop --config.k2={k2}.")
    try:
        h = stages.train_guided(
            context, g_export=g.export, depth=k2, seed=config.seed, lam=config.lam
        )
    except DivergedError as error:
        outcome.warnings.append(f"Failed: {error}")
        outcome.final = g
        outcome.findings.append("The final mapping is g, as h diverged.")
    else:
        outcome.add("h", h)
        _choose_final(context, outcome, g, h)

    seeds = range(config.seed, config.seed + config.num_seeds)
    for seed in [seed for seed in seeds if seed != g.mapping.seed][: config.num_seeds - 1]:
        if repeat := _try_plain(context, outcome, depth=k1, seed=seed):
            outcome.add("g_repeat", repeat)


def _find_shallowest(context: Context, outcome: Outcome) -> Trained | None:
    config = context.config
    for depth in sorted(set(config.depths)):
        if candidate := _try_plain(context, outcome, depth=depth, seed=config.seed):
            passed = context.agreed_discrepancy(candidate.mapping) <= context.threshold
            print(f"Depth {depth} {'matches' if passed else 'does not match'} B.", file=sys.stderr)
            if passed:
                return candidate
            outcome.add("candidate", candidate)
    outcome.warnings.append(
        f"No depth passed: none of {list(config.depths)} reached a relative discrepancy of "
        f"{context.threshold:.3g}. If the training curves still fall, raise --config.train.steps "
        "in a new --workdir; if the depth curve does, add --config.depths. To go on with one of "
        "these, set --config.k1 or raise --config.threshold."
    )
    return None


def _try_plain(context: Context, outcome: Outcome, *, depth: int, seed: int) -> Trained | None:
    try:
        return stages.train_plain(context, depth=depth, seed=seed)
    except DivergedError as error:
        outcome.warnings.append(f"Failed: {error}")
        return None


def _choose_final(context: Context, outcome: Outcome, g: Trained, h: Trained) -> None:
    """The result is h, unless it matches B clearly worse than g or loses the match that g had."""
    for_g, for_h = (context.agreed_discrepancy(stage.mapping) for stage in (g, h))
    if for_h > for_g + _CLEARLY_WORSE or for_g <= context.threshold < for_h:
        outcome.final = g
        outcome.findings.append(
            f"The final mapping is g, as h matched B worse on held-out items: {for_h:.3f} against "
            f"{for_g:.3f} in relative discrepancy."
        )
    else:
        outcome.final = h
        outcome.findings.append(
            f"The final mapping is h, of depth {h.mapping.depth}: its averaged weights at the "
            "last step."
        )


def _fitted_to(context: Context, export: Path) -> Context:
    g, task = load_mapping(export), context.task
    if (g.source.shape, g.target.shape) != (task.a.format.shape, task.b.format.shape):
        raise InputError(
            f"The g in {export} maps {g.source.shape} to {g.target.shape}, but the data go from "
            f"{task.a.format.shape} to {task.b.format.shape}. Give a g trained on such data, or "
            "set --config.data.image_size and --config.data.channels to match it."
        )
    return dataclasses.replace(context, task=context.kind.adopt(task, g))
