"""Generated point clouds of unequal size, under a random affine map."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

Clouds = list[np.ndarray]
Generator = np.random.Generator


def spiral(generator: Generator, size: int) -> np.ndarray:
    angle = generator.uniform(0, generator.uniform(4, 9), size)
    points = angle[:, None] / 6 * np.column_stack([np.cos(angle), np.sin(angle)])
    return points * generator.uniform(0.7, 1.3) + generator.normal(0, 0.03, (size, 2))


def chair(generator: Generator, size: int) -> np.ndarray:
    """A seat, a back, four legs, and one armrest that leaves it no mirror image."""
    boxes = [[(0, 0, 1), (1, 1, 1.05)], [(0, 0, 1), (1, 0.05, 2)], [(0, 0, 1.35), (0.1, 1, 1.4)]]
    boxes += [[(x, y, 0), (x + 0.05, y + 0.05, 1)] for x in (0, 0.95) for y in (0, 0.95)]
    chosen = generator.choice(7, size, p=[0.3, 0.3, 0.16, 0.06, 0.06, 0.06, 0.06])
    low, high = np.array(boxes)[chosen].swapaxes(0, 1)
    return generator.uniform(low, high) * generator.uniform(0.75, 1.25, 3)


def stroke(generator: Generator, size: int) -> np.ndarray:
    """An arc at a place drawn from a Gaussian, which hides its shape among the pooled points."""
    along = generator.beta(1.2, 3, size) * generator.uniform(1.5, 2.5)
    points = np.column_stack([along, 0.6 * along**2]) + generator.normal(0, 0.03, (size, 2))
    return points - points.mean(0) + generator.normal(0, 1, 2)


def box(generator: Generator, size: int) -> np.ndarray:
    """Every reflection and exchange of the axes keeps their distribution."""
    return generator.uniform(-1, 1, (size, 3)) * generator.uniform(0.5, 1.5, 3)


class Task(NamedTuple):
    shape: Callable[[Generator, int], np.ndarray]
    sizes_a: tuple[int, int]
    sizes_b: tuple[int, int]
    a_side: int = 500  # clouds
    shear: float = 2.0  # the most by which the map stretches one direction over another
    anchors: int = 0


TASKS = {
    "spirals": Task(spiral, (20, 80), (20, 80)),
    "sparse_to_dense": Task(spiral, (15, 40), (500, 2000)),
    "chairs": Task(chair, (200, 4000), (200, 4000), a_side=200),
    "strokes": Task(stroke, (20, 100), (20, 100), a_side=1000, shear=1),
    "boxes": Task(box, (30, 200), (30, 200)),
    "boxes_anchored": Task(box, (30, 200), (30, 200), anchors=1),
}


def draw(task: Task, seed: int) -> dict[str, tuple[Clouds, Clouds]]:
    """The unpaired "sides", the true "pairs", and "anchors" whose targets are a little noisy."""
    generator = np.random.default_rng(seed)
    columns = task.shape(generator, 1).shape[1]
    left, right = stats.ortho_group.rvs(columns, 2, random_state=generator)
    matrix = left * np.geomspace(1, task.shear, columns) @ right * generator.uniform(0.5, 3)
    offset = generator.normal(0, 3, columns)

    def clouds(count: int, sizes: tuple[int, int]) -> Clouds:
        drawn = (
            np.exp(generator.uniform(np.log(sizes[0]), np.log(sizes[1]), count)).round().astype(int)
        )
        return [task.shape(generator, size) for size in drawn]

    def mapped(inputs: Clouds) -> Clouds:
        return [x @ matrix + offset for x in inputs]

    a, b = clouds(task.a_side, task.sizes_a), mapped(clouds(task.a_side, task.sizes_b))
    test, known = clouds(200, task.sizes_a), clouds(task.anchors, task.sizes_a)
    noisy = [y + generator.normal(0, 0.05 * y.std(0), y.shape) for y in mapped(known)]
    return {"sides": (a, b), "pairs": (test, mapped(test)), "anchors": (known, noisy)}


def error(outputs: Clouds, targets: Clouds) -> float:
    x, y = np.concatenate(outputs), np.concatenate(targets)
    return float(np.square(x - y).mean() / (2 * y.var(0).mean()))
