"""One cell of the study: a model, a problem and a number of samples, with its seeds together."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from mcm import recipes
from mcm.experiments.context import Context
from mcm.experiments.generalization.problems import INPUT_GAIN, Problem, Samples
from mcm.networks import families
from mcm.networks.batching import in_fixed_calls
from mcm.networks.families import Architecture, Weights
from mcm.reporting.tables import Row
from mcm.runtime import cells, ensemble
from mcm.runtime.method import FORWARD, Part, Settings
from mcm.theory import bounds

_DEPTH = 2
_SCORED_AT_ONCE = 1000


class _Model(NamedTuple):
    """`narrowing` keeps the number of parameters near the plain model's on a few numbers."""

    family: str
    narrowing: float = 1
    shuffle: bool = False


_MODELS = {
    "plain": _Model("flat_mlp"),
    "augmented": _Model("flat_mlp", shuffle=True),
    "sorted": _Model("sorted_mlp"),
    "deep_sets": _Model("deep_sets", 0.625),
    "sorted_features": _Model("sorted_features", 0.125),
}


class Fitter:
    """Trains cells. Those that differ only in their samples share one compiled trainer."""

    def __init__(self, context: Context) -> None:
        self._context, config = context, context.config
        self._seeds = range(config.seed, config.seed + config.num_seeds)
        self._trainer = functools.cache(self._new_trainer)
        self.warnings: list[str] = []

    def rows(self, problem: Problem, model: str, m: int, width: int) -> list[Row]:
        """One for each seed that stayed finite."""
        n = problem.test[0].shape[1]
        name = f"{problem.name}-{model}-n{n}-m{m}-width{width}"
        architecture, train, settings = self._trainer(model, width)

        def work() -> cells.Record:
            print(f"{name}: training {len(self._seeds)} seeds together", file=sys.stderr)
            samples = [problem.draw(seed, m) for seed in self._seeds]
            # Whole copies change no sample's odds, and give several values of m one shape.
            copies = min(max(self._context.config.generalization.m), problem.most_samples) // m
            sets, targets = (np.repeat(each, copies, axis=1) for each in zip(*samples, strict=True))
            trained = train(self._seeds, {"a": sets, "b": targets})
            rows = [
                {"seed": seed, **_score(problem, architecture, weights[FORWARD], own)}
                for seed, weights, own in zip(self._seeds, trained, samples, strict=True)
            ]
            return {"rows": [row for row in rows if np.isfinite([*row["metrics"].values()]).all()]}

        fingerprint = {"seed": self._seeds[0], "num_seeds": len(self._seeds), **settings}
        record = cells.complete(
            self._context.directory(name), fingerprint | {"data": problem.digest}, work
        )
        if lost := len(self._seeds) - len(record["rows"]):
            self.warnings.append(
                f"Failed: {lost} seeds of {name} diverged. Try a lower "
                "--config.train.learning_rate in a new --workdir."
            )
        facts = {"target": problem.name, "model": model.replace("_", " "), "n": n, "m": m}
        return [facts | row for row in record["rows"]]

    def _new_trainer(
        self, model: str, width: int
    ) -> tuple[Architecture, ensemble.Trainer, dict[str, Any]]:
        family, narrowing, shuffle = _MODELS[model]
        sizes = {"width": math.ceil(width * narrowing), "depth": _DEPTH, "outputs": 1}
        architecture, settings = {"family": family, **sizes}, Settings(self._context.config)
        method = recipes.regression({FORWARD: Part(architecture, "a")}, settings, shuffle=shuffle)
        steps, batch_size = settings["train.steps"], settings["train.batch_size"]
        train = ensemble.trainer(method, steps=steps, batch_size=batch_size, paired=True)
        return architecture, train, settings.read


def _score(problem: Problem, architecture: Architecture, weights: Weights, own: Samples) -> Row:
    predict = functools.partial(families.compiled(families.build(architecture).apply), weights)
    errors = _errors(predict, problem.test)
    if problem.is_classification:
        labels = problem.test[1]
        agreeing = np.heaviside((errors + labels) * labels, 0)  # NaN stays NaN
        metrics = {"accuracy": agreeing.mean()}
    else:
        training, test = np.abs(_errors(predict, own)), np.abs(errors)
        losses = np.minimum(training, 1).mean(), np.minimum(test, 1).mean()
        metrics = {"training_loss": losses[0], "test_loss": losses[1], "gap": losses[1] - losses[0]}
        metrics |= {"test_error": test.mean(), "lipschitz": _lipschitz(weights, own[0].shape[1])}
    return {
        "parameters": sum(leaf.size for leaf in jax.tree.leaves(weights)),
        "metrics": {name: float(value) for name, value in metrics.items()},
    }


def _errors(predict: Callable[[np.ndarray], jax.Array], samples: Samples) -> np.ndarray:
    sets, targets = samples
    return in_fixed_calls(predict, sets, size=_SCORED_AT_ONCE) - targets


def _lipschitz(weights: Weights, n: int) -> float:
    layers = weights["params"]
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(layers)):
        return math.inf
    # By name, equivariant_i, head, hidden_i and output are also in order of application.
    matrices = [
        layer["kernel"]
        if "kernel" in layer
        else (layer["own"]["kernel"], layer["shared"]["kernel"])
        for _, layer in sorted(layers.items())
    ]
    return INPUT_GAIN * bounds.lipschitz_bound(matrices, n=n)
