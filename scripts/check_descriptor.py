"""Compares mcm's ResNet features with timm's own. Needs `pip install timm`.

python -m scripts.check_descriptor timm/resnet18.a1_in1k timm/resnet50.a1_in1k
"""

import argparse

import numpy as np
import timm
import torch

from mcm.evaluation import descriptors
from mcm.io import pretrained
from mcm.kinds import loading

_TOLERANCE = 1e-4


def _largest_error(name: str, images: np.ndarray) -> float:
    """As a share of the largest feature."""
    ours = descriptors.from_resnet(pretrained.load(name), size=images.shape[1])(images)
    model = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()
    mean, deviation = (np.float32(model.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        theirs = model(torch.from_numpy((images - mean) / deviation).permute(0, 3, 1, 2)).numpy()
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    task, _ = loading.builtin("scenes2labels", size=64)
    for name in parser.parse_args().names:
        error = _largest_error(name, task.a.sample(20))
        print(f"{name}: largest relative error {error:.1e}")
        if not error < _TOLERANCE:
            raise SystemExit(f"That is over {_TOLERANCE}.")


if __name__ == "__main__":
    main()
