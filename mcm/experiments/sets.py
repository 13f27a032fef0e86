"""Algorithm 1 on sets, beside a count of what plain and equivariant networks find unaided."""

import copy
import dataclasses
import math
from typing import Any

from mcm.data.domains import Pairs
from mcm.errors import InputError
from mcm.experiments import alg1, conclusion, stages, sweeps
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
    outcome = alg1.solve(study)
    if outcome.g is None:
        return conclusion.write(outcome, pairs)
    study, k1, counts, shown = outcome.study, outcome.g.mapping.depth, [], {}
    seeds = range(study.config.seed, study.config.seed + study.config.sets.restarts)
    for family, name in _NAMES.items():
        unaided = _unaided(study, family)
        results = stages.restarts(unaided, f"{family}-k{k1}", k1, seeds)
        _, numbers = sweeps.distinct_maps(study, results, seeds=len(seeds))
        counts.append({"network": name, "metrics": numbers})
        study.findings.append(
            f"From random weights at depth {k1}, {numbers['matching_seeds']} of {len(seeds)} "
            f"{name} networks match B. Distinct maps among those: {numbers['distinct_maps']}."
        )
        for result in sorted(results, key=lambda result: result.discrepancy > study.threshold):
            matches = "yes" if study.matches(result) else "no"
            study.add("restart", result, network=name, matches_B=matches)
        for result in sorted(results, key=lambda result: result.discrepancy)[:2]:
            shown[f"{name}, seed {result.mapping.seed}"] = result.mapping
    rows = study.score(pairs)
    caption = f"Depth {k1}, from random weights. {sweeps.CLOSENESS}"
    solutions = tables.over_seeds("solutions", caption, COUNTS, counts, by=("network",))
    own, by = [r for r in rows if r["role"] == "restart"], ("network", "parameters", "matches_B")
    restarts = tables.over_seeds("restarts", f"{tables.SPREAD} over those seeds.", _SCORES, own, by)
    picture = study.samples(pairs, shown)._replace(
        heading="From random weights",
        caption="The two seeds of each network that match B best. Colours follow a set's rows.",
    )
    return conclusion.write(outcome, pairs, [solutions, restarts], [picture], rows)


def _unaided(study: Study, family: str) -> Study:
    """With no search to start from, a network needs longer steps, and one direction will do."""
    config = copy.deepcopy(study.config)
    config.network.family, config.loss.circularity = family, 0.0
    config.train.learning_rate = config.sets.learning_rate
    return dataclasses.replace(study, config=config)
