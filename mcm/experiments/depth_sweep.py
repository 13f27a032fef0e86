"""Predictions 1 and 2: how matching B and alignment change with depth (Tables 1, 2a and 6)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from scipy import stats

from mcm.data.domains import Pairs
from mcm.evaluation import norms, verdict
from mcm.experiments import control, publishing, scoring, stages
from mcm.experiments.context import Context
from mcm.experiments.study import LABELS, SEMANTICS, TRUTH, Study
from mcm.kinds.kind import Kind
from mcm.reporting import summaries, trends
from mcm.reporting.report import Section
from mcm.reporting.tables import Row
from mcm.runtime.method import DIRECTIONS

_MATCHING = ("discrepancy", "relative_discrepancy", "classifier", "diversity", "disagreement")
_DRAWN = ("discrepancy", "similarity", "separation", "disagreement", "l1", "top1", *LABELS)


def defaults(config: ConfigDict, kind: Kind) -> dict[str, Any]:
    return {"depths": kind.depths(0, 6), "descriptor": kind.descriptor}


def gan_only_defaults(config: ConfigDict, kind: Kind) -> dict[str, Any]:
    alone = {"recipe": "gan_only", "depths": kind.depths(1, 2), "search": False}
    return defaults(config, kind) | alone


def run(context: Context, pairs: Pairs | None) -> dict[str, Any]:
    config, paired = context.config, None
    if config.sweep.supervised:
        paired, pairs = control.split(context, pairs)
    publishing.begin(context)
    study, depths = Study(context, pairs), sorted(set(config.depths))
    for depth in depths:
        score_depth(study, depth)
    plain = study.rows
    for depth in depths if paired else ():
        for seed in study.seeds:
            if stage := study.attempt(control.train, paired, depth=depth, seed=seed):
                study.score("supervised", stage)
    study.require_all()
    study.findings += _findings(context, plain)
    rows = study.rows + scoring.reference_rows(context, study.pairs)
    sections = study.samples()
    if len(depths) > 1 and plain:
        caption = "Lines join the seeds' means."
        sections.insert(0, Section("Against depth", caption, trends.draw(rows, metrics=_DRAWN)))
    only = plain[0]["mapping"] if len(depths) == 1 and plain else None
    return study.publish(rows, _tables(study, rows), sections, mapping=only)


def score_depth(study: Study, depth: int, *, role: str = "g") -> None:
    """Trains and scores a plain network for each seed."""
    context = study.context
    attempts = (
        study.attempt(stages.train_plain, context, depth=depth, seed=s) for s in study.seeds
    )
    trained = [stage for stage in attempts if stage]
    scores = [study.score(role, stage)["metrics"] for stage in trained]
    if len(trained) < 2:
        return
    outputs = [scoring.expected_outputs(context, stage.mapping) for stage in trained]
    for metrics, gaps in zip(scores, verdict.gaps_to_others(outputs), strict=True):
        metrics["disagreement"] = float(gaps.mean()) / context.gap
    if pairs := study.pairs:
        task = context.task
        inputs, targets = task.a.format.encode(pairs.inputs), task.b.format.encode(pairs.targets)
        outputs = [stage.mapping.map_encoded(inputs) for stage in trained]
        for metrics, output, gaps in zip(
            scores, outputs, verdict.gaps_to_others(outputs), strict=True
        ):
            errors = verdict.item_gaps(output, targets)
            if np.ptp(gaps) and np.ptp(errors):
                metrics["item_correlation"] = float(stats.spearmanr(gaps, errors).statistic)


def norms_table(study: Study) -> summaries.Table:
    """One line for each direction and depth."""
    rows = [
        {"direction": label, "depth": mapping.depth, "metrics": scoring.weight_norms(mapping)}
        for direction, label in DIRECTIONS.items()
        for row, stage in study.scored
        if row["role"] == "g" and (mapping := stage.mappings.get(direction))
    ]
    caption = "Table 2a. The weights of each g."
    return study.table("norms", caption, norms.NAMES, rows=rows, by=("direction", "depth"))


def _tables(study: Study, rows: list[Row]) -> list[summaries.Table]:
    recipe = f"Recipe {study.context.config.recipe}."
    by = ("role", "depth", "parameters", "code")
    return [
        study.table("matching", recipe, _MATCHING, rows=rows, by=by),
        study.table("semantics", f"Table 1. {study.features_note()}", SEMANTICS, rows=rows),
        study.table("alignment", "Against true pairs.", (*TRUTH, "item_correlation"), rows=rows),
        norms_table(study),
    ]


def _findings(context: Context, rows: list[Row]) -> list[str]:
    def depths_where(test: Callable[[dict[str, float]], object]) -> str:
        depths = dict.fromkeys(row["depth"] for row in rows if test(row["metrics"]))
        return ", ".join(map(str, depths)) or "none"

    missing = depths_where(lambda metrics: metrics["relative_discrepancy"] > context.threshold)
    findings = [
        f"Depths at which a seed misses the threshold of {context.threshold:.3g}: {missing}.",
        f"Depths at which a seed collapses: {depths_where(verdict.collapse_warning)}.",
    ]
    compared = [row["metrics"] for row in rows if "disagreement" in row["metrics"]]
    if compared:
        limit = verdict.DISAGREEMENT_LIMIT
        disagreeing = depths_where(lambda metrics: metrics.get("disagreement", 0) > limit)
        findings.append(f"Depths at which seeds disagree by more than {limit:g}: {disagreeing}.")
    if len({row["depth"] for row in rows}) > 1 and len(compared) > 2 and "l1" in compared[0]:
        ranks = stats.spearmanr(
            *([each[key] for each in compared] for key in ("disagreement", "l1"))
        )
        findings.append(
            f"Over these {len(compared)} mappings, the rank correlation of disagreement with true "
            f"L1 error is {ranks.statistic:.3f}."
        )
    return findings
