"""Reads sets: two collections into a task, or the built-in ones."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcm import memory, progress
from mcm.data import padding, splits
from mcm.data.builtin import fashion, synthetic
from mcm.data.domains import Anchors, Domain, Pairs, Task, array_digest
from mcm.errors import InputError
from mcm.io import files, formats
from mcm.io.clouds import Cloud
from mcm.io.numpy_files import Wanted
from mcm.io.options import Options
from mcm.kinds.kind import MAX_CELLS, Loaded, Source, Sources
from mcm.kinds.sets import sizes
from mcm.kinds.sets.format import SetFormat, Sets, as_set, as_sets, check_points, check_values

_IN_ARRAYS = Wanted((3,), "sets", "N x n x D")
_MAX_SET_VALUES = 2**16
_TRAINED_ROWS = 128
_VALUES_AT_ONCE = 2**22
_BYTES_A_VALUE = 24  # that training keeps: the sets, their split, and float64 deviations
_SETS = 6000  # a side, in the built-in tasks


@dataclasses.dataclass(frozen=True)
class SetOptions(Options):
    """How to read sets."""

    array: str = ""
    paired: splits.Paired = "auto"
    as_stored: bool = False
    keep_zeros: bool = False


class _Side(NamedTuple):
    """Sets, and for each row whether it is a point, and not missing or padding.

    `names` are their files' stems, if any, and `lengths` their rows as the source holds them.
    `form` says only what their rows of zeros mean.
    """

    sets: Sets
    is_point: list[np.ndarray]
    sizes: np.ndarray
    names: list[str]
    form: SetFormat
    lengths: Sequence[int] = ()

    def take(self, kept: np.ndarray) -> "_Side":
        listed = isinstance(self.sets, list)
        sets = [self.sets[index] for index in kept] if listed else self.sets[kept]
        names = [self.names[index] for index in kept] if self.names else []
        is_point = [self.is_point[index] for index in kept]
        return _Side(sets, is_point, self.sizes[kept], names, self.form)

    def with_points(self, is_point: list[np.ndarray]) -> "_Side":
        sizes = np.array([np.count_nonzero(each) for each in is_point], int)
        return self._replace(is_point=is_point, sizes=sizes)

    def stacked(self, kept: np.ndarray, rows: int = 0) -> np.ndarray:
        """Pads a random `kept[i]` rows of each set i."""
        if isinstance(self.sets, np.ndarray) and (kept == max(self.sets.shape[1], rows)).all():
            return np.asarray(self.sets)
        real = (each[rows] for each, rows in zip(self.sets, self.is_point, strict=True))
        fewer = [padding.subsample(each, kept[at], seed=at) for at, each in enumerate(real)]
        return padding.pad(fewer, rows)


def takes_path(path: Path) -> bool:
    """A file of one cloud, or a folder with more such files than images."""
    if not path.is_dir():
        return formats.codecs(path).keys() == {"cloud"}
    count = len(formats.find(path, "cloud"))
    return count > 0 and count > len(formats.find(path, "image"))


def load_sides(sources: Sources, options: SetOptions) -> Loaded:
    """Each source is a file, a folder of clouds, an N x n x D array or an array of n x D arrays.

    Domains, pairs and anchors are in the user's units, with the padding of `data.padding`.
    """
    a, b = _read(sources.a, "A", options), _read(sources.b, "B", options)
    evidence = "one side" if sources.one_sided else splits.evidence(a.names, b.names)
    disjoint, note = splits.needs_disjoint_split(options.paired, evidence)
    if disjoint and set(a.names) & set(b.names):
        for_a, for_b = map(np.flatnonzero, splits.disjoint_names(a.names, b.names))
        a, b = a.take(for_a), b.take(for_b)
    elif disjoint:
        otherwise = "set --config.data.paired=no"
        splits.check_paired(a.sets, b.sets, names="A and B", items="sets", otherwise=otherwise)
        for_a, for_b = splits.disjoint_rows(len(a.sets))
        a, b = a.take(for_a), b.take(for_b)
    with progress.clock("Preparing the sets"):
        domains, notes = _domains(a, b, options)
    task = Task(sources.name, *domains, tuple(filter(None, (*notes, note))))
    if sources.anchors:
        known = _paired(sources.anchors, "anchors", task, options)
        limit = _MAX_SET_VALUES // max(domain.item_shape[1] for domain in domains)
        kept, rows = known[0].sizes.clip(max=limit), task.a.item_shape[0]
        anchors = Anchors(*(side.stacked(kept, rows) for side in known))
        note = f"Anchors: {len(kept):,} known pairs of sets, which match in {kept.sum():,} rows."
        task = dataclasses.replace(task, anchors=anchors, notes=(*task.notes, note))
    if not sources.pairs:
        return task, None
    true = _paired(sources.pairs, "pairs", task, options)
    true = [side.take(splits.scored_pairs(len(side.sets))) for side in true]
    kept = true[0].sizes.clip(max=max(task.a.item_shape[0], _TRAINED_ROWS))
    return task, Pairs(true[0].stacked(kept), true[1].stacked(kept))


def holds_one_cloud(path: Path, options: SetOptions) -> bool:
    codecs = formats.codecs(path)
    if "array" not in codecs or not (shape := codecs["array"].shape):
        return "cloud" in codecs
    with files.reading(path):
        return len(shape(path, options.array)) == 2


def read_cloud(path: Path, options: SetOptions, columns: int = 0) -> Cloud:
    cloud = formats.read(path, "cloud", columns=columns or 3, key=options.array)
    points = as_set(cloud.points, source=str(path), columns=columns)
    check_points(points, source=str(path))
    return cloud


def open_array(path: Path, options: SetOptions, columns: int = 0) -> Sets:
    """A .npy file stays on disk until it is indexed."""
    array = formats.read(path, "array", _IN_ARRAYS, key=options.array)
    return as_sets(array, source=str(path), columns=columns)


def _read(source: Source, key: str, options: SetOptions, form: SetFormat | None = None) -> _Side:
    """`form` is that of the side to which these sets belong, if they are not the side itself."""
    columns, names, lengths = len(form.mean) if form else 0, list[str](), list[int]()
    if isinstance(source, np.ndarray):
        name, listed = f"Array {key}", source.dtype == object and source.ndim == 1
        sets = as_sets(list(source) if listed else source, source=name, columns=columns)
    elif (path := Path(source).expanduser()).is_dir():
        name, (sets, names, lengths) = str(source), _read_folder(path, options, columns)
    elif takes_path(path):
        raise InputError(f"{source} is one cloud. Give a folder of them, with a file for each.")
    else:
        name, sets = str(source), open_array(path, options, columns)
    if (values := sum(each.size for each in sets)) > MAX_CELLS:
        raise InputError(
            f"{name} holds {values:,} values, and the limit is {MAX_CELLS:,}. Train on a random "
            "sample of its rows or its sets."
        )
    with progress.clock(f"Checking {name}"):
        check_values(sets, source=name)
        if options.as_stored:
            form = SetFormat(0, (), 1)
        elif not form:
            zeros_missing = not options.keep_zeros and sizes.zeros_missing(sets)
            form = SetFormat(0, (), 1, False, sizes.least_padding(sets), zeros_missing)
        step = max(_VALUES_AT_ONCE * len(sets) // max(values, 1), 1)
        chunks = (form.is_point(sets[at : at + step]) for at in range(0, len(sets), step))
        is_point = [each for chunk in chunks for each in chunk]
        if options.keep_zeros:
            is_point = _before_padding(sets, form)
    side = _Side(sets, [], np.empty(0), names, form, lengths or list(map(len, sets)))
    return side.with_points(is_point)


def _before_padding(sets: Sets, form: SetFormat) -> list[np.ndarray]:
    """As `SetFormat.is_point`, but rows of zeros are points unless they pad a set's end."""
    if isinstance(sets, list):
        form = dataclasses.replace(form, unequal=False)  # a list needs no padding
    is_point = [np.asarray(np.isfinite(rows).all(1)) for rows in sets]
    for rows, found in zip(sets, is_point, strict=True):
        if len(rows):
            found[form.sizes(rows[None])[0] :] = False
    return is_point


