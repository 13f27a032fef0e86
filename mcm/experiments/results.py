"""Scores Algorithm 1's outcome, and gives the verdict on it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcm.data.domains import Pairs
from mcm.evaluation import verdict
from mcm.experiments import figures, publishing, scoring
from mcm.experiments.context import Context
from mcm.experiments.outcome import Outcome
from mcm.reporting import curves, summaries, tables
from mcm.reporting.metrics import METRICS
from mcm.reporting.report import Section
from mcm.reporting.tables import Row

_ROLES = (
    "g is the shallowest network that matched B, and h the deeper one that g guided. A candidate "
    "did not match B. Do nothing leaves A as it is; the floor is other items of B. No seed is "
    "picked for its score: the first g guides h, and the others only check it."
)


class Extra(NamedTuple):
    """What another experiment adds to Algorithm 1's summary and report."""

    rows: Sequence[Row] = ()
    tables: Sequence[summaries.Table] = ()
    sections: Sequence[Section] = ()


def publish(
    context: Context, outcome: Outcome, pairs: Pairs | None, extra: Extra | None = None
) -> dict[str, Any]:
    """Returns the summary, as written to summary.json."""
    pairs, extra = scoring.limited(context, pairs), extra or Extra()
    rows = [scoring.trained_row(context, role, stage, pairs) for role, stage in outcome.trained]
    rows += scoring.reference_rows(context, pairs)
    per_item = _disagreement(context, outcome)
    disagreement = None if per_item is None else float(per_item.mean())
    final = outcome.final and outcome.final.export.relative_to(context.workdir).as_posix()
    findings, warnings = list(outcome.findings), list(outcome.warnings)
    if final:
        warnings += _warnings(context, outcome, rows, final, disagreement)
        findings.append(_verdict(disagreement, warned=bool(warnings)))
    summary = {
        "succeeded": bool(final),
        "k1": outcome.k1,
        "mapping": final,
        "threshold": context.threshold,
        "disagreement": disagreement,
        "findings": findings,
        "warnings": warnings,
        "notes": scoring.notes(context, pairs),
        "rows": [*rows, *extra.rows],
    }
    terms = [METRICS[name] for name in tables.shown_metrics(rows)]
    sections = [Section("Results", _ROLES, table=tables.cells(rows), terms=terms)]
    sections += [*map(publishing.table_section, extra.tables), *extra.sections]
    if outcome.trained:
        sections += _pictures(context, outcome, rows, pairs, per_item)
    stages = [stage for _, stage in outcome.trained]
    return publishing.write(context, summary, sections=sections, stages=stages, tables=extra.tables)


def _pictures(
    context: Context,
    outcome: Outcome,
    rows: list[Row],
    pairs: Pairs | None,
    disagreement: np.ndarray | None,
) -> list[Section]:
    shown = {
        f"{role}, depth {stage.mapping.depth}": stage.mapping
        for role, stage in outcome.trained
        if role != "g_repeat"
    }
    seeds = [stage.mapping for stage in outcome.with_role("g", "g_repeat")]
    return [
        figures.samples(context, shown, pairs),
        *([] if disagreement is None else [figures.least_certain(context, seeds, disagreement)]),
        Section(
            "Discrepancy against depth",
            "The search stops at the first depth under the threshold.",
            curves.against_depth(rows, threshold=context.threshold),
        ),
        *figures.training([stage for _, stage in outcome.trained]),
    ]


def _disagreement(context: Context, outcome: Outcome) -> np.ndarray | None:
    independent = outcome.with_role("g", "g_repeat")
    if len(independent) < 2:
        return None
    outputs = [scoring.expected_outputs(context, stage.mapping) for stage in independent]
    return verdict.disagreement(outputs, unit=context.gap)


def _warnings(
    context: Context, outcome: Outcome, rows: list[Row], final: str, disagreement: float | None
) -> list[str]:
    metrics = next(row["metrics"] for row in rows if row["mapping"] == final)
    do_nothing = next((row["metrics"] for row in rows if row["role"] == "do_nothing"), None)
    shared = context.kind.shared_coordinates
    found = [
        verdict.mismatch_warning(metrics, threshold=context.threshold),
        verdict.noise_warning(context.evaluator.noise),
        verdict.collapse_warning(metrics),
        verdict.copying_warning(metrics, do_nothing) if do_nothing else None,
        verdict.rewriting_warning(metrics, do_nothing) if do_nothing and shared else None,
        None if disagreement is None else verdict.disagreement_warning(disagreement),
        *(warning for stage in outcome.with_role("g", "g_repeat") for warning in stage.warnings),
    ]
    return [warning for warning in dict.fromkeys(found) if warning]


def _verdict(disagreement: float | None, *, warned: bool) -> str:
    if disagreement is None:
        return "Only one g was trained, so nothing checks its alignment (--config.num_seeds)."
    finding = (
        f"Independently seeded g's disagree by {disagreement:.2f}, where unrelated items of B "
        f"differ by 1 and the limit is {verdict.DISAGREEMENT_LIMIT:g}."
    )
    return finding if warned else f"{finding} No warnings; agreement is evidence, not proof."
