"""Point clouds: generated spirals with a known true map, and the built-in images as points."""

import numpy as np

from mcm.data.builtin import fashion
from mcm.data.domains import MAX_PAIRS, Pairs, Task
from mcm.data.sets import sources

_SPIRALS, _SPIRAL_POINTS = 6000, 12
_IMAGES, _IMAGE_POINTS = 6000, 100


def load_spirals(*, size: int, channels: int) -> tuple[Task, Pairs]:
    generator = np.random.default_rng(0)
    a, b, test = (_spirals(generator, count) for count in (_SPIRALS, _SPIRALS, MAX_PAIRS))
    task, _ = sources.load_sides(a, _bent(b))
    note = "Generated spirals. B's are others, with each point bent, turned, scaled and shifted."
    return Task("spirals", task.a, task.b, (*task.notes, note)), Pairs(test, _bent(test))


def load_images(*, size: int, channels: int) -> tuple[Task, None]:
    generator = np.random.default_rng(0)
    a, b = (_points(generator, fashion.photos(name)[:_IMAGES]) for name in ("bags", "shoes"))
    task, _ = sources.load_sides(a, b)
    note = "Bags (A) and shoes (B) as points, each drawn in proportion to a pixel's brightness."
    return Task("bags2shoes_clouds", task.a, task.b, (fashion.CREDIT, note, *task.notes)), None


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


def _points(generator: np.random.Generator, images: np.ndarray) -> np.ndarray:
    side = images.shape[1]
    brightness = images.reshape(len(images), -1).astype(np.float64)
    pixels = [generator.choice(side * side, _IMAGE_POINTS, p=row / row.sum()) for row in brightness]
    rows, columns = np.divmod(pixels, side)
    corners = np.stack([columns, side - 1 - rows], axis=-1)
    return ((corners + generator.random(corners.shape)) / side).astype(np.float32)
