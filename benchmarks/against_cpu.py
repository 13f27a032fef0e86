"""Compares training, applying and searching on the default device with the same on the CPU.

Nothing here raises the precision of products, so a GPU computes as it does for users.
"""

import json
import os
import subprocess
import sys

import numpy as np

import mcm
from benchmarks import workloads
from mcm import align
from mcm.kinds import loading

_STEPS = 3
# Each task's depth and tolerance. Image networks multiply in TF32, and the others in float32.
_TASKS = {"edges2shoes": (4, 2e-2), "squares": (1, 2e-3), "spirals": (1, 2e-3)}
_SEARCH_TOLERANCE = 5e-2  # rounding can change a row's nearest neighbour


def errors(*, quick: bool) -> dict[str, dict[str, float]]:
    """Each figure's relative error, beside its tolerance."""
    line = [sys.executable, "-m", __name__, *["--quick"] * quick]
    on_cpu = os.environ | {"JAX_PLATFORMS": "cpu"}
    with subprocess.Popen(line, env=on_cpu, stdout=subprocess.PIPE) as cpu:
        ours, theirs = _figures(quick), json.loads(cpu.communicate()[0])
    tolerances = {name: tolerance for name, (_, tolerance) in _TASKS.items()}
    return {
        name: {
            "error": float(np.linalg.norm(np.subtract(x, theirs[name])) / np.linalg.norm(x)),
            "tolerance": tolerances.get(name.partition(":")[0], _SEARCH_TOLERANCE),
        }
        for name, x in ours.items()
    }


def _figures(quick: bool) -> dict[str, list[float]]:
    mcm.tune_process()
    found = {}
    for name in ["squares"] if quick else _TASKS:
        task, _ = loading.builtin(name)
        prepared = workloads.plain(task, {}, depth=_TASKS[name][0])
        outputs = prepared.mapping().map_encoded(task.a.held_out()[:16])
        found[f"{name}: outputs"] = np.nan_to_num(outputs).ravel().tolist()
        training = prepared.train(range(1, _STEPS + 1))
        found[f"{name}: losses"] = [metrics["mapping/loss"] for _, metrics in training]
    generator = np.random.default_rng(0)
    a, other = generator.exponential(np.arange(1, 9), size=(2, 3000, 8))
    turn = np.eye(8)[::-1]
    rough = align.Affine(turn + 0.05 * generator.normal(size=turn.shape), np.zeros(8))
    found["search"] = align.rotations(a, other @ turn, start=rough)[0].matrix.ravel().tolist()
    return found


if __name__ == "__main__":
    print(json.dumps(_figures("--quick" in sys.argv)))
