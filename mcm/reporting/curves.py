"""Line plots: of the search, of training, and of metrics against a fact such as depth."""

import math
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mcm.reporting.metrics import METRICS
from mcm.reporting.panels import to_png
from mcm.reporting.tables import Row, role_name

_Lines = Mapping[str, Mapping[int, Any]]  # by label, each value by its place

_COLUMNS = 3
_DASHES = ("--", "-.", ":")
_LOGARITHMIC = ("discrepancy", "descriptor_frechet")


def against_depth(rows: Sequence[Row], *, threshold: float) -> bytes:
    figure = Figure(figsize=(6.5, 3.4), layout="constrained")
    axis = figure.subplots()

    def points(*roles: str) -> tuple[list[int], list[float]]:
        chosen = sorted((row for row in rows if row["role"] in roles), key=lambda r: r["depth"])
        return [r["depth"] for r in chosen], [r["metrics"]["relative_discrepancy"] for r in chosen]

    axis.plot(*points("candidate", "g"), "o-", color="#1967d2", label="depths tried")
    for role, label, marker in (("g_repeat", "g, other seeds", "x"), ("h", "h", "*")):
        if points(role)[0]:
            axis.plot(*points(role), marker, markersize=9, label=label)
    axis.axhline(threshold, color="#c5221f", linestyle="--", label=f"threshold ({threshold:.3g})")
    axis.axhline(0, color="grey", linestyle=":", label="floor")
    axis.set_yscale("symlog", linthresh=0.01)
    values = [threshold, 0.01, *points("candidate", "g", "g_repeat", "h")[1]]
    axis.set_ylim(2 * min(-0.001, *values), 2 * max(values))
    axis.set(xlabel="depth", ylabel="relative discrepancy, held out")
    axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axis.yaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper", frameon=False)
    return to_png(figure)


def training(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> bytes:
    """One line a stage, one panel a metric."""
    titles = {
        "held_out/relative_discrepancy": "relative discrepancy, held out",
        "mapping/loss": "mapping's loss",
        "critic/loss": "critic's loss",
    }
    rows = [{"stage": s, "step": r["step"], "metrics": r} for s in histories for r in histories[s]]
    panels = []
    for metric, title in titles.items():
        if logged := grouped(rows, metric, "step", lambda row: row["stage"]):
            panels.append(Panel(title, "step", logged, {}, "symlog", "linear"))
    return lines(panels)


class Panel(NamedTuple):
    """`guides` are drawn in black. A logarithmic axis leaves out values that have no logarithm.

    A line may hold several seeds' values at a place. They are then dots, and it joins their means.
    """

    title: str
    against: str
    lines: _Lines
    guides: _Lines = types.MappingProxyType({})
    scale: str = "log"
    scale_of_places: str = "log"


def trends(
    rows: Sequence[Row],
    *,
    metrics: Sequence[str],
    against: str = "depth",
    label: Callable[[Row], str] = lambda row: role_name(row["role"]),
) -> bytes:
    """One panel a metric, and one line a label."""
    placed, panels = [row for row in rows if row.get(against) is not None], []
    for metric in metrics:
        if seeds := grouped(placed, metric, against, label):
            values = {r["role"]: r["metrics"][metric] for r in rows if metric in r["metrics"]}
            places = (row[against] for row in placed)
            floor = {"floor": dict.fromkeys(places, values["floor"])} if "floor" in values else {}
            log = metric in _LOGARITHMIC and all(r["metrics"].get(metric, 1) > 0 for r in rows)
            axis, scale = against.replace("g_", "g's "), "log" if log else "linear"
            panels.append(Panel(METRICS[metric][0], axis, seeds, floor, scale, "linear"))
    return lines(panels)


def grouped(
    rows: Sequence[Row], metric: str, against: str, label: Callable[[Row], str]
) -> dict[str, dict[int, list[float]]]:
    """For each label, the seeds' values of a metric at each value of `against`."""
    groups: dict[str, dict[int, list[float]]] = {}
    for row in (row for row in rows if metric in row["metrics"]):
        line = groups.setdefault(label(row), {})
        line.setdefault(row[against], []).append(row["metrics"][metric])
    return groups


def lines(panels: Sequence[Panel]) -> bytes:
    height = -(-len(panels) // _COLUMNS)
    figure = Figure(figsize=(9.6, 2.5 * height + 0.6), layout="constrained")
    labels, legend = list(dict.fromkeys(label for panel in panels for label in panel.lines)), {}
    for index, panel in enumerate(panels):
        axis = figure.add_subplot(height, min(len(panels), _COLUMNS), index + 1)
        styles = {label: f"C{labels.index(label) % 10}o-" for label in panel.lines}
        styles |= {label: f"k{_DASHES[at % 3]}" for at, label in enumerate(panel.guides)}
        places, least = set[int](), 0 if panel.scale == "log" else -math.inf
        for label, line in {**panel.lines, **panel.guides}.items():
            shown = sorted(at for at in line if least < np.mean(line[at]) < math.inf)
            means = [np.mean(line[at]) for at in shown]
            (legend[label],) = axis.plot(shown, means, styles[label], markersize=3, linewidth=1.2)
            for at in (at for at in shown if np.size(line[at]) > 1):
                axis.plot([at] * len(line[at]), line[at], f"{styles[label][:2]}.", alpha=0.35)
            places |= set(shown)
        axis.set(title=panel.title, xlabel=panel.against)
        if places:
            axis.set_xscale(panel.scale_of_places)
            axis.set_yscale(panel.scale, **({"linthresh": 0.01} if panel.scale == "symlog" else {}))
        if len(places) <= 8:
            axis.set_xticks(sorted(places), [f"{at:,}" for at in sorted(places)])
            axis.set_xticks([], minor=True)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=5, frameon=False)
    return to_png(figure)