def _read_folder(
    folder: Path, options: SetOptions, columns: int
) -> tuple[Sets, list[str], list[int]]:
    names, clouds, lengths = formats.find(folder, "cloud"), [], []
    if not names:
        known = ", ".join(formats.suffixes("cloud"))
        raise InputError(f"{folder} holds no clouds. Give a file for each, as one of: {known}.")
    for index, name in enumerate(progress.each(names, f"Reading {folder}")):
        points = read_cloud(folder / name, options, columns).points
        columns = points.shape[1]
        lengths.append(len(points))
        if options.as_stored:
            _check_as_stored(np.array(lengths[-1:]), columns)
        # Memory then stays bounded, however large the files are.
        clouds.append(padding.subsample(points, _MAX_SET_VALUES // columns or 1, seed=index))
        if len(clouds) == splits.MIN_ITEMS:  # enough to foresee the rest
            size = np.mean([each.nbytes for each in clouds]) * len(names)
            memory.require(float(size), f"Reading {folder}", "Give a random sample of its files.")
    return clouds, list(map(formats.stem, names)), lengths


def _paired(
    sources: tuple[Source, Source], key: str, task: Task, options: SetOptions
) -> list[_Side]:
    """Sets that match one by one and row by row."""
    forms: list = [task.a.format, task.b.format]
    a, b = (_read(sources[at], f"{key}_{'ab'[at]}", options, forms[at]) for at in range(2))
    both = f"{key}_a and {key}_b"
    splits.check_paired(a.sets, b.sets, names=both, items="sets", otherwise="drop them")
    for at, (first, second) in enumerate(zip(a.lengths, b.lengths, strict=True)):
        padded = a.sizes[at] < len(a.sets[at]) or b.sizes[at] < len(b.sets[at])
        if first != second and not (padded and a.sizes[at] == b.sizes[at]):
            raise InputError(
                f"Set {a.names[at] if a.names else at + 1} of {both} has {first:,} and "
                f"{second:,} rows. Row i of one must match row i of the other, so give both "
                "the same points."
            )
        if first == second:  # either side may show the padding, or miss a point
            a.is_point[at] = b.is_point[at] = a.is_point[at] & b.is_point[at]
    a, b = a.with_points(a.is_point), b.with_points(b.is_point)
    common = a.sizes
    if not common.any():
        raise InputError(f"{both} hold no points. Give some, or drop them.")
    if options.as_stored:
        _check_as_stored(np.append(common, task.a.item_shape[0]), 1)
    return [side.take(np.flatnonzero(common)) for side in (a, b)]


def _domains(a: _Side, b: _Side, options: SetOptions) -> tuple[tuple[Domain, Domain], list[str]]:
    sides, notes = {}, []
    for name, side in {"A": a, "B": b}.items():
        notes += _describe_gaps(name, side)
        if empty := (side.sizes == 0).sum():
            notes.append(f"{name}: {empty:,} sets have no points, and were left out.")
        sides[name] = side.take(np.flatnonzero(side.sizes)) if empty else side
        splits.split_rows(len(side.sizes) - empty, source=name, side="a")  # refuses too few
    a, b = sides.values()
    columns, every = max(a.sets[0].shape[1], b.sets[0].shape[1]), np.append(a.sizes, b.sizes)
    if options.as_stored:
        _check_as_stored(every, columns)
    limit = min(every.max() if options.as_stored else _TRAINED_ROWS, _MAX_SET_VALUES // columns)
    kept = [sizes.alike(x.sizes, y.sizes).clip(max=limit or 1) for x, y in ((a, b), (b, a))]
    rows, unequal = max(map(max, kept)), bool(np.ptp(every))
    memory.require(
        _BYTES_A_VALUE * int(rows) * max(len(x.sets) * x.sets[0].shape[1] for x in (a, b)),
        f"Holding {len(every):,} sets of {rows:,} rows",
        "Train on a random sample of the sets.",
    )
    domains = (
        _domain(a, a.stacked(kept[0], rows), name="a", unequal=unequal),
        _domain(b, b.stacked(kept[1], rows), name="b", unequal=unequal),
    )
    if (np.concatenate(kept) < every).any():
        alike = ", so that both sides have sets of like sizes" * unequal
        notes.append(
            f"Training and scoring use a random sample of at most {rows:,} rows of a set{alike}. "
            "The mapping takes them all."
        )
    return domains, [*map(_describe, "AB", (a, b), domains), *notes]


def _describe_gaps(name: str, side: _Side) -> list[str]:
    missing = sum(np.isnan(each).any(1).sum() for each in side.sets)
    zeros = sum(map(len, side.sets)) - side.sizes.sum() - missing
    notes = [f"{name}: {missing:,} missing points (NaN) were left out."] if missing else []
    if zeros:
        notes.append(
            f"{name}: {zeros:,} rows of zeros were taken as padding or as missing points. If they "
            "are points, set --config.data.as_stored=True, or --config.data.keep_zeros=True for "
            "those that do not pad a set's end."
        )
    return notes


def _check_as_stored(rows: np.ndarray, columns: int) -> None:
    needs = "data.as_stored, the flat family and the experiments sets and generalization need"
    if np.ptp(rows):
        raise InputError(
            f"The sets have {rows.min():,} to {rows.max():,} rows, but {needs} one size, with no "
            "point missing. Resample them, or run Algorithm 1 with its defaults."
        )
    if rows[0] * columns > _MAX_SET_VALUES:
        raise InputError(
            f"A set has {rows[0] * columns:,} values, but {needs} {_MAX_SET_VALUES:,} values or "
            "fewer. Resample the sets, or run Algorithm 1 with its defaults."
        )


def _domain(side: _Side, sets: np.ndarray, *, name: str, unequal: bool) -> Domain:
    train, validation = (sets[rows] for rows in splits.split_rows(len(sets), source="", side=name))
    real = padding.mask(train)[..., None] if padding.is_padded(train) else True
    with np.errstate(all="ignore"):
        mean = train.mean((0, 1), dtype=np.float64, where=real)
        scale = float(np.sqrt(train.var((0, 1), dtype=np.float64, where=real).mean()))
    if not 0 < scale < np.inf or (train == train[0]).all():
        raise InputError(
            f"The sets of {name.upper()} are all alike, or their values too large or too small "
            "to square. Give sets that differ, in other units."
        )
    rows = int(side.sizes.max())
    form = dataclasses.replace(
        side.form, rows=rows, mean=tuple(mean.tolist()), scale=scale, unequal=unequal
    )
    return Domain(train, validation, form, array_digest(train, validation))


def _describe(name: str, side: _Side, sets: Domain) -> str:
    rows = " to ".join(f"{size:,}" for size in np.unique([side.sizes.min(), side.sizes.max()]))
    split = f"{len(sets.train):,} training and {len(sets.validation):,} held-out sets"
    return f"{name}: {split} of {rows} rows and {sets.format.shape[1]:,} columns."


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
