"""Tells which of a cloud's columns are normals: by their names, or else by their length."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

NAMES = ("nx", "ny", "nz")
_WORD = r"(?:scalar_|vertex_)?(?:n|vn|nor|norm|normals?)"
_USUAL = re.compile(rf"{_WORD}[_.]?[xyz]|[xyz]_?{_WORD}|normals?_?[012]", re.IGNORECASE)
_LENGTH_ERROR = 0.01  # allows for normals that were written with two decimals

Column = Callable[[int], np.ndarray]  # gives a column's values by its place


class Found(NamedTuple):
    """The three places of each normal's columns, and those of any that only may be one."""

    triples: Sequence[list[int]] = ()
    doubtful: Sequence[int] = ()


def by_name(names: Sequence[str], column: Column) -> Found:
    """Unit vectors under other names that end in x, y and z are doubtful."""
    lowered = [name.lower() for name in names]
    triples, doubtful = [], []
    for name in lowered:
        axes = "xyz" if "x" in name else "012"
        before, axis, after = name.rpartition(axes[0])
        siblings = [f"{before}{each}{after}" for each in axes]
        if not axis or name == "x" or not set(siblings) <= set(lowered):
            continue
        places = [lowered.index(sibling) for sibling in siblings]
        if _USUAL.fullmatch(name):
            triples.append(places)
        elif name.endswith("x") and _unit_share(_vectors(places, column)) > 0.5:
            doubtful = places
    return Found(triples, doubtful)


def by_length(count: int, column: Column) -> Found:
    """Looks among `count` unnamed columns, after the three coordinates, for unit vectors."""
    windows = [[at, at + 1, at + 2] for at in range(3, count - 2)]
    windows = [places for places in windows if _unit_share(_vectors(places, column)) > 0.5]
    if count % 3 == 0:  # as with colours and normals, where a window across the two is chance
        windows = [places for places in windows if places[0] % 3 == 0] or windows
    if not windows:
        return Found()
    places = windows[0]
    vectors = _vectors(places, column)
    # Flags, one-hot labels and pure colours have unit length too.
    may_be_flags = np.isin(vectors, (0, 1)).all()
    if may_be_flags and places[0] % 3 == 0:
        may_be_flags = (vectors != vectors[0]).any()
    if len(windows) > 1 or may_be_flags or _unit_share(vectors) < 1:
        return Found(doubtful=places)
    return Found([places])


def _vectors(places: Sequence[int], column: Column) -> np.ndarray:
    """Leaves out zeros and NaN, which stand for normals that could not be estimated."""
    try:
        vectors = np.column_stack([column(at).astype(np.float64) for at in places])
    except ValueError:  # a column of text
        return np.empty((0, 3))
    return vectors[vectors.any(1) & np.isfinite(vectors).all(1)]


def _unit_share(vectors: np.ndarray) -> float:
    lengths = np.hypot.reduce(vectors, axis=1)
    return float(np.mean(np.abs(lengths - 1) <= _LENGTH_ERROR)) if len(vectors) else 0.0
