"""Times contestants in turn, each in a process of its own so that its memory is its own."""

import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from mcm.runtime import process as tuning

Block = Callable[[], float]  # does one block of work; returns a number that all must agree on
Contestant = Callable[[], Block]

_SETTLING_SECONDS = 0.2  # idle thread pools spin for a while


def race(
    contestants: dict[str, Contestant], *, rounds: int, units: int, tolerance: float, together: bool
) -> dict[str, Any]:
    """Returns each one's seconds for one of a block's `units`, memory and time to compile.

    With `together` they all compile at once, which suits a host with cores to spare.
    """
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name, contestant in contestants.items():
        pipes[name], theirs = context.Pipe()
        context.Process(target=_serve, args=(contestant, theirs), daemon=True).start()
        theirs.close()
    with ThreadPoolExecutor(len(pipes) if together else 1) as pool:
        firsts = pool.map(_one_block, pipes.values())
        results = {name: [first] for name, first in zip(pipes, firsts, strict=True)}
    first_values = [blocks[0][1] for blocks in results.values()]
    if max(first_values) - min(first_values) > tolerance * abs(first_values[0]):
        raise SystemExit(f"{list(contestants)} computed different things: {first_values}")
    for _ in range(rounds):
        for name, pipe in pipes.items():
            results[name].append(_one_block(pipe))
    for pipe in pipes.values():
        pipe.close()
    for process in multiprocessing.active_children():  # their exit would disturb the next race
        process.join()
    return {name: _summary(blocks, units) for name, blocks in results.items()}


def _one_block(pipe: Connection) -> tuple[float, float, float]:
    time.sleep(_SETTLING_SECONDS)
    pipe.send(None)
    return pipe.recv()


def _serve(contestant: Contestant, pipe: Connection) -> None:
    tuning.reuse_freed_memory()  # for the rivals too
    block = None
    while True:
        try:
            pipe.recv()
        except EOFError:
            return
        block = block or contestant()
        began = time.perf_counter()
        value = block()
        pipe.send((time.perf_counter() - began, value, _peak_bytes()))


def _peak_bytes() -> int:
    """On the GPU, if the contestant's library uses one."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated()
    if (jax := sys.modules.get("jax")) and jax.default_backend() != "cpu":
        return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    # Not getrusage, whose peak a child inherits from its parent.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _summary(blocks: list[tuple[float, float, float]], units: int) -> dict[str, float]:
    first, *times = (seconds for seconds, _, _ in blocks)
    return {
        "median": statistics.median(times) / units,
        "least": min(times) / units,
        "most": max(times) / units,
        "compile_seconds": max(first - statistics.median(times), 0),
        "peak_gb": blocks[-1][2] / 1e9,
    }
