"""Tasks of small squares, made smaller: for a quick search, and to see what differs in shape."""

import dataclasses
from typing import Any

import numpy as np

from mcm.data.domains import Anchors, Domain, Task
from mcm.data.streams import Computed
from mcm.evaluation import distances
from mcm.evaluation.discrepancy import Evaluator
from mcm.networks.images import shrink

_SIDE = 16  # blur and noise hardly show at this size
_IMAGES = 500


def shrunk(task: Task, size: int) -> Task:
    """Its items are what a network with that "size" makes of the given task's."""
    anchors = task.anchors and Anchors(
        _smaller(task.a, task.anchors.a, size), _smaller(task.b, task.anchors.b, size)
    )
    return dataclasses.replace(task, a=_side(task.a, size), b=_side(task.b, size), anchors=anchors)


def shape_gap(task: Task) -> float:
    """How far apart in layout the sides' thumbnails stay, once one has the other's colours.

    It is a relative discrepancy, less two deviations of its noise, in the nearer direction.
    """
    small = shrunk(task, _SIDE)
    return min(_gap(small.a, small.b), _gap(small.b, small.a))


def _gap(source: Domain, target: Domain) -> float:
    outputs = _recoloured(source.held_out()[:_IMAGES], target.sample(_IMAGES))
    evaluator = Evaluator(target, distance=distances.frechet, count=len(outputs))
    return evaluator(outputs)["relative_discrepancy"] - 2 * evaluator.noise


def _recoloured(images: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Matches each channel's histogram."""
    if images.shape[3] != like.shape[3]:
        images = images.mean(3, keepdims=True).repeat(like.shape[3], 3)
    shares = np.linspace(0, 1, 257)
    before, after = (np.quantile(x, shares, axis=(0, 1, 2)).T for x in (images, like))
    planes = map(np.interp, np.moveaxis(images, 3, 0), before, after)
    return np.stack(list(planes), 3).astype(np.float32)


def _side(side: Domain, size: int) -> Domain:
    form: Any = side.format
    train = Computed(len(side.train), lambda rows: _smaller(side, side.train[rows], size))
    validation = _smaller(side, side.validation[: side.sample_limit], size)
    return Domain(train, validation, dataclasses.replace(form, size=size), side.digest)


def _smaller(side: Domain, items: np.ndarray, size: int) -> np.ndarray:
    return shrink(side.format.encode(items), size).clip(0, 1)
