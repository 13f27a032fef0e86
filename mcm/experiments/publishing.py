"""Starts a run's directory, and ends it with the summary, the tables and the report."""

from collections.abc import Sequence
from typing import Any

from mcm import files
from mcm.experiments.context import Context
from mcm.reporting import report, summaries
from mcm.reporting.metrics import METRICS
from mcm.reporting.report import Section
from mcm.runtime import hosts, run_directory, versions
from mcm.runtime.stage import Trained


def begin(context: Context) -> None:
    _ = context.judge  # a descriptor that cannot be used is refused before any training
    hosts.by_leader(lambda: run_directory.begin(context.workdir, context.config.to_dict()))
    settings = {key: value for key, value in context.config.to_dict().items() if key != "data"}
    data = {"data.a": context.task.a.digest, "data.b": context.task.b.digest}
    hosts.check_alike(
        settings | data | {"workdir": (context.workdir / run_directory.RUN_FILE).exists()}
    )


def write(
    context: Context,
    fields: dict[str, Any],
    *,
    sections: Sequence[Section],
    stages: Sequence[Trained],
    tables: Sequence[summaries.Table] = (),
) -> dict[str, Any]:
    """Returns the summary, as written to summary.json."""
    tables = [table for table in tables if table.lines]
    summary = {
        "format_version": versions.FORMAT_VERSION,
        "experiment": context.config.experiment,
        "task": context.task.name,
        "k1": None,
        "mapping": None,
        **fields,
        "tables": [
            {"name": table.name, "caption": table.caption, "cells": summaries.cells(table)}
            for table in tables
        ],
    }
    hosts.by_leader(lambda: _write_files(context, summary, sections, stages, tables))
    return summary


def _write_files(
    context: Context,
    summary: dict[str, Any],
    sections: Sequence[Section],
    stages: Sequence[Trained],
    tables: Sequence[summaries.Table],
) -> None:
    workdir = context.workdir
    for table in tables:
        for suffix, (_, render) in summaries.FORMATS.items():
            path = workdir / run_directory.TABLES / f"{table.name}.{suffix}"
            files.write_bytes(path, render(table).encode(errors="replace"))
    shown = [section for section in sections if section.picture or len(section.table) > 1]
    report.write(workdir / run_directory.REPORT_FILE, summary=summary, sections=shown)
    directories = list(dict.fromkeys(stage.directory for stage in stages))
    run_directory.finish(workdir, context.config.to_dict(), summary, directories)


def table_section(table: summaries.Table) -> Section:
    return Section(
        table.name.replace("_", " ").capitalize(),
        table.caption,
        table=summaries.cells(table),
        terms=[METRICS[metric] for metric in table.metrics],
        sources=[(label, render(table)) for label, render in summaries.FORMATS.values()],
    )
