"""What a run spends besides its steps, and what training seeds together saves.

python -m benchmarks.overheads
"""

import collections
import contextlib
import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import mcm
from mcm import config, recipes, validation
from mcm.data import builtin
from mcm.evaluation.discrepancy import Evaluator
from mcm.experiments import stages
from mcm.experiments.context import Context
from mcm.runtime import batches, checkpoints, ensemble, history, loop
from mcm.runtime.mapping import Mapping
from mcm.runtime.method import Settings

_PARTS = {
    "loading, on its own thread": (batches, "draw"),
    "logging": (history.History, "append"),
    "held-out scores": (Evaluator, "__call__"),
    "held-out outputs": (Mapping, "map_encoded"),
    "checkpoints": (checkpoints, "save"),
}
_SEEDS = 8


def _shares_of_training() -> dict[str, float]:
    seconds: dict[str, float] = collections.defaultdict(float)

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **keys: Any) -> Any:
            began, result = time.perf_counter(), function(*arguments, **keys)
            seconds[name] += time.perf_counter() - began
            return result

        return call

    settings = config.defaults()
    config.override(settings, {"k1": 4, "num_seeds": 1, "train.steps": 1000})
    train = loop.train

    def stepping(*arguments: Any, **keys: Any) -> Iterator[Any]:
        progress = train(*arguments, **keys)
        yield next(progress)  # with its compilation
        while result := timed("steps", next)(progress, None):
            yield result

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(loop, "train", stepping))
        for name, (owner, attribute) in _PARTS.items():
            replacement = timed(name, getattr(owner, attribute))
            stack.enter_context(mock.patch.object(owner, attribute, replacement))
        mcm.run(settings, stack.enter_context(tempfile.TemporaryDirectory()))
    total = seconds.pop("steps")
    return {name: each / total for name, each in seconds.items()}


def _gain_from_vmap(batch_size: int, width: int, steps: int) -> float:
    task, _ = builtin.load("squares")
    given = config.defaults()
    config.override(given, {"network.width": width, "loss.circularity": 0})
    context = Context(validation.resolve(given, task), task, Path())
    settings = Settings(context.config)
    method = recipes.plain(stages.plain_parts(context, settings, 1), settings)
    train = ensemble.trainer(method, steps=steps, batch_size=batch_size)
    sides, seconds = {"a": task.a.sample(1000), "b": task.b.sample(1000)}, {}
    for count in (1, _SEEDS, 1, _SEEDS):  # the first two compile
        began = time.perf_counter()
        train(range(count), sides)
        seconds[count] = (time.perf_counter() - began) / count
    return seconds[1] / seconds[_SEEDS]


def main() -> None:
    for name, share in _shares_of_training().items():
        print(f"{name}: {share:.1%} of the time in steps")
    for batch_size, width, steps in ((64, 16, 1000), (256, 64, 200)):
        gain = _gain_from_vmap(batch_size, width, steps)
        print(f"{_SEEDS} seeds together at batch {batch_size} and width {width}: {gain:.2f}x")


if __name__ == "__main__":
    main()
