"""Runs Algorithm 1 between 32-pixel photos and recoloured ones, and prints each row's scores.

    python -m benchmarks.small_photos sepia2photos --workdir=DIR [--ladder=paper [--identity=0]]

The photos are crops of eight samples that come with scikit-image and scikit-learn. A, B and the
true pairs are different crops of the same eight, so this is easier than two real collections.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from skimage import data
from sklearn import datasets

import mcm

_COUNT, _PAIRS = 900, 300
_SIZE, _SMALLEST_CROP = 32, 110

LOOKS = {
    "photos": lambda x: x,
    "sepia": lambda x: [50, 30, 15] + x.mean(-1, keepdims=True) / 255 * [200, 200, 170],
    "hazy": lambda x: 0.7 * x + [50, 55, 62],
    "cool": lambda x: 255 * (x / 255) ** [1.4, 1, 0.7],
}
_TASKS = ("photos2sepia", "photos2cool", "sepia2photos", "hazy2photos")


def crops(count: int, generator: np.random.Generator) -> np.ndarray:
    photos = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    photos += [data.stereo_motorcycle()[0], data.immunohistochemistry()]
    photos += datasets.load_sample_images().images
    cut = []
    for index in generator.integers(len(photos), size=count):
        height, width, _ = photos[index].shape
        side = generator.integers(_SMALLEST_CROP, min(height, width))
        top, left = generator.integers([height - side, width - side])
        square = Image.fromarray(photos[index][top : top + side, left : left + side])
        crop = np.asarray(square.resize((_SIZE, _SIZE)))
        cut.append(crop[:, :: generator.choice([1, -1])])
    return np.stack(cut)


def measure(task: str, workdir: Path, settings: dict[str, Any]) -> dict[str, Any]:
    images = crops(_PAIRS + 2 * _COUNT, np.random.default_rng(0))
    a, b = (LOOKS[look](images).round().astype(np.uint8) for look in task.split("2"))
    pairs = a[:_PAIRS], b[:_PAIRS]
    mcm.fit(
        a[_PAIRS:-_COUNT],
        b[-_COUNT:],
        pairs=pairs,
        workdir=workdir,
        allow_rejected=True,
        **settings,
    )
    return json.loads((workdir / "summary.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=_TASKS)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--ladder", choices=("full", "paper"), default="full")
    parser.add_argument("--identity", type=float, help="the weight of the paper's ladder's term")
    arguments = parser.parse_args()
    settings = {"ladder": arguments.ladder, "network.critic": "encoder"}  # the published one
    if arguments.identity is not None:
        settings["loss.identity"] = arguments.identity
    for task in arguments.tasks:
        summary = measure(task, arguments.workdir / task, settings)
        reasons = [reason.partition(":")[0] for reason in summary["reasons"]]
        print(task, summary["mapping"], summary["verdict"], reasons)
        for row in summary["rows"]:
            scores = {name: round(value, 3) for name, value in row["metrics"].items()}
            print(" ", row["role"], row["depth"], json.dumps(scores), flush=True)


if __name__ == "__main__":
    main()
