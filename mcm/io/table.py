"""An opened table, whatever kind of file it is in."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcm.data.tables.format import TableFormat
from mcm.errors import InputError

MAX_COLUMNS = 4096
_CELLS_PER_CHUNK = 2**17


class Chunk(NamedTuple):
    """Consecutive rows as finite float64 values, with their ids if the table has any."""

    values: np.ndarray
    ids: list[str]


@dataclasses.dataclass(frozen=True)
class Table:
    """`chunks` can be read once. `id_name` is None without ids, and empty for unnamed ones.

    `width` and `columns` cover the values; `headings` has an entry for every column of the file.
    """

    source: str
    width: int
    chunks: Iterator[Chunk]
    columns: tuple[str, ...] = ()
    id_name: str | None = None
    headings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def rows_per_chunk(width: int) -> int:
    return max(1, _CELLS_PER_CHUNK // width)


def match_columns(names: Sequence[str], expected: TableFormat, *, source: str) -> list[int]:
    """Returns where each training column is among `names`: exactly, or else but for case."""
    exact = {name: place for place, name in enumerate(names)}
    folded = {name.casefold(): exact[name] for name in exact.keys() - set(expected.columns)}
    places = [exact.get(name, folded.get(name.casefold(), -1)) for name in expected.columns]
    if missing := [name for name, at in zip(expected.columns, places, strict=True) if at < 0]:
        raise InputError(
            f"{source} lacks {listing(missing)} of the training table's columns; it has "
            f"{listing(names)}. Add or rename columns to match."
        )
    return places


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(repr(name[:40]) for name in names[:5]) + more
