"""Holds Ctrl-C and SIGTERM back until the train state is saved."""

import signal
import sys
import threading
from types import FrameType
from typing import Any, NoReturn, Self

_NUMBERS = (signal.SIGINT, signal.SIGTERM)


class Deferred:
    """Within the block, a signal only sets `received`. The same one again acts at once."""

    def __init__(self) -> None:
        self.received = 0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._note) for number in _NUMBERS}
        return self

    def __exit__(self, *_: object) -> None:
        while self._handlers:
            self._restore(next(iter(self._handlers)))

    def _note(self, number: int, _: FrameType | None) -> None:
        self.received = number
        self._restore(number)  # not the other, which a launcher may send on seeing this one

    def _restore(self, number: int) -> None:
        handler = self._handlers.pop(number, None)
        signal.signal(number, signal.SIG_DFL if handler is None else handler)


def act_on(number: int) -> NoReturn:
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    sys.exit(128 + number)
