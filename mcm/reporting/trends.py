"""Metrics against depth, or against any other fact of the rows."""

import collections
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from mcm.reporting.metrics import METRICS
from mcm.reporting.panels import to_png
from mcm.reporting.tables import Row, role_name

_COLUMNS = 3
_LOGARITHMIC = ("discrepancy", "descriptor_frechet")


def draw(
    rows: Sequence[Row],
    *,
    metrics: Sequence[str],
    against: str = "depth",
    label: Callable[[Row], str] = lambda row: role_name(row["role"]),
) -> bytes:
    """One panel a metric and one line a label, through the mean of the seeds, which are dots."""
    placed = [row for row in rows if row.get(against) is not None]
    metrics = [name for name in metrics if any(name in row["metrics"] for row in placed)]
    colours = {name: f"C{at % 10}" for at, name in enumerate(dict.fromkeys(map(label, placed)))}
    height = -(-len(metrics) // _COLUMNS)
    figure = Figure(figsize=(9.6, 2.6 * height + 0.5), layout="constrained")
    legend = {}
    for index, metric in enumerate(metrics):
        axis = figure.add_subplot(height, min(len(metrics), _COLUMNS), index + 1)
        for name, colour in colours.items():
            seeds = collections.defaultdict(list)
            for row in placed:
                if label(row) == name and metric in row["metrics"]:
                    seeds[row[against]].append(row["metrics"][metric])
                    axis.plot(row[against], row["metrics"][metric], ".", color=colour, alpha=0.35)
            if places := sorted(seeds):
                means = [np.mean(seeds[place]) for place in places]
                (legend[name],) = axis.plot(places, means, "o-", color=colour, markersize=4)
        for row in rows:
            if row["role"] == "floor" and metric in row["metrics"]:
                legend["floor"] = axis.axhline(row["metrics"][metric], color="grey", linestyle=":")
        if metric in _LOGARITHMIC and all(row["metrics"].get(metric, 1) > 0 for row in rows):
            axis.set_yscale("log")
        ticks = sorted({row[against] for row in placed})
        axis.set(title=METRICS[metric][0], xlabel=against, xticks=ticks)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=5, frameon=False)
    return to_png(figure)
