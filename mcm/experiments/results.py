"""Scores an outcome, gives the verdict on it, and writes the summary and the report."""

from typing import Any

import numpy as np

from mcm.data.domains import Pairs
from mcm.evaluation import verdict
from mcm.experiments import figures, scoring
from mcm.experiments.context import Context
from mcm.experiments.outcome import Outcome
from mcm.reporting import report
from mcm.reporting.tables import Row
from mcm.runtime import run_directory, versions


def publish(context: Context, outcome: Outcome, pairs: Pairs | None) -> dict[str, Any]:
    """Returns the summary, as written to summary.json."""
    workdir = context.workdir
    if pairs is not None:
        limit = min(context.task.a.sample_limit, context.task.b.sample_limit)
        pairs = Pairs(pairs.inputs[:limit], pairs.targets[:limit])
    rows = [scoring.trained_row(context, role, stage, pairs) for role, stage in outcome.trained]
    rows += scoring.reference_rows(context, pairs)
    per_item = _disagreement(context, outcome)
    disagreement = None if per_item is None else float(per_item.mean())
    final = outcome.final and outcome.final.export.relative_to(workdir).as_posix()
    findings, warnings = list(outcome.findings), list(outcome.warnings)
    if final:
        warnings += _warnings(context, outcome, rows, final, disagreement)
        findings.append(_verdict(disagreement, warned=bool(warnings)))
    summary = {
        "format_version": versions.FORMAT_VERSION,
        "task": context.task.name,
        "k1": outcome.k1,
        "mapping": final,
        "threshold": context.threshold,
        "disagreement": disagreement,
        "findings": findings,
        "warnings": warnings,
        "notes": [*context.task.notes, _counts(context, pairs)],
        "rows": rows,
    }
    sections = figures.sections(context, outcome, rows, pairs, per_item)
    report.write(workdir / run_directory.REPORT_FILE, summary=summary, sections=sections)
    stages = [stage.directory for _, stage in outcome.trained]
    run_directory.finish(workdir, context.config.to_dict(), summary, stages)
    return summary


def _disagreement(context: Context, outcome: Outcome) -> np.ndarray | None:
    independent = outcome.with_role("g", "g_repeat")
    if len(independent) < 2:
        return None
    outputs = [stage.mapping.map_encoded(context.inputs) for stage in independent]
    return verdict.disagreement(outputs, unit=verdict.typical_gap(context.reference))


def _warnings(
    context: Context, outcome: Outcome, rows: list[Row], final: str, disagreement: float | None
) -> list[str]:
    metrics = next(row["metrics"] for row in rows if row["mapping"] == final)
    found = [
        verdict.mismatch_warning(metrics, threshold=context.threshold),
        verdict.noise_warning(context.evaluator.noise),
        verdict.collapse_warning(metrics),
        *(
            verdict.copying_warning(metrics, r["metrics"])
            for r in rows
            if r["role"] == "do_nothing"
        ),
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


def _counts(context: Context, pairs: Pairs | None) -> str:
    held_out = (
        f"Discrepancy compares {context.evaluator.count:,} mapped held-out items of A with "
        f"{len(context.reference):,} held-out items of B."
    )
    if pairs is None:
        return f"{held_out} No true pairs are known."
    return f"{held_out} {len(pairs.inputs):,} true pairs were scored after all choices were made."
