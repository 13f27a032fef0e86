"""Cuts mcm's built-in shoes and bags from the Fashion-MNIST IDX files.

    apt-get install dataset-fashion-mnist
    python -m scripts.cut_fashion_mnist --source=/usr/share/datasets/fashion-mnist

Each output is raw 28x28 uint8 images, xz-compressed, in the order of `fashion.PARTS`.
Test items come from the official test set and all others from the official training set.
"""

import argparse
import gzip
import lzma
from pathlib import Path

import numpy as np

from mcm.data.builtin import fashion

_LABELS = {"shoes": (5, 7, 9), "bags": (8,)}  # sandal, sneaker, ankle boot; bag


def _images(source: Path, split: str, labels: tuple[int, ...], count: int) -> np.ndarray:
    def read(name: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress((source / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    images = read("images-idx3", 16).reshape(-1, 28, 28)
    return images[np.isin(read("labels-idx1", 8), labels)][:count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, required=True, help="folder of the IDX files")
    parser.add_argument("--output", type=Path, default=fashion.FOLDER)
    arguments = parser.parse_args()
    for name, labels in _LABELS.items():
        parts = fashion.PARTS[name]
        train = _images(arguments.source, "train", labels, sum(parts.values()) - parts["test"])
        test = _images(arguments.source, "t10k", labels, parts["test"])
        path = arguments.output / f"{name}.xz"
        path.write_bytes(lzma.compress(train.tobytes() + test.tobytes()))
        print(f"{path}: {len(train) + len(test):,} images, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
