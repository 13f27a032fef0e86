"""Table 4: g, plain networks at each k2, and Algorithm 1's h at each k2 and lambda."""

from typing import Any

from ml_collections import ConfigDict

from mcm.data.domains import Pairs
from mcm.errors import InputError
from mcm.experiments import alg1, depth_sweep, results, scoring, stages
from mcm.experiments.context import Context
from mcm.experiments.study import SEMANTICS, Study
from mcm.kinds.kind import Kind
from mcm.reporting import trends
from mcm.reporting.report import Section
from mcm.reporting.tables import Row, role_name
from mcm.runtime.stage import Trained

_TABLE = ("similarity", "separation", "discrepancy", "distance_to_g", "l1", "top1")


def defaults(config: ConfigDict, kind: Kind) -> dict[str, Any]:
    return {"descriptor": kind.descriptor} if config.compare else {}


def run(context: Context, pairs: Pairs | None) -> dict[str, Any]:
    context, outcome = alg1.find_g(context)
    if outcome.k1 is None:
        return results.publish(context, outcome, pairs)
    config, k1, study = context.config, outcome.k1, Study(context, pairs)
    study.findings += outcome.findings
    study.warnings += outcome.warnings
    depths = _deeper(context, k1)
    if config.g:
        study.score("g", *outcome.with_role("g"))
        guides = dict.fromkeys(study.seeds, *outcome.with_role("g"))
    else:
        depth_sweep.score_depth(study, k1)
        guides = {stage.mapping.seed: stage for _, stage in study.scored}
    for depth in depths:
        depth_sweep.score_depth(study, depth, role="baseline")
    for row, stage in study.scored:
        if row["role"] == "baseline" and row["seed"] in guides:
            _add_distance(context, row, stage, guides[row["seed"]])
    for depth in depths:
        for lam in sorted(set(map(float, config.sweep.lam or [config.lam]))):
            for seed, g in guides.items():
                keys = {"g_export": g.export, "depth": depth, "seed": seed, "lam": lam}
                if h := study.attempt(stages.train_guided, context, **keys):
                    _add_distance(context, study.score("h", h, lam=lam), h, g)
    study.require_all()
    return _publish(study, k1)


def _deeper(context: Context, k1: int) -> list[int]:
    config = context.config
    given = config.sweep.k2 or ([] if config.k2 is None else [config.k2])
    depths = sorted(set(given or (k1 + 2, k1 + 4, k1 + 6)))
    if depths[0] <= k1:
        raise InputError(f"k1 came to {k1}, and h must be deeper. Drop k2 = {depths[0]}.")
    return depths


def _add_distance(context: Context, row: Row, stage: Trained, g: Trained) -> None:
    row["metrics"]["distance_to_g"] = scoring.distance(context, stage.mapping, g.mapping)


def _choose_final(study: Study) -> Row:
    """The first seed's shallowest h that matches B, as near to g as lambda can hold it."""
    matching = (
        row
        for row in study.rows
        if (row["role"], row["seed"]) == ("h", study.seeds[0])
        and row["metrics"]["relative_discrepancy"] <= study.context.threshold
    )
    final = min(matching, key=lambda row: (row["depth"], -row["lam"]), default=study.rows[0])
    if final["role"] == "h":
        study.findings.append(
            f"The final mapping is h of depth {final['depth']} with lambda {final['lam']:g}: the "
            "shallowest h within the threshold, at the largest lambda."
        )
    else:
        study.findings.append("The final mapping is g, as no h was within the threshold.")
    return final


def _publish(study: Study, k1: int) -> dict[str, Any]:
    def line(row: Row) -> str:
        return f"h, lambda {row['lam']:g}" if "lam" in row else role_name("baseline")

    final = _choose_final(study)
    rows = study.rows + scoring.reference_rows(study.context, study.pairs)
    by, features = ("role", "depth", "lam"), study.features_note()
    tables = [
        study.table("comparison", f"Table 4. {features}", _TABLE, rows=rows, by=by),
        study.table("semantics", features, SEMANTICS, rows=rows, by=by),
    ]
    picture = trends.draw(rows, metrics=_TABLE, label=line)
    sections = [Section("Against depth", "The plain line starts at g.", picture), *study.samples()]
    return study.publish(rows, tables, sections, k1=k1, mapping=final["mapping"])
