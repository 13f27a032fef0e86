"""Sheets of point clouds: one column an input, one row a mapping."""

import numpy as np
from matplotlib.figure import Figure

from mcm.data import padding
from mcm.reporting.figures import Panels, to_png

_COLUMNS = 8
_GREY = "#c4c7cc"


def draw(panels: Panels) -> bytes:
    """Shows the first two columns, over points of other sets.

    A point has the colour of its place along the input in the same row of the array, so a mapping
    that reorders rows scrambles the colours.
    """
    rows = {"input": panels.inputs, **panels.outputs, "B (unpaired)": panels.reference}
    columns = min(_COLUMNS, len(panels.inputs), len(panels.reference))
    figure = Figure(figsize=(1.1 * columns + 0.9, 1.1 * len(rows) + 0.1))
    figure.subplots_adjust(left=0.1, right=0.995, top=0.99, bottom=0.01, wspace=0.05, hspace=0.05)
    grid = figure.subplots(
        len(rows), columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for index, (axes, (label, sets)) in enumerate(zip(grid, rows.items(), strict=True)):
        others = (panels.reference if index else panels.inputs)[:200]
        others = _plane(others)[padding.mask(others)]
        behind = others[:: max(len(others) // 300, 1)]
        low, high = np.quantile(others, (0.002, 0.998), axis=0)
        centre, reach = (low + high) / 2, 0.55 * max(*(high - low), 1e-6)
        for axis, points, source in zip(axes, _plane(sets), panels.inputs, strict=False):
            points, source = points[padding.mask(points)], source[padding.mask(source)]
            coloured = {"c": source[:, 0].argsort().argsort(), "cmap": "turbo"}
            style = {"color": "black"} if index == len(rows) - 1 else coloured
            axis.scatter(*behind.T, s=1, color=_GREY, linewidths=0)
            axis.scatter(*points.T, s=max(160 / len(points), 3), linewidths=0, **style)
            limits = centre[:, None] + (-reach, reach)
            axis.set(xlim=limits[0], ylim=limits[1])
        axes[0].set_ylabel(
            label.replace(", ", ",\n"), fontsize=8, rotation=0, ha="right", va="center"
        )
    return to_png(figure)


def _plane(sets: np.ndarray) -> np.ndarray:
    return np.pad(sets[..., :2], ((0, 0), (0, 0), (0, max(2 - sets.shape[2], 0))))
