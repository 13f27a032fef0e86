"""Algorithm 1 on sets, beside a count of what plain and equivariant networks find unaided."""

import copy
import dataclasses
import math
from typing import Any

from mcm.data.domains import Pairs
from mcm.errors import InputError
from mcm.experiments import alg1, crowd, figures, results, scoring
from mcm.experiments.context import Context
from mcm.reporting import summaries
from mcm.reporting.tables import Row

_NAMES = {"flat": "plain", "equivariant": "equivariant"}
_MAX_VALUES = 1024
_COUNTS = ("seeds", "matching_seeds", "distinct_maps")
_SCORES = ("relative_discrepancy", "relative_error", "matched_error")


def run(context: Context, pairs: Pairs | None) -> dict[str, Any]:
    values = max(math.prod(side.format.shape) for side in (context.task.a, context.task.b))
    if values > _MAX_VALUES:
        raise InputError(
            f"A set has {values:,} values, too many for many plain networks at once. Resample the "
            f"sets to {_MAX_VALUES:,} values or fewer, or run --config=alg1, which needs none."
        )
    context, outcome = alg1.train(context)
    if outcome.k1 is None:
        return results.publish(context, outcome, pairs)
    config, pairs = context.config, scoring.limited(context, pairs)
    seeds = range(config.seed, config.seed + config.sets.restarts)
    counts: list[Row] = []
    rows: list[Row] = []
    shown = {}
    for family, name in _NAMES.items():
        unaided = _unaided(context, family)
        trained = crowd.train(unaided, f"{family}-k{outcome.k1}", depth=outcome.k1, seeds=seeds)
        classes, _ = crowd.classes(unaided, trained)
        numbers = len(seeds), sum(map(len, classes)), len(classes)
        counts.append({"network": name, "metrics": dict(zip(_COUNTS, numbers, strict=True))})
        outcome.findings.append(
            f"From random weights at depth {outcome.k1}, {numbers[1]} of {numbers[0]} {name} "
            f"networks match B. Distinct maps among those: {numbers[2]}."
        )
        for stage, discrepancy in trained:
            matches = "yes" if discrepancy <= context.threshold else "no"
            row = scoring.trained_row(context, "restart", stage, pairs)
            rows.append(row | {"network": name, "matches_B": matches})
        for stage, _ in sorted(trained, key=lambda each: each[1])[:2]:
            shown[f"{name}, seed {stage.mapping.seed}"] = stage.mapping
    rows.sort(key=lambda row: (row["network"] != "plain", row["matches_B"] == "no"))
    tables = [
        summaries.over_seeds(
            counts,
            name="solutions",
            caption=f"Depth {outcome.k1}, from random weights. {crowd.CLOSENESS}",
            by=("network",),
            metrics=_COUNTS,
        ),
        summaries.over_seeds(
            rows,
            name="restarts",
            caption="Mean ± standard deviation over those seeds.",
            by=("network", "parameters", "matches_B"),
            metrics=_SCORES,
        ),
    ]
    picture = figures.samples(context, shown, pairs)._replace(
        heading="From random weights",
        caption="The two seeds of each network that match B best. Colours follow a set's rows.",
    )
    extra = results.Extra(rows, tables, [picture])
    return results.publish(context, outcome, pairs, extra)


def _unaided(context: Context, family: str) -> Context:
    """With no search to start from, a network needs longer steps, and one direction will do."""
    config = copy.deepcopy(context.config)
    config.network.family, config.loss.circularity = family, 0.0
    config.train.learning_rate = config.sets.learning_rate
    return dataclasses.replace(context, config=config)
