"""The table of results, for the terminal and for the report."""

import statistics
from collections.abc import Sequence
from typing import Any

from mcm.reporting.metrics import METRICS

Row = dict[str, Any]  # as in summary.json

_BRIEF = ("discrepancy", "relative_discrepancy", "l1", "top1", "relative_error")
_ROLES = {"dpm": "A to A", "baseline": "plain", "g_repeat": "g again"}


def role_name(role: str) -> str:
    return _ROLES.get(role, role.replace("_", " "))


def shown_metrics(rows: Sequence[Row]) -> list[str]:
    return [name for name in METRICS if any(name in row["metrics"] for row in rows)]


def cells(rows: Sequence[Row], *, brief: bool = False) -> list[list[str]]:
    """The heading row, one for each result and, unless brief, g's mean and spread over seeds."""
    facts = ["depth", "seed"] if brief else ["depth", "seed", "parameters", "code"]
    metrics = [name for name in shown_metrics(rows) if not brief or name in _BRIEF]
    table = [["", *facts, *(METRICS[name][0] for name in metrics)]]
    for row in rows:
        values = [row.get(fact) for fact in facts] + [row["metrics"].get(m) for m in metrics]
        table.append([role_name(row["role"]), *map(cell, values)])
    seeds = [row["metrics"] for row in rows if row["role"] in ("g", "g_repeat")]
    if len(seeds) > 1 and not brief:
        for label, statistic in {"mean": statistics.mean, "std. dev.": statistics.stdev}.items():
            values = [statistic(scores[name] for scores in seeds) for name in metrics]
            table.append([f"g, {label} of {len(seeds)}", *[""] * len(facts), *map(cell, values)])
    return table


def as_text(table: Sequence[Sequence[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = [[line[0].ljust(first), *map(str.rjust, line[1:], others)] for line in table]
    return "\n".join("  ".join(line).rstrip() for line in lines)


def cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3f}"
        case str():
            return value
        case _:
            return "x".join(map(str, value))
