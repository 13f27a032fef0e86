"""Writes unpaired image tasks whose true map is known, for `benchmarks.photos`.

    apt-get install mate-backgrounds plasma-workspace-wallpapers
    python -m benchmarks.photo_tasks [TASK ...] --data=DIR [--share=/usr/share]

A task is a folder of PNGs in trainA, trainB, testA and testB. The training sides share no pixel,
and the test files are true pairs, matched by name, from other photos or drawings. The tasks named
unseen_* are for a last measurement, so do not tune on them.
"""

import argparse
import functools
import io
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import feature

from mcm.data.builtin import fashion

SHARE = Path("/usr/share")

# Neighbours look roughly alike, and go to opposite sides when A and B take whole photos.
_TRAINING = (
    *("Aqua", "Kite", "Blinds", "GreenMeadow", "FreshFlower", "Garden", "OneStandsOut"),
    *("RainDrops", "Storm", "DarkestHour", "YellowFlower", "TwoWings", "Wood", "BytheWater"),
    *("ColdRipple", "Grey", "ColorfulCups", "summer_1am"),
)
_TEST = ("Dune", "EveningGlow", "FallenLeaf", "LadyBird", "Path")
_HEIGHT, _TILE, _FRAME = 768, (128, 128), (192, 256)
_LUMA = np.array([0.299, 0.587, 0.114])

Change = Callable[[np.ndarray, Generator], np.ndarray]  # of an image in [0, 1]
Files = Iterator[tuple[str, np.ndarray]]  # paths in a task's folder, less the suffix, and images


@functools.cache
def _photo(share: Path, name: str) -> np.ndarray:
    mate = share / "backgrounds" / "mate" / "nature" / f"{name}.jpg"
    plasma = share / "wallpapers" / name / "contents" / "images" / "2560x1600.jpg"
    if not (mate.exists() or plasma.exists()):
        raise SystemExit(
            f"The photo {name} is not under {share}. Install Debian's mate-backgrounds and "
            "plasma-workspace-wallpapers, or give their share folder as --share."
        )
    with Image.open(mate if mate.exists() else plasma) as image:
        width = round(image.width * _HEIGHT / image.height)
        # Shrinking hides the wallpapers' own JPEG blocks.
        return np.asarray(image.convert("RGB").resize((width, _HEIGHT), Image.Resampling.LANCZOS))


def to_bytes(image: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.clip(image, 0, 1)).astype(np.uint8)


def _grid(photo: np.ndarray, shape: tuple[int, int]) -> Iterator[tuple[int, int, np.ndarray]]:
    height, width = shape
    for row, column in np.ndindex(len(photo) // height, photo.shape[1] // width):
        top, left = row * height, column * width
        yield row, column, photo[top : top + height, left : left + width]


def _tiles(
    change: Change,
    share: Path,
    dealer: Generator | None = None,
    *,
    changed: str = "A",
    apart: bool = False,
) -> Files:
    """Deals each photo's tiles to A and B as a chessboard, or with `apart` to one side only.

    A `dealer` deals the tiles, or each two photos, at random instead.
    """
    first = (
        np.repeat(dealer.integers(2, size=len(_TRAINING)), 2) if dealer else [0] * len(_TRAINING)
    )
    for index, name in enumerate((*_TRAINING, *_TEST)):
        photo = _photo(share, name) / 255
        sides = {"A": photo, "B": photo, changed: change(photo, np.random.default_rng(index))}
        middle, grid = photo.shape[1] // 2, np.floor_divide(photo.shape[:2], _TILE)
        places = dealer.integers(2, size=grid) if dealer else np.indices(grid).sum(0)
        for side, image in sides.items():
            if name in _TEST:
                for left in (middle - 512, middle):
                    yield f"test{side}/{name}_{left}", image[256:640, left : left + 512]
                continue
            for row, column, tile in _grid(image, _TILE):
                if side == "AB"[(first[index] + index + (0 if apart else places[row, column])) % 2]:
                    yield f"train{side}/{name}_{row}_{column}", tile


def _frames(change: Change, share: Path) -> Files:
    """Changes each piece after cutting it, for maps that depend on the place in the frame."""
    for index, name in enumerate((*_TRAINING, *_TEST)):
        generator = np.random.default_rng(index)
        split = "test" if name in _TEST else "train"
        for row, column, frame in _grid(_photo(share, name) / 255, _FRAME):
            for side in "AB" if name in _TEST else "AB"[(index + row + column) % 2]:
                image = change(frame, generator) if side == "A" else frame
                yield f"{split}{side}/{name}_{row}_{column}", image


def _stain(photo: np.ndarray, _: Generator) -> np.ndarray:
    """Other dyes: each channel's absorbance leaks into the others, under an S-shaped curve."""
    leaks = np.array([[0.55, 0.35, 0], [0.15, 0.85, 0.25], [0, 0.1, 0.45]])
    passed = np.exp(np.log(0.1 + 0.9 * photo) @ leaks)
    smoothstep = passed**2 * (3 - 2 * passed)
    return 0.04 + 0.92 * (0.4 * passed + 0.6 * smoothstep)


def _sensor(light: np.ndarray, generator: Generator, *, photons: int, read: float) -> np.ndarray:
    """Adds the shot noise of `photons` at white, and read noise."""
    return generator.poisson(photons * light) / photons + generator.normal(0, read, light.shape)


def _soft_and_noisy(photo: np.ndarray, generator: Generator) -> np.ndarray:
    soft = ndimage.gaussian_filter(photo, 1.2, axes=(0, 1))
    return _sensor(soft, generator, photons=200, read=0.02)


def _also_compressed(photo: np.ndarray, generator: Generator) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(to_bytes(_soft_and_noisy(photo, generator))).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file)) / 255


