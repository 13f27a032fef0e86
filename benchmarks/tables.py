"""Runs Algorithm 1 on tables whose true map is known, and prints what it found.

    python -m benchmarks.tables digits curved symmetric --draws=3

A and B always come from different rows, and the true pairs from yet others.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from sklearn import datasets

import mcm
from mcm.evaluation.scorer import score_pairs

_PAIRS = 300

Problem = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]  # rows, and the true map


def digits(generator: np.random.Generator) -> Problem:
    """The 16 leading components of scikit-learn's digits, rotated, scaled and shifted."""
    pixels = datasets.load_digits().data
    centred = pixels - pixels.mean(0)
    rows = centred @ np.linalg.svd(centred, full_matrices=False)[2][:16].T
    rotation = stats.ortho_group.rvs(16, random_state=generator)
    shift = generator.normal(0, 50, 16)
    return generator.permutation(rows), lambda x: 3.7 * x @ rotation + shift


def curved(generator: np.random.Generator) -> Problem:
    """Three skewed columns, to which the map adds seven curved functions of them, all rotated."""
    rows = generator.beta(2, 5, size=(6000, 3))
    directions, phases = generator.normal(size=(3, 7)), generator.uniform(0, 2 * np.pi, 7)
    rotation = stats.ortho_group.rvs(10, random_state=generator)

    def features(x: np.ndarray) -> np.ndarray:
        standard = (x - rows.mean(0)) / rows.std(0)
        return np.hstack([standard, np.cos(standard @ directions + phases)])

    # Decorrelating the features leaves none of the curved ones for an affine map to predict.
    root = np.linalg.cholesky(np.cov(features(rows).T))
    mixing = np.linalg.inv(root).T * [1.5, 1.3, 1.1, *[0.9] * 7] @ rotation
    return rows * [1.5, 1.3, 1.1], lambda x: features(x / [1.5, 1.3, 1.1]) @ mixing


def response(generator: np.random.Generator) -> Problem:
    """Four correlated, heavy-tailed columns; the map takes logarithms and mixes them a little."""
    logs = generator.normal(size=(6000, 4)) @ (np.eye(4) + 0.3 * generator.normal(size=(4, 4)))
    crosstalk = np.eye(4) + 0.1 * generator.normal(size=(4, 4))
    return np.exp(1.5 * logs / logs.std(0)), lambda x: np.log(x) @ crosstalk


def folded(generator: np.random.Generator) -> Problem:
    """Four skewed columns; the map bends two by the other two, which moves B's leading axes."""
    rows = generator.gamma(2, size=(6000, 4)) * [1.5, 1, 0.4, 0.25]
    crease = 1.2 * rows[:, :2].mean(0)
    rotation = stats.ortho_group.rvs(4, random_state=generator)
    return rows, lambda x: np.hstack([x[:, :2], x[:, 2:] + 2 * abs(x[:, :2] - crease)]) @ rotation


def symmetric(generator: np.random.Generator) -> Problem:
    """Rows whose law is unchanged by flipping the first column, rotated: two maps fit exactly."""
    rows = np.stack([generator.uniform(-3, 3, 3000), generator.exponential(size=3000)], axis=1)
    rotation = stats.ortho_group.rvs(2, random_state=generator)
    return rows, lambda x: x @ rotation


PROBLEMS = {problem.__name__: problem for problem in (digits, curved, response, folded, symmetric)}


def measure(name: str, draw: int, **settings: Any) -> dict[str, Any]:
    rows, true_map = PROBLEMS[name](np.random.default_rng(draw))
    inputs, (a, b) = rows[:_PAIRS], np.array_split(rows[_PAIRS:], 2)
    targets = true_map(inputs)
    with_ones = np.column_stack([inputs, np.ones(_PAIRS)])
    best_affine = with_ones @ np.linalg.lstsq(with_ones, targets)[0]
    with tempfile.TemporaryDirectory() as workdir:
        began = time.perf_counter()
        try:
            mcm.fit(a, true_map(b), pairs=(inputs, targets), workdir=workdir, **settings)
        except mcm.NoDepthPassedError as error:
            print(error)
        seconds = time.perf_counter() - began
        summary = json.loads(Path(workdir, "summary.json").read_text())
    return {
        "k1": summary["k1"],
        "seconds": round(seconds),
        "best affine error": round(score_pairs(best_affine, targets)["relative_error"], 4),
        "errors": {
            f"{row['role']} {row['depth']}": round(row["metrics"]["relative_error"], 4)
            for row in summary["rows"]
            if row["mapping"]
        },
        "disagreement": summary["disagreement"],
        "warnings": [warning.partition(":")[0] for warning in summary["warnings"]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="+", choices=PROBLEMS)
    parser.add_argument("--draws", type=int, default=3, help="how many random problems of each")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    arguments = parser.parse_args()
    for name in arguments.problems:
        for draw in range(arguments.first, arguments.first + arguments.draws):
            print(name, draw, json.dumps(measure(name, draw)), flush=True)


if __name__ == "__main__":
    main()
