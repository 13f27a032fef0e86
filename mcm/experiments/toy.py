"""Section 3.1 and Theorem 1: counts the distinct maps that many seeds find."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from mcm.data.domains import Pairs
from mcm.experiments import crowd, publishing, scoring
from mcm.experiments.context import Context
from mcm.experiments.dpm_search import onto_itself
from mcm.experiments.study import Study
from mcm.kinds.kind import Kind
from mcm.reporting import solutions
from mcm.reporting.report import Section
from mcm.runtime.stage import Trained

_METRICS = ("seeds", "matching_seeds", "distinct_maps")


class _Count(NamedTuple):
    """Of one kind of map at one depth: the classes of those that match, largest first."""

    maps: str
    depth: int
    classes: list[list[Trained]]
    exact: bool


def defaults(config: ConfigDict, kind: Kind) -> dict[str, Any]:
    common = {"threshold": 0.01, "loss.circularity": 0.0}
    if "mlp" not in kind.families:
        return common | {"depths": kind.depths(0, 3)}
    small = {"train.steps": 500, "train.batch_size": 64, "train.learning_rate": 0.02}
    return common | small | {"depths": (0, 3), "network.family": "mlp", "network.width": 16}


def run(context: Context, pairs: Pairs | None) -> dict[str, Any]:
    publishing.begin(context)
    study = Study(context, pairs)
    mappings = [_count(study, context, "A to B", d) for d in sorted(set(context.config.depths))]
    minimal = next((count for count in mappings if count.classes), None)
    if minimal is None:
        study.warnings.append(
            "No seed matched B. Add --config.depths, or raise --config.threshold or train.steps."
        )
        return study.publish([], [], [])
    symmetries = []
    for side in "AB":
        itself = dataclasses.replace(context, task=onto_itself(context.task, side.lower()))
        depth = max(2 * minimal.depth, context.kind.min_depth)
        symmetries.append(_count(study, itself, f"{side} to {side}", depth))
    for members in minimal.classes:
        study.score("g", members[0], seeds_in_class=len(members))
    study.findings += _findings(minimal, symmetries)
    lines = [_line(study, count) for count in (*mappings, *symmetries)]
    table = study.table(
        "counts", crowd.CLOSENESS, _METRICS, rows=lines, by=("maps", "depth"), seeds=False
    )
    rows = study.rows + scoring.reference_rows(context, study.pairs)
    counts = [{"maps": line["maps"], "depth": line["depth"], **line["metrics"]} for line in lines]
    sections = [_picture(context, mappings)]
    return study.publish(rows, [table], sections, k1=minimal.depth, counts=counts)


def _count(study: Study, context: Context, maps: str, depth: int) -> _Count:
    name = f"{maps.lower().replace(' ', '-')}-k{depth}"
    trained = crowd.train(context, name, depth=depth, seeds=study.seeds)
    return _Count(maps, depth, *crowd.classes(context, trained))


def _line(study: Study, count: _Count) -> dict[str, Any]:
    values = len(study.seeds), sum(map(len, count.classes)), len(count.classes)
    if not count.exact:
        study.warnings.append(
            f"The count of {count.maps} at depth {count.depth} is an upper bound."
        )
    return {
        "maps": count.maps,
        "depth": count.depth,
        "metrics": dict(zip(_METRICS, values, strict=True)),
    }


def _findings(minimal: _Count, symmetries: list[_Count]) -> list[str]:
    found, (of_a, of_b) = len(minimal.classes), (len(each.classes) for each in symmetries)
    compared = f"That is {'no fewer' if found <= min(of_a, of_b) else 'fewer'} than the maps"
    if not (of_a and of_b):
        compared = "The seeds missed even the identity"
    return [
        f"The least depth that matches B is {minimal.depth}. Distinct maps there: {found}.",
        f"Distinct DPMs at twice that depth: {of_a} of A and {of_b} of B. {compared}.",
        "Theorem 1 allows no more maps than DPMs. These counts only illustrate it: they cover what "
        "these seeds found, and use one tolerance where it uses several.",
    ]


def _picture(context: Context, counts: list[_Count]) -> Section:
    outputs = {
        f"depth {count.depth}": [
            np.stack([stage.mapping.map_encoded(context.inputs) for stage in members])
            for members in count.classes
        ]
        for count in counts
        if count.classes
    }
    caption, picture = solutions.draw(context.inputs, outputs, context.reference)
    return Section("The maps", caption, picture)