def _sketch(photo: np.ndarray, _: Generator) -> np.ndarray:
    return np.exp(-25 * ndimage.gaussian_gradient_magnitude(photo @ _LUMA, 1))


def _motion(photo: np.ndarray, generator: Generator) -> np.ndarray:
    """The camera moves 7 pixels at 30 degrees, and the sensor adds 1% noise."""
    path = np.linspace(-3.5, 3.5, 57)[:, None] * [-np.sin(np.pi / 6), np.cos(np.pi / 6)]
    weights = np.maximum(1 - np.abs(path[..., None] - np.arange(-4, 5)), 0)  # bilinear
    kernel = weights[:, 0].T @ weights[:, 1] / len(path)
    return ndimage.convolve(photo, kernel[..., None]) + generator.normal(0, 0.01, photo.shape)


def _dim(photo: np.ndarray, generator: Generator) -> np.ndarray:
    """Three stops too dark under a warm lamp. The noise arises before the gamma encoding."""
    light = photo**2.2 * np.array([1.2, 1, 0.6]) / 8
    return np.maximum(_sensor(light, generator, photons=4000, read=0.0005), 0) ** (1 / 2.2)


def _gamma(photo: np.ndarray, _: Generator) -> np.ndarray:
    red, green, blue = np.moveaxis(photo, -1, 0)
    contrasty = green - 0.08 * np.sin(2 * np.pi * green)
    return np.dstack([red**0.65, contrasty, 0.06 + 0.86 * blue**1.5])


def _drawing(seed: int, width: float) -> np.ndarray:
    """Two or three curves in black on 32 x 32 white pixels, drawn larger for antialiasing."""
    generator, scale = np.random.default_rng(seed), 8
    t = np.linspace(0, 1, 24)[:, None]
    bezier = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    canvas = Image.new("L", (32 * scale, 32 * scale), 255)
    pen = ImageDraw.Draw(canvas)
    for _ in range(generator.integers(2, 4)):
        points = scale * bezier @ generator.uniform(2, 30, (4, 2))
        pen.line(points.ravel().tolist(), 0, round(scale * width))
        for point in points:  # rounds the joints and ends
            pen.circle(point.tolist(), scale * width / 2 - 0.5, 0)
    return np.asarray(canvas.reduce(scale)) / 255


def _strokes(_: Path) -> Files:
    seeds = {"trainA": range(2000), "trainB": range(2000, 4000)}
    for folder, each in (seeds | dict.fromkeys(("testA", "testB"), range(4000, 4200))).items():
        for seed in each:
            yield f"{folder}/{seed:04}", _drawing(seed, 3.25 if folder.endswith("A") else 1.25)


