"""Small generated tables whose linear symmetries are known. B is an affine image of A's law."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcm.data.domains import MAX_PAIRS, Pairs, Task
from mcm.data.tables import sources

_ROWS = 5000

_Sampler = Callable[[np.random.Generator, int], np.ndarray]


class _Law(NamedTuple):
    """How A's rows are drawn, the true map, and how many affine maps of A preserve its law."""

    sample: _Sampler
    true_map: Callable[[np.ndarray], np.ndarray]
    symmetries: int


def _segment(generator: np.random.Generator, count: int) -> np.ndarray:
    return np.column_stack([generator.random(count), np.full(count, 0.5)])


def _ramp(generator: np.random.Generator, count: int) -> np.ndarray:
    return np.column_stack([generator.beta(1, 4, count), np.full(count, 0.5)])


def _triangle(generator: np.random.Generator, count: int) -> np.ndarray:
    return generator.dirichlet(np.ones(3), count) @ [[0, 0], [1, 0], [0.5, 0.75**0.5]]


def _square(generator: np.random.Generator, count: int) -> np.ndarray:
    return generator.random((count, 2))


def _mirrored(generator: np.random.Generator, count: int) -> np.ndarray:
    skewed = generator.gamma((1, 2), (1, 0.4), (count, 2))
    return np.column_stack([generator.uniform(-4, 4, count), skewed])


def _lifted(rows: np.ndarray) -> np.ndarray:
    return rows * [1, 4]


def _turned(rows: np.ndarray) -> np.ndarray:
    turn = np.eye(rows.shape[1])
    turn[:2, :2] = [[0.8, 0.6], [-0.6, 0.8]]
    return 2 * rows @ turn + 1


DOMAINS = {
    "segments": _Law(_segment, _lifted, 2),  # Section 3.1
    "ramps": _Law(_ramp, _lifted, 1),
    "triangles": _Law(_triangle, _turned, 6),
    "squares": _Law(_square, _turned, 8),
    "mirrored": _Law(_mirrored, _turned, 2),
}


def load(name: str, *, size: int, channels: int) -> tuple[Task, Pairs]:
    law, generator = DOMAINS[name], np.random.default_rng(0)
    a, b, test = (law.sample(generator, count) for count in (_ROWS, _ROWS, MAX_PAIRS))
    task, _ = sources.load_sides(a, law.true_map(b), options=sources.TableOptions())
    note = (
        f"Generated rows. Affine maps that preserve A's law, with the identity: {law.symmetries}."
    )
    return Task(name, task.a, task.b, (note,)), Pairs(test, law.true_map(test))
