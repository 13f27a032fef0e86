"""The control that trains on true pairs, to show what each depth could have learned."""

import dataclasses

from mcm import recipes
from mcm.data.builtin import fashion
from mcm.data.domains import PairedTask, Pairs, array_digest
from mcm.errors import InputError
from mcm.experiments import stages
from mcm.experiments.context import Context
from mcm.runtime.method import FORWARD, Part, Settings
from mcm.runtime.stage import Trained

_MIN_PAIRS = 20


def split(context: Context, pairs: Pairs | None) -> tuple[Context, Pairs]:
    """Returns a context whose training items are pairs, and other pairs for scoring."""
    task = context.task
    if pairs is None or len(pairs.inputs) < _MIN_PAIRS:
        raise InputError(
            f"The supervised control needs {_MIN_PAIRS} or more true pairs. Give them as "
            "--config.data.pairs_a and pairs_b, or drop --config.sweep.supervised."
        )
    if (training := fashion.training_pairs(task)) is None:
        training, pairs = pairs.take(slice(0, None, 2)), pairs.take(slice(1, None, 2))
    digest = array_digest(training.inputs, training.targets)
    a, b = (
        dataclasses.replace(side, train=items, digest=side.digest + digest)
        for side, items in ((task.a, training.inputs), (task.b, training.targets))
    )
    return dataclasses.replace(context, task=PairedTask(task.name, a, b)), pairs


def train(paired: Context, *, depth: int, seed: int) -> Trained:
    settings = Settings(paired.config)
    architecture = stages.plain_architecture(paired, settings, depth)
    method = recipes.supervised({FORWARD: Part(architecture, "a")}, settings)
    name, steps = f"supervised-k{depth}-seed{seed}", settings["train.steps"]
    return stages.train(paired, name, method, settings, depth=depth, seed=seed, steps=steps)
