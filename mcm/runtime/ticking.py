"""A progress bar that shows signs of life however long one of its steps takes."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import tqdm

from mcm import progress

_T = TypeVar("_T")
_SECONDS = 1


@contextlib.contextmanager
def bar(**options: Any) -> Iterator[tqdm.tqdm]:
    """Takes the options of `progress.bar`. A thread keeps the bar's clock running."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_SECONDS):
            shown.update(0)

    # A smoothed rate would take the time since the last tick for that of a whole step.
    with progress.bar(smoothing=0, **options) as shown:
        shown.miniters = 0
        (thread := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield shown
        finally:
            done.set()
            thread.join()


def each(items: Sequence[_T], work: str, **options: Any) -> Iterator[_T]:
    """Yields the items, and counts each when the next is asked for."""
    with bar(desc=work, total=len(items), delay=2, **options) as shown:
        for item in items:
            yield item
            shown.update()


@contextlib.contextmanager
def clock(work: str) -> Iterator[None]:
    """Shows the time spent on work that has no steps to count, once it has taken a while."""
    with bar(desc=work, bar_format="{desc} [{elapsed}]", delay=2, leave=False):
        yield
