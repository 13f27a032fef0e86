"""Checks and times mcm on this machine's accelerator, with no download.

    python -m benchmarks.accelerator --json=FILE [--only=PART,...] [--minutes=10] [--rehearse]

Each part runs in a process of its own, and FILE is written after each. A part that fails, or that
the time limit cuts short, is recorded as such, and makes the exit status 1. The races need PyTorch
and a C++ compiler. The parts are:

    agreement                Outputs, losses and a search, against the CPU's. The device multiplies
                             at its default precision, and a rehearsal emulates a TPU's.
    default, photos          The time, verdict and scores of edges2shoes and of faded2photos.
    local, projected, table  The time of one such step, and of compiling it.
    small, published         The races of benchmarks.run, with PyTorch's steps as CUDA graphs. They
                             need an NVIDIA GPU, and each has a twin that ends in -bfloat16.
    apply                    The same for applying the published network.

It fails if JAX finds no accelerator, unless it is asked to --rehearse. A rehearsal runs every part
on tiny work, and its times mean nothing. --quick is a shorter one, of three parts.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import jobs

_RACES = {  # each one's workload, and the ratio to PyTorch that is aimed at on a GPU
    "small": ("small, two-way", 5.0),
    "published": ("published", 1.5),
    "small-bfloat16": ("small, two-way", 5.0),
    "published-bfloat16": ("published", 1.5),
    "apply": ("published", None),
}
_JOBS = {"default": "edges2shoes", "photos": "faded2photos"}
_STEPS = {"local": 300, "projected": 50, "table": 200}  # how many are timed at once
_PARTS = ("agreement", *_JOBS, *_STEPS, *_RACES)
_QUICK_PARTS = ("agreement", "default", "small")
_TINY_NETWORKS = {"network.width": 4, "network.critic_width": 4, "train.batch_size": 4}
_TINY_JOB = _TINY_NETWORKS | {"k1": 2, "num_seeds": 1, "train.steps": 3, "data.image_size": 16}
_TIDYING_SECONDS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, required=True, help="where to write the results")
    parser.add_argument("--rehearse", action="store_true", help="run tiny work, on any device")
    parser.add_argument("--quick", action="store_true", help="rehearse only a few parts")
    parser.add_argument("--only", type=lambda text: text.split(","), help=", ".join(_PARTS))
    parser.add_argument("--minutes", type=float, help="for all parts: 10, or 30 to rehearse")
    parser.add_argument("--part", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.only or ()) - set(_PARTS):
        parser.error(f"--only takes {', '.join(_PARTS)}, not {', '.join(unknown)}")
    mode = "quick" if arguments.quick else "rehearse" if arguments.rehearse else "measure"
    if arguments.part:
        arguments.json.write_text(json.dumps(_measure(arguments.part, mode)))
        return
    minutes = arguments.minutes or (30 if mode == "rehearse" else 10)
    deadline = time.monotonic() + 60 * minutes - _TIDYING_SECONDS
    results: dict[str, Any] = {"rehearsal": mode != "measure"}
    parts = ["hardware", *(arguments.only or (_QUICK_PARTS if arguments.quick else _PARTS))]
    _write(arguments.json, results)
    for part in parts:
        results[part] = _in_own_process(part, mode, deadline - time.monotonic())
        _write(arguments.json, results)
        if part == "hardware" and "failed" in results[part]:
            sys.exit(results[part]["failed"])
        brief = {key: value for key, value in results[part].items() if key != "timings"}
        print(f"{part}: {brief}", flush=True)
    if failed := [part for part in parts if "failed" in results[part]]:
        sys.exit(f"Failed: {', '.join(failed)}. {arguments.json} says why.")


def _write(path: Path, results: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=2) + "\n")


def _in_own_process(part: str, mode: str, seconds: float) -> dict[str, Any]:
    if seconds <= 0:
        return {"failed": "No time was left. Run it with --only, or raise --minutes."}
    with tempfile.TemporaryDirectory() as folder:
        result, log, began = Path(folder, "result"), Path(folder, "log"), time.monotonic()
        line = [
            sys.executable,
            "-m",
            "benchmarks.accelerator",
            f"--part={part}",
            f"--json={result}",
            *([] if mode == "measure" else [f"--{mode}"]),
        ]
        caches = dict.fromkeys(("MCM_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"), folder)
        # The contestants of a race share the GPU.
        environment = os.environ | caches | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        with log.open("wb") as errors:
            process = subprocess.Popen(line, env=environment, stderr=errors, process_group=0)
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return {"failed": "The time ran out. Run it with --only, or raise --minutes."}
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status:
            return {"failed": log.read_text(errors="replace")[-3000:]}
        return json.loads(result.read_text()) | {"part_seconds": round(time.monotonic() - began)}


def _measure(part: str, mode: str) -> dict[str, Any]:
    is_tiny = mode != "measure"
    if part in _JOBS:
        flags = [f"--config.{key}={value}" for key, value in _TINY_JOB.items()]
        flags = (flags if part == "default" else ["--config.train.steps=3"]) if is_tiny else []
        with tempfile.TemporaryDirectory() as folder:
            return jobs.run([f"--config=configs/alg1.py:{_JOBS[part]}", *flags], Path(folder))
    # Only here, as each contestant's process imports this module and must not load its rival.
    if part == "hardware":
        return _hardware(needs_accelerator=not is_tiny)
    if part in _STEPS:
        from benchmarks import steps

        if is_tiny:
            return steps.timing(part, steps=2, changes={"train.batch_size": 4})
        return steps.timing(part, steps=_STEPS[part], changes={})
    if part == "agreement":
        from benchmarks import against_cpu

        errors = against_cpu.errors(quick=mode == "quick")
        over = [name for name, each in errors.items() if not each["error"] <= each["tolerance"]]
        return errors | ({"failed": f"These differ from the CPU's: {over}"} if over else {})
    return _race(part, mode)


def _hardware(*, needs_accelerator: bool) -> dict[str, Any]:
    import jax

    devices = [device.device_kind for device in jax.devices()]
    found = {"devices": devices, "cores": os.cpu_count(), "jax": jax.__version__}
    if needs_accelerator and jax.default_backend() == "cpu":
        found["failed"] = (
            "JAX found no accelerator. Install mcm with its extra cuda13, cuda12 or tpu and leave "
            "JAX_PLATFORMS unset, or pass --rehearse to try the benchmark on the CPU."
        )
    return found


def _race(part: str, mode: str) -> dict[str, Any]:
    from benchmarks import races, workloads

    name, aim = _RACES[part]
    workload, hardware = workloads.WORKLOADS[name], races.hardware()
    changes = {"train.precision": "bfloat16"} if part.endswith("bfloat16") else {}
    workload = workload._replace(settings=workload.settings | changes)
    if mode != "measure":
        workload = workload._replace(settings=workload.settings | _TINY_NETWORKS, block=2)
    race = races.applying if part == "apply" else races.training
    case = race(workload, races.modes(compiled=mode != "quick"), 5 if mode == "measure" else 1)
    ratio = races.ratio(part, case, races.matrix_rate())
    return {"ratio": ratio, "aim": aim, "hardware": hardware, **case}


if __name__ == "__main__":
    main()
