"""The ladder for tables: dense networks grown from a searched affine map, judged by transport."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mcm import align, progress
from mcm.data.domains import Domain, Task, array_digest
from mcm.errors import InputError
from mcm.evaluation import descriptors, distances, scorer
from mcm.evaluation.rows import SAMPLE, RowEvaluator
from mcm.evaluation.scorer import Measures
from mcm.kinds.ladder import Family, Ladder, Shape, check_shapes
from mcm.kinds.tables import checks, climbing, pictures, refutation, scoring
from mcm.kinds.tables.format import WIDE
from mcm.networks import vectors
from mcm.networks.families import Architecture, Weights
from mcm.runtime.mapping import BACKWARD, FORWARD, Mapping
from mcm.runtime.stage import Start
from mcm.search import Limits

_SEARCH_ROWS = 5000
_WITHOUT_FEATURES = ("wgan", "wgan_gp", "cyclegan")


def _defaults(task: Task, recipe: str) -> dict[str, Any]:
    columns = max(task.a.item_shape[-1], task.b.item_shape[-1])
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


def dense(family: str, solve: Callable[..., Start] | None = None) -> Family:
    """An affine map followed by as many layers as its depth."""

    def mapping(target: Shape, depth: int, width: int) -> Architecture:
        sizes = {"family": family, "depth": depth, "width": width, "outputs": target[-1]}
        return sizes | ({"random_layers": depth} if family == "mlp" else {})

    return Family(
        mapping, lambda g, depth: g.architecture | {"depth": depth}, lambda g: g.target.shape, solve
    )


def _search(task: Task, **options: Any) -> Start:
    rows = task.a.sample(_SEARCH_ROWS), task.b.sample(_SEARCH_ROWS)
    return affine_start(task, *rows, vectors.affine_weights, **options)


def affine_start(
    task: Task, a: np.ndarray, b: np.ndarray, as_weights: Callable[..., Weights], **options: Any
) -> Start:
    """Searches between encoded rows. `as_weights` turns a matrix and an offset into weights."""
    progress.say(f"Searching for an affine map, seed {options['seed']}...")
    anchors, (source, target) = None, (task.a.format, task.b.format)
    if known := task.anchors:
        anchors = np.vstack([*source.encode(known.a)]), np.vstack([*target.encode(known.b)])
    forward, backward, ties = align.search(a, b, anchors, **options)
    weights = {FORWARD: as_weights(*forward), BACKWARD: as_weights(*backward)}
    if not ties or options["margin"]:
        return Start(weights)
    warning = (
        "Ambiguous: the search found different affine maps that match B about equally well. The "
        "data may be symmetric, too few to tell the maps apart, or far from affine."
    )
    return Start(weights, (warning,))


def _adopt(task: Task, g: Mapping, export: Path) -> Task:
    """g's weights hold only for rows centred and scaled as its own data were."""
    check_shapes(task, g, export)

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

    a, b = rescaled(task.a, g.source), rescaled(task.b, g.target)
    return dataclasses.replace(task, a=a, b=b)


def _true_scores(outputs: np.ndarray, truth: np.ndarray, form: Any) -> dict[str, float]:
    is_embedding = form.row_length or truth.shape[1] >= WIDE
    cosines = scorer.cosine_scores(outputs, truth) if is_embedding else {}
    return cosines | scorer.foscttm(outputs, truth)


_TABLE = dense("dense", _search)  # a low rung, deepened. From nothing, it is a dense network
_PAPER = Ladder(
    recipe="transport",
    defaults=_defaults,
    depths=tuple(range(65)),
    families={name: dense(name, _search) for name in ("dense", "mlp")} | {"table": _TABLE},
    critics={"dense": {"family": "dense_critic"}},
    measures=Measures(distances.transport, true_scores=_true_scores, in_units=scoring.in_units),
    checks=checks.in_detail,
    refute=refutation.of_mapping,
    descriptor=descriptors.DOWNLOAD_FREE,
    draw=pictures.draw,
    views=pictures.views,
    adopt=_adopt,
)
_FULL = _PAPER._replace(
    defaults=lambda task, recipe: _defaults(task, recipe) | {"threshold": Limits.match},
    measures=_PAPER.measures._replace(
        evaluator=lambda task: RowEvaluator(task.b.sample(SAMPLE), task.b.held_out()),
        limit=Limits.match,
    ),
    plan=climbing.plan,
)
LADDER = _PAPER._replace(full=_FULL)
