"""The ladder for sets: equivariant networks, judged without regard to the order of rows."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mcm.data import padding
from mcm.data.domains import Task
from mcm.evaluation import distances
from mcm.evaluation.checks import SET_ANCHORS
from mcm.evaluation.checks.tables import in_detail
from mcm.evaluation.scorer import Measures, matched_error
from mcm.kinds.ladder import check_shapes
from mcm.kinds.sets import pictures, search
from mcm.kinds.tables import ladder as tables
from mcm.runtime.mapping import Mapping

_DIRECTIONS, _RANKS = 16, 32
_ROWS_AT_ONCE = 2**19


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
        in_detail=in_detail,
        anchors=SET_ANCHORS,
    ),
    draw=pictures.draw,
    views=None,
    adopt=_adopt,
    full=None,
)
