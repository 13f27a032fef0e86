"""Panels of labelled lines over a logarithmic axis."""

import math
import types
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from mcm.reporting.panels import to_png

_Lines = Mapping[str, Mapping[int, float]]  # by label, each value by its place

_COLUMNS = 3
_DASHES = ("--", "-.", ":")


class Panel(NamedTuple):
    """`guides` are drawn in grey. With `log`, values that have no logarithm are left out."""

    title: str
    against: str
    lines: _Lines
    guides: _Lines = types.MappingProxyType({})
    log: bool = True


def draw(panels: Sequence[Panel]) -> bytes:
    height = -(-len(panels) // _COLUMNS)
    figure = Figure(figsize=(9.6, 2.5 * height + 0.6), layout="constrained")
    labels = list(dict.fromkeys(label for panel in panels for label in panel.lines))
    legend = {}
    for index, panel in enumerate(panels):
        axis = figure.add_subplot(height, _COLUMNS, index + 1)
        styles = {label: f"C{labels.index(label)}o-" for label in panel.lines}
        styles |= {label: f"k{_DASHES[at % 3]}" for at, label in enumerate(panel.guides)}
        places: set[int] = set()
        for label, line in {**panel.lines, **panel.guides}.items():
            shown = sorted(at for at in line if not panel.log or 0 < line[at] < math.inf)
            values = [line[at] for at in shown]
            (legend[label],) = axis.plot(shown, values, styles[label], markersize=3, linewidth=1.2)
            places |= set(shown)
        axis.set(title=panel.title, xlabel=panel.against)
        if places:
            axis.set(xscale="log", yscale="log" if panel.log else "linear")
        if 0 < len(places) <= 6:
            axis.set_xticks(sorted(places), [f"{at:,}" for at in sorted(places)])
            axis.set_xticks([], minor=True)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=7, frameon=False)
    return to_png(figure)
