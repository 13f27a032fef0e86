"""Point clouds of unequal size: `mcm.fit` with no settings, beside two one-liners.

python -m benchmarks.clouds [--tasks spirals chairs] [--seeds=3]

The error is the squared error on true pairs over that of a shuffled pairing. Each seed draws its
own clouds and its own map.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats
from tabulate import tabulate

import mcm

Clouds = list[np.ndarray]
Generator = np.random.Generator


def spiral(generator: Generator, size: int) -> np.ndarray:
    angle = generator.uniform(0, generator.uniform(4, 9), size)
    points = angle[:, None] / 6 * np.column_stack([np.cos(angle), np.sin(angle)])
    return points * generator.uniform(0.7, 1.3) + generator.normal(0, 0.03, (size, 2))


def blobs(generator: Generator, size: int) -> np.ndarray:
    centres = np.array([[0, 0, 0], [2, 0, 0], [0, 1.5, 0], [0.5, 0.5, 1.2]])
    centres = centres + generator.normal(0, 0.25, centres.shape)
    chosen = generator.choice(4, size, p=generator.dirichlet([16, 12, 8, 4]))
    return centres[chosen] + generator.normal(0, 0.2, (size, 3))


def chair(generator: Generator, size: int) -> np.ndarray:
    """A seat, a back, four legs, and one armrest that leaves it no mirror image."""
    boxes = [[(0, 0, 1), (1, 1, 1.05)], [(0, 0, 1), (1, 0.05, 2)], [(0, 0, 1.35), (0.1, 1, 1.4)]]
    boxes += [[(x, y, 0), (x + 0.05, y + 0.05, 1)] for x in (0, 0.95) for y in (0, 0.95)]
    chosen = generator.choice(7, size, p=[0.3, 0.3, 0.16, 0.06, 0.06, 0.06, 0.06])
    low, high = np.array(boxes)[chosen].swapaxes(0, 1)
    return generator.uniform(low, high) * generator.uniform(0.75, 1.25, 3)


def stroke(generator: Generator, size: int) -> np.ndarray:
    """An arc at a place drawn from a Gaussian, which hides its shape among the pooled points."""
    along = generator.beta(1.2, 3, size) * generator.uniform(1.5, 2.5)
    points = np.column_stack([along, 0.6 * along**2]) + generator.normal(0, 0.03, (size, 2))
    return points - points.mean(0) + generator.normal(0, 1, 2)


def box(generator: Generator, size: int) -> np.ndarray:
    """Every reflection and exchange of the axes keeps their distribution."""
    return generator.uniform(-1, 1, (size, 3)) * generator.uniform(0.5, 1.5, 3)


def ring(generator: Generator, size: int) -> np.ndarray:
    """An ellipse at any angle, so that every turn keeps their distribution."""
    along, turn = generator.uniform(0, 2 * np.pi, size), stats.ortho_group.rvs(2, 1, generator)
    points = np.column_stack([np.cos(along), np.sin(along)]) * generator.uniform(0.5, 1.5, 2)
    return points @ turn + generator.normal(0, 0.03, (size, 2))


class Task(NamedTuple):
    shape: Callable[[Generator, int], np.ndarray]
    sizes_a: tuple[int, int]
    sizes_b: tuple[int, int]
    a_side: int = 500  # clouds
    shear: float = 2.0  # the most by which the map stretches one direction over another
    bend: float = 0.0
    anchors: int = 0


TASKS = {
    "spirals": Task(spiral, (20, 80), (20, 80)),
    "spirals, sparse to dense": Task(spiral, (15, 40), (500, 2000)),
    "blobs": Task(blobs, (30, 300), (30, 300), shear=4),
    "chairs": Task(chair, (200, 4000), (200, 4000), a_side=200),
    "strokes": Task(stroke, (20, 100), (20, 100), a_side=1000, shear=1),
    "spirals, bent": Task(spiral, (30, 150), (30, 150), bend=0.5),
    "rings": Task(ring, (30, 150), (30, 150)),
    "boxes": Task(box, (30, 200), (30, 200)),
    "boxes, 1 anchor": Task(box, (30, 200), (30, 200), anchors=1),
}


def draw(task: Task, seed: int) -> dict[str, tuple[Clouds, Clouds]]:
    """The unpaired "sides", the true "pairs", and "anchors" whose targets are a little noisy."""
    generator = np.random.default_rng(seed)
    columns = task.shape(generator, 1).shape[1]
    left, right = stats.ortho_group.rvs(columns, 2, random_state=generator)
    matrix = left * np.geomspace(1, task.shear, columns) @ right * generator.uniform(0.5, 3)
    offset = generator.normal(0, 3, columns)

    def clouds(count: int, sizes: tuple[int, int]) -> Clouds:
        drawn = (
            np.exp(generator.uniform(np.log(sizes[0]), np.log(sizes[1]), count)).round().astype(int)
        )
        return [task.shape(generator, size) for size in drawn]

    def mapped(inputs: Clouds) -> Clouds:
        return [
            (x + task.bend * np.roll(x, 1, 1) ** 2 * np.eye(columns)[0]) @ matrix + offset
            for x in inputs
        ]

    a, b = clouds(task.a_side, task.sizes_a), mapped(clouds(task.a_side, task.sizes_b))
    test, known = clouds(200, task.sizes_a), clouds(task.anchors, task.sizes_a)
    noisy = [y + generator.normal(0, 0.05 * y.std(0), y.shape) for y in mapped(known)]
    return {"sides": (a, b), "pairs": (test, mapped(test)), "anchors": (known, noisy)}


def error(outputs: Clouds, targets: Clouds) -> float:
    x, y = np.concatenate(outputs), np.concatenate(targets)
    return float(np.square(x - y).mean() / (2 * y.var(0).mean()))


def moment_matching(a: Clouds, b: Clouds) -> Callable[[np.ndarray], np.ndarray]:
    """Whitens the pooled points of A, and gives them the mean and covariance of B's."""
    x, y = np.concatenate(a), np.concatenate(b)
    matrix = np.linalg.inv(linalg.sqrtm(np.cov(x.T))) @ linalg.sqrtm(np.cov(y.T))
    return lambda cloud: (cloud - x.mean(0)) @ matrix + y.mean(0)


