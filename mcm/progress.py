"""Progress bars that suit both a terminal and a log file."""

import sys
from typing import Any

import tqdm


def bar(*arguments: Any, **options: Any) -> tqdm.tqdm:
    interval = 0.5 if sys.stderr.isatty() else 15  # keeps a log file short
    return tqdm.tqdm(*arguments, mininterval=interval, miniters=1, **options)
