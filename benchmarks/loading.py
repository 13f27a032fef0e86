"""Time and peak memory of loading 64x64 JPEGs: python -m benchmarks.loading --count=20000"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from mcm.kinds import loading

_BATCHES = 200
_BATCH_SIZE = 64


def _write_images(folder: Path, count: int) -> None:
    """Writes smooth random pictures, half to each side, that compress about as photos do."""
    rng = np.random.default_rng(0)
    for side in "ab":
        (folder / side).mkdir()
    for number in range(count):
        image = Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8))
        image.resize((64, 64)).save(folder / "ab"[number % 2] / f"{number:07}.jpg", quality=90)


def _measure(folder: Path) -> str:
    start = time.perf_counter()
    task, _ = loading.load(a=folder / "a", b=folder / "b", cache_dir=str(folder / "cache"))
    loaded = time.perf_counter()
    rng = np.random.default_rng(0)
    for _ in range(_BATCHES):
        task.a.format.encode(task.a.train[rng.integers(len(task.a.train), size=_BATCH_SIZE)])
    batch_seconds = (time.perf_counter() - loaded) / _BATCHES
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes = peak if sys.platform == "darwin" else peak * 1024
    return (
        f"{loaded - start:.2f} s, {1e3 * batch_seconds:.2f} ms a batch of {_BATCH_SIZE}, "
        f"peak memory {peak_bytes / 1e6:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000, help="images over both sides")
    count = parser.parse_args().count
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_images(folder, count)
        print(f"{count} JPEGs of 64x64, {count * 64 * 64 * 3 / 1e6:.0f} MB decoded")
        for label in ("first load", "cached load"):
            # A fresh process each time, so that the peak is this load's alone.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(f"{label}: {process.submit(_measure, folder).result()}")


if __name__ == "__main__":
    main()
