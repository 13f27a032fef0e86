"""Sets up each race against PyTorch, and reads its result."""

import functools
import timeit
from typing import Any

import numpy as np
from torch.utils import flop_counter

from benchmarks import agreement, contestants, pytorch_version, racing, workloads
from mcm.networks import families
from mcm.runtime import mapping
from mcm.runtime.method import FORWARD


def training(name: str, modes: dict[str, bool], rounds: int) -> dict[str, Any]:
    workload = workloads.WORKLOADS[name]
    errors, prepared = agreement.check(workload), workloads.prepare(workload)
    sides = {"a": prepared.task.a.validation, "b": prepared.task.b.validation}
    rival = functools.partial(
        contestants.pytorch_training,
        prepared.weights(),
        prepared.settings,
        sides,
        steps=workload.block,
    )
    entrants = {mode: functools.partial(rival, compiled=flag) for mode, flag in modes.items()}
    ours = {"mcm": functools.partial(contestants.mcm_training, name)}
    with flop_counter.FlopCounterMode(display=False) as counter:
        rival(compiled=False)()
    updates = prepared.method.shares
    timings = racing.race({**ours, **entrants}, rounds=rounds, units=workload.block * updates)
    return {"timings": timings, "flop": counter.get_total_flops() / updates, "errors": errors}


def applying(modes: dict[str, bool], rounds: int) -> dict[str, Any]:
    workload = workloads.WORKLOADS["published"]
    task, _, method, state = workloads.prepare(workload)
    architecture, pixels = method.parts[FORWARD].architecture, task.a.validation
    fixed = mapping.calibrate(architecture, state.params[FORWARD], task.a)
    trained = mapping.Mapping(architecture, fixed, task.a.format, task.b.format, workload.depth, 0)
    weights = families.flatten({FORWARD: fixed})
    entrants = {"mcm": functools.partial(contestants.mcm_applying, trained, pixels)}
    for mode, flag in modes.items():
        entrants[mode] = functools.partial(
            contestants.pytorch_applying, weights, pixels, compiled=flag
        )
    with flop_counter.FlopCounterMode(display=False) as counter:
        network = pytorch_version.networks(weights)[FORWARD]
        pytorch_version.generate(network, pytorch_version.images(pixels[:1]))
    timings = racing.race({**entrants}, rounds=2 * rounds, units=len(pixels))
    return {"timings": timings, "flop": counter.get_total_flops()}


def matrix_rate(size: int = 2048) -> float:
    square = np.ones((size, size), np.float32)
    return 2 * size**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=8))


def ratio(name: str, case: dict[str, Any], rate: float) -> float:
    print(f"{name}: {case.get('errors', '')}")
    for who, each in case["timings"].items():
        median, least, most = (1e3 * each[key] for key in ("median", "least", "most"))
        print(
            f"  {who:14}{median:9.2f} ms ({least:.2f} to {most:.2f}), {each['peak_gb']:.2f} GB, "
            f"compiles in {each['compile_seconds']:.0f} s, "
            f"{case['flop'] / each['median'] / rate:.0%} of the matrix rate",
            flush=True,
        )
    ours, *theirs = (each["median"] for each in case["timings"].values())
    return float(min(theirs) / ours)