def measure(task: Task, seed: int) -> dict[str, float]:
    data = draw(task, seed)
    (inputs, targets), anchors = data["pairs"], data["anchors"] if task.anchors else None
    scores = {
        "nothing": error(inputs, targets),
        "moments": error(list(map(moment_matching(*data["sides"]), inputs)), targets),
    }
    if anchors:
        ridge = mcm.align.ridge(*map(np.concatenate, anchors))
        scores["ridge"] = error([ridge(cloud) for cloud in inputs], targets)
    with tempfile.TemporaryDirectory() as workdir, contextlib.redirect_stderr(io.StringIO()):
        start, outputs = time.perf_counter(), None
        with contextlib.suppress(mcm.NoDepthPassedError):
            mapping = mcm.fit(
                *data["sides"], anchors=anchors, workdir=workdir, seed=seed, allow_rejected=True
            )
            outputs = mapping(inputs)
        seconds = time.perf_counter() - start
        verdict = json.loads(Path(workdir, "summary.json").read_text())["verdict"]
    found = error(outputs, targets) if outputs else np.inf
    return scores | {"mcm": found, "seconds": seconds, "trusted": verdict == "trust"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    flags, lines = parser.parse_args(), []
    for name in flags.tasks:
        runs = [measure(TASKS[name], seed) for seed in range(flags.seeds)]
        worst = {key: max(run[key] for run in runs) for key in runs[0]}
        lines.append(
            [
                name,
                *(
                    f"{worst[key]:.2g}" if key in worst else ""
                    for key in ("nothing", "moments", "ridge")
                ),
                ", ".join(f"{run['mcm']:.2g}" for run in runs),
                f"{sum(run['trusted'] for run in runs)} of {len(runs)}",
                f"{worst['seconds']:.0f}",
            ]
        )
        print(*lines[-1], sep=" | ", flush=True)
    headers = ["Task", "Doing nothing", "Moment matching", "Ridge on anchors", "mcm, each seed"]
    print("\nBaselines and times are the worst of the seeds.")
    print(tabulate(lines, [*headers, "Trusted", "Seconds"], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
