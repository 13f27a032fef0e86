"""Prediction 3, Table 3: looks for maps of A, far from the identity, that preserve its density."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from mcm.data.domains import Pairs, Task
from mcm.evaluation import verdict
from mcm.experiments import publishing, scoring, stages
from mcm.experiments.context import Context
from mcm.experiments.study import Study
from mcm.kinds.kind import Kind
from mcm.reporting import trends
from mcm.reporting.report import Section
from mcm.reporting.tables import Row
from mcm.runtime.method import BACKWARD
from mcm.runtime.stage import Trained

_CIRCULARITY_LIMIT = 0.2  # in gaps: half of what makes two mappings distinct
_METRICS = ("distance_from_identity", "discrepancy", "relative_discrepancy", "circularity")


def defaults(config: ConfigDict, kind: Kind) -> dict[str, Any]:
    # A threshold as liberal as Algorithm 1's would pass a blurred copy as a DPM.
    # From A to A, an identity term would undo the push.
    return {"depths": kind.depths(0, 6), "threshold": 0.02, "loss.identity": 0.0}


def run(context: Context, pairs: Pairs | None) -> dict[str, Any]:
    context = dataclasses.replace(context, task=onto_itself(context.task, "a"))
    publishing.begin(context)
    config, study = context.config, Study(context, None)
    margin = config.dpm.margin * context.gap
    for depth in sorted(set(config.depths)):
        for seed in study.seeds:
            keys = {"depth": depth, "seed": seed, "margin": margin}
            if stage := study.attempt(stages.train_plain, context, **keys):
                row = study.score("dpm", stage)
                row["metrics"] |= _movement(context, stage)
                row["metrics"]["found"] = float(_is_dpm(context, row["metrics"]))
    study.require_all()
    found = [row for row in study.rows if row["metrics"]["found"]]
    study.findings += _findings(context, found)
    if found and context.threshold > 2 * config.threshold:
        study.warnings.append(
            f"Inconclusive: sampling noise widened the threshold from {config.threshold:g} to "
            f"{context.threshold:.2g}, which a rough symmetry can pass. More items would narrow it."
        )
    rows = study.rows + scoring.reference_rows(context, None)
    table = study.table("search", "Table 3. From A to A.", [*_METRICS, "found"], rows=rows)
    sections = study.samples()
    if study.rows:
        picture = trends.draw(rows, metrics=[m for m in _METRICS if m != "relative_discrepancy"])
        sections.insert(0, Section("Against depth", "Lines join the seeds' means.", picture))
    return study.publish(rows, [table], sections, mapping=found[0]["mapping"] if found else None)


def onto_itself(task: Task, side: str) -> Task:
    """The held-out items are halved, or the identity would be judged against its own inputs."""
    domain = getattr(task, side)
    halves = np.array_split(domain.validation, 2)
    a, b = (dataclasses.replace(domain, validation=half) for half in halves)
    return Task(task.name, a, b, (*task.notes, f"Both sides here are {side.upper()}."))


def _movement(context: Context, stage: Trained) -> dict[str, float]:
    moved = {"distance_from_identity": stage.mapping.map_encoded(context.inputs)}
    if back := stage.mappings.get(BACKWARD):
        moved["circularity"] = back.map_encoded(moved["distance_from_identity"])
    return {
        name: float(verdict.item_gaps(items, context.inputs).mean()) / context.gap
        for name, items in moved.items()
    }


def _least_distance(context: Context) -> float:
    return 0.8 * context.config.dpm.margin  # the push fades at the margin, so allow a little less


def _is_dpm(context: Context, metrics: dict[str, float]) -> bool:
    return (
        metrics["distance_from_identity"] >= _least_distance(context)
        and metrics["relative_discrepancy"] <= context.threshold
        and metrics.get("circularity", 0) <= _CIRCULARITY_LIMIT
    )


def _findings(context: Context, found: list[Row]) -> list[str]:
    rule = (
        f"A map counts as a DPM if its distance from the identity is at least "
        f"{_least_distance(context):.2g}, its relative discrepancy at most {context.threshold:.3g} "
        f"and, where the recipe trains a way back, its circularity at most {_CIRCULARITY_LIMIT:g}."
    )
    if not found:
        return [rule, "No DPM was found. A search by descent cannot show that none exists."]
    depths = ", ".join(map(str, dict.fromkeys(row["depth"] for row in found)))
    return [rule, f"A DPM was found. Depths: {depths}. The final mapping is the shallowest."]
