"""Finds which rows of two tables are the same item: to keep them apart, or to score on them."""

import collections
from typing import NamedTuple

import numpy as np

from mcm.data import halving
from mcm.data.domains import Pairs
from mcm.data.inputs import scored_pairs
from mcm.data.tables.table import listing
from mcm.errors import InputError


class Rows(NamedTuple):
    """A table that has been read. `ids` is empty if it has none."""

    source: str
    values: np.ndarray
    ids: list[str]


def unpaired(a: Rows, b: Rows, *, paired: str) -> tuple[Rows, Rows, str]:
    """Halves tables that hold the same items, as `data.paired` says. Also returns a note."""
    shared, evidence = set(a.ids) & set(b.ids), "unpaired"
    if shared and 2 * len(shared) > min(len(a.ids), len(b.ids)):
        evidence = "counted" if halving.count_up(shared) else "paired"
    halve, note = halving.decide(paired, evidence)
    if not halve:
        return a, b, note
    if not shared:
        if len(a.values) != len(b.values):
            raise InputError(
                f"{a.source} and {b.source} share no id and differ in length, so they cannot be "
                "paired. Give each pair one id, or set --config.data.paired=no."
            )
        numbers = [str(row) for row in range(len(a.values))]
        a, b, shared = a._replace(ids=numbers), b._replace(ids=numbers), set(numbers)
    for_a, for_b = halving.share_out(shared)
    return _without(a, for_b), _without(b, for_a), note


def _without(rows: Rows, ids: set[str]) -> Rows:
    return Rows(f"Half of {rows.source}", rows.values[[name not in ids for name in rows.ids]], [])


def true_pairs(a: Rows, b: Rows) -> Pairs:
    inputs, targets, both = a.values, b.values, f"{a.source} and {b.source}"
    if a.ids and b.ids:
        rows_a, rows_b = _rows_by_id(a), _rows_by_id(b)
        shared = [name for name in rows_a if name in rows_b]
        if not shared:
            raise InputError(
                f"{both} share no id ({a.ids[0]!r}, {b.ids[0]!r}, ...). Give each pair one id, "
                "or remove the ids to pair the rows in order."
            )
        inputs = inputs[[rows_a[name] for name in shared]]
        targets = targets[[rows_b[name] for name in shared]]
    if len(inputs) != len(targets) or len(inputs) == 0:
        raise InputError(
            f"{both} have {len(inputs)} and {len(targets)} rows, which do not pair up. "
            "Give one row in each for every pair, or an id column in both."
        )
    kept = scored_pairs(len(inputs))
    return Pairs(inputs[kept], targets[kept])


def _rows_by_id(rows: Rows) -> dict[str, int]:
    if repeated := [name for name, count in collections.Counter(rows.ids).items() if count > 1]:
        raise InputError(
            f"{rows.source} repeats the id {listing(repeated)}. Give each pair its own id."
        )
    return {name: row for row, name in enumerate(rows.ids)}
