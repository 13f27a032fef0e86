"""Reads sets: two collections into a task, the built-in ones, or files to be mapped."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mcm.data import splits
from mcm.data.builtin import fashion, synthetic
from mcm.data.domains import Domain, Pairs, Task, array_digest
from mcm.errors import InputError
from mcm.io import formats
from mcm.io.numpy_files import Wanted
from mcm.io.options import Options
from mcm.io.table import check_finite
from mcm.kinds.kind import MAX_CELLS, Loaded, Mapper, Source, Sources
from mcm.kinds.sets.format import SetFormat, as_sets

_IN_ARRAYS = Wanted((3,), "sets", "N x n x D")
_MAX_SET_VALUES = 2**16
_CHUNK_VALUES = 2**20
_SETS = 6000  # a side, in the built-in tasks


@dataclasses.dataclass(frozen=True)
class SetOptions(Options):
    """Which array of a .npz file to take, and whether A's and B's sets match one by one."""

    npz_key: str = ""
    paired: splits.Paired = "auto"


def load_sides(sources: Sources, options: SetOptions) -> Loaded:
    """Each source is a path or an N x n x D array. Domains and pairs are in the user's units."""
    sets_a, sets_b = _read(sources.a, "A", options), _read(sources.b, "B", options)
    if sets_a.shape[1] != sets_b.shape[1]:
        raise InputError(
            f"A's sets have {sets_a.shape[1]} rows and B's have {sets_b.shape[1]}, but a mapping "
            "keeps their number. Resample one side to the other's size."
        )
    evidence: splits.Evidence = "one side" if sources.one_sided else "unpaired"
    disjoint, note = splits.needs_disjoint_split(options.paired, evidence)
    if disjoint:
        otherwise = "set --config.data.paired=no"
        splits.check_paired(sets_a, sets_b, names="A and B", items="sets", otherwise=otherwise)
        halves = splits.disjoint_rows(len(sets_a))
        sets_a, sets_b = sets_a[halves[0]], sets_b[halves[1]]
    sides = _domain(sets_a, side="a"), _domain(sets_b, side="b")
    notes = (*map(_describe, "AB", sides), note)
    task = Task(sources.name, *sides, tuple(filter(None, notes)))
    if not sources.pairs:
        return task, None
    inputs = _read(sources.pairs[0], "pairs_a", options, task.a.format.shape)
    targets = _read(sources.pairs[1], "pairs_b", options, task.b.format.shape)
    both = "pairs_a and pairs_b"
    splits.check_paired(inputs, targets, names=both, items="sets", otherwise="drop them")
    kept = splits.scored_pairs(len(inputs))
    return task, Pairs(inputs[kept], targets[kept])


def convert(
    mapper: Mapper, folder: Path, names: list[str], options: SetOptions
) -> Iterator[tuple[str, Iterator[np.ndarray]]]:
    """Maps each file a chunk at a time."""
    shape = mapper.source.shape

    def batches(path: Path) -> Iterator[np.ndarray]:
        sets, step = _open(path, str(path), options, shape), _CHUNK_VALUES // math.prod(shape) or 1
        yield np.empty((0, *mapper.target.shape))  # A file of no sets has a shape too.
        for start in range(0, len(sets), step):
            check_finite(sets[start : start + step], source=str(path), item="set", before=start)
            yield mapper.function(sets[start : start + step])

    for name in names[1:]:  # A wrong layout is reported before anything is written.
        _open(folder / name, str(folder / name), options, shape)
    return ((name, batches(folder / name)) for name in names)


def _open(
    source: Source, name: str, options: SetOptions, shape: tuple[int, ...] | None
) -> np.ndarray:
    """A .npy file stays on disk until it is indexed. `name` stands for the source in errors."""
    if not isinstance(source, np.ndarray):
        source = formats.read(source, "array", _IN_ARRAYS, key=options.npz_key)
    return as_sets(source, source=name, shape=shape)


def _read(
    source: Source, side: str, options: SetOptions, shape: tuple[int, ...] | None = None
) -> np.ndarray:
    name = f"Array {side}" if isinstance(source, np.ndarray) else str(source)
    sets = _open(source, name, options, shape)
    if sets.size > MAX_CELLS or sets.shape[1] * sets.shape[2] > _MAX_SET_VALUES:
        raise InputError(
            f"{name} has shape {sets.shape}. The limits are {_MAX_SET_VALUES:,} values in a set "
            f"and {MAX_CELLS:,} in all. Train on a random sample of its rows or its sets."
        )
    check_finite(sets, source=name, item="set")
    return np.asarray(sets)


def _domain(sets: np.ndarray, *, side: str) -> Domain:
    rows = splits.split_rows(len(sets), source=side.upper(), side=side)
    train, validation = (sets[part] for part in rows)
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


def _describe(side: str, sets: Domain) -> str:
    rows, columns = sets.format.shape
    split = f"{len(sets.train):,} training and {len(sets.validation):,} held-out sets"
    return f"{side}: {split} of {rows:,} rows and {columns:,} columns."


def _spirals(options: SetOptions) -> Loaded:
    a, b, inputs, targets = synthetic.SPIRALS.draw(_SETS)
    task, _ = load_sides(Sources(a, b), options)
    note = "Generated spirals. B's are others, with each point bent, turned, scaled and shifted."
    return Task("spirals", task.a, task.b, (*task.notes, note)), Pairs(inputs, targets)


def _clouds(options: SetOptions) -> Loaded:
    generator = np.random.default_rng(0)
    a, b = (synthetic.as_points(generator, fashion.photos(x)[:_SETS]) for x in ("bags", "shoes"))
    task, _ = load_sides(Sources(a, b), options)
    note = "Bags (A) and shoes (B) as points, each drawn in proportion to a pixel's brightness."
    return Task("bags2shoes_clouds", task.a, task.b, (fashion.CREDIT, note, *task.notes)), None


TASKS = {"spirals": _spirals, "bags2shoes_clouds": _clouds}
