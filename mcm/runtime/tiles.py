"""Runs a local network over images of any size, in tiles, with the result of one untiled pass.

The network must repeat the edge pixels outwards, and be equivariant to shifts by `_ALIGNMENT`.
"""

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_ALIGNMENT = 16
_SIDES = 2 ** np.arange(4, 13)  # few, because each is a compilation
_USUAL_SIDE = 512  # Tiles are larger only for a network that reaches very far.

Span = tuple[int, int, int]  # where a tile starts, and where its usable part starts and ends


def map_into(
    outputs: Any,
    images: Any,
    network: Callable[[np.ndarray, np.ndarray], np.ndarray],
    *,
    reach: int,
    per_call: Callable[[int], int],
    encode: Callable[[np.ndarray], np.ndarray],
    store: Callable[[np.ndarray, np.ndarray, np.dtype], np.ndarray],
) -> None:
    """Fills each of the `outputs` with the mapped image. Both are sequences of H x W x C arrays.

    Args:
        network: Maps a batch of tiles, given also the number of the image that each is from.
        reach: How many pixels an output can see on each side.
        per_call: How many tiles of a given side to map at once.
        encode, store: Convert a batch to floats, and floats, given also the pixels that they came
            from, to an output's type. They see only tiles, so that no whole image is ever held in
            another type than its own.
    """
    halo = -(-2 * reach // _ALIGNMENT) * _ALIGNMENT // 2
    by_side, sides = collections.defaultdict(list), dict[tuple[int, ...], int]()
    for number, image in enumerate(images):
        if (size := image.shape[:2]) not in sides:
            sides[size] = _cheapest_side(size, halo)
        by_side[sides[size]].append(number)
    for side, numbers in by_side.items():
        tiles = _tiles(images, numbers, side, halo)
        while batch := list(itertools.islice(tiles, per_call(side))):
            cut = [encode(_cut(images[n], y[0], x[0], side)[None]) for n, y, x in batch]
            mapped = network(np.concatenate(cut), np.array([n for n, _, _ in batch]))
            for (n, (y, top, bottom), (x, left, right)), tile in zip(batch, mapped, strict=True):
                usable = tile[top - y : bottom - y, left - x : right - x]
                place = slice(top, bottom), slice(left, right)
                outputs[n][place] = store(usable, images[n][place], outputs[n].dtype)


def traceable(network: Callable[..., jax.Array], reach: int) -> Callable[..., jax.Array]:
    """Lets a network that needs a known height and width be exported for any."""
    halo = -(-reach // _ALIGNMENT) * _ALIGNMENT
    step = max(128, 8 * halo)
    side = step + 2 * halo

    def tiled(x: jax.Array, *noise: jax.Array) -> jax.Array:
        down, across = (
            (
                step * jnp.arange((n + step - 1) // step)[:, None] + jnp.arange(side)[None] - halo
            ).clip(0, n - 1)
            for n in x.shape[1:3]
        )
        cut = x[:, down[:, None, :, None], across[None, :, None, :]]
        for_each = jax.vmap(lambda tiles: network(tiles, *noise), in_axes=1, out_axes=1)
        mapped = jax.vmap(for_each, in_axes=1, out_axes=1)(cut)
        rows, columns = jnp.arange(x.shape[1])[:, None], jnp.arange(x.shape[2])[None]
        return mapped[:, rows // step, columns // step, rows % step + halo, columns % step + halo]

    return tiled


def _cheapest_side(size: tuple[int, ...], halo: int) -> int:
    def pixels(side: int) -> int:
        return len(_spans(size[0], side, halo)) * len(_spans(size[1], side, halo)) * side**2

    allowed = _SIDES[max(_USUAL_SIDE, 8 * halo) >= _SIDES][::-1].tolist()
    # Slivers would save a few pixels, at the cost of far more calls.
    least = min(max(size), max(128, 4 * halo))
    return min((side for side in allowed if side >= least), key=pixels)


def _spans(length: int, side: int, halo: int) -> list[Span]:
    step = max(side - 2 * halo, 1)
    starts = range(0, max(length - side, 0) + step, step)
    ends = [start + side - halo for start in starts[:-1]]
    return list(zip(starts, [0, *ends], [*ends, length], strict=True))


def _tiles(
    images: Any, numbers: list[int], side: int, halo: int
) -> Iterator[tuple[int, Span, Span]]:
    for number in numbers:
        down, across = (_spans(length, side, halo) for length in images[number].shape[:2])
        yield from itertools.product([number], down, across)


def _cut(image: np.ndarray, top: int, left: int, side: int) -> np.ndarray:
    tile = image[top : top + side, left : left + side]
    missing = [(0, side - tile.shape[0]), (0, side - tile.shape[1]), (0, 0)]
    return tile if tile.shape[:2] == (side, side) else np.pad(tile, missing, "edge")
