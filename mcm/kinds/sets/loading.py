"""Reads two collections of sets into a task, and true pairs apart from it."""

import numpy as np

from mcm.data import halving
from mcm.data.domains import Domain, Pairs, Task, array_digest, split_rows
from mcm.data.inputs import MAX_CELLS, Source, has_pairs, scored_pairs, task_name
from mcm.data.sets.format import SetFormat, check_finite
from mcm.data.sets.reading import open_sets
from mcm.errors import InputError

OPTIONS = ("npz_key", "paired")
_MAX_SET_VALUES = 2**16


def load_sides(
    a: Source,
    b: Source,
    *,
    npz_key: str = "",
    paired: str = "auto",
    pairs_a: Source = "",
    pairs_b: Source = "",
) -> tuple[Task, Pairs | None]:
    """Each source is a path or an N x n x D array. Domains and pairs are in the user's units."""
    if paired not in halving.CHOICES:
        raise InputError(f"data.paired is {paired!r}. Use one of: {', '.join(halving.CHOICES)}.")
    scored = has_pairs(pairs_a, pairs_b)
    sets_a, sets_b = _read(a, "A", npz_key), _read(b, "B", npz_key)
    if sets_a.shape[1] != sets_b.shape[1]:
        raise InputError(
            f"A's sets have {sets_a.shape[1]} rows and B's have {sets_b.shape[1]}, but a mapping "
            "keeps their number. Resample one side to the other's size."
        )
    halve, note = halving.decide(paired, "unpaired")
    if halve:
        _check_paired(sets_a, sets_b, "A and B", "set --config.data.paired=no")
        halves = np.array_split(np.random.default_rng(0).permutation(len(sets_a)), 2)
        sets_a, sets_b = sets_a[halves[0]], sets_b[halves[1]]
    sides = _domain(sets_a, side="a"), _domain(sets_b, side="b")
    notes = (*map(_describe, "AB", sides), note)
    task = Task(task_name(a, b), *sides, tuple(filter(None, notes)))
    if not scored:
        return task, None
    inputs = _read(pairs_a, "pairs_a", npz_key, task.a.format.shape)
    targets = _read(pairs_b, "pairs_b", npz_key, task.b.format.shape)
    _check_paired(inputs, targets, "pairs_a and pairs_b", "leave them out")
    kept = scored_pairs(len(inputs))
    return task, Pairs(inputs[kept], targets[kept])


def _domain(sets: np.ndarray, *, side: str) -> Domain:
    train, validation = (
        sets[part] for part in split_rows(len(sets), source=side.upper(), side=side)
    )
    with np.errstate(all="ignore"):
        mean = train.mean((0, 1), dtype=np.float64)
        scale = float(np.sqrt(train.var((0, 1), dtype=np.float64).mean()))
    if not 0 < scale < np.inf or (train == train[0]).all():
        raise InputError(
            f"The sets of {side.upper()} are all alike, or their values too large or too small "
            "to square. Give sets that differ, in other units."
        )
    form = SetFormat(sets.shape[1], tuple(mean.tolist()), scale)
    return Domain(train, validation, form, array_digest(train, validation))


def _read(
    source: Source, side: str, npz_key: str, shape: tuple[int, ...] | None = None
) -> np.ndarray:
    name = f"Array {side}" if isinstance(source, np.ndarray) else str(source)
    sets = open_sets(source, name=name, npz_key=npz_key, shape=shape)
    if sets.size > MAX_CELLS or sets.shape[1] * sets.shape[2] > _MAX_SET_VALUES:
        raise InputError(
            f"{name} has shape {sets.shape}. The limits are {_MAX_SET_VALUES:,} values in a set "
            f"and {MAX_CELLS:,} in all. Train on a random sample of its rows or its sets."
        )
    check_finite(sets, source=name)
    return np.asarray(sets)


def _check_paired(first: np.ndarray, second: np.ndarray, names: str, otherwise: str) -> None:
    if len(first) != len(second) or not len(first):
        raise InputError(
            f"{names} have {len(first)} and {len(second)} sets, which do not pair up. Give one "
            f"set in each for every pair, or {otherwise}."
        )


def _describe(side: str, sets: Domain) -> str:
    rows, columns = sets.format.shape
    split = f"{len(sets.train):,} training and {len(sets.validation):,} held-out sets"
    return f"{side}: {split} of {rows:,} rows and {columns:,} columns."
