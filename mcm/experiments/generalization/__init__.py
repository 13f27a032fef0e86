"""How much invariance helps a network on sets to generalise, beside what the bounds allow."""

from typing import Any

from ml_collections import ConfigDict

from mcm.data.domains import Pairs
from mcm.errors import InputError
from mcm.experiments import publishing
from mcm.experiments.context import Context
from mcm.experiments.generalization import presentation, problems
from mcm.experiments.generalization.fitting import Fitter
from mcm.kinds.kind import Kind
from mcm.reporting.tables import Row

_MODELS = ("plain", "augmented", "sorted", "deep_sets")
_USUAL_SIZE = 8


def defaults(config: ConfigDict, kind: Kind) -> dict[str, Any]:
    return {
        "network.width": 64,
        "train.steps": 2000,
        "train.batch_size": 64,
        "train.learning_rate": 5e-3,
        "train.betas": (0.9, 0.999),
        "train.decay_share": 0.5,
        "train.average_decay": 0.0,
    }


def run(context: Context, pairs: Pairs | None) -> dict[str, Any]:
    config, task = context.config, context.task
    if task.a.format.shape != task.b.format.shape:
        raise InputError("A classifier reads both sides, so give their sets the same columns.")
    publishing.begin(context)
    sizes, counts = (sorted(set(config.generalization[key])) for key in "nm")
    usual = min(sizes, key=lambda n: abs(n - _USUAL_SIZE))
    fitter, width = Fitter(context), config.network.width

    def across(problem: problems.Problem, models: tuple[str, ...], ms: list[int]) -> list[Row]:
        return [
            row for model in models for m in ms for row in fitter.rows(problem, model, m, width)
        ]

    main = problems.regression(problems.MAIN, usual)
    others = (problems.regression(name, usual) for name in problems.TARGETS if name != main.name)
    clouds = problems.classification(task)
    few = sorted({min(m, clouds.most_samples) for m in counts[::2]})
    results = presentation.Results(
        grid=[r for n in sizes for r in across(problems.regression(main.name, n), _MODELS, counts)],
        targets=[
            row
            for other in others
            for row in across(other, _MODELS, counts[len(counts) // 2 :][:1])
        ],
        sizes=[
            row
            for model in ("plain", "sorted", "deep_sets")
            for each in sorted(set(config.generalization.widths))
            for row in fitter.rows(main, model, counts[-1], each)
        ],
        clouds=across(clouds, (*_MODELS, "sorted_features"), few),
    )
    error = config.generalization.error
    tables, sections = presentation.tables(results, error), presentation.pictures(results, error)
    summary = {
        "succeeded": bool(results.grid),
        "findings": presentation.findings(results),
        "warnings": fitter.warnings,
        "notes": [*problems.NOTES, *task.notes],
        "rows": [],
        "cells": results._asdict(),
    }
    sections += map(publishing.table_section, tables)
    return publishing.write(context, summary, sections=sections, stages=[], tables=tables)
