"""The 4x4, stride-2 convolution with 9 products for every 16: Winograd's F(2x2, 2x2).

Seen as 2x2 blocks, the padded image meets a 2x2 kernel at stride 1. Along one axis, two outputs of
that take three products:

    y0 = (d0 - d1) g0 + d1 (g0 + g1)        y1 = d1 (g0 + g1) + (d2 - d1) g1

The upper and lower rows of the blocks are kept apart, so that every slice is of whole pixels that
lie side by side. A `_Grid` is a list of rows of arrays. The fine grid must divide by 4.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

_Grid = Sequence[Sequence[jax.Array]]

_HALVES = (0, 1)


def downsample(fine: jax.Array, kernel: jax.Array) -> jax.Array:
    count, height, width, _ = fine.shape
    upper, lower = (_each(jnp.matmul, _tiles(fine, half), _taps(kernel, half)) for half in _HALVES)
    outputs = _along_both(_fold, _each(jnp.add, upper, lower))
    shape = (count, height // 4, width // 4, -1)
    rows = [jnp.stack([output.reshape(shape) for output in row], 3) for row in outputs]
    return jnp.stack(rows, 2).reshape(count, height // 2, width // 2, -1)


def upsample(coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    count, height, width, _ = coarse.shape
    shape, halves = (count, height // 2, width // 2, -1), []
    for half in _HALVES:
        tiles = _each(lambda y, g: (y @ g.T).reshape(shape), _outputs(coarse), _taps(kernel, half))
        columns = zip(*(_overlap(row, axis=2) for row in tiles), strict=True)
        left, right = (_overlap(column, axis=1) for column in columns)
        halves.append([jnp.concatenate(pair, -1) for pair in zip(left, right, strict=True)])
    rows = [row for pair in zip(*halves, strict=True) for row in pair]
    padded = jnp.stack(rows, 2).reshape(count, 2 * height + 4, 2 * width + 4, -1)
    return padded[:, 1:-3, 1:-3]


def kernel_gradient(fine: jax.Array, coarse: jax.Array) -> jax.Array:
    halves = (_each(lambda d, y: d.T @ y, _tiles(fine, half), _outputs(coarse)) for half in _HALVES)
    taps = [_along_both(_fold, half) for half in halves]
    pieces = [tap for row in _HALVES for half in taps for tap in half[row]]
    return jnp.concatenate(pieces).reshape(4, 4, fine.shape[3], coarse.shape[3])


def _tiles(fine: jax.Array, half: int) -> _Grid:
    """The 3x3 differences, as matrices with one row for each 2x2 outputs."""
    count, height, width, channels = fine.shape
    rows, columns = height // 4, width // 4
    # Fused into the slices, the padding would stop them from being vectorised.
    padded = lax.optimization_barrier(jnp.pad(fine, ((0, 0), (1, 3), (1, 3), (0, 0))))
    padded = padded.reshape(count, rows + 1, 2, 2, columns + 1, 2, 2 * channels)[:, :, :, half]
    blocks = [
        [
            padded[:, y // 2 : y // 2 + rows, y % 2, x // 2 : x // 2 + columns, x % 2]
            for x in range(3)
        ]
        for y in range(3)
    ]
    return _each(as_matrix, _along_both(lambda d0, d1, d2: (d0 - d1, d1, d2 - d1), blocks))


def _taps(kernel: jax.Array, half: int) -> _Grid:
    taps = kernel.reshape(2, 2, 2, 2 * kernel.shape[2], kernel.shape[3])
    return _along_both(_fan, [[taps[y, half, x] for x in _HALVES] for y in _HALVES])


def _outputs(coarse: jax.Array) -> _Grid:
    count, height, width, channels = coarse.shape
    tiles = coarse.reshape(count, height // 2, 2, width // 2, 2, channels)
    corners = [[tiles[:, :, y, :, x] for x in _HALVES] for y in _HALVES]
    return _each(as_matrix, _along_both(_fan, corners))


def _fan(first: jax.Array, second: jax.Array) -> Sequence[jax.Array]:
    return first, first + second, second


def _fold(first: jax.Array, middle: jax.Array, last: jax.Array) -> Sequence[jax.Array]:
    """The transpose of `_fan`."""
    return first + middle, middle + last


def _overlap(parts: Sequence[jax.Array], *, axis: int) -> Sequence[jax.Array]:
    """The transpose of taking differences, where one tile's d2 is the next one's d0."""
    first, middle, last = parts

    def padded(array: jax.Array, before: int) -> jax.Array:
        return jnp.pad(array, [(before, 1 - before) if at == axis else (0, 0) for at in range(4)])

    return padded(first, 0) + padded(last, 1), padded(middle - first - last, 0)


def _along_both(function: Callable[..., Sequence[jax.Array]], grid: _Grid) -> _Grid:
    columns = [function(*column) for column in zip(*grid, strict=True)]
    return [function(*row) for row in zip(*columns, strict=True)]


def _each(function: Callable[..., jax.Array], *grids: _Grid) -> _Grid:
    return [list(map(function, *rows)) for rows in zip(*grids, strict=True)]


def as_matrix(array: jax.Array) -> jax.Array:
    return array.reshape(-1, array.shape[-1])
