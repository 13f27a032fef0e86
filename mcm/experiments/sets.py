"""Algorithm 1 on sets, beside a count of what plain and equivariant networks find unaided."""

import copy
import dataclasses
import math
from typing import Any

from mcm.data.domains import Pairs
from mcm.errors import InputError
from mcm.experiments import alg1, search, stages
from mcm.experiments.study import Study
from mcm.reporting import tables
from mcm.reporting.metrics import COUNTS

_NAMES = {"flat": "plain", "equivariant": "equivariant"}
_MAX_VALUES = 1024
_SCORES = ("relative_discrepancy", "relative_error", "matched_error")


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    values = max(math.prod(side.item_shape) for side in (study.task.a, study.task.b))
    if values > _MAX_VALUES:
        raise InputError(
            f"A set has {values:,} values, too many for many plain networks at once. Resample the "
            f"sets to {_MAX_VALUES:,} values or fewer, or run --config=alg1, which needs none."
        )
    study, g = alg1.find_g(study)
    if g is None:
        return alg1.write_report(study, None, pairs)
    final, k1, counts, shown = alg1.train_h(study, g), g.mapping.depth, [], {}
    seeds = range(study.config.seed, study.config.seed + study.config.sets.restarts)
    for family, name in _NAMES.items():
        unaided = _unaided(study, family)
        (rung,) = stages.rungs(unaided, [k1])
        results = stages.restarts(unaided, f"{family}-k{k1}", rung, seeds)
        classes, _ = search.distinct_maps(study, results)
        numbers = len(seeds), sum(map(len, classes)), len(classes)
        counts.append({"network": name, "metrics": dict(zip(COUNTS, numbers, strict=True))})
        study.findings.append(
            f"From random weights at depth {k1}, {numbers[1]} of {numbers[0]} {name} networks "
            f"match B. Distinct maps among those: {numbers[2]}."
        )
        for result in sorted(results, key=lambda result: result.discrepancy > study.threshold):
            matches = "yes" if search.select([result], study.threshold) else "no"
            study.add("restart", result, network=name, matches_B=matches)
        for result in sorted(results, key=lambda result: result.discrepancy)[:2]:
            shown[f"{name}, seed {result.mapping.seed}"] = result.mapping
    rows = study.score(pairs)
    solutions = tables.over_seeds(
        counts,
        name="solutions",
        caption=f"Depth {k1}, from random weights. {search.CLOSENESS}",
        by=("network",),
        metrics=COUNTS,
    )
    restarts = tables.over_seeds(
        [row for row in rows if row["role"] == "restart"],
        name="restarts",
        caption="Mean ± standard deviation over those seeds.",
        by=("network", "parameters", "matches_B"),
        metrics=_SCORES,
    )
    picture = study.samples(pairs, shown)._replace(
        heading="From random weights",
        caption="The two seeds of each network that match B best. Colours follow a set's rows.",
    )
    return alg1.write_report(study, final, pairs, [solutions, restarts], [picture], rows)


def _unaided(study: Study, family: str) -> Study:
    """With no search to start from, a network needs longer steps, and one direction will do."""
    config = copy.deepcopy(study.config)
    config.network.family, config.loss.circularity = family, 0.0
    config.train.learning_rate = config.sets.learning_rate
    return dataclasses.replace(study, config=config)
