"""What a run spends besides its steps, and what training seeds together saves.

python -m benchmarks.overheads
"""

import contextlib
import itertools
import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mcm
from benchmarks import workloads
from mcm.kinds import loading
from mcm.runtime import checkpoints, devices
from mcm.runtime.history import History

_ROUNDS = 10


def _seconds(work: Callable[[], Any]) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=6)[1:])


def _shares_of_training(folder: Path) -> dict[str, float]:
    """At the default job's depth 4 and intervals, as shares of the time in steps."""
    task, _ = loading.builtin("edges2shoes")
    prepared = workloads.plain(task, {}, depth=4)
    study, train, fresh = prepared.study, prepared.study.config.train, prepared.state
    stops = range(1, (_ROUNDS + 1) * train.log_every, train.log_every)
    training = prepared.train(stops)
    _, metrics = next(training)
    step = statistics.median(timeit.repeat(training.__next__, number=1, repeat=_ROUNDS))
    step /= train.log_every
    numbers = itertools.count()

    def evaluate() -> None:
        outputs = study.outputs(prepared.mapping())
        study.scorer.evaluator(outputs)
        study.draw(study.scorer.inputs, {"g": outputs})

    with contextlib.closing(History(folder, step=0)) as history:
        logging = _seconds(lambda: history.append({"step": 1, **metrics}))
    saving = _seconds(
        lambda: checkpoints.save(folder / "c", fresh._replace(step=fresh.step + next(numbers)))
    )
    return {
        "logging": logging / train.log_every / step,
        "checkpoints": saving / train.checkpoint_every / step,
        "held-out scores and samples": _seconds(evaluate) / train.evaluate_every / step,
    }


def _gain_from_vmap(seeds: int, *, batch_size: int, width: int, steps: int) -> float:
    task, _ = loading.builtin("squares")
    method = workloads.plain(task, {"network.width": width, "loss.circularity": 0}, depth=1).method
    train = devices.seeds_together(method, steps=steps, batch_size=batch_size)
    sides = {"a": task.a.sample(1000), "b": task.b.sample(1000)}
    return (
        seeds * _seconds(lambda: train([0], sides)) / _seconds(lambda: train(range(seeds), sides))
    )


def main() -> None:
    mcm.tune_process()
    with tempfile.TemporaryDirectory() as folder:
        for name, share in _shares_of_training(Path(folder)).items():
            print(f"{name}: {share:.1%} of the time in steps")
    for seeds, batch_size, width, steps in ((32, 64, 16, 200), (3, 256, 64, 100)):
        gain = _gain_from_vmap(seeds, batch_size=batch_size, width=width, steps=steps)
        print(f"{seeds} seeds together at batch {batch_size} and width {width}: {gain:.2f}x")


if __name__ == "__main__":
    main()
