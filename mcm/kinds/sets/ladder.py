"""The ladder for sets: equivariant networks, judged without regard to the order of rows."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mcm.data import padding
from mcm.data.domains import Task
from mcm.evaluation import distances, refutation, verdict
from mcm.evaluation.scorer import Measures, matched_error
from mcm.kinds.ladder import LowRung, check_shapes
from mcm.kinds.sets import pictures, search
from mcm.kinds.tables import ladder as tables
from mcm.networks import set_mappings
from mcm.runtime.mapping import BACKWARD, FORWARD, Mapping
from mcm.runtime.stage import Start
from mcm.search import Limits

_DIRECTIONS, _RANKS = 16, 32
_ROWS_AT_ONCE, _SAMPLED_SETS = 2**19, 5000
_LOWEST = (
    LowRung("nothing", "doing nothing"),
    LowRung("shift", "a shift of all points", complexity=1),
    LowRung("rescaling", "a shift and a change of size", complexity=2),
)


def _defaults(task: Task, recipe: str) -> dict[str, Any]:
    return tables.LADDER.defaults(task, recipe) | {
        "depths": (0, 1, 2, 3),
        "network.family": "equivariant",
        "network.critic": "invariant",
        "train.batch_size": 128,
    }


def _adopt(task: Task, g: Mapping, export: Path) -> Task:
    """An equivariant g serves sets of any size, so only its centring and scaling are taken over."""
    if g.source.kind != task.kind:
        check_shapes(task, g, export)

    def resized(theirs: Any, ours: Any) -> Any:
        rows = ours.rows if g.takes_any_size else theirs.rows
        return dataclasses.replace(ours, rows=rows, mean=theirs.mean, scale=theirs.scale)

    source, target = resized(g.source, task.a.format), resized(g.target, task.b.format)
    return tables.LADDER.adopt(task, dataclasses.replace(g, source=source, target=target), export)


def _lowest(task: Task) -> dict[LowRung, Callable[..., Start]]:
    """Maps that keep the axes, where both sides have the same number of them."""
    if task.a.item_shape[-1] != task.b.item_shape[-1]:
        return {}
    return {rung: functools.partial(_along_the_axes, rung.name) for rung in _LOWEST}


def _along_the_axes(method: str, task: Task, **options: Any) -> Start:
    """A shift or a change of size is made only where whole sets clearly show it."""
    a: Any = task.a.format
    b: Any = task.b.format
    gain, offset = a.scale / b.scale, np.subtract(a.mean, b.mean) / b.scale  # These change nothing.
    sides = task.a.sample(_SAMPLED_SETS), task.b.sample(_SAMPLED_SETS)
    x, y = (np.nanmean(sets, 1) for sets in sides)
    sizes = [np.nanmean(np.square(sets - np.nanmean(sets, (0, 1))), (1, 2)) for sets in sides]
    is_resized = method == "rescaling" and _differ(gain**2 * sizes[0], sizes[1])
    if is_resized:
        gain = np.sqrt(sizes[1].mean() / sizes[0].mean())
    if method != "nothing":
        is_moved = is_resized | _differ(gain * x + offset, y)
        offset = np.where(is_moved, y.mean(0) - gain * x.mean(0), offset)
    identity = np.eye(len(offset))
    forward = set_mappings.affine_weights(gain * identity, offset)
    backward = set_mappings.affine_weights(identity / gain, -offset / gain)
    return Start({FORWARD: forward, BACKWARD: backward})


def _differ(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each column, whether the means differ by clearly more than their standard error."""
    error = np.sqrt(sum(each.var(0) / len(each) for each in (ours, theirs)))
    return np.abs(ours.mean(0) - theirs.mean(0)) > Limits.sure * error


def _features(sets: np.ndarray) -> np.ndarray:
    """Sorted projections, as in `losses.sliced_sinkhorn`, along fixed directions of their own."""
    columns = sets.shape[2]
    directions = np.random.default_rng(0).normal(size=(columns, max(_DIRECTIONS, columns)))
    directions = (directions / np.linalg.norm(directions, axis=0)).astype(np.float32)

    def of(some: np.ndarray) -> np.ndarray:
        ranks = np.linspace(0, padding.mask(some).sum(1) - 1, min(_RANKS, some.shape[1]), axis=1)
        ordered = np.sort(some @ directions, axis=1)  # padding comes last
        return np.take_along_axis(ordered, ranks.round().astype(int)[..., None], 1)

    step = _ROWS_AT_ONCE // sets.shape[1] or 1
    parts = [of(sets[start : start + step]) for start in range(0, len(sets), step)]
    return np.concatenate(parts).reshape(len(sets), -1)


LADDER = tables.LADDER._replace(
    recipe="set_transport",
    defaults=_defaults,
    families={
        "equivariant": tables.dense("equivariant", search.solve),
        "flat": tables.dense("flat"),
    },
    critics={"invariant": {"family": "invariant_critic"}},
    measures=Measures(
        distances.transport,
        _features,
        lambda x, truth, _: matched_error(x, truth),
        advice=verdict.anchors_or_like_items("one or two", "sets"),
    ),
    lowest=_lowest,
    refute=refutation.of_scores,
    draw=pictures.draw,
    views=None,
    adopt=_adopt,
    full=None,
)
