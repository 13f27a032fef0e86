"""Sets of points: equivariant networks, judged without regard to the order of rows."""

from typing import Any

import numpy as np

from mcm.data import readers
from mcm.data.domains import Format, Task
from mcm.evaluation import alignment, descriptors, distances
from mcm.kinds import vectors
from mcm.kinds.kind import Family, Kind
from mcm.networks import set_mappings
from mcm.networks.families import Architecture
from mcm.reporting import clouds
from mcm.runtime.stage import Start

_SEARCH_ROWS = 5000
_DIRECTIONS, _RANKS = 16, 32


def _defaults(task: Task, recipe: str) -> dict[str, Any]:
    return vectors.KIND.defaults(task, recipe) | {
        "depths": (0, 1, 2, 3),
        "network.family": "equivariant",
        "network.critic": "invariant",
        "train.batch_size": 128,
    }


def _family(name: str) -> Family:
    def mapping(target: Format, depth: int, width: int) -> Architecture:
        return {"family": name, "depth": depth, "width": width, "outputs": target.shape[1]}

    return vectors.KIND.families["dense"]._replace(mapping=mapping, search=None)


def _search(task: Task, seed: int, margin: float) -> Start:
    """Looks for one affine map of single rows, pooled over the sets."""
    generator = np.random.default_rng(seed)
    pools = (np.concatenate(side.sample(_SEARCH_ROWS)) for side in (task.a, task.b))
    a, b = (generator.permutation(rows)[:_SEARCH_ROWS] for rows in pools)
    return vectors.affine_start(a, b, set_mappings.affine_weights, seed=seed, margin=margin)


def _features(sets: np.ndarray) -> np.ndarray:
    """As `set_mappings.sorted_slices`, along fixed directions that training never used."""
    columns = sets.shape[2]
    directions = np.random.default_rng(0).normal(size=(columns, max(_DIRECTIONS, columns)))
    directions = (directions / np.linalg.norm(directions, axis=0)).astype(np.float32)
    ranks = np.unique(np.linspace(0, sets.shape[1] - 1, _RANKS).round().astype(int))
    return np.sort(sets @ directions, axis=1)[:, ranks].reshape(len(sets), -1)


KIND = Kind(
    reader=readers.SETS,
    recipe="set_transport",
    defaults=_defaults,
    min_depth=0,
    depth_step=1,
    families={
        "equivariant": _family("equivariant")._replace(search=_search),
        "flat": _family("flat"),
    },
    critics={"invariant": lambda width: {"family": "invariant_critic", "width": width}},
    distance=distances.transport,
    descriptor=descriptors.DOWNLOAD_FREE,
    draw=clouds.draw,
    adopt=vectors.KIND.adopt,
    features=_features,
    true_scores=lambda outputs, truth, _: alignment.matched_error(outputs, truth),
)
