"""Generated rows and point clouds, with a known true map, and images turned into points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcm.data.domains import MAX_PAIRS

_SPIRAL_POINTS, _IMAGE_POINTS = 12, 100


class Law(NamedTuple):
    """How A's items are drawn, the true map, and how many affine maps of A preserve its law."""

    sample: Callable[[np.random.Generator, int], np.ndarray]
    true_map: Callable[[np.ndarray], np.ndarray]
    symmetries: int = 1

    def draw(self, count: int) -> tuple[np.ndarray, ...]:
        """Returns `count` items of A, as many unrelated ones of B, and test inputs and targets."""
        generator = np.random.default_rng(0)
        a, b, test = (self.sample(generator, size) for size in (count, count, MAX_PAIRS))
        return a, self.true_map(b), test, self.true_map(test)


def _on_a_line(along: Callable[[np.random.Generator, int], np.ndarray], symmetries: int) -> Law:
    def sample(generator: np.random.Generator, count: int) -> np.ndarray:
        return np.column_stack([along(generator, count), np.full(count, 0.5)])

    return Law(sample, lambda rows: rows * [1, 4], symmetries)


def _triangle(generator: np.random.Generator, count: int) -> np.ndarray:
    return generator.dirichlet(np.ones(3), count) @ [[0, 0], [1, 0], [0.5, 0.75**0.5]]


def _mirrored(generator: np.random.Generator, count: int) -> np.ndarray:
    skewed = generator.gamma((1, 2), (1, 0.4), (count, 2))
    return np.column_stack([generator.uniform(-4, 4, count), skewed])


def _turned(rows: np.ndarray) -> np.ndarray:
    turn = np.eye(rows.shape[1])
    turn[:2, :2] = [[0.8, 0.6], [-0.6, 0.8]]
    return 2 * rows @ turn + 1


def _spirals(generator: np.random.Generator, count: int) -> np.ndarray:
    """Points in random order along a spiral, which each set sizes, turns and shifts a little."""
    along = generator.beta(1.2, 1.8, (count, _SPIRAL_POINTS))
    radii = generator.lognormal(0, 0.2, (count, 1)) * (0.3 + 2 * along)
    angles = generator.normal(0, 0.25, (count, 1)) + 5 * along
    points = radii[..., None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return points + generator.normal(0, 0.1, (count, 1, 2))


def _bent(sets: np.ndarray) -> np.ndarray:
    x, y = np.moveaxis(sets, -1, 0)
    return 2 * np.stack([x, y + 0.3 * np.abs(x + 0.3)], axis=-1) @ [[0.6, 0.8], [-0.8, 0.6]] + 1


# B is an affine image of A's law.
ROWS = {
    "segments": _on_a_line(lambda generator, count: generator.random(count), 2),  # Section 3.1
    "ramps": _on_a_line(lambda generator, count: generator.beta(1, 4, count), 1),
    "triangles": Law(_triangle, _turned, 6),
    "squares": Law(lambda generator, count: generator.random((count, 2)), _turned, 8),
    "mirrored": Law(_mirrored, _turned, 2),
}
SPIRALS = Law(_spirals, _bent)


def as_points(generator: np.random.Generator, images: np.ndarray) -> np.ndarray:
    """Draws points from each grey image, in proportion to a pixel's brightness."""
    side = images.shape[1]
    brightness = images.reshape(len(images), -1).astype(np.float64)
    pixels = [generator.choice(side * side, _IMAGE_POINTS, p=row / row.sum()) for row in brightness]
    rows, columns = np.divmod(pixels, side)
    corners = np.stack([columns, side - 1 - rows], axis=-1)
    return ((corners + generator.random(corners.shape)) / side).astype(np.float32)
