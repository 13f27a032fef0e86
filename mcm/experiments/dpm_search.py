"""Prediction 3, Table 3: looks for maps of A, far from the identity, that preserve its density."""

import dataclasses
import functools
from typing import Any

import numpy as np

from mcm.data.domains import Pairs, Task
from mcm.experiments import round_trips, stages, sweeps
from mcm.experiments.study import Result, Study
from mcm.kinds.ladder import Ladder
from mcm.reporting import figures
from mcm.reporting.report import Section
from mcm.runtime.mapping import BACKWARD

_CIRCULARITY_LIMIT = 0.2  # half of the disagreement that makes two mappings distinct
_LEAST_SHARE = 0.8  # of the margin: the push fades there, so allow a little less
_METRICS = ("distance_from_identity", "discrepancy", "relative_discrepancy", "circularity")


def defaults(ladder: Ladder) -> dict[str, Any]:
    # A threshold as liberal as Algorithm 1's would pass a blurred copy as a DPM.
    # From A to A, an identity term would undo the push.
    # A map that reads noise could leave the identity by chance alone.
    pushed = {"loss.identity": 0.0, "network.variety": 0}
    return {"depths": ladder.depths[:6], "threshold": 0.02} | pushed


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    study = dataclasses.replace(study, task=onto_itself(study.task, "a"))
    study.begin()
    config, least = study.config, _LEAST_SHARE * study.config.dpm.margin
    pushed = functools.partial(stages.fit, margin=config.dpm.margin * study.scorer.unit)
    found = []
    for result in sweeps.at_depths(study, config.depths, role="dpm", fit=pushed):
        metrics = result.metrics
        metrics |= _movement(study, result)
        moves = metrics["distance_from_identity"] >= least
        returns = metrics.get("circularity", 0) <= _CIRCULARITY_LIMIT
        if moves and returns and study.matches(result):
            found.append(result)
        metrics["found"] = float(result in found)
    depths = ", ".join(map(str, dict.fromkeys(result.mapping.depth for result in found)))
    study.findings += [
        f"A map counts as a DPM if its distance from the identity is at least {least:.2g}, its "
        f"relative discrepancy at most {study.threshold:.3g} and, where the recipe trains a way "
        f"back, its circularity at most {_CIRCULARITY_LIMIT:g}.",
        f"A DPM was found. Depths: {depths}. The final mapping is the shallowest."
        if found
        else "No DPM was found. A search by descent cannot show that none exists.",
    ]
    if found and study.threshold > 2 * config.threshold:
        study.warnings.append(
            f"Inconclusive: sampling noise widened the threshold from {config.threshold:g} to "
            f"{study.threshold:.2g}, which a rough symmetry can pass. More items would narrow it."
        )
    rows, sections = study.score(None), [study.samples(None)]
    sections += round_trips.section(study, [*found, *study.results])  # a DPM stands for its depth
    table = study.table("search", "The paper's Table 3. From A to A.", [*_METRICS, "found"], rows)
    if study.results:
        picture = figures.trends(rows, metrics=[m for m in _METRICS if m != "relative_discrepancy"])
        sections.insert(0, Section("Against depth", "Lines join the seeds' means.", picture))
    return study.write_sweep(rows, [table], sections, final=next(iter(found), None))


def onto_itself(task: Task, side: str) -> Task:
    """The held-out items are halved, or the identity would be judged against its own inputs."""
    domain = getattr(task, side)
    halves = np.array_split(domain.validation, 2)
    a, b = (dataclasses.replace(domain, validation=half) for half in halves)
    return Task(task.name, a, b, (*task.notes, f"Both sides here are {side.upper()}."))


def _movement(study: Study, result: Result) -> dict[str, float]:
    moved, scorer = {"distance_from_identity": study.outputs(result.mapping)}, study.scorer
    if back := result.mappings.get(BACKWARD):
        moved["circularity"] = back.map_encoded(moved["distance_from_identity"])
    return {name: scorer.distance(x, scorer.inputs) / scorer.unit for name, x in moved.items()}
