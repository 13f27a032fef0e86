"""Holds Ctrl-C and SIGTERM back until the train state is saved."""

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


def act_on(number: int) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
