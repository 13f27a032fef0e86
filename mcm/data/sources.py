"""Chooses the reader for a run's data."""

import dataclasses
import zipfile
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np

from mcm.data import builtin, halving
from mcm.data.domains import Pairs, Task
from mcm.data.images import sources as images
from mcm.data.sets import sources as sets
from mcm.data.tables import sources as tables
from mcm.data.tables.sources import is_given
from mcm.errors import InputError

Source = str | Path | np.ndarray

KINDS = ("images", "vectors", "sets")
OPTIONS = dataclasses.asdict(images.ImageOptions()) | dataclasses.asdict(tables.TableOptions())


def load(
    *,
    task: str,
    a: Source,
    b: Source,
    root: str,
    kind: str,
    pairs_a: Source,
    pairs_b: Source,
    **options: Any,
) -> tuple[Task, Pairs | None]:
    """Takes the `data.*` config keys. `a` and `b`, or `root`, replace the built-in task."""
    pairs: dict[str, Any] = {"pairs_a": pairs_a, "pairs_b": pairs_b}
    image_options = _options(images.ImageOptions, options)
    if kind not in ("", *KINDS):
        raise InputError(f"--config.data.kind is {kind!r}. Use one of: {', '.join(KINDS)}.")
    if not (root or is_given(a) or is_given(b)):
        _check_builtin(task, has_pairs=is_given(pairs_a) or is_given(pairs_b))
        _refuse_unused(options, ("image_size", "channels"), "a built-in task")
        return builtin.load(task, size=image_options.image_size, channels=image_options.channels)
    if root:
        if is_given(a) or is_given(b):
            raise InputError("Give either --config.data.root or --config.data.a and b, not both.")
        _refuse_unused(options, vars(image_options), "images")
        preset = "" if task in builtin.TASKS else task
        return images.load_root(root, options=image_options, preset=preset, **pairs)
    if not (is_given(a) and is_given(b)):
        raise InputError("A mapping needs two sides. Set --config.data.a and --config.data.b.")
    kind_a, kind_b = (kind or _kind_of(source, options["npz_key"]) for source in (a, b))
    if kind_a != kind_b:
        raise InputError(f"A holds {kind_a} but B holds {kind_b}. Give two of one kind.")
    if kind_a == "images":
        _refuse_unused(options, vars(image_options), "images")
        return images.load_sides(a, b, options=image_options, **pairs)
    table_options = _options(tables.TableOptions, options)
    if kind_a == "sets":
        _refuse_unused(options, sets.OPTIONS, "sets")
        return sets.load_sides(a, b, **{key: options[key] for key in sets.OPTIONS}, **pairs)
    _refuse_unused(options, vars(table_options), "tables")
    return tables.load_sides(a, b, options=table_options, **pairs)


def load_one_side(*, a: Source, b: Source, **keys: Any) -> tuple[Task, Pairs | None]:
    """For an experiment that reads only A, so that B need not be given."""
    if is_given(b) or not is_given(a):
        return load(a=a, b=b, **keys)
    task, _ = load(a=a, b=a, **keys | {"paired": "no"})
    _, looks_paired = halving.decide("no", "paired")
    notes = tuple(note for note in task.notes if note != looks_paired)
    return dataclasses.replace(task, notes=notes), None


def as_array(items: Any, *, name: str) -> np.ndarray:
    try:
        return np.asanyarray(items)
    except ValueError:
        raise InputError(f"The items of {name} differ in shape. Make them alike.") from None


def _options(cls: Any, values: dict[str, Any]) -> Any:
    return cls(**{field.name: values[field.name] for field in dataclasses.fields(cls)})


def _check_builtin(task: str, *, has_pairs: bool) -> None:
    if task in images.PRESETS:
        raise InputError(f"{task} needs CelebA. Give its folder as --config.data.root.")
    if task not in builtin.TASKS:
        raise InputError(f"There is no task {task!r}. Use one of: {', '.join(builtin.TASKS)}.")
    if has_pairs:
        raise InputError(
            "True pairs do not apply to a built-in task. Drop them, or give your own data as "
            "--config.data.a and --config.data.b."
        )


def _refuse_unused(options: dict[str, Any], used: Container[str], data: str) -> None:
    for key, value in options.items():
        if value != OPTIONS[key] and key not in used and not key.endswith("_dir"):
            raise InputError(f"--config.data.{key} does not apply to {data}. Drop it.")


def _kind_of(source: Source, npz_key: str) -> str:
    if isinstance(source, np.ndarray):
        return _kind_of_array(source.shape)
    path = Path(source).expanduser()
    if str(source).startswith("tfds:") or str(source).endswith((":left", ":right")):
        return "images"
    if not path.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    if path.is_dir():
        return "images"
    if path.suffix.lower() in (".npy", ".npz"):
        return _kind_of_array(_stored_shape(path, npz_key))
    if path.suffix.lower() in tables.TABLE_SUFFIXES:
        return "vectors"
    raise InputError(
        f"{source} is neither a folder of images nor a table. Give a folder, or a file that ends "
        f"in one of: {', '.join(tables.TABLE_SUFFIXES)}."
    )


def _kind_of_array(shape: tuple[int, ...]) -> str:
    if len(shape) == 3 and min(shape[1:]) < 8:  # no image is that thin
        return "sets"
    return "images" if len(shape) > 2 else "vectors"


def _stored_shape(path: Path, npz_key: str) -> tuple[int, ...]:
    """The shape of the file's array, or of its array with the most axes."""
    try:
        stored = np.load(path, mmap_mode="r")
        if isinstance(stored, np.ndarray):
            return stored.shape
        with stored:
            names = [npz_key] if npz_key in stored else stored.files
            return max((_header_shape(stored.zip, name) for name in names), key=len)
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
        return ()  # the table reader says what is wrong with it


def _header_shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(f"{name}.npy") as member:
        if np.lib.format.read_magic(member) == (1, 0):
            return np.lib.format.read_array_header_1_0(member)[0]
        return np.lib.format.read_array_header_2_0(member)[0]
