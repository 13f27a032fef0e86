"""Runs the default job for seeds 0 to 2, and prints its scores, time and peak memory.

    python -m benchmarks.alg1 --workdir=runs/benchmark [--task=TASK] [--longer_g] [--config.KEY=...]

Times count only in a new workdir, on an idle machine: finished stages are reused.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import mcm
from mcm.config import keys, resolution
from mcm.experiments import stages
from mcm.experiments.study import Study
from mcm.kinds import loading

_METRICS = ("discrepancy", "classifier", "l1", "top1")


def _run(task: str, seed: int, workdir: Path, flags: list[str]) -> dict[str, float]:
    line = [
        "-m",
        "mcm.main",
        f"--config=alg1:{task}",
        f"--config.seed={seed}",
        "--allow_rejected",
        *flags,
    ]
    began = time.time()
    process = subprocess.Popen([sys.executable, *line, f"--workdir={workdir}"], stdout=sys.stderr)
    first_sheet = None
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if first_sheet is None and any(workdir.glob("stages/*/samples.png")):
            first_sheet = time.time() - began
        time.sleep(0.5)
    if ended[1]:
        raise SystemExit(f"The run in {workdir} failed.")
    summary = json.loads((workdir / "summary.json").read_text())
    figures = {
        "seconds": time.time() - began,
        "seconds to the first sheet": first_sheet or 0,
        "peak GB": ended[2].ru_maxrss * 1024 / 1e9,  # Linux counts in KiB
        "k1": summary["k1"],
        "trusted": int(summary["verdict"] == "trust"),
    }
    if summary["disagreement"] is not None:
        figures["disagreement"] = summary["disagreement"]
    for row in summary["rows"]:
        if row["role"] != "g_repeat":
            figures |= _scores(row["role"], row["metrics"])
    return figures


def _longer_g(workdir: Path, k1: int) -> dict[str, float]:
    """The control for h: g alone, trained for all the steps that g and h together may take."""
    settings = keys.defaults()
    keys.override(settings, keys.flatten(json.loads((workdir / "run.json").read_text())["config"]))
    settings.train.steps += settings.train.h_steps
    settings.train.stop_early = False
    task, pairs = loading.builtin(settings.data.task)
    study = Study(resolution.resolve(settings, task).config, task, workdir / "longer_g")
    g = study.add("g", stages.fit(study, stages.network_at(study, k1), settings.seed))
    study.score(pairs)
    return _scores("longer g", g.metrics)


def _scores(role: str, metrics: dict[str, float]) -> dict[str, float]:
    return {f"{role} {name}": metrics[name] for name in _METRICS if name in metrics}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--task", default="edges2shoes", choices=loading.TASKS)
    parser.add_argument("--longer_g", action="store_true", help=_longer_g.__doc__)
    arguments, flags = parser.parse_known_args()
    mcm.tune_process()
    workdirs = [arguments.workdir / f"{arguments.task}-seed{seed}" for seed in range(3)]
    runs = [_run(arguments.task, seed, workdir, flags) for seed, workdir in enumerate(workdirs)]
    if arguments.longer_g:
        for figures, workdir in zip(runs, workdirs, strict=True):
            figures |= _longer_g(workdir, int(figures["k1"]))
    print(f"{arguments.task:28}  median  seeds 0, 1, 2")
    for name in runs[0]:
        values = [figures[name] for figures in runs if name in figures]
        print(f"{name:28}{statistics.median(values):8.4g} ", *(f"{v:.4g}" for v in values))


if __name__ == "__main__":
    main()
