"""The table of results, for the terminal and for the report."""

import statistics
from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]  # as in summary.json

# Each metric's heading and meaning, in the order shown.
METRICS = {
    "discrepancy": ("discrepancy", "Distance from mapped held-out items of A to held-out B."),
    "relative_discrepancy": (
        "relative",
        "The same, scaled so that the floor is 0 and a constant map to B's mean is 1.",
    ),
    "classifier": (
        "classifier",
        "|1 - 2 x error| of a classifier that tells outputs from B: 0 if it cannot, at most 1.",
    ),
    "diversity": ("diversity", "The outputs' spread over B's. Far below 1 is collapse."),
    "l1": ("L1", "Mean absolute error against the true targets."),
    "top1": ("top-1", "How often an output's nearest true target is its own."),
    "relative_error": (
        "error",
        "Squared error against the true targets, over a shuffled pairing's.",
    ),
    "pixel_accuracy": ("pixel accuracy", "The share of pixels given their true class."),
}
_BRIEF = ("discrepancy", "relative_discrepancy", "l1", "top1", "relative_error")
_ROLES = {"do_nothing": "do nothing", "g_repeat": "g again"}


def role_name(role: str) -> str:
    return _ROLES.get(role, role)


def shown_metrics(rows: Sequence[Row]) -> list[str]:
    return [name for name in METRICS if any(name in row["metrics"] for row in rows)]


def cells(rows: Sequence[Row], *, brief: bool = False) -> list[list[str]]:
    """The heading row, one for each result and, unless brief, g's mean and spread over seeds."""
    facts = ["depth", "seed"] if brief else ["depth", "seed", "parameters", "code"]
    metrics = [name for name in shown_metrics(rows) if not brief or name in _BRIEF]
    table = [["", *facts, *(METRICS[name][0] for name in metrics)]]
    for row in rows:
        values = [row.get(fact) for fact in facts] + [row["metrics"].get(m) for m in metrics]
        table.append([role_name(row["role"]), *map(_cell, values)])
    seeds = [row["metrics"] for row in rows if row["role"] in ("g", "g_repeat")]
    if len(seeds) > 1 and not brief:
        for label, statistic in {"mean": statistics.mean, "std. dev.": statistics.stdev}.items():
            values = [statistic(scores[name] for scores in seeds) for name in metrics]
            table.append([f"g, {label} of {len(seeds)}", *[""] * len(facts), *map(_cell, values)])
    return table


def as_text(rows: Sequence[Row]) -> str:
    table = cells(rows, brief=True)
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = [[line[0].ljust(first), *map(str.rjust, line[1:], others)] for line in table]
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.3f}"
        case _:
            return "x".join(map(str, value))
