"""Runs independent jobs side by side, each in a *lane*: a thread with a core or devices of its own.

Jobs share the process's compiled programs and XLA's threads, which divide an operation in the same
way however many jobs run. So a job's result does not depend on the number of lanes.

On a CPU there is a lane for each core, and on accelerators two for each, or one for each group that
a stage takes. A worker or a run of several processes has one. The rungs for tables are fitted in
turn, as two lanes made their searches slower.
"""

import collections
import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any, TypeVar

import jax
from jax.sharding import Mesh

from mcm import cancellation, memory, progress
from mcm.runtime import devices, signals

_T = TypeVar("_T")

_MOST_ON_CPU = 8  # more would wait for Python's lock
_BYTES_EACH = 2 * 10**9  # compiling a step takes up to half of it
_ON_ACCELERATOR = 2  # one compiles or scores on the host while the other trains

_thread = threading.local()
_turns: dict[Any, threading.RLock] = collections.defaultdict(threading.RLock)


def plan(first: Mesh, *, max_devices: int = 0, max_stages: int = 0) -> list[Mesh]:
    """Each lane's mesh, of the same shape as the `first`."""
    if jax.process_count() > 1:  # processes must take their collective steps in one order
        return [first]
    meshes = devices.alike(first, max_devices)
    if first.size > 1:  # two programs on the same devices could each wait for the other
        count = len(meshes)
    elif jax.default_backend() == "cpu":
        count = min(_cores(), _MOST_ON_CPU)
    else:
        count = _ON_ACCELERATOR * len(meshes)
    count = max_stages or max(min(count, memory.limit() // _BYTES_EACH), 1)
    count = min(count, len(meshes)) if first.size > 1 else count
    return [meshes[lane % len(meshes)] for lane in range(count)]


def own_mesh(lanes: Sequence[Mesh]) -> Mesh:
    """That of the lane which calls it."""
    return getattr(_thread, "mesh", lanes[0])


def taking_turns(memory_of: Any) -> contextlib.AbstractContextManager[Any]:
    """Of the jobs that need much of the same memory, one runs at a time."""
    return _turns[memory_of]


def named(name: str) -> contextlib.AbstractContextManager[None]:
    """Within it, the line of progress shows this name for the job that calls it."""
    return progress.clock(name) if cancellation.is_watched() else contextlib.nullcontext()


@contextlib.contextmanager
def side_by_side(
    jobs: Sequence[Callable[[], _T]], lanes: Sequence[Mesh], *, divide: bool = False
) -> Iterator[Sequence[Callable[[], _T]]]:
    """Starts the jobs in order, and yields for each a function that returns or raises its outcome.

    With one lane, or within one, that function is the job itself. Leaving the block cancels the
    jobs that remain. A signal lets every job save its work, and is then acted on.
    With `divide`, the lanes that are spare are shared out, for the jobs' own jobs to run in.
    """
    is_nested = cancellation.is_watched()
    usable = getattr(_thread, "share", ())[: len(lanes)] if is_nested else lanes
    count = min(len(jobs), len(usable))
    if count < 2:
        yield jobs
        return
    free: queue.SimpleQueue[Sequence[Mesh]] = queue.SimpleQueue()
    for first in range(count):
        free.put(usable[first::count] if divide else [usable[first]])
    outer_should_stop = _thread.should_stop if is_nested else lambda: False
    has_left = False
    precision = jax.default_matmul_precision.value  # a caller's context ends at its thread

    def run(job: Callable[[], _T]) -> _T:
        with contextlib.ExitStack() as stack:
            share = free.get()
            stack.callback(free.put, share)
            mesh = share[0]
            _thread.mesh, _thread.share, _thread.should_stop = mesh, share, should_stop
            stack.enter_context(cancellation.watching(should_stop))
            stack.enter_context(board.job())
            stack.enter_context(jax.default_matmul_precision(precision))
            if mesh != lanes[0]:
                stack.enter_context(jax.default_device(mesh.devices.flat[0]))
            cancellation.check()
            return job()

    def should_stop() -> bool:
        return bool(signal.received) or has_left or outer_should_stop()

    def outcome(future: futures.Future[_T]) -> _T:
        while not futures.wait([future], timeout=0.1).done:  # a bare wait could miss a signal
            pass
        if signal.received:
            raise cancellation.Cancelled
        return future.result()

    with (
        signals.deferred() as signal,
        progress.board(len(jobs)) as board,
        futures.ThreadPoolExecutor(count, "lane") as pool,
        contextlib.suppress(cancellation.Cancelled),
    ):
        try:
            begun = [pool.submit(run, job) for job in jobs]
            yield [functools.partial(outcome, future) for future in begun]
        finally:
            has_left = True
    if signal.received:
        signals.act_on(signal.received)
    cancellation.check()  # A job whose own jobs were cancelled ends too.


def results(
    jobs: Sequence[Callable[[], _T]], lanes: Sequence[Mesh], *, divide: bool = False
) -> list[_T]:
    with side_by_side(jobs, lanes, divide=divide) as outcomes:
        return [outcome() for outcome in outcomes]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
