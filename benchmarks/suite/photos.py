"""Real photos under a simulated change. A, B and the true pairs show different scenes."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from benchmarks.suite import scenes
from benchmarks.suite.sample import Sample
from benchmarks.suite.scenes import Pair
from mcm.data.builtin import fashion

Change = Callable[[np.ndarray, Generator], np.ndarray]  # of an image in [0, 1]

_LUMA = np.array([0.299, 0.587, 0.114])
_THUMBNAIL, _THUMBNAILS_A_SCENE, _SMALLEST_CROP = 32, 20, 64


def undoing(change: Change, generator: Generator, folder: Path) -> Sample:
    """A is changed, and B is not."""
    pairs = [
        Pair(scene, _changed(photo, change, generator), photo)
        for scene, photo in scenes.postcards(folder).items()
    ]
    return scenes.deal(pairs, generator)


def doing(change: Change, generator: Generator, folder: Path) -> Sample:
    """B is changed, and A is not."""
    pairs = [
        Pair(scene, photo, _changed(photo, change, generator))
        for scene, photo in scenes.postcards(folder).items()
    ]
    return scenes.deal(pairs, generator)


def small(change: Change, generator: Generator, folder: Path) -> Sample:
    """As `doing`, for many crops of each scene that are shrunk to 32 pixels."""
    pairs = []
    for scene, photo in scenes.postcards(folder).items():
        for _ in range(_THUMBNAILS_A_SCENE):
            thumbnail = _thumbnail(photo, generator)
            pairs.append(Pair(scene, thumbnail, _changed(thumbnail, change, generator)))
    return scenes.deal(pairs, generator)


def to_shoes(generator: Generator, folder: Path) -> Sample:
    """From small grey photos to shoes. No map is right, so the pairs are arbitrary."""
    photos = small(lambda photo, _: photo.mean(-1, keepdims=True), generator, folder)
    assert photos.targets is not None
    shoes = list(generator.permutation(fashion.part("shoes", "b")))
    b, targets = shoes[: len(photos.b)], shoes[-len(photos.targets) :]
    return Sample(photos.b, b, photos.targets, targets, scenes=photos.scenes)


def _changed(photo: np.ndarray, change: Change, generator: Generator) -> np.ndarray:
    return scenes.to_bytes(change(photo / 255, generator))


def _thumbnail(photo: np.ndarray, generator: Generator) -> np.ndarray:
    height, width, _ = photo.shape
    side = generator.integers(_SMALLEST_CROP, min(height, width))
    top, left = generator.integers([height - side, width - side])
    square = Image.fromarray(photo[top : top + side, left : left + side])
    return np.asarray(square.resize((_THUMBNAIL, _THUMBNAIL)))


def sepia(photo: np.ndarray, _: Generator) -> np.ndarray:
    return np.array([0.2, 0.12, 0.06]) + photo.mean(-1, keepdims=True) * [0.78, 0.78, 0.67]


def cool(photo: np.ndarray, _: Generator) -> np.ndarray:
    return photo ** [1.4, 1, 0.7]


def stain(photo: np.ndarray, _: Generator) -> np.ndarray:
    """Other dyes: each channel's absorbance leaks into the others, under an S-shaped curve."""
    leaks = np.array([[0.55, 0.35, 0], [0.15, 0.85, 0.25], [0, 0.1, 0.45]])
    passed = np.exp(np.log(0.1 + 0.9 * photo) @ leaks)
    smoothstep = passed**2 * (3 - 2 * passed)
    return 0.04 + 0.92 * (0.4 * passed + 0.6 * smoothstep)


def _sensor(light: np.ndarray, generator: Generator, *, photons: int, read: float) -> np.ndarray:
    """Adds the shot noise of `photons` at white, and read noise."""
    return generator.poisson(photons * light) / photons + generator.normal(0, read, light.shape)


def soft_and_noisy(photo: np.ndarray, generator: Generator) -> np.ndarray:
    soft = ndimage.gaussian_filter(photo, 1.2, axes=(0, 1))
    return _sensor(soft, generator, photons=200, read=0.02)


def soft_noisy_and_compressed(photo: np.ndarray, generator: Generator) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(scenes.to_bytes(soft_and_noisy(photo, generator))).save(
        file, "JPEG", quality=75
    )
    return np.asarray(Image.open(file)) / 255


def sketch(photo: np.ndarray, _: Generator) -> np.ndarray:
    return np.exp(-25 * ndimage.gaussian_gradient_magnitude(photo @ _LUMA, 1))[..., None]


def motion(photo: np.ndarray, generator: Generator) -> np.ndarray:
    """The camera moves 7 pixels at 30 degrees, and the sensor adds 1% noise."""
    path = np.linspace(-3.5, 3.5, 57)[:, None] * [-np.sin(np.pi / 6), np.cos(np.pi / 6)]
    weights = np.maximum(1 - np.abs(path[..., None] - np.arange(-4, 5)), 0)  # bilinear
    kernel = weights[:, 0].T @ weights[:, 1] / len(path)
    return ndimage.convolve(photo, kernel[..., None]) + generator.normal(0, 0.01, photo.shape)


def dim(photo: np.ndarray, generator: Generator) -> np.ndarray:
    """Three stops too dark under a warm lamp. The noise arises before the gamma encoding."""
    light = photo**2.2 * np.array([1.2, 1, 0.6]) / 8
    return np.maximum(_sensor(light, generator, photons=4000, read=0.0005), 0) ** (1 / 2.2)


def haze(photo: np.ndarray, generator: Generator) -> np.ndarray:
    """Koschmieder's law, in a scene that recedes upwards and has nearer things in front."""
    coarse = ndimage.gaussian_filter(generator.normal(size=(48, photo.shape[1] // 16)), 5)
    relief = ndimage.zoom(coarse / coarse.std(), np.divide(photo.shape[:2], coarse.shape), order=1)
    depth = np.linspace(1, 0.3, len(photo))[:, None] * (1 + 0.3 * np.tanh(2 * relief))
    clear = np.exp(-depth[..., None] * np.array([0.8, 0.87, 0.95]))
    return clear * photo + (1 - clear) * np.array([0.8, 0.83, 0.87])


def vignette(frame: np.ndarray, _: Generator) -> np.ndarray:
    """The cosine-fourth law of a wide lens, which costs the corners two stops."""
    y, x = (np.arange(length) - (length - 1) / 2 for length in frame.shape[:2])
    tangent_squared = (y[:, None] ** 2 + x**2) / (y[0] ** 2 + x[0] ** 2)
    return frame * (1 + tangent_squared[..., None]) ** (-2 / 2.2)
