"""Draws trips there and back, as the paper's Figures 14 to 19 do."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mcm.data import padding
from mcm.evaluation import distances
from mcm.experiments.study import Result, Study
from mcm.reporting import figures
from mcm.reporting.report import Section
from mcm.runtime.mapping import BACKWARD, FORWARD

_HEADING = "Round trips"
_IMAGES, _ITEMS = 12, 400  # a sheet has room for no more images
_GREY = "#c4c7cc"


class _Trip(NamedTuple):
    """Encoded items: `there` in B's format, and `back` in A's."""

    result: Result
    there: np.ndarray
    back: np.ndarray


def section(study: Study, results: Iterable[Result]) -> list[Section]:
    """At each depth, draws the first result that has both directions. Empty if none has."""
    by_depth: dict[int, Result] = {}
    for result in results:
        if FORWARD in result.mappings and BACKWARD in result.mappings:
            by_depth.setdefault(result.mapping.depth, result)
    if not by_depth:
        return []

    are_images = study.task.kind == "images"
    inputs = study.scorer.inputs[: _IMAGES if are_images else _ITEMS]
    trips = [_travel(by_depth[depth], inputs) for depth in sorted(by_depth)]
    if are_images:
        return [_sheet(study, inputs, trips)]
    # These kinds draw their samples on B's axes, where an item of A has no place.
    return [_plots(study, inputs, trips)]


def _travel(result: Result, inputs: np.ndarray) -> _Trip:
    there = result.mappings[FORWARD].map_encoded(inputs)
    back = result.mappings[BACKWARD].map_encoded(there)
    return _Trip(result, there, back)


def _sheet(study: Study, inputs: np.ndarray, trips: Sequence[_Trip]) -> Section:
    """A sheet draws each image by itself, so its rows may differ in size and channels."""
    rows = {}
    for trip in trips:
        rows[trip.result.label] = trip.there
        rows[f"back from depth {trip.result.mapping.depth}"] = trip.back
    caption = (
        "The first held-out inputs. Under each mapping's outputs is what its reverse makes of "
        "them, which should be the inputs again. A wrong mapping can return as well as a right one."
    )
    return Section(_HEADING, caption, study.draw(inputs, rows))


def _plots(study: Study, inputs: np.ndarray, trips: Sequence[_Trip]) -> Section:
    """A row of three plots for each trip. Colours follow single points, which a heap would hide."""
    are_sets = study.task.kind == "sets"

    def points(items: np.ndarray) -> np.ndarray:
        return items[0][padding.mask(items)[0]] if are_sets else items

    start = points(inputs)
    # From A to A all three plots share their axes, as an axis's arbitrary sign could hide a flip.
    onto_itself = study.task.a.train is study.task.b.train
    of_b = start if onto_itself else points(study.scorer.reference[:_ITEMS])
    before = _project(start, onto=start)
    size = 30 if len(start) < 100 else 9
    colours = before[:, 0].argsort().argsort()
    unit = distances.typical_distance(inputs) or 1.0

    figure = Figure(figsize=(9.6, 2.6 * len(trips)), layout="constrained")
    grid = figure.subplots(len(trips), 3, squeeze=False)
    for (first, second, third), trip in zip(grid, trips, strict=True):
        there = _project(points(trip.there), onto=of_b)
        back = _project(points(trip.back), onto=start)
        circularity = distances.by_item(trip.back, inputs).mean() / unit
        third.scatter(*before.T, s=4 * size, color=_GREY, linewidths=0)
        panels = (
            (first, "input", before),
            (second, "output", there),
            (third, f"back: circularity {circularity:.3f}", back),
        )
        for axis, title, shown in panels:
            axis.scatter(*shown.T, s=size, c=colours, cmap="turbo", linewidths=0)
            axis.set_title(title, fontsize=10)
            axis.set(xticks=[], yticks=[])
        first.set_ylabel(trip.result.label)

    what = "The points of the first held-out set" if are_sets else "The first held-out rows"
    caption = (
        f"{what}, each in one colour throughout. The outputs are on two principal axes of B. "
        "The inputs and the trip back are on two of A, where grey marks the inputs. "
        "Circularity is how far items end from their start, where unrelated items of A differ by 1."
    )
    return Section(_HEADING, caption, figures.to_png(figure))


def _project(points: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """Coordinates on the two leading principal axes of `onto`. With one column, the second is 0."""
    centre = onto.mean(0)
    axes = np.linalg.svd(onto - centre, full_matrices=False).Vh[:2]
    coordinates = (points - centre) @ axes.T
    return np.pad(coordinates, [(0, 0), (0, 2 - len(axes))])
