"""Lets work in a thread learn that it should end, as a signal reaches only the main thread."""

import contextlib
import threading
from collections.abc import Callable, Iterator

_thread = threading.local()


class Cancelled(BaseException):
    """Like KeyboardInterrupt, it passes every `except Exception`."""


@contextlib.contextmanager
def watching(should_stop: Callable[[], bool]) -> Iterator[None]:
    _thread.should_stop = should_stop
    try:
        yield
    finally:
        del _thread.should_stop


def is_watched() -> bool:
    return hasattr(_thread, "should_stop")


def is_requested() -> bool:
    return is_watched() and _thread.should_stop()


def check() -> None:
    """Long work with nothing to save calls it at least every second or so."""
    if is_requested():
        raise Cancelled
