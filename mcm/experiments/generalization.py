"""How much invariance helps a network on sets to generalise, beside what the bounds allow."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mcm import losses
from mcm.data import problems
from mcm.data.domains import Pairs
from mcm.data.problems import Problem, Samples
from mcm.errors import InputError
from mcm.experiments import methods
from mcm.experiments.study import Study
from mcm.kinds.ladder import Ladder
from mcm.networks import families
from mcm.networks.families import Weights
from mcm.reporting import generalization as presentation
from mcm.reporting import report
from mcm.reporting.tables import Row
from mcm.runtime import devices, records
from mcm.runtime.mapping import FORWARD
from mcm.theory import bounds
from mcm.training import Objective, Pass, Term

_COMPARED = ("plain", "augmented", "sorted", "deep_sets")
_USUAL_SIZE = 8
_DEPTH = 2
_SCORED_AT_ONCE = 1000

_Function = Callable[..., Any]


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


def defaults(ladder: Ladder) -> dict[str, Any]:
    return {
        "network.width": 64,
        "train.steps": 2000,
        "train.batch_size": 64,
        "train.learning_rate": 5e-3,
        "train.betas": (0.9, 0.999),
        "train.decay_share": 0.5,
        "train.average_decay": 0.0,
    }


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    config, task = study.config, study.task
    if task.a.item_shape != task.b.item_shape:
        raise InputError("A classifier reads both sides, so give their sets the same columns.")
    study.begin()
    sizes, counts = (sorted(set(config.generalization[key])) for key in "nm")
    usual = min(sizes, key=lambda n: abs(n - _USUAL_SIZE))
    fitter, width = _Fitter(study), config.network.width

    def across(problem: Problem, models: tuple[str, ...], ms: list[int]) -> list[Row]:
        return [
            row for model in models for m in ms for row in fitter.rows(problem, model, m, width)
        ]

    main = problems.regression(problems.MAIN, usual)
    others = (problems.regression(name, usual) for name in problems.TARGETS if name != main.name)
    clouds = problems.classification(task)
    few = sorted({min(m, clouds.most_samples) for m in counts[::2]})
    grid, middle = (problems.regression(main.name, n) for n in sizes), counts[len(counts) // 2]
    results = presentation.Results(
        grid=[row for problem in grid for row in across(problem, _COMPARED, counts)],
        targets=[row for other in others for row in across(other, _COMPARED, [middle])],
        sizes=[
            row
            for model in ("plain", "sorted", "deep_sets")
            for each in sorted(set(config.generalization.widths))
            for row in fitter.rows(main, model, counts[-1], each)
        ],
        clouds=across(clouds, (*_COMPARED, "sorted_features"), few),
    )
    error = config.generalization.error
    tables, sections = presentation.tables(results, error), presentation.pictures(results, error)
    study.findings += presentation.findings(results)
    study.notes += problems.NOTES
    sections += map(report.of_table, tables)
    return study.write([], tables, sections, succeeded=bool(results.grid), cells=results._asdict())


class _Fitter:
    """Trains a stage's seeds together. Stages that differ only in their samples compile once."""

    def __init__(self, study: Study) -> None:
        self._study, self._seeds = study, study.seeds
        self._trainer = functools.cache(self._new_trainer)

    def rows(self, problem: Problem, model: str, m: int, width: int) -> list[Row]:
        """One for each seed that stayed finite."""
        n = problem.test[0].shape[1]
        name = f"{problem.name}-{model}-n{n}-m{m}-width{width}"
        predict, train, settings = self._trainer(model, width)

        def work() -> records.Record:
            print(f"{name}: training {len(self._seeds)} seeds together", file=sys.stderr)
            samples = [problem.draw(seed, m) for seed in self._seeds]
            # Whole copies change no sample's odds, and give several values of m one shape.
            copies = min(max(self._study.config.generalization.m), problem.most_samples) // m
            sets, targets = (np.repeat(each, copies, axis=1) for each in zip(*samples, strict=True))
            trained = train(self._seeds, {"a": sets, "b": targets})
            rows = [
                {"seed": seed, **_score(problem, predict, weights[FORWARD], own)}
                for seed, weights, own in zip(self._seeds, trained, samples, strict=True)
            ]
            return {"rows": [row for row in rows if np.isfinite([*row["metrics"].values()]).all()]}

        fingerprint = {"seed": self._seeds[0], "num_seeds": len(self._seeds), **settings}
        fingerprint["data"], directory = problem.digest, self._study.directory(name)
        record = records.complete(directory, fingerprint, work, fields={"rows": list})
        if lost := len(self._seeds) - len(record["rows"]):
            self._study.warnings.append(
                f"Failed: {lost} seeds of {name} diverged. Try a lower "
                "--config.train.learning_rate in a new --workdir."
            )
        facts = {"target": problem.name, "model": model.replace("_", " "), "n": n, "m": m}
        return [facts | row for row in record["rows"]]

    def _new_trainer(self, model: str, width: int) -> tuple[_Function, _Function, records.Record]:
        family, narrowing, shuffle = _MODELS[model]
        sizes = {"width": math.ceil(width * narrowing), "depth": _DEPTH, "outputs": 1}
        architecture, settings = {"family": family, **sizes}, methods.Settings(self._study.config)
        risk = Term(1.0, losses.squared_risk, ("predicted", "b"))
        if shuffle:
            risk = Term(1.0, _shuffled_risk, (FORWARD, "key", "a", "b"))
        objective = Objective({"predicted": Pass(FORWARD, "a")}, {"risk": risk})
        steps, batch_size = settings["train.steps"], settings["train.batch_size"]
        method = methods.build(objective, {FORWARD: architecture}, settings, steps=steps)
        train = devices.seeds_together(method, steps=steps, batch_size=batch_size, paired=True)
        self._study.read.update([*settings.read, "network.width"])
        design = {"network": architecture, "objective": methods.described(objective)}
        return families.compiled(method.networks[FORWARD].apply), train, settings.read | design


def _shuffled_risk(network: _Function, key: jax.Array, sets: jax.Array, y: jax.Array) -> jax.Array:
    order = jax.random.uniform(key, sets.shape[:2]).argsort(1)
    return losses.squared_risk(network(jnp.take_along_axis(sets, order[..., None], axis=1)), y)


def _score(problem: Problem, apply: _Function, weights: Weights, own: Samples) -> Row:
    predict = functools.partial(apply, weights)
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
    return families.in_fixed_calls(predict, sets, size=_SCORED_AT_ONCE) - targets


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
    return problems.INPUT_GAIN * bounds.lipschitz_bound(matrices, n=n)
