"""Pictures of the distinct maps that different seeds found."""

import numpy as np
from matplotlib.figure import Figure

from mcm.reporting.panels import to_png

_POINTS, _CLASSES = 400, 8

_Classes = dict[str, list[np.ndarray]]  # by label: for each class, seeds x items x ... outputs


def draw(inputs: np.ndarray, outputs: _Classes, reference: np.ndarray) -> tuple[str, bytes]:
    """Returns a caption and a PNG."""
    source, target = _Plane(inputs), _Plane(reference)
    if source.is_line and target.is_line:
        caption = "Position along B against position along A. One line a seed, one colour a class."
        return caption, _graphs(source(inputs)[:, 0], outputs, target)
    caption = (
        f"One map from each of the {_CLASSES} largest classes, on B's principal plane. A point has "
        "its input's colour."
    )
    return caption, _planes(source(inputs[:_POINTS]), outputs, target)


class _Plane:
    """Projects items onto a sample's two leading principal axes."""

    def __init__(self, sample: np.ndarray) -> None:
        self._centre = sample.mean(0)
        centred = (sample - self._centre).reshape(len(sample), -1)[:_POINTS]
        _, spreads, axes = np.linalg.svd(np.pad(centred, ((0, 0), (0, 1))), full_matrices=False)
        self._axes, self.is_line = axes[:2, :-1].T, spreads[1] < 1e-3 * spreads[0]

    def __call__(self, items: np.ndarray) -> np.ndarray:
        return (items - self._centre).reshape(len(items), -1) @ self._axes


def _graphs(positions: np.ndarray, outputs: _Classes, target: _Plane) -> bytes:
    figure = Figure(figsize=(min(4 * len(outputs), 9.6), 3.6), layout="constrained")
    order = np.argsort(positions)
    axes = figure.subplots(1, len(outputs), squeeze=False, sharey=True)[0]
    for axis, (label, classes) in zip(axes, outputs.items(), strict=True):
        for index, members in enumerate(classes):
            for output in members:
                along = target(output)[order, 0]
                axis.plot(positions[order], along, color=f"C{index % 10}", alpha=0.6, linewidth=1)
        axis.set(title=f"{label}: {len(classes)} distinct", xlabel="A")
    axes[0].set_ylabel("B")
    return to_png(figure)


def _planes(points: np.ndarray, outputs: _Classes, target: _Plane) -> bytes:
    columns = min(max(map(len, outputs.values())), _CLASSES)
    figure = Figure(figsize=(1.05 * (columns + 1) + 0.3, 1.4 * len(outputs)), layout="constrained")
    grid = figure.subplots(len(outputs), columns + 1, squeeze=False)
    style = {"c": np.arctan2(points[:, 1], points[:, 0]), "cmap": "hsv", "s": 4, "linewidths": 0}
    for axes, (label, classes) in zip(grid, outputs.items(), strict=True):
        panels = [(f"{label}\nA", points)]
        panels += [(f"{len(each)} seeds", target(each[0, :_POINTS])) for each in classes]
        for axis, (title, shown) in zip(axes, panels, strict=False):
            axis.scatter(*shown.T, **style)
            axis.set_title(title, fontsize=9)
            axis.set_aspect("equal")
        for axis in axes:
            axis.set_axis_off()
    return to_png(figure)
