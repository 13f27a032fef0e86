"""Progress bars that suit both a terminal and a log file."""

import sys
from pathlib import Path
from typing import Any

import tqdm


def bar(*arguments: Any, **options: Any) -> tqdm.tqdm:
    interval = 0.5 if sys.stderr.isatty() else 15  # keeps a log file short
    return tqdm.tqdm(*arguments, mininterval=interval, miniters=1, **options)


def rows(verb: str, source: str, total: int | None, *, leave: bool = True) -> tqdm.tqdm:
    """Counts a table's rows. It appears only once they have taken a while."""
    name = f"{verb} {Path(source).name}"
    return bar(desc=name, total=total, unit=" rows", unit_scale=True, delay=2, leave=leave)
