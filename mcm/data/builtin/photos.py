"""Tiles of public-domain colour photos at their own scale, and the look of a faded print."""

import functools
from pathlib import Path

import numpy as np
from PIL import Image

FOLDER = Path(__file__).parent.parent / "colour_photos"
NAMES = ("astronaut", "chelsea", "coffee", "rocket", "hubble_deep_field", "retina")
TEST_ONLY = "chelsea"  # on neither side, so that a whole photo can be shown before and after
TILE = 64
PARTS = ("a", "b", "a_held_out", "b_held_out", "test")

CREDIT = (
    "Photos: NASA and SpaceX (public domain); Stefan van der Walt, Rachel Michetti and "
    "Mikael Häggström (CC0). They are from scikit-image's sample data."
)

# How much of the density of each dye (rows: cyan, magenta, yellow) an old print still shows in
# red, green and blue. Cyan fades fastest, which turns the print red.
_DYES_LEFT = np.array([[0.5, 0.08, 0.02], [0.12, 0.68, 0.16], [0.0, 0.08, 0.48]])
_YELLOWED_PAPER = np.array([0.97, 0.91, 0.78])


@functools.cache
def photo(name: str) -> np.ndarray:
    """One of `NAMES` as H x W x 3 uint8 pixels."""
    with Image.open(FOLDER / f"{name}.jpg") as image:
        return np.asarray(image)


def fade(images: np.ndarray) -> np.ndarray:
    """Ages uint8 RGB pixels as a colour print ages. It is one to one before rounding."""
    density = -np.log(0.06 + 0.94 * (images / 255))
    left = density @ _DYES_LEFT
    left *= left / (left + 0.25)  # thin dye goes first, so highlights wash out
    return (255 * _YELLOWED_PAPER * np.exp(-left)).round().astype(np.uint8)


def part(name: str) -> np.ndarray:
    """One of `PARTS`, not faded, as N x 64 x 64 x 3 tiles. No pixel is in two parts."""
    tiles = []
    for source in NAMES:
        pixels = photo(source)
        for row, column in np.ndindex(len(pixels) // TILE, pixels.shape[1] // TILE):
            if name == ("test" if source == TEST_ONLY else _part_at(row, column)):
                tiles.append(pixels[row * TILE :, column * TILE :][:TILE, :TILE])
    return np.stack(tiles)


def _part_at(row: int, column: int) -> str:
    """A chessboard gives A and B like content; lattices spread the other parts over a photo."""
    if (row + 4 * column) % 17 == 5:
        return "test"
    side = "ab"[(row + column) % 2]
    return f"{side}_held_out" if (row + 2 * column) % 5 == 0 else side
