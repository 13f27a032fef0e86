"""Tables of vectors: dense networks grown from a searched affine map, judged by transport."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from mcm.data import readers
from mcm.data.domains import Domain, Format, Task, array_digest
from mcm.errors import InputError
from mcm.evaluation import descriptors, distances
from mcm.kinds import affine_search
from mcm.kinds.kind import Family, Kind
from mcm.networks import vectors
from mcm.networks.families import Architecture, Weights
from mcm.reporting import scatter
from mcm.runtime.mapping import Mapping
from mcm.runtime.method import BACKWARD, FORWARD
from mcm.runtime.stage import Start

_SEARCH_ROWS = 5000
_WITHOUT_FEATURES = ("wgan", "wgan_gp", "cyclegan")


def _defaults(task: Task, recipe: str) -> dict[str, Any]:
    columns = max(task.a.format.shape[-1], task.b.format.shape[-1])
    width = min(max(4 * columns, 64), 512)
    return {
        "depths": (0, 1, 2, 3, 4),
        "lam": 0.4,
        "network.family": "dense",
        "network.critic": "dense",
        "network.width": width,
        "network.critic_width": width,
        "train.steps": 1000,
        "train.h_steps": 1000,
        "train.batch_size": 256,
        "train.learning_rate": 2e-3,
        "train.critic_learning_rate": 1e-3,
        "loss.adversarial": 1.0 if recipe in _WITHOUT_FEATURES else 0.1,
        "loss.feature_matching": 0.0 if recipe in _WITHOUT_FEATURES else 0.9,
        "loss.intensity": 0.0,
        "loss.circularity": 0.1,
    }


def _mapping(target: Format, depth: int, width: int) -> Architecture:
    return {"family": "dense", "depth": depth, "width": width, "outputs": target.shape[0]}


def _random_mapping(target: Format, depth: int, width: int) -> Architecture:
    return _mapping(target, depth, width) | {"family": "mlp", "random_layers": depth}


def _search(task: Task, seed: int, margin: float) -> Start:
    a, b = task.a.sample(_SEARCH_ROWS), task.b.sample(_SEARCH_ROWS)
    return affine_start(a, b, vectors.affine_weights, seed=seed, margin=margin)


def affine_start(
    a: np.ndarray, b: np.ndarray, as_weights: Callable[..., Weights], *, seed: int, margin: float
) -> Start:
    """`as_weights` turns a matrix and an offset into a network's weights."""
    print(f"Searching for an affine map, seed {seed}...", file=sys.stderr)
    mean_a, mean_b = a.mean(0), b.mean(0)
    forward, backward, ties = affine_search.search(a - mean_a, b - mean_b, seed=seed, margin=margin)
    weights = {
        FORWARD: as_weights(forward, mean_b - mean_a @ forward),
        BACKWARD: as_weights(backward, mean_a - mean_b @ backward),
    }
    if not ties or margin:
        return Start(weights)
    warning = (
        "Ambiguous: the search found different affine maps that match B about equally well. The "
        "data may be symmetric, too few to tell the maps apart, or far from affine. Check some "
        "outputs yourself, or add rows or columns that break the tie."
    )
    return Start(weights, (warning,))


def _adopt(task: Task, mapping: Mapping) -> Task:
    """The mapping's weights hold only for rows centred and scaled as its own data were."""

    def rescaled(domain: Domain, theirs: Any) -> Domain:
        ours: Any = domain.format
        if getattr(ours, "columns", ()) and theirs.columns and ours.columns != theirs.columns:
            raise InputError(
                f"g was trained on the columns {theirs.columns}, not {ours.columns}. "
                "Give tables with its columns in that order, or leave out --config.g."
            )
        if theirs == ours:
            return domain
        digest = array_digest(np.array([domain.digest, theirs.scale, *theirs.mean]))
        return dataclasses.replace(domain, format=theirs, digest=digest)

    a, b = rescaled(task.a, mapping.source), rescaled(task.b, mapping.target)
    return dataclasses.replace(task, a=a, b=b)


_DENSE = Family(
    mapping=_mapping,
    deepen=lambda shallow, depth: shallow.architecture | {"depth": depth},
    code_shape=lambda mapping: mapping.target.shape,
    search=_search,
)
KIND = Kind(
    reader=readers.TABLES,
    recipe="transport",
    defaults=_defaults,
    min_depth=0,
    depth_step=1,
    families={"dense": _DENSE, "mlp": _DENSE._replace(mapping=_random_mapping)},
    critics={"dense": lambda width: {"family": "dense_critic", "width": width}},
    distance=distances.transport,
    descriptor=descriptors.DOWNLOAD_FREE,
    draw=scatter.draw,
    adopt=_adopt,
)
