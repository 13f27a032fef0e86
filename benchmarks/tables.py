"""Runs `mcm.fit` with no settings on tables whose true pairs are known, beside one-line methods.

    python -m benchmarks.tables digits curved snare_l2 e5_5000 [--seeds=3] [--data=FOLDER]

FOLDER holds clones of the public tasks' repositories, and the folder "embeddings" that
`benchmarks.embed` writes. Each seed draws its own rows and its own map.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import mcm
from benchmarks.table_tasks import TASKS
from mcm.evaluation import scorer


def scores(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """An error is the squared error over a shuffled pairing's."""
    errors, shuffled = np.square(outputs - targets).mean(0), 2 * targets.var(0)
    found = {
        "error": errors.sum() / shuffled.sum(),
        "worst column": (errors[shuffled > 0] / shuffled[shuffled > 0]).max(),
        **scorer.foscttm(outputs, targets),
        "top-1": scorer.cosine_scores(outputs, targets)["cosine_top1"],
    }
    return {name: round(float(value), 4) for name, value in found.items()}


def measure(name: str, seed: int, data: Path = Path(), **settings: Any) -> dict[str, Any]:
    generator = np.random.default_rng(seed)
    a, b, inputs, targets, count = TASKS[name](generator, data)
    known, scored = np.split(generator.permutation(len(inputs)), [count])
    anchors = (inputs[known], targets[known]) if count else None
    inputs, targets = inputs[scored], targets[scored]
    with tempfile.TemporaryDirectory() as workdir, contextlib.redirect_stderr(io.StringIO()):
        began = time.perf_counter()
        mapping = mcm.fit(
            a, b, anchors=anchors, workdir=workdir, seed=seed, allow_rejected=True, **settings
        )
        seconds = time.perf_counter() - began
        summary = json.loads(Path(workdir, "summary.json").read_text())
    outputs = {
        "mcm": mapping(inputs),
        "affine on true pairs": mcm.align.ridge(inputs, targets)(inputs),
    }
    if a.shape[1] == b.shape[1]:
        outputs["nothing"] = inputs
        outputs["rescaling"] = (inputs - a.mean(0)) / a.std(0).clip(1e-12) * b.std(0) + b.mean(0)
    if anchors:
        outputs["ridge on anchors"] = mcm.align.ridge(*anchors, penalty=0.1)(inputs)
    return {
        "rung": summary["rung"],
        "k1": summary["k1"],
        "seconds": round(seconds),
        "verdict": summary["verdict"],
        "warnings": [warning.partition(":")[0] for warning in summary["warnings"]],
        **{method: scores(each, targets) for method, each in outputs.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--seeds", type=int, default=3, help="how many runs of each task")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--data", type=Path, default=Path())
    flags = parser.parse_args()
    for name in flags.tasks:
        for seed in range(flags.first, flags.first + flags.seeds):
            print(
                json.dumps({"task": name, "seed": seed} | measure(name, seed, flags.data)),
                flush=True,
            )


if __name__ == "__main__":
    main()
