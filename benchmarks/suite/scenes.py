"""Deals pairs of images to A, B and the test, so that no scene serves twice."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image

from benchmarks.suite.sample import Sample


class Pair(NamedTuple):
    """One view of a scene, as A shows it and as B does."""

    scene: str
    a: np.ndarray
    b: np.ndarray


def deal(
    pairs: Sequence[Pair], generator: Generator, *, tested: float = 0.2, anchors: int = 0
) -> Sample:
    """A share of the scenes is `tested`, and A and B halve the rest. Anchors are scenes of A."""
    scenes = generator.permutation(sorted({pair.scene for pair in pairs}))
    for_test, rest = np.split(scenes, [round(tested * len(scenes))])
    in_a, in_b, test = (
        [pair for pair in pairs if pair.scene in part] for part in (rest[::2], rest[1::2], for_test)
    )
    known = [in_a[at] for at in generator.permutation(len(in_a))[:anchors]]
    return Sample(
        a=[pair.a for pair in in_a],
        b=[pair.b for pair in in_b],
        inputs=[pair.a for pair in test],
        targets=[pair.b for pair in test],
        anchors=([pair.a for pair in known], [pair.b for pair in known]) if known else None,
        scenes=[pair.scene for pair in test],
    )


def dealt(
    read: Callable[[Path], Sequence[Pair]], *, tested: float = 0.2, anchors: int = 0
) -> Callable[[Generator, Path], Sample]:
    def draw(generator: Generator, folder: Path) -> Sample:
        return deal(read(folder), generator, tested=tested, anchors=anchors)

    return draw


def files(folder: Path, pattern: str) -> list[Path]:
    found = sorted(folder.glob(pattern))
    if not found:
        raise FileNotFoundError(folder / pattern)
    return found


def load(path: Path, size: tuple[int, int] | None = None, *, mode: str = "RGB") -> np.ndarray:
    """An H x W x C image, shrunk to fit within any `size`, which is a width and a height."""
    with Image.open(path) as file:
        image = file.convert(mode)
    if size:
        image.thumbnail(size, Image.Resampling.LANCZOS, reducing_gap=None)
    return np.atleast_3d(np.asarray(image))


def to_bytes(image: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.clip(image, 0, 1)).astype(np.uint8)


@functools.cache
def postcards(folder: Path) -> dict[str, np.ndarray]:
    """City100's 100 scenes, from its SLR camera. Shrinking hides that camera's blur and noise."""
    paths = files(folder, "CameraSR/City100/City100_NikonD5500/*H.PNG")
    return {path.name: load(path, (280, 200)) for path in paths}
