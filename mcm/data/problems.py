"""What the generalisation study learns: functions of n uniform numbers, and telling A from B."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcm.data.domains import Task

Samples = tuple[np.ndarray, np.ndarray]  # m x n x D sets, and their m x 1 targets

TARGET_LIMIT = 4  # in standard deviations
INPUT_GAIN = math.sqrt(12)  # gives uniform numbers a variance of 1
_TEST_SAMPLES = 4000


def _pairwise(x: np.ndarray) -> np.ndarray:
    return np.sum([np.exp(-4 * np.abs(x - column[:, None])).sum(1) for column in x.T], axis=0)


MAIN = "pairwise"
TARGETS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    MAIN: _pairwise,
    "sum": lambda x: np.sin(2 * np.pi * x).sum(1),
    "median": lambda x: np.median(x, axis=1),
    "ordered": lambda x: np.abs(x[:, 0] - 0.5) + x[:, 0] - x[:, -1],
}
NOTES = (
    "Regression inputs are n uniform numbers. The targets are: pairwise, the sum of "
    "exp(-4 |x_i - x_j|); sum, that of sin(2 pi x_i); their median; and ordered, the control that "
    "depends on order, |x_1 - 1/2| + x_1 - x_n.",
    f"Each is standardised and cut off at {TARGET_LIMIT} standard deviations. Each seed has its "
    f"own training samples; {_TEST_SAMPLES:,} others are the test.",
)


class Problem(NamedTuple):
    """`draw(seed, m)` gives training samples. `digest` changes whenever the data do."""

    name: str
    draw: Callable[[int, int], Samples]
    test: Samples
    digest: str = ""
    most_samples: int = 2**31

    @property
    def is_classification(self) -> bool:
        return self.name not in TARGETS


def regression(target: str, n: int) -> Problem:
    function = TARGETS[target]
    typical = function(np.random.default_rng([0, n]).random((20_000, n)))

    def draw(stream: list[int], m: int) -> Samples:
        x = np.random.default_rng(stream).random((m, n))
        y = np.clip((function(x) - typical.mean()) / typical.std(), -TARGET_LIMIT, TARGET_LIMIT)
        return ((x[..., None] - 0.5) * INPUT_GAIN).astype(np.float32), y[:, None].astype(np.float32)

    return Problem(target, lambda seed, m: draw([2, n, seed], m), draw([1, n], _TEST_SAMPLES))


def classification(task: Task) -> Problem:
    """Both sides are scaled as A is, and are equally frequent."""

    def labelled(a: np.ndarray, b: np.ndarray) -> Samples:
        count = min(len(a), len(b))
        sets = np.stack([a[:count], b[:count]], axis=1).reshape(2 * count, *a.shape[1:])
        return task.a.format.encode(sets), np.tile(np.array([[-1], [1]], np.float32), (count, 1))

    def draw(seed: int, m: int) -> Samples:
        generator = np.random.default_rng(seed)
        sets, labels = labelled(
            *(side.train[generator.permutation(len(side.train))[:m]] for side in (task.a, task.b))
        )
        return sets[:m], labels[:m]

    limit = task.a.sample_limit // 16  # a hidden layer is far wider than a row
    test = labelled(task.a.validation[:limit], task.b.validation[:limit])
    most = 2 * min(len(task.a.train), len(task.b.train), limit)
    return Problem("clouds", draw, test, task.a.digest + task.b.digest, most)
