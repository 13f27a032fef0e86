"""Generated street scenes and their label maps: a small stand-in for Cityscapes."""

import numpy as np

# Each class's look in a scene: its mean colour, how that varies between scenes, and its grain.
LOOKS = {
    "sky": ((205, 215, 230), 12, 2),
    "building": ((165, 130, 105), 18, 10),
    "vegetation": ((60, 90, 55), 10, 22),
    "sidewalk": ((150, 150, 145), 8, 5),
    "road": ((85, 85, 90), 8, 4),
    "car": ((150, 45, 50), 28, 4),
}
_SKY, _BUILDING, _VEGETATION, _SIDEWALK, _ROAD, _CAR = range(len(LOOKS))


def render(count: int, *, size: int, seed: int, colours: np.ndarray | None = None) -> np.ndarray:
    """The same seed gives the same scenes: as photos, or in `colours`, one for each class."""
    images = np.empty((count, size, size, 3), np.uint8)
    for index in range(count):
        generator = np.random.default_rng([seed, index])
        classes = _lay_out(generator, size)
        images[index] = _photograph(generator, classes) if colours is None else colours[classes]
    return images


def _lay_out(generator: np.random.Generator, size: int) -> np.ndarray:
    y, x = np.mgrid[:size, :size] / size
    uniform = generator.uniform
    horizon, middle = uniform(0.45, 0.65), uniform(0.3, 0.7)
    classes = np.where(y < horizon, _SKY, _SIDEWALK)
    for left, width, top in uniform((-0.2, 0.2, 0), (0.9, 0.45, 0.35), (3, 3)):
        classes[(left < x) & (x < left + width) & (top < y) & (y < horizon)] = _BUILDING
    for centre, radius in uniform((0, 0.08), (1, 0.18), (generator.integers(3), 2)):
        classes[np.hypot(x - centre, y - horizon + radius) < radius] = _VEGETATION
    classes[(y >= horizon) & (abs(x - middle) < 0.1 + uniform(0.8, 1.6) * (y - horizon))] = _ROAD
    for aside, near in uniform((-0.25, 0.03), (0.25, 0.3), (generator.integers(3), 2)):
        half = 0.06 + 0.3 * near
        classes[(abs(x - middle - aside) < half) & (abs(y - horizon - near) < 0.7 * half)] = _CAR
    return classes


def _photograph(generator: np.random.Generator, classes: np.ndarray) -> np.ndarray:
    means, variation, grain = map(np.array, zip(*LOOKS.values(), strict=True))
    colours = generator.normal(means, variation[:, None]) * generator.uniform(0.8, 1.1)
    pixels = colours[classes] + generator.normal(0, grain[classes])[..., None]
    return pixels.clip(0, 255).round()
