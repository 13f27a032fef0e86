"""Table 2b: the norms of equally deep networks, each fitted to the mapping of one depth."""

import dataclasses
import functools
from typing import Any

from mcm.data.domains import Pairs
from mcm.evaluation.scorer import NORMS
from mcm.experiments import depth_sweep, stages
from mcm.experiments.study import Result, Study
from mcm.kinds.ladder import Ladder
from mcm.reporting import figures
from mcm.reporting.report import Section
from mcm.reporting.tables import Row
from mcm.runtime import exports
from mcm.runtime.mapping import BACKWARD, FORWARD


def defaults(ladder: Ladder) -> dict[str, Any]:
    return {"depths": ladder.depths[1:6]}


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    study.begin()
    plain, task = depth_sweep.sweep(study, study.config.depths), study.task
    swapped = dataclasses.replace(study, task=dataclasses.replace(task, a=task.b, b=task.a))
    cells = [
        (sided, g, direction)
        for direction, sided in {FORWARD: study, BACKWARD: swapped}.items()
        for g in plain
        if direction in g.mappings
    ]
    with study.side_by_side([functools.partial(_imitating, *cell) for cell in cells]) as outcomes:
        fitted = [
            _fitted_row(*cell, fit)
            for cell, outcome in zip(cells, outcomes, strict=True)
            if (fit := study.attempt(outcome))
        ]
    rows = [row for row in depth_sweep.score(study, pairs) if row["mapping"]]
    metrics, by = [*NORMS, "distance_to_g"], ("direction", "g_depth")
    caption = (
        f"The paper's Table 2b. Networks of depth {study.config.norms.depth} fitted to each g."
    )
    tables = [
        depth_sweep.norms_table(study),
        study.table("fitted_norms", caption, metrics, fitted, by),
    ]
    sections = [study.samples(pairs)]
    if fitted:
        picture = figures.trends(
            fitted, metrics=metrics, against=by[1], label=lambda row: row[by[0]]
        )
        caption = "A norm describes a mapping only as far as the distance to g is small."
        sections.insert(0, Section("Fitted norms against g's depth", caption, picture))
    return study.write_sweep(rows + fitted, tables, sections)


def _imitating(study: Study, g: Result, direction: str) -> Result:
    target, export = g.mappings[direction], g.directory / exports.FOLDERS[direction]
    name = f"fit-k{study.config.norms.depth}-seed{target.seed}-to-k{target.depth}"
    return stages.imitating(study, name + "-reverse" * (direction == BACKWARD), export)


def _fitted_row(study: Study, g: Result, direction: str, fit: Result) -> Row:
    target = g.mappings[direction]
    metrics = study.scorer.evaluator(study.outputs(fit.mapping))
    metrics |= depth_sweep.weight_norms(fit.mapping)
    metrics["distance_to_g"] = study.distance(fit.mapping, target)
    facts = {"direction": depth_sweep.DIRECTIONS[direction], "g_depth": target.depth}
    return study.row(dataclasses.replace(fit, role="fit", facts=facts, metrics=metrics))
