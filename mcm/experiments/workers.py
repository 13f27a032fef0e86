"""Lets independent workers share a sweep. Each takes whichever cell no other holds."""

import sys
import time
from collections.abc import Callable
from typing import Any

from mcm.errors import BusyError
from mcm.experiments.context import Context

_WAIT_SECONDS = 5


class CellsRemainError(Exception):
    """A pass over the cells skipped some that other workers hold."""


def work(context: Context, one_pass: Callable[[], dict[str, Any]]) -> dict[str, Any] | None:
    """Returns the summary, or None if the last cells, and so the report, are left to others.

    Whoever ends a cell makes another pass, so the last to finish finds nothing missing.
    """
    while True:
        ended_before = len(context.ended)
        try:
            return one_pass()
        except BusyError:  # a cell that all the rest depend on
            print("Waiting for another worker...", file=sys.stderr)
            time.sleep(_WAIT_SECONDS)
        except CellsRemainError:
            if len(context.ended) == ended_before:
                return None
