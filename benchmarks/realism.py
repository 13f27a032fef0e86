"""Scores how real a run's outputs look, on features that played no part in training them.

    pip install '.[benchmark]'
    python -m benchmarks.realism --root=edges2shoes/ RUN_OR_STAGE ... [--reverse] [--size=64]

The root has pix2pix's layout, and --reverse is for runs that had --config.data.reverse. The scores
are over its first 200 test pairs, all shrunk or enlarged to --size:

    KID      The kernel distance from the outputs to 200 training images of B, on the features of
             DINOv2-small, over that of the inputs themselves.
    IoU      The overlap of each output's silhouette with its true image's, for objects on white.
    colours  The spread of the outputs' mean hues, over that of the true images'.
    L1       The mean absolute error against the true images.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional
from transformers import AutoModel

import mcm
from mcm.evaluation.descriptors import kernel_distance
from mcm.networks.images import shrink

_COUNT, _PER_CALL = 200, 50
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_PATCH, _PIXELS_A_PATCH = 14, 64 / 6  # an image of 64 pixels is read as 6 x 6 patches
_OBJECT = 0.85  # a pixel with a darker channel is no background


def _halves(folder: Path) -> list[np.ndarray]:
    """The left and the right halves of the first files, in the order of their numbers."""
    paths = sorted(folder.iterdir(), key=lambda path: (len(path.name), path.name))[:_COUNT]
    images = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    return np.split(np.stack(images), 2, axis=2)


def _resized(images: np.ndarray, size: int) -> np.ndarray:
    floats = np.float32(images / 255 if images.dtype == np.uint8 else images)
    planes = torch.from_numpy(floats).permute(0, 3, 1, 2).expand(-1, 3, -1, -1)
    planes = functional.interpolate(planes, size, mode="bicubic", antialias=True)
    return planes.clamp(0, 1).permute(0, 2, 3, 1).numpy()


class Judge:
    """`inputs` are the test images of A as they are stored, and `truths` their matches."""

    def __init__(self, root: Path, *, reverse: bool, size: int) -> None:
        self._model, self._size = AutoModel.from_pretrained("facebook/dinov2-small").eval(), size
        order = slice(None, None, -1 if reverse else 1)
        tests = root / "test" if (root / "test").is_dir() else root / "val"
        self.inputs, truths = _halves(tests)[order]
        self.truths = _resized(truths, size)
        self._real = self._features(_resized(_halves(root / "train")[order][1], size))
        self._unit = kernel_distance(self._features(_resized(self.inputs, size)), self._real)

    def __call__(self, outputs: np.ndarray) -> dict[str, float]:
        both = _resized(outputs, self._size), self.truths
        ours, true = (shrink(images, self._size // 2).min(3) < _OBJECT for images in both)
        spreads = [np.diff(images.mean((1, 2))).std() for images in both]
        return {
            "KID": kernel_distance(self._features(both[0]), self._real) / self._unit,
            "IoU": ((ours & true).sum((1, 2)) / (ours | true).sum((1, 2))).mean(),
            "colours": spreads[0] / spreads[1],
            "L1": np.abs(both[0] - both[1]).mean(),
        }

    @torch.no_grad()
    def _features(self, images: np.ndarray) -> np.ndarray:
        side = _PATCH * round(self._size / _PIXELS_A_PATCH)
        planes = torch.from_numpy((images - _MEAN) / _DEVIATION).permute(0, 3, 1, 2)
        calls = functional.interpolate(planes, side, mode="bicubic").split(_PER_CALL)
        rows = [self._model(pixel_values=some).pooler_output for some in calls]
        return torch.cat(rows).double().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mappings", nargs="+", help="runs, or folders of their stages")
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--reverse", action="store_true")
    parser.add_argument("--size", type=int, default=64)
    arguments = parser.parse_args()
    judge = Judge(arguments.root, reverse=arguments.reverse, size=arguments.size)

    def show(name: str, outputs: np.ndarray) -> None:
        scores = "  ".join(f"{key} {value:.3f}" for key, value in judge(outputs).items())
        print(f"{scores}  {name}", flush=True)

    show("doing nothing", judge.inputs)
    show("the true images", judge.truths)
    show("other true images", np.roll(judge.truths, 1, axis=0))
    for path in arguments.mappings:
        show(path, mcm.load(path, allow_rejected=True)(judge.inputs, full_size=False))


if __name__ == "__main__":
    main()