def _tungsten(photo: np.ndarray, _: Generator) -> np.ndarray:
    """A daylight white balance under a warm lamp, whose channels overlap a little."""
    response = np.array([[0.95, 0.06, 0], [0.05, 0.62, 0.04], [0, 0.02, 0.3]])
    return (photo**2.2 @ response) ** (1 / 2.2)


# The unseen tasks.


def _haze(photo: np.ndarray, generator: Generator) -> np.ndarray:
    """Koschmieder's law, in a scene that recedes upwards and has nearer things in front."""
    coarse = ndimage.gaussian_filter(generator.normal(size=(48, photo.shape[1] // 16)), 5)
    relief = ndimage.zoom(coarse / coarse.std(), np.divide(photo.shape[:2], coarse.shape), order=1)
    depth = np.linspace(1, 0.3, len(photo))[:, None] * (1 + 0.3 * np.tanh(2 * relief))
    clear = np.exp(-depth[..., None] * np.array([0.8, 0.87, 0.95]))
    return clear * photo + (1 - clear) * np.array([0.8, 0.83, 0.87])


def _vignette(frame: np.ndarray, _: Generator) -> np.ndarray:
    """The cosine-fourth law of a wide lens, which costs the corners two stops."""
    y, x = (np.arange(length) - (length - 1) / 2 for length in frame.shape[:2])
    tangent_squared = (y[:, None] ** 2 + x**2) / (y[0] ** 2 + x[0] ** 2)
    return frame * (1 + tangent_squared[..., None]) ** (-2 / 2.2)


def _phone(photo: np.ndarray, _: Generator) -> np.ndarray:
    """A phone's processing: lifted shadows, more local contrast, more colour and sharpening."""
    luma = photo @ _LUMA
    base = ndimage.gaussian_filter(luma, 12)
    toned = base**0.8 + 1.2 * (luma - base) + 0.8 * (luma - ndimage.gaussian_filter(luma, 1.5))
    return toned[..., None] + 1.25 * (photo - luma[..., None])


def _canny(_: Path) -> Files:
    parts = {"trainA": "a", "trainB": "b", "testA": "test", "testB": "test"}
    for folder, part in parts.items():
        shoes = fashion.part("shoes", part)[: 200 if part == "test" else 3000, ..., 0] / 255
        for index, shoe in enumerate(shoes):
            image = 1.0 - feature.canny(shoe, sigma=1) if folder.endswith("A") else shoe
            yield f"{folder}/{part}_{index:04}", image


TASKS: dict[str, Callable[..., Files]] = {
    "stain": functools.partial(_tiles, _stain),
    "restore": functools.partial(_tiles, _soft_and_noisy),
    "restore_jpeg": functools.partial(_tiles, _also_compressed),
    "stain_apart": functools.partial(_tiles, _stain, apart=True),
    "sketch": functools.partial(_tiles, _sketch, changed="B"),
    "motion": functools.partial(_tiles, _motion),
    "dim": functools.partial(_tiles, _dim),
    "strokes": _strokes,
    "gamma": functools.partial(_tiles, _gamma),
    "tungsten_apart": functools.partial(_tiles, _tungsten, apart=True),
    "unseen_haze": functools.partial(_tiles, _haze),
    "unseen_vignette": functools.partial(_frames, _vignette),
    "unseen_edges": _canny,
    "unseen_phone": functools.partial(_tiles, _phone),
}
DEVELOPMENT = tuple(name for name in TASKS if not name.startswith("unseen_"))


def build(name: str, data: Path, share: Path = SHARE) -> Path:
    """Returns a task's folder in `data`, after writing it if it is missing."""
    folder, partial = data / name, data / f".{name}.partial"
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        for stem, image in TASKS[name](share):
            path = partial / f"{stem}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(to_bytes(image)).save(path, compress_level=1)
        partial.rename(folder)  # an interrupted build must not pass for a task
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; by default not unseen_*")
    parser.add_argument("--data", type=Path, required=True, help="where the tasks go")
    parser.add_argument("--share", type=Path, default=SHARE, help="where the photos are installed")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"There is no task {min(unknown)!r}. Use any of: {', '.join(TASKS)}.")
    for name in arguments.tasks or DEVELOPMENT:
        print(build(name, arguments.data, arguments.share), flush=True)


if __name__ == "__main__":
    main()
