"""Table 2b: the norms of equally deep networks, each fitted to the mapping of one depth."""

import dataclasses
import functools
from typing import Any

from ml_collections import ConfigDict

from mcm import recipes
from mcm.data.domains import Pairs
from mcm.evaluation import norms
from mcm.experiments import depth_sweep, publishing, scoring, stages
from mcm.experiments.context import Context
from mcm.experiments.study import Study
from mcm.kinds.kind import Kind
from mcm.reporting import trends
from mcm.reporting.report import Section
from mcm.reporting.tables import Row
from mcm.runtime import mapping_store
from mcm.runtime.method import BACKWARD, DIRECTIONS, FORWARD, Part, Settings
from mcm.runtime.stage import MAPPING_FOLDERS, Start, Trained


def defaults(config: ConfigDict, kind: Kind) -> dict[str, Any]:
    return {"depths": kind.depths(1, 6)}


def run(context: Context, pairs: Pairs | None) -> dict[str, Any]:
    publishing.begin(context)
    study, task = Study(context, pairs), context.task
    for depth in sorted(set(context.config.depths)):
        depth_sweep.score_depth(study, depth)
    swapped = dataclasses.replace(context, task=dataclasses.replace(task, a=task.b, b=task.a))
    attempts = (
        _fitted_row(study, sided, g, direction)
        for direction, sided in {FORWARD: context, BACKWARD: swapped}.items()
        for _, g in study.scored
        if direction in g.mappings
    )
    fitted = [row for row in attempts if row]
    study.require_all()
    metrics, by = [*norms.NAMES, "distance_to_g"], ("direction", "g_depth")
    caption = f"Table 2b. Networks of depth {context.config.norms.depth} fitted to each g."
    tables = [
        depth_sweep.norms_table(study),
        study.table("fitted_norms", caption, metrics, rows=fitted, by=by),
    ]
    sections = study.samples()
    if fitted:
        picture = trends.draw(fitted, metrics=metrics, against=by[1], label=lambda row: row[by[0]])
        caption = "A norm describes a mapping only as far as the distance to g is small."
        sections.insert(0, Section("Fitted norms against g's depth", caption, picture))
    return study.publish(study.rows + fitted, tables, sections)


def _fitted_row(study: Study, context: Context, g: Trained, direction: str) -> Row | None:
    if (fit := study.attempt(_fit, context, g, direction)) is None:
        return None
    target = g.mappings[direction]
    row = scoring.bare_row(context, "fit", fit)
    row["metrics"] |= scoring.weight_norms(fit.mapping)
    row["metrics"]["distance_to_g"] = scoring.distance(context, fit.mapping, target)
    return row | {"direction": DIRECTIONS[direction], "g_depth": target.depth}


def _fit(context: Context, g: Trained, direction: str) -> Trained:
    target, settings = g.mappings[direction], Settings(context.config)
    settings.read["g"] = mapping_store.digest(g.directory / MAPPING_FOLDERS[direction])
    depth, seed = settings["norms.depth"], target.seed
    architecture = stages.plain_architecture(context, settings, depth, noise=target.noise_size)
    task, frozen = stages.beside(context, target)
    method = recipes.imitating({FORWARD: Part(architecture, "a")} | frozen, settings)
    name = f"fit-k{depth}-seed{seed}-to-k{target.depth}{'-reverse' * (direction == BACKWARD)}"
    start, steps = functools.partial(Start, {"g": target.weights}), settings["train.h_steps"]
    return stages.train(
        context, name, method, settings, depth=depth, seed=seed, steps=steps, start=start, task=task
    )
