"""Pairs of images from two real devices or settings. docs/results.md credits their makers."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, optimize

from benchmarks.suite import scenes
from benchmarks.suite.scenes import Pair
from mcm.io import pixels

_TILE = 128
_ALIGNED = 0.8  # the correlation of two photos' detail, below which they are no pair


@functools.cache
def phone_to_slr(folder: Path) -> list[Pair]:
    """Postcards by an iPhone X and by a Nikon D5500, which framed them a little differently."""
    pairs = []
    for name, slr in scenes.postcards(folder).items():
        path = folder / "CameraSR/City100/City100_iPhoneX" / name
        warp, correlation = _registration(scenes.load(path, slr.shape[1::-1]), slr)
        if correlation >= _ALIGNED:
            phone = _warped(scenes.load(path), warp, slr.shape[:2])
            pairs.append(Pair(name, *(pixels.centre(each, 176, 256) for each in (phone, slr))))
    return pairs


@functools.cache
def short_to_long_lens(folder: Path) -> list[Pair]:
    """The same postcards at a focal length of 18 mm, enlarged, and at 55 mm."""
    pairs = []
    for long in scenes.files(folder, "CameraSR/City100/City100_NikonD5500/*H.PNG"):
        short = long.with_name(long.name.replace("H.", "L."))
        # Copies, so that the cache does not keep the whole photos.
        views = (pixels.centre(scenes.load(path), 256, 256).copy() for path in (short, long))
        pairs.append(Pair(long.name, *views))
    return pairs


def camera_noise(folder: Path) -> list[Pair]:
    """Single shots at a high ISO, and the means of many. Several crops show each subject."""
    pairs = []
    pattern = "PolyU-Real-World-Noisy-Images-Dataset/CroppedImages/*_real.JPG"
    for shot in scenes.files(folder, pattern):
        mean = shot.with_name(shot.name.replace("_real", "_mean"))
        subject = shot.name.split("_")[4]
        pairs.append(Pair(subject, scenes.load(shot), scenes.load(mean)))
    return pairs


def widefield_noise(folder: Path) -> list[Pair]:
    """Single frames of one field of cells in three channels, and the means of many."""
    return _frames_and_means(folder, "WideField_BPAE")


def two_photon_noise(folder: Path) -> list[Pair]:
    """The same from a scanning microscope that counts few photons, of cells and a mouse's brain."""
    return _frames_and_means(folder, "TwoPhoton_BPAE") + _frames_and_means(folder, "TwoPhoton_MICE")


def cytology(folder: Path) -> list[Pair]:
    """Two fields of stained cells, each under two scanners."""
    fields = (
        ("ParamNet/assets/aligned/aligned_cyp_", "source.png", "target.png"),
        ("StainNet/assets/3_color_net_neg23570_", "ori.png", "target.png"),
    )
    pairs: list[Pair] = []
    for index, (stem, *endings) in enumerate(fields):
        first, second = (scenes.load(folder / (stem + ending)) for ending in endings)
        pairs += _tiles(f"field{index}", first, second)
    return pairs


@functools.cache
def exposures(folder: Path) -> list[Pair]:
    """An underexposed and an overexposed shot of each place, by many cameras."""
    pairs = []
    for place in scenes.files(folder, "MEFB/input/*"):
        shots = [scenes.load(path, (288, 288)) for path in place.glob("*_[ABab].*")]
        if len(shots) == 2 and shots[0].shape == shots[1].shape:
            # Knossos6 and Knossos7 show one place, whereas the ICCV series shows many.
            is_series = place.name.startswith("ICCV")
            scene = place.name if is_series else re.sub(r"(?<=\D)[\d_]+$", "", place.name.lower())
            pairs.append(Pair(scene, *sorted(shots, key=np.mean)))
    return pairs


def _frames_and_means(folder: Path, field: str) -> list[Pair]:
    pairs: list[Pair] = []
    for frame in scenes.files(folder, f"FM2S/data/FMD_testset/raw/{field}*_1.png"):
        mean = frame.parent.parent / "gt" / frame.name
        pairs += _tiles(field, scenes.load(frame, mode="L"), scenes.load(mean, mode="L"))
    return pairs


def _tiles(field: str, first: np.ndarray, second: np.ndarray) -> Iterator[Pair]:
    """Where there are too few fields to deal, each place within one stands for a scene."""
    for row, column in np.ndindex(first.shape[0] // _TILE, first.shape[1] // _TILE):
        place = np.s_[row * _TILE : (row + 1) * _TILE, column * _TILE : (column + 1) * _TILE]
        yield Pair(f"{field}-{row}-{column}", first[place], second[place])


def _registration(moving: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, float]:
    """The 2 x 3 map from places in `fixed` to those in `moving`, and how well they then agree."""
    inner = np.mgrid[16 : fixed.shape[0] - 16 : 2, 16 : fixed.shape[1] - 16 : 2].reshape(2, -1)
    places = np.vstack([inner, np.ones(inner.shape[1])])

    def detail(image: np.ndarray, blur: float) -> np.ndarray:
        grey = image.mean(-1)
        band = ndimage.gaussian_filter(grey, blur) - ndimage.gaussian_filter(grey, 4 * blur)
        return band / band.std()

    def gaps(warp: np.ndarray, source: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(source, warp.reshape(2, 3) @ places, order=1) - wanted

    warp = np.eye(2, 3).ravel()
    for blur in (5, 2.5, 1):  # from coarse to fine, as fine detail alone has false minima
        wanted = detail(fixed, blur)[inner[0], inner[1]]
        found = optimize.least_squares(
            gaps, warp, args=(detail(moving, blur), wanted), x_scale="jac", ftol=1e-4
        )
        warp = found.x
    return warp.reshape(2, 3), float(np.corrcoef(found.fun + wanted, wanted)[0, 1])


def _warped(large: np.ndarray, warp: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Applies a warp that was found at `shape` before shrinking to it, so as to add no blur."""
    factor = len(large) / shape[0]
    corner = (factor - 1) / 2  # where the centre of the first small pixel lies among the large
    matrix = warp[:, :2]
    offset = factor * warp[:, 2] + corner - matrix @ [corner, corner]
    planes = [
        ndimage.affine_transform(plane / 255, matrix, offset, mode="nearest")
        for plane in np.moveaxis(large, -1, 0)
    ]
    image = Image.fromarray(scenes.to_bytes(np.dstack(planes)))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.LANCZOS))
