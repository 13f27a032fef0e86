"""Lets work in a thread learn that it should end, as a signal reaches only the main thread."""

import contextlib
import enum
import threading
from collections.abc import Callable, Iterator

_thread = threading.local()


class Reason(enum.Enum):
    INTERRUPTED = enum.auto()  # the run will be resumed, so work should be saved
    UNNEEDED = enum.auto()  # the work was begun on the chance that it would be wanted


class Cancelled(BaseException):
    """Like KeyboardInterrupt, it passes every `except Exception`."""


@contextlib.contextmanager
def watching(reason: Callable[[], Reason | None]) -> Iterator[None]:
    _thread.reason = reason
    try:
        yield
    finally:
        del _thread.reason


def is_watched() -> bool:
    return hasattr(_thread, "reason")


def reason() -> Reason | None:
    return _thread.reason() if is_watched() else None


def check() -> None:
    """Long work with nothing to save calls it at least every second or so."""
    if reason():
        raise Cancelled
