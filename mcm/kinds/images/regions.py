"""Divides images into disjoint regions, and places crops within those."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_OVERSAMPLING = 1.5  # how many times its own area a region's crops may add up to


class Region(NamedTuple):
    """A box within the image of that name. `group` numbers it among its side's regions."""

    name: str
    group: int
    top: int
    left: int
    height: int
    width: int


def grids(sizes: Sequence[tuple[int, int]], wanted: int, least: int) -> list[tuple[int, int]]:
    """The rows and columns of each image, for `wanted` cells of a side of at least `least`."""
    side = max(math.isqrt(sum(height * width for height, width in sizes) // wanted), least)
    while True:
        found = [(max(height // side, 1), max(width // side, 1)) for height, width in sizes]
        if side == least or sum(rows * columns for rows, columns in found) >= wanted:
            return found
        side = max(side * 31 // 32, least)


def cells(size: tuple[int, int], grid: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    """The top, left, height and width of each cell of an image."""
    down, across = (
        [(n * length // count, (n + 1) * length // count) for n in range(count)]
        for length, count in zip(size, grid, strict=True)
    )
    return [(top, left, end - top, right - left) for top, end in down for left, right in across]


def shares(regions: Sequence[Region], side: int, budget: int) -> np.ndarray:
    """How many crops each region gives: in proportion to its area, and `budget` at most in all."""
    most = np.array([int(_OVERSAMPLING * r.height * r.width / side**2) for r in regions])
    most = np.minimum(most, [_count(r.height, side) * _count(r.width, side) for r in regions])
    return np.diff(np.cumsum(most) * min(budget, most.sum()) // most.sum(), prepend=0)


def corners(region: Region, side: int, count: int, generator: np.random.Generator) -> np.ndarray:
    """The tops and lefts of `count` crops.

    They are drawn from a jittered grid that reaches the edges, which uniform places seldom would.
    """
    rows, columns = _count(region.height, side), _count(region.width, side)
    chosen = np.divmod(generator.choice(rows * columns, count, replace=False), columns)
    places = []
    for index, number, length in zip(chosen, (rows, columns), region[-2:], strict=True):
        step = (length - side) / max(number - 1, 1)
        jitter = generator.uniform(-0.5, 0.5, count) * min(side - step, step)
        places.append(index * step + jitter * ((index > 0) & (index < number - 1)))
    return np.rint(places).astype(int).T + np.array([region.top, region.left])


def every_nth(image: np.ndarray, region: Region, step: int) -> np.ndarray:
    """N x C of a region's pixels, in reading order."""
    rows, columns = np.divmod(np.arange(0, region.height * region.width, step), region.width)
    return image[region.top + rows, region.left + columns]


def _count(length: int, side: int) -> int:
    return 1 if length == side else math.ceil(math.sqrt(_OVERSAMPLING) * length / side)
