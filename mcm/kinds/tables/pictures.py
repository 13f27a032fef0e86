"""Plots of how mapped rows lie over B's rows."""

import numpy as np
from matplotlib.figure import Figure

from mcm.reporting.figures import Panels, to_png

_POINTS = 600
_HISTOGRAMS = 3


def draw(panels: Panels) -> bytes:
    """One row a mapping: B's leading principal plane, then B's most varied columns."""
    reference = panels.target.decode(panels.reference)
    centre = reference.mean(0)
    plane = np.linalg.svd(reference - centre, full_matrices=False)[2][:2].T
    spreads = (reference - reference[0]).std(0)
    columns = np.sort(np.argsort(-spreads)[: min(max((spreads > 0).sum(), 1), _HISTOGRAMS)])
    names = getattr(panels.target, "columns", ())
    has_plane = plane.shape[1] == 2

    shape = (len(panels.outputs), len(columns) + has_plane)
    figure = Figure(figsize=(2.4 * shape[1], 2.1 * shape[0]), layout="constrained")
    grid = figure.subplots(*shape, squeeze=False, sharex="col")
    for axes, (label, encoded) in zip(grid, panels.outputs.items(), strict=True):
        for rows, name, colour in (
            (reference, "B", "#9aa0a6"),
            (panels.target.decode(encoded), label, "#1967d2"),
        ):
            if has_plane:
                points = (rows[:_POINTS] - centre) @ plane
                axes[0].scatter(*points.T, s=5, color=colour, alpha=0.6, linewidths=0)
            for axis, column in zip(axes[has_plane:], columns, strict=True):
                bins = np.histogram_bin_edges(reference[:, column], 25)
                values = np.clip(rows[:, column], bins[0], bins[-1])
                style = {"histtype": "stepfilled" if name == "B" else "step", "color": colour}
                axis.hist(values, bins, density=True, label=name, **style)
                axis.set_yticks([])
        axes[0].set_ylabel(label)
    titles = [names[column][:24] if names else f"column {column + 1}" for column in columns]
    for axis, title in zip(grid[0], ["B's principal plane"] * has_plane + titles, strict=True):
        axis.set_title(title, fontsize=10, parse_math=False)  # "$" in a name stays text
    grid[0, -1].legend(["B (unpaired)", "mapped"], fontsize=8, frameon=False)
    return to_png(figure)
