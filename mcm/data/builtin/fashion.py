"""Fashion-MNIST shoes and bags, and edge drawings of them."""

import functools
import lzma
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent.parent / "fashion_mnist"

# How many items each part takes from a collection's file, in order. No item is in two parts.
PARTS = {
    "shoes": {"a": 7000, "b": 7000, "a_held_out": 2000, "b_held_out": 2000, "test": 1000},
    "bags": {"a": 2250, "b": 2250, "a_held_out": 750, "b_held_out": 750, "test": 1000},
}

CREDIT = "Images: Fashion-MNIST, copyright 2017 Zalando SE, MIT licence."


@functools.cache
def photos(collection: str) -> np.ndarray:
    content = lzma.decompress((FOLDER / f"{collection}.xz").read_bytes())
    return np.frombuffer(content, np.uint8).reshape(-1, 28, 28, 1)


def draw_edges(photos: np.ndarray) -> np.ndarray:
    """Draws the Sobel gradient magnitude of N x H x W x C uint8 images, dark on white."""
    padded = np.pad(photos.astype(np.float32), ((0, 0), (1, 1), (1, 1), (0, 0)))
    along_y = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
    along_x = padded[:, :, :-2] + 2 * padded[:, :, 1:-1] + padded[:, :, 2:]
    dx, dy = along_y[:, :, 2:] - along_y[:, :, :-2], along_x[:, 2:] - along_x[:, :-2]
    magnitude = np.sqrt(dx * dx + dy * dy) / 4  # a step from black to white gives 255
    return (255 - np.minimum(magnitude, 255).round()).astype(np.uint8)


def part(collection: str, name: str) -> np.ndarray:
    """One of a collection's `PARTS`, padded to N x 32 x 32 x 1."""
    sizes = PARTS[collection]
    parts = np.split(photos(collection), np.cumsum(list(sizes.values()))[:-1])
    return np.pad(parts[list(sizes).index(name)], ((0, 0), (2, 2), (2, 2), (0, 0)))
