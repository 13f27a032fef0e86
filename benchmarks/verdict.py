"""Checks that disagreement between seeds tracks true error, across depths and seeds.

    python -m benchmarks.verdict --workdir=runs/verdict edges2shoes edges2bags

Each mapping is compared with the next seed's at its depth, on held-out inputs, as a run would.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

from scipy import stats

from mcm import config, validation
from mcm.data import builtin
from mcm.evaluation import verdict
from mcm.experiments import scoring, stages
from mcm.experiments.context import Context
from mcm.runtime import devices

_SEEDS = (0, 1, 2)


class _Point(NamedTuple):
    """One mapping. Its disagreement and true L1 error are in units of B's typical gap."""

    disagreement: float
    error: float
    matches_b: bool


def _measure(name: str, workdir: Path, depths: list[int]) -> list[_Point]:
    task, pairs = builtin.load(name)
    context = Context(validation.resolve(config.defaults(), task), task, workdir / name)
    unit, points = verdict.typical_gap(context.reference), []
    for depth in depths:
        trained = [stages.train_plain(context, depth=depth, seed=seed) for seed in _SEEDS]
        for stage, other in zip(trained, trained[1:] + trained[:1], strict=True):
            outputs = [each.mapping.map_encoded(context.inputs) for each in (stage, other)]
            disagreement = float(verdict.disagreement(outputs, unit=unit).mean())
            metrics = scoring.trained_row(context, "g", stage, pairs)["metrics"]
            warned = {
                "disagree": verdict.disagreement_warning(disagreement),
                "collapse": verdict.collapse_warning(metrics),
                "poor match": verdict.mismatch_warning(metrics, threshold=context.threshold),
            }
            points.append(_Point(disagreement, metrics["l1"] / unit, not warned["poor match"]))
            print(
                f"{name} {stage.directory.name}: disagreement {disagreement:.3f},",
                *(f"{key} {metrics[key]:.4f}," for key in ("l1", "top1", "relative_discrepancy")),
                f"warnings {[key for key, warning in warned.items() if warning]}",
                flush=True,
            )
    return points


def _report(label: str, points: list[_Point]) -> None:
    matching = [point for point in points if point.matches_b]
    for which, chosen in {"every mapping": points, "those that match B": matching}.items():
        ranks = stats.spearmanr([p.disagreement for p in chosen], [p.error for p in chosen])
        print(f"{label}, {which}: rank correlation {ranks.statistic:.3f}, n = {len(chosen)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=builtin.TASKS.keys() - {"bags2shoes"})
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--depths", type=int, nargs="+", default=[2, 4, 6, 8])
    arguments = parser.parse_args()
    devices.reuse_freed_memory()
    points = {name: _measure(name, arguments.workdir, arguments.depths) for name in arguments.tasks}
    for name in points:
        _report(name, points[name])
    _report("all", [point for each in points.values() for point in each])


if __name__ == "__main__":
    main()
