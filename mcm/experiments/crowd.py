"""A cell that trains many seeds together, for experiments that count solutions."""

import sys
from collections.abc import Sequence

import jax
import numpy as np

from mcm import recipes, theory
from mcm.experiments import scoring, stages
from mcm.experiments.context import Context
from mcm.kinds import load_mapping
from mcm.runtime import cells, ensemble, mapping, mapping_store
from mcm.runtime.method import FORWARD, Settings
from mcm.runtime.stage import MAPPING_FOLDERS, Trained

_ITEMS = 5000
_CLOSE = 0.25  # in gaps
CLOSENESS = f"Maps count as one if they differ by at most {_CLOSE:g} of B's typical gap."


def train(
    context: Context, name: str, *, depth: int, seeds: Sequence[int]
) -> list[tuple[Trained, float]]:
    """Returns each seed that stayed finite, with its held-out relative discrepancy."""
    task, settings, directory = context.task, Settings(context.config), context.directory(name)
    method = recipes.plain(stages.plain_parts(context, settings, depth), settings)
    fit = ensemble.trainer(
        method, steps=settings["train.steps"], batch_size=settings["train.batch_size"]
    )
    architecture, folder = method.parts[FORWARD].architecture, MAPPING_FOLDERS[FORWARD]

    def work() -> cells.Record:
        print(f"{name}: training {len(seeds)} seeds together", file=sys.stderr)
        data = {"a": task.a.sample(_ITEMS), "b": task.b.sample(_ITEMS)}
        scores = {}
        for seed, weights in zip(seeds, fit(seeds, data), strict=True):
            if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(weights)):
                fixed = mapping.calibrate(architecture, weights[FORWARD], task.a)
                found = mapping.Mapping(
                    architecture, fixed, task.a.format, task.b.format, depth, seed
                )
                mapping_store.save(directory / f"seed{seed}" / folder, found)
                scores[f"seed{seed}"] = context.relative_discrepancy(found)
        return {"relative_discrepancies": scores}

    fingerprint = {"data.a": task.a.digest, "data.b": task.b.digest, **settings.read}
    record = cells.complete(
        directory, fingerprint | {"seed": seeds[0], "num_seeds": len(seeds)}, work
    )
    return [
        (Trained(directory / seed, {FORWARD: load_mapping(directory / seed / folder)}), score)
        for seed, score in record["relative_discrepancies"].items()
    ]


def classes(
    context: Context, trained: Sequence[tuple[Trained, float]]
) -> tuple[list[list[Trained]], bool]:
    """Groups the seeds that match B, largest class first, and says if no fewer would do."""
    matching = [stage for stage, discrepancy in trained if discrepancy <= context.threshold]
    if not matching:
        return [], True
    outputs = [scoring.expected_outputs(context, stage.mapping) for stage in matching]
    close = theory.closeness_matrix(
        outputs, distance=theory.pointwise_distance, epsilon=_CLOSE * context.gap
    )
    cover = theory.covering_number(close)
    return [[matching[index] for index in members] for members in cover.classes], cover.exact
