"""What a user gives as a side or as true pairs, whatever the kind of data."""

import os
import re
from pathlib import Path

import numpy as np

from mcm.data.domains import MAX_PAIRS
from mcm.errors import InputError

Source = str | os.PathLike[str] | np.ndarray  # "" where none is given

MAX_CELLS = 1_000_000_000  # in a side that training holds in memory


def is_given(source: Source) -> bool:
    return not isinstance(source, str) or source != ""


def has_pairs(pairs_a: Source, pairs_b: Source) -> bool:
    """Refuses one side without the other."""
    if is_given(pairs_a) != is_given(pairs_b):
        raise InputError(
            "True pairs need both sides. Set --config.data.pairs_a and --config.data.pairs_b."
        )
    return is_given(pairs_a)


def scored_pairs(count: int) -> np.ndarray:
    """Up to `MAX_PAIRS` row numbers, spread out because a sorted source's first are not typical."""
    return np.linspace(0, count - 1, min(count, MAX_PAIRS)).round().astype(int)


def task_name(a: Source, b: Source) -> str:
    """For two files or arrays."""
    stems = [Path(side).stem if isinstance(side, str | os.PathLike) else "" for side in (a, b)]
    if not any(stems):
        return "arrays"
    return "-".join(re.sub(r"[^\w-]+", "_", stem)[:24].strip("_-") or "table" for stem in stems)
