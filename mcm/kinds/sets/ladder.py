"""The ladder for sets: equivariant networks, judged without regard to the order of rows."""

from typing import Any

import numpy as np

from mcm.data.domains import Task
from mcm.evaluation import distances
from mcm.evaluation.scorer import Measures, matched_error
from mcm.kinds.sets import pictures
from mcm.kinds.tables import ladder as tables
from mcm.networks import set_mappings
from mcm.runtime.stage import Start

_SEARCH_ROWS = 5000
_DIRECTIONS, _RANKS = 16, 32


def _defaults(task: Task, recipe: str) -> dict[str, Any]:
    return tables.LADDER.defaults(task, recipe) | {
        "depths": (0, 1, 2, 3),
        "network.family": "equivariant",
        "network.critic": "invariant",
        "train.batch_size": 128,
    }


def _search(task: Task, *, seed: int, **options: Any) -> Start:
    """Looks for one affine map of single rows, pooled over the sets."""
    generator = np.random.default_rng(seed)
    pools = (np.concatenate(side.sample(_SEARCH_ROWS)) for side in (task.a, task.b))
    a, b = (generator.permutation(rows)[:_SEARCH_ROWS] for rows in pools)
    return tables.affine_start(task, a, b, set_mappings.affine_weights, seed=seed, **options)


def _features(sets: np.ndarray) -> np.ndarray:
    """Sorted projections, as in `losses.sliced_sinkhorn`, along fixed directions of their own."""
    columns = sets.shape[2]
    directions = np.random.default_rng(0).normal(size=(columns, max(_DIRECTIONS, columns)))
    directions = (directions / np.linalg.norm(directions, axis=0)).astype(np.float32)
    ranks = np.unique(np.linspace(0, sets.shape[1] - 1, _RANKS).round().astype(int))
    return np.sort(sets @ directions, axis=1)[:, ranks].reshape(len(sets), -1)


LADDER = tables.LADDER._replace(
    recipe="set_transport",
    defaults=_defaults,
    families={"equivariant": tables.dense("equivariant", _search), "flat": tables.dense("flat")},
    critics={"invariant": {"family": "invariant_critic"}},
    measures=Measures(distances.transport, _features, lambda x, truth, _: matched_error(x, truth)),
    draw=pictures.draw,
)
