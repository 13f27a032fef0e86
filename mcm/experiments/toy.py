"""Section 3.1 and Theorem 1: counts the distinct maps that many seeds find."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from mcm.data.domains import Pairs
from mcm.experiments import stages, sweeps
from mcm.experiments.dpm_search import onto_itself
from mcm.experiments.study import Result, Study
from mcm.kinds.ladder import Ladder
from mcm.reporting import figures, tables
from mcm.reporting.metrics import COUNTS
from mcm.reporting.report import Section


class _Count(NamedTuple):
    """Of one kind of map at one depth: the classes of those that match, largest first."""

    maps: str
    depth: int
    classes: list[list[Result]]
    metrics: dict[str, int]


def defaults(ladder: Ladder) -> dict[str, Any]:
    common = {"threshold": 0.01, "loss.circularity": 0.0}
    if "mlp" not in ladder.families:
        return common | {"depths": ladder.depths[:3]}
    small = {"train.steps": 500, "train.batch_size": 64, "train.learning_rate": 0.02}
    return common | small | {"depths": (0, 3), "network.family": "mlp", "network.width": 16}


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    study.begin()
    mappings = [_count(study, "A to B", depth) for depth in sorted(set(study.config.depths))]
    minimal = next((count for count in mappings if count.classes), None)
    if minimal is None:
        study.warnings.append(
            "No seed matched B. Add --config.depths, or raise --config.threshold or train.steps."
        )
        return study.write_sweep([], [], [])
    twice = 2 * minimal.depth
    symmetries = [
        _count(dataclasses.replace(study, task=onto_itself(study.task, side)), maps, twice)
        for side, maps in {"a": "A to A", "b": "B to B"}.items()
    ]
    for members in minimal.classes:
        study.add("g", members[0], seeds_in_class=len(members))
    study.findings += _findings(minimal, symmetries)
    counts = [*mappings, *symmetries]
    caption, lines = f"{sweeps.CLOSENESS} Task: {study.task.name}.", [c._asdict() for c in counts]
    table = tables.over_seeds("counts", caption, COUNTS, lines, by=("maps", "depth"))
    listed = [{"maps": count.maps, "depth": count.depth, **count.metrics} for count in counts]
    rows, picture = study.score(pairs), _picture(study, mappings)
    return study.write_sweep(rows, [table], [picture], g=minimal.classes[0][0], counts=listed)


def _count(study: Study, maps: str, depth: int) -> _Count:
    name = f"{maps.lower().replace(' ', '-')}-k{depth}"
    results = stages.restarts(study, name, depth, study.seeds)
    return _Count(maps, depth, *sweeps.distinct_maps(study, results, seeds=len(study.seeds)))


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


def _picture(study: Study, counts: list[_Count]) -> Section:
    outputs = {
        f"depth {count.depth}": [
            np.stack([study.outputs(result.mapping) for result in members])
            for members in count.classes
        ]
        for count in counts
        if count.classes
    }
    return Section(
        "The maps", *figures.distinct_maps(study.scorer.inputs, outputs, study.scorer.reference)
    )
