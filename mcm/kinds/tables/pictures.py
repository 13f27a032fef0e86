"""Plots of how mapped rows lie over B's rows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mcm.reporting.figures import Panels, can_draw, to_png
from mcm.reporting.report import Section

_POINTS = 600
_HISTOGRAMS, _MOST_COLUMNS, _ACROSS = 3, 60, 6
_COLOURS = {"B": "#9aa0a6", "A": "#e8710a", "mapped A": "#1967d2"}


def views(panels: Panels) -> list[Section]:
    """A, B and mapped A in one projection, and then in each column."""
    form = getattr(panels.target, "unconstrained", panels.target)
    tables = {
        name: form.decode(rows) for name, rows in ({"B": panels.reference} | panels.outputs).items()
    }
    tables = {name: tables[name] for name in _COLOURS if name in tables}
    by_column = _by_column(tables, getattr(form, "columns", ()))
    if tables["B"].shape[1] == 1:
        return [by_column._replace(heading="Before and after")]
    return [_projection(tables, panels.inputs), by_column]


def _projection(tables: dict[str, np.ndarray], inputs: np.ndarray) -> Section:
    centre, spread = tables["B"].mean(0), _spread(tables["B"])
    plane = _plane((tables["B"] - centre) / spread)
    points = {name: (rows[:_POINTS] - centre) / spread @ plane for name, rows in tables.items()}
    figure = Figure(figsize=(9.6, 4.2), layout="constrained")
    before, after = figure.subplots(1, 2)
    caption = "B's two leading principal axes, with each column in units of B's spread."
    left, title = points, "A, B and mapped A"
    if "A" not in points:
        left, title = {"A": inputs[:_POINTS] @ _plane(inputs)}, "A, on its own axes"
        caption += " A has other columns, so it cannot be drawn on those."
    for axis, shown in ((before, left), (after, {n: points[n] for n in ("B", "mapped A")})):
        for name, rows in shown.items():
            axis.scatter(*rows.T, s=9, color=_COLOURS[name], alpha=0.6, linewidths=0, label=name)
        axis.legend(fontsize=9, markerscale=2)
    before.set_title(title, fontsize=11)
    after.set_title("Mapped A over B", fontsize=11)
    return Section("Before and after", caption, to_png(figure))


def _by_column(tables: dict[str, np.ndarray], names: Sequence[str]) -> Section:
    width, spread = tables["B"].shape[1], _spread(tables["B"])
    theirs, ours = (
        np.quantile(tables[n], np.linspace(0.02, 0.98, 25), axis=0) for n in ("B", "mapped A")
    )
    misfits = np.abs(ours - theirs).mean(0) / spread
    columns = np.sort(np.argsort(-misfits)[: width if width <= _MOST_COLUMNS else 2 * _ACROSS])
    across = min(len(columns), _ACROSS)
    down = -(-len(columns) // across)
    size = (min(3.2 * across, 9.6), (1.25 if across > 3 else 2.2) * down + 0.45)
    figure = Figure(figsize=size)
    # A fixed layout is several times faster than a constrained one, for this many axes.
    edges = {"top": 1 - 0.25 / size[1], "bottom": 0.6 / size[1], "hspace": 0.85, "wspace": 0.15}
    figure.subplots_adjust(left=0.02, right=0.98, **edges)
    for place, column in enumerate(columns):
        axis = figure.add_subplot(down, across, place + 1, yticks=[])
        both = np.concatenate([tables[name][:, column] for name in ("B", "mapped A")])
        low, high = np.quantile(both, (0.002, 0.998))
        margin = 0.15 * (high - low) or abs(low) / 10 or 1
        bins = np.linspace(low - margin, high + margin, 31)
        shares = {n: np.histogram(x[:, column], bins)[0] / len(x) for n, x in tables.items()}
        for name in (name for name in shares if shares[name].sum() > 0.1):
            axis.stairs(shares[name], bins, color=_COLOURS[name], fill=name == "B")
        # A may be far narrower, and must not flatten the other two.
        axis.set_ylim(0, 1.25 * max(*shares["B"], *shares["mapped A"]))
        title = _title(names, column, 20)
        axis.set_title(title, fontsize=9, pad=2, parse_math=False)  # "$" in a name stays text
        axis.tick_params(labelsize=7)
        axis.xaxis.set(major_locator=MaxNLocator(3), major_formatter="{x:.6g}")
    keys = [Patch(color=_COLOURS[name], label=name) for name in tables]
    figure.legend(handles=keys, loc="lower center", ncols=3, frameon=False, fontsize=9)
    some = (
        "Every column of B"
        if len(columns) == width
        else f"The {len(columns)} of B's {width:,} columns that the outputs miss most"
    )
    caption = f"{some}, in B's units." + " A is left out where it lies outside the range." * (
        "A" in tables
    )
    # The page's fonts are the browser's, which can show the names that the picture cannot.
    hidden = [at for at in columns if names and not can_draw(names[at])]
    caption += "".join(f" Column {at + 1} is {names[at]}." for at in hidden)
    return Section("Column by column", caption, to_png(figure))


def _title(names: Sequence[str], column: int, length: int) -> str:
    return names[column][:length] if names and can_draw(names[column]) else f"column {column + 1}"


def _spread(rows: np.ndarray) -> np.ndarray:
    return np.where(np.ptp(rows, axis=0) > 0, rows.std(0), np.inf)


def _plane(centred: np.ndarray) -> np.ndarray:
    axes = np.linalg.svd(centred[:_POINTS], full_matrices=False)[2][:2].T
    return np.pad(axes, [(0, 0), (0, 2 - axes.shape[1])])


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
    titles = [_title(names, column, 24) for column in columns]
    for axis, title in zip(grid[0], ["B's principal plane"] * has_plane + titles, strict=True):
        axis.set_title(title, fontsize=10, parse_math=False)  # "$" in a name stays text
    grid[0, -1].legend(["B (unpaired)", "mapped"], fontsize=8, frameon=False)
    return to_png(figure)
