"""Discrepancy against depth, and training curves."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mcm.reporting.panels import to_png
from mcm.reporting.tables import Row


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
    logged_metrics = {name for records in histories.values() for r in records for name in r}
    titles = {metric: title for metric, title in titles.items() if metric in logged_metrics}
    figure = Figure(figsize=(9.6, 3.6), layout="constrained")
    axes = figure.subplots(1, len(titles))
    for axis, (metric, title) in zip(axes, titles.items(), strict=True):
        for stage, records in histories.items():
            logged = [record for record in records if metric in record]
            steps, values = [r["step"] for r in logged], [r[metric] for r in logged]
            axis.plot(steps, values, marker=".", markersize=3, label=stage)
        axis.set(title=title, xlabel="step")
    for axis, linear_below in zip(axes[:2], (0.01, 0.1), strict=True):
        axis.set_yscale("symlog", linthresh=linear_below)
        axis.yaxis.set_major_formatter("{x:g}")
    handles, labels = axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return to_png(figure)
