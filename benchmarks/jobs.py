"""Times whole commands from a cold cache, in this checkout and at an earlier commit, in turn.

    python -m benchmarks.jobs --against=COMMIT [--only=default,sweep,apply] [--json=FILE]

It needs an idle machine, and an environment that has the dependencies of both.
"""

import argparse
import json
import os
import shlex
import statistics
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
_JOBS = {
    "default": ["--config=configs/alg1.py"],
    # Three of its six depths, for a sixth of their steps: the whole sweep takes most of an hour.
    "sweep": [
        "--config=configs/depth_sweep.py",
        "--config.depths=(2,4,6)",
        "--config.train.steps=500",
        "--config.descriptor=pca",
    ],
}
_APPLIED = 7


def run(flags: Sequence[str], folder: Path, code: Path = _CHECKOUT) -> dict[str, Any]:
    """Trains in an empty `folder`. Returns the time, and the scores of the result and baselines."""
    seconds = _timed(["mcm.main", *flags, f"--workdir={folder / 'run'}"], folder, code)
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
    return {"seconds": seconds, "verdict": summary.get("verdict"), "scores": scored}


def _apply(folder: Path, code: Path) -> dict[str, Any]:
    """The median for three rows, each time in a new process."""
    a, b = np.random.default_rng(0).exponential([3, 2, 1], size=(2, 1000, 3))
    for name, rows in {"a": a, "b": 2 * b + 1, "three": a[:3]}.items():
        np.savetxt(folder / f"{name}.csv", rows, delimiter=",")
    sides = [f"--config.data.{side}={folder / side}.csv" for side in "ab"]
    run([*_JOBS["default"], *sides], folder, code)
    line = ["mcm.apply", f"--mapping={folder / 'run'}", f"--input={folder / 'three.csv'}"]
    outputs = (f"--output={folder / f'out{index}.csv'}" for index in range(_APPLIED))
    return {"seconds": statistics.median(_timed([*line, each], folder, code) for each in outputs)}


def _timed(command: Sequence[str], folder: Path, code: Path) -> float:
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    environment["MCM_CACHE_DIR"] = str(folder / "cache")
    line, began = [sys.executable, "-m", *command], time.perf_counter()
    done = subprocess.run(line, cwd=code, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, console.REJECTED):  # the verdict is one of the figures
        raise SystemExit(f"{shlex.join(line)} failed:\n{done.stdout[-1000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - began


def main() -> None:
    names = (*_JOBS, "apply")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", required=True, help="a commit of this repository")
    parser.add_argument("--only", default=",".join(names), type=lambda text: text.split(","))
    parser.add_argument("--json", type=Path, help="where to write the figures")
    arguments, results = parser.parse_args(), dict[str, Any]()
    if unknown := set(arguments.only) - set(names):
        parser.error(f"--only takes {', '.join(names)}, not {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        earlier = Path(scratch, "code")
        subprocess.run(["git", "clone", "-q", "--no-checkout", _CHECKOUT, earlier], check=True)
        subprocess.run(["git", "-C", earlier, "checkout", "-q", arguments.against], check=True)
        for name in arguments.only:
            results[name] = own = {}
            for when, code in {"before": earlier, "now": _CHECKOUT}.items():
                (folder := Path(scratch, name, when)).mkdir(parents=True)
                own[when] = (
                    _apply(folder, code) if name == "apply" else run(_JOBS[name], folder, code)
                )
                print(name, when, own[when], flush=True)
            own["ratio"] = own["before"]["seconds"] / own["now"]["seconds"]
            print(f"{name}: {own['ratio']:.2f}x", flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
