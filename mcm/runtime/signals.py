"""Lets Ctrl-C and SIGTERM end a command only once its work is saved or tidied away."""

import contextlib
import signal
import threading
import types
from collections.abc import Iterator
from typing import NoReturn


@contextlib.contextmanager
def deferred() -> Iterator[types.SimpleNamespace]:
    """Within the block, a signal only sets `received`. The same one again acts at once."""
    state, main = types.SimpleNamespace(received=0), threading.main_thread().ident
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.get_ident() == main else ()

    def note(number: int, _: object) -> None:
        state.received = number
        signal.signal(number, handlers[number])  # not the other, which a launcher may send next

    handlers = {int(number): signal.getsignal(number) or signal.SIG_DFL for number in numbers}
    with contextlib.ExitStack() as stack:
        for number, handler in handlers.items():
            stack.callback(signal.signal, number, handler)
            signal.signal(number, note)
        yield state


@contextlib.contextmanager
def unwinding() -> Iterator[None]:
    """Within the block, SIGTERM raises as Ctrl-C does, so that scratch files are removed."""
    before = signal.signal(signal.SIGTERM, lambda number, _: act_on(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def act_on(number: int) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
