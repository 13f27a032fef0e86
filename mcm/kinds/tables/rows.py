"""Reads an opened table into memory: all of it, or a uniform sample of its rows.

The sample is the same in every run and for every file format. In an array, only its rows are
checked for bad cells.
"""

import array
import heapq
from typing import NamedTuple

import numpy as np

from mcm import progress
from mcm.errors import InputError
from mcm.io.table import Table
from mcm.kinds.kind import MAX_CELLS

UNLABELLED = -1


class Rows(NamedTuple):
    """Rows that have been read.

    Attributes:
        places: Each row's place among the table's items, from 0.
        lines: Each row's number as a user counts it, from 1 and with any header.
        total: How many items the whole table has.
        all_ids: The ids of all those, or nothing if the table has none.
        has_placeholders: Whether rows of zeros were left out.
        labels: A number for each row's class, if the user gave any.
    """

    source: str
    values: np.ndarray
    places: np.ndarray
    lines: np.ndarray
    total: int
    all_ids: list[str]
    has_placeholders: bool = False
    labels: np.ndarray | None = None

    @property
    def ids(self) -> list[str]:
        return [self.all_ids[place] for place in self.places] if self.all_ids else []

    @property
    def is_complete(self) -> np.ndarray:
        return ~np.isnan(self.values).any(axis=1)

    def take(self, rows: np.ndarray) -> "Rows":
        return self._beside(rows)._replace(values=self.values[rows])

    def reorder(self, order: np.ndarray) -> "Rows":
        """Moves the values in place, a few columns at a time, which spares a second copy."""
        step = max(1, self.values.shape[1] // 16)
        for start in range(0, self.values.shape[1], step):
            self.values[:, start : start + step] = self.values[order, start : start + step]
        return self._beside(order)

    def _beside(self, rows: np.ndarray) -> "Rows":
        """Takes these rows of all but the values."""
        labels = None if self.labels is None else self.labels[rows]
        return self._replace(places=self.places[rows], lines=self.lines[rows], labels=labels)


def sample_size(width: int) -> int:
    """How many rows the full ladder keeps of a table."""
    return min(max(12_000, 2**24 // width), 200_000)


def read_all(table: Table) -> Rows:
    cells = array.array("d")  # Grows in place, where joining chunks would need twice the memory.
    lines = array.array("q")
    ids: list[str] = []
    with progress.rows("Reading", table.source, table.length) as bar:
        for chunk in table.chunks:
            if len(cells) + chunk.values.size > MAX_CELLS:
                raise InputError(
                    f"{table.source} has over {MAX_CELLS:,} values, the limit for training. "
                    "Train on a random sample of its rows; mcm.apply maps any number."
                )
            try:
                cells.frombytes(chunk.values.tobytes())
            except MemoryError:
                raise InputError(
                    f"{table.source} does not fit in memory. Train on a random sample of its rows."
                ) from None
            ids += chunk.ids
            lines.extend(chunk.lines)
            bar.update(len(chunk.values))
    values = np.frombuffer(cells).reshape(-1, table.width)
    return Rows(table.source, values, np.arange(len(values)), np.array(lines), len(values), ids)


def read_sample(table: Table, size: int, *, seed: int) -> Rows:
    """Keeps, in their order, the `size` rows that draw the highest random numbers.

    It makes one pass, as a text file's length is unknown, and copies only rows that lead so far.
    """
    generator, ids, total = np.random.default_rng(seed), list[str](), 0
    values, (places, lines) = np.empty((size, table.width)), np.empty((2, size), int)
    leaders: list[tuple[float, int]] = []  # a heap of each kept row's draw and its slot in `values`
    slots: list[int] = []  # for the rows of the chunk being read

    def choose(count: int, their_ids: list[str]) -> np.ndarray:
        nonlocal total
        draws, chosen = generator.random(count), {}
        for row in np.flatnonzero(draws >= (leaders[0][0] if len(leaders) == size else 0)).tolist():
            if (slot := len(leaders)) < size:
                heapq.heappush(leaders, (draws.item(row), slot))
            elif draws[row] > leaders[0][0]:
                slot = leaders[0][1]
                heapq.heapreplace(leaders, (draws.item(row), slot))
            else:
                continue
            chosen[slot] = row
        slots[:] = sorted(chosen, key=chosen.__getitem__)
        rows = np.array([chosen[slot] for slot in slots], int)
        places[slots] = total + rows
        total += count
        ids.extend(their_ids)
        bar.update(count)
        return rows

    with progress.rows("Reading", table.source, table.length) as bar:
        whole = (chunk.take(choose(len(chunk.values), chunk.ids)) for chunk in table.chunks)
        for chunk in table.read_chosen(choose) if table.read_chosen else whole:
            values[slots], lines[slots] = chunk.values, chunk.lines
    rows = Rows(table.source, values[:total], places[:total], lines[:total], total, ids)
    return rows.reorder(np.argsort(places)) if total > size else rows
