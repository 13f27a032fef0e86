"""One table whose rows come from several batches, and a copy of its file with other values."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcm import progress
from mcm.errors import InputError
from mcm.io import carrying, formats
from mcm.io.options import UnsettledError
from mcm.io.table import MAX_COLUMNS, Chunk, ReadOptions, Table, listing, rows_per_chunk, whole
from mcm.io.text.numbers import is_missing, unprotect


class Batched(NamedTuple):
    """Rows of values, each with its batch's name and perhaps a label, which may be empty.

    Attributes:
        source: What messages call the table.
        columns: The names of the values, if they have any.
    """

    source: str
    values: np.ndarray
    batches: list[str]
    labels: np.ndarray | None = None
    columns: tuple[str, ...] = ()

    @property
    def dtype(self) -> np.dtype:
        """That of the mapped values."""
        return np.result_type(self.values.dtype, np.float32)

    def members(self) -> dict[str, np.ndarray]:
        """The row numbers of each batch, in the order in which the batches first appear."""
        rows = collections.defaultdict(list)
        for row, batch in enumerate(self.batches):
            rows[batch].append(row)
        return {batch: np.array(own) for batch, own in rows.items()}


class Outcome(NamedTuple):
    """What became of one batch. The reference has "reference" for a verdict.

    Attributes:
        rung: The class of maps that the search chose, in words.
        run: Its run directory, if that was kept.
    """

    batch: str
    rows: int
    verdict: str
    rung: str = ""
    reasons: tuple[str, ...] = ()
    run: str = ""

    def text(self, *, with_reasons: bool = False) -> str:
        lines = [f"Batch {self.batch!r}, {self.rows:,} rows: {self.verdict} ({self.rung})."]
        if with_reasons:
            lines += self.reasons
        if with_reasons and self.run:
            lines.append(f"Report: {self.run}/report.html")
        return "\n  ".join(lines)


class BatchedFile:
    """A table's file with a column of batches, which is read whole.

    Attributes:
        notes: Say which columns were taken for values.
    """

    def __init__(self, path: Path, key: str, labels: str | None, options: ReadOptions) -> None:
        self._table = _open(path, [key, labels] if labels else [key], options)
        rows = whole(self._table)
        self._rows = rows.take(np.flatnonzero(~np.isnan(rows.values).any(axis=1)))
        self.notes = list(self._table.notes)
        dropped = len(rows.values) - len(self._rows.values)
        if dropped:
            self.notes.append(f"{dropped:,} rows lack a value, and were left out")

        batches = self._column(key)
        if "" in batches:
            raise InputError(
                f"{path} names no batch in {batches.count(''):,} of its rows, first in row "
                f"{self._rows.lines[batches.index('')]}. Fill in {key!r}, or remove those rows."
            )
        known = np.array(self._column(labels), str) if labels else None
        self.batched = Batched(str(path), self._rows.values, batches, known, self._table.columns)

    def write(self, values: np.ndarray, outcomes: Sequence[Outcome], path: Path) -> None:
        """Writes the input with these values in place of its own. It cannot hold `outcomes`."""
        output = self._table._replace(chunks=self._chunks(values), is_by_name=True)
        write = formats.codecs(self._table.source)["table"].write
        assert write
        write(output, path)

    def _chunks(self, values: np.ndarray) -> Iterator[Chunk]:
        """A writer of text holds many times the size of the chunk that it is given."""
        rows, step = self._rows._replace(values=values), rows_per_chunk(self._table.width)
        with progress.rows("Writing a copy of", self._table.source, len(values)) as bar:
            for places in np.split(np.arange(len(values)), range(step, len(values), step)):
                yield rows.take(places)
                bar.update(len(places))

    def _column(self, name: str) -> list[str]:
        place = _place(self._table, name)
        if place not in self._table.other_places:  # A comma parts the names of ignored columns.
            raise InputError(f"The column {name!r} was read as values. Give its number instead.")
        columns = carrying.other_columns(self._table, self._rows)
        return list(map(as_name, columns[self._table.other_places.index(place)]))


def _open(path: Path, names: list[str], options: ReadOptions) -> Table:
    """Opens it with the columns of these `names` left out of the values."""

    def without(ignored: list[str]) -> Table:
        reading = dataclasses.replace(options, ignore_columns=",".join(ignored))
        return formats.read(path, "table", options=reading, expected=None)

    if options.transpose not in ("auto", "no"):
        raise InputError("A column of batches needs a row for each item. Drop data.transpose.")
    try:
        table = without([*options.ignored, *names])
    except UnsettledError:
        # A mistyped name leaves a column of text among the values, which hides the real cause.
        with contextlib.suppress(UnsettledError):
            only_headings = without([str(at + 1) for at in range(MAX_COLUMNS)])
            _check_has(only_headings, names)
        raise
    _check_has(table, names)
    if not table.width:
        raise InputError(f"{path} has no columns of numbers to map. Check which are ignored.")
    return table


def _place(table: Table, name: str) -> int | None:
    """That of a column's name, or else of its number from 1."""
    numbers = {str(at + 1): at for at in range(len(table.headings))}
    return table.headings.index(name) if name in table.headings else numbers.get(name)


def _check_has(table: Table, names: list[str]) -> None:
    unknown = [name for name in names if _place(table, name) is None]
    if unknown:
        named = [heading for heading in table.headings if heading]
        choices = f", or its name: {listing(named, 12)}" if named else ""
        raise InputError(
            f"{table.source} has no column {listing(unknown)}. Give a column's number from "
            f"1{choices}."
        )


def without_unknown(labels: np.ndarray) -> np.ndarray:
    """Makes -1 empty, as scikit-learn's mark for no label, unless the labels are only signs."""
    is_mark = np.isin(labels, ("-1", "-1.0"))
    are_signs = np.isin(labels[~is_mark], ("1", "1.0", "")).all()
    return labels if are_signs else np.where(is_mark, "", labels)


def as_name(cell: Any) -> str:
    """Empty for a missing one. A matrix holds the batch 2 as 2.0."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = unprotect(str(cell).strip())
    return "" if is_missing(text) else text
