"""Progress bars that suit both a terminal and a log file."""

import contextlib
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import tqdm

_T = TypeVar("_T")
_SECONDS = 1


def bar(*arguments: Any, **options: Any) -> tqdm.tqdm:
    interval = 0.5 if sys.stderr.isatty() else 15  # keeps a log file short
    return tqdm.tqdm(*arguments, mininterval=interval, miniters=1, **options)


def rows(verb: str, source: str, total: int | None, *, leave: bool = True) -> tqdm.tqdm:
    """Counts a table's rows. It appears only once they have taken a while."""
    name = f"{verb} {Path(source).name}"
    return bar(desc=name, total=total, unit=" rows", unit_scale=True, delay=2, leave=leave)


@contextlib.contextmanager
def ticking(**options: Any) -> Iterator[tqdm.tqdm]:
    """A `bar` whose clock a thread keeps running, however long one of its steps takes."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_SECONDS):
            shown.update(0)

    # A smoothed rate would take the time since the last tick for that of a whole step.
    with bar(smoothing=0, **options) as shown:
        shown.miniters = 0
        (thread := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield shown
        finally:
            done.set()
            thread.join()


def each(items: Sequence[_T], work: str, **options: Any) -> Iterator[_T]:
    """Yields the items, and counts each when the next is asked for."""
    with ticking(desc=work, total=len(items), delay=2, **options) as shown:
        for item in items:
            yield item
            shown.update()


@contextlib.contextmanager
def clock(work: str) -> Iterator[None]:
    """Shows the time spent on work that has no steps to count, once it has taken a while."""
    with ticking(desc=work, bar_format="{desc} [{elapsed}]", delay=2, leave=False):
        yield
