"""Times whole commands from a cold cache, in this checkout and at an earlier commit, in turn.

    python -m benchmarks.jobs --against=COMMIT [JOB ...] [--data=FOLDER] [--seed=0] [--json=FILE]

A job is "default", or one of the suite's tasks without anchors, whose files are in FOLDER. Each
commit trains and applies its own mapping, and this checkout's suite scores the outputs. The
environment must have the dependencies of both.
"""

import argparse
import json
import os
import pickle
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcm import console

_CHECKOUT = Path(__file__).parent.parent
_CONFIG = "--config=configs/alg1.py"
_JOBS = ["default", "phone2dslr", "lines_jurkat_half", "usps_mnist"]
_APPLY = """
import pathlib, pickle, sys, mcm
run, items = sys.argv[1], pathlib.Path(sys.argv[2])
inputs = pickle.loads(items.read_bytes())
options = {"full_size": True} if inputs[0].ndim == 3 else {}
items.write_bytes(pickle.dumps(mcm.load(run)(inputs, **options)))
"""


def run(flags: Sequence[str], folder: Path, code: Path = _CHECKOUT) -> dict[str, Any]:
    """Trains in an empty `folder`. Returns the times, and the result's and baselines' scores."""
    times = _timed(["-m", "mcm.main", *flags, f"--workdir={folder / 'run'}"], folder, code)
    summary = json.loads((folder / "run/summary.json").read_text())
    rows = {
        "mcm" if row["mapping"] else row["role"]: row
        for row in summary["rows"]
        if row["mapping"] in (None, summary["mapping"])
    }
    scores = {
        role: {
            name: row["metrics"][name] for name in ("top1", "l1", "psnr") if name in row["metrics"]
        }
        for role, row in rows.items()
    }
    scored = {role: own for role, own in scores.items() if own}
    return times | {"verdict": summary.get("verdict"), "scores": scored}


def _run_task(name: str, folder: Path, code: Path, *, data: Path, seed: int) -> dict[str, Any]:
    # Only here, as the other users of this module lack the suite's dependencies.
    from benchmarks.suite import running, tasks

    task = tasks.TASKS[name]
    sample = task.draw(np.random.default_rng(seed), data)
    a, b, _ = running.given(sample, folder)
    flags = [_CONFIG]
    for side, items in {"a": a, "b": b}.items():
        path = str(items if sample.is_images else folder / f"{side}.npy")
        if not sample.is_images:
            np.save(path, items)
        flags.append(f"--config.data.{side}={path}")
    found = run(flags, folder, code)

    exchanged = folder / "items.pickle"
    exchanged.write_bytes(pickle.dumps(sample.inputs))
    _timed(["-c", _APPLY, str(folder / "run"), str(exchanged)], folder, code)
    values = running.scored_mapping(task, pickle.loads(exchanged.read_bytes()), sample)
    totals = {score.name: score.total(own) for score, own in zip(task.scores, values, strict=True)}
    return found | {"scores": totals}


def _timed(arguments: Sequence[str], folder: Path, code: Path) -> dict[str, float]:
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    environment |= {"MCM_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": str(code)}
    line, began, used = [sys.executable, *arguments], time.perf_counter(), _cpu_of_children()
    done = subprocess.run(line, cwd=code, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, console.REJECTED):  # the verdict is one of the figures
        raise SystemExit(f"{shlex.join(line)} failed:\n{done.stdout[-1000:]}{done.stderr[-2000:]}")
    return {"seconds": time.perf_counter() - began, "cpu_seconds": _cpu_of_children() - used}


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=_JOBS)
    parser.add_argument("--against", required=True, help="a commit of this repository")
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--seed", type=int, default=0, help="draws a task's items")
    parser.add_argument("--json", type=Path, help="where to write the figures")
    flags, results = parser.parse_args(), dict[str, Any]()
    with tempfile.TemporaryDirectory() as scratch:
        earlier = Path(scratch, "code")
        subprocess.run(["git", "clone", "-q", "--no-checkout", _CHECKOUT, earlier], check=True)
        subprocess.run(["git", "-C", earlier, "checkout", "-q", flags.against], check=True)
        for name in flags.jobs:
            results[name] = own = {}
            for when, code in {"before": earlier, "now": _CHECKOUT}.items():
                folder = Path(scratch, name, when)
                folder.mkdir(parents=True)
                if name == "default":
                    own[when] = run([_CONFIG], folder, code)
                else:
                    own[when] = _run_task(name, folder, code, data=flags.data, seed=flags.seed)
                print(name, when, own[when], flush=True)
            own["ratio"] = own["before"]["cpu_seconds"] / own["now"]["cpu_seconds"]
            print(f"{name}: {own['ratio']:.2f}x less CPU time", flush=True)
            if flags.json:
                flags.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
