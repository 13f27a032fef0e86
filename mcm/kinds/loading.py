"""Chooses the reader for a run's data."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mcm.data import builtin, halving, numpy_files
from mcm.data.images import sources as images
from mcm.data.images.options import ImageOptions
from mcm.data.inputs import Source, is_given
from mcm.data.readers import IMAGES, Loaded, Reader
from mcm.data.tables.options import TableOptions
from mcm.data.tables.reading import TABLE_SUFFIXES
from mcm.errors import InputError

OPTIONS = dataclasses.asdict(ImageOptions()) | dataclasses.asdict(TableOptions())


def load(
    readers: Mapping[str, Reader],
    *,
    task: str,
    a: Source,
    b: Source,
    root: str,
    kind: str,
    pairs_a: Source,
    pairs_b: Source,
    **options: Any,
) -> Loaded:
    """Takes the `data.*` config keys. `a` and `b`, or `root`, replace the built-in task."""
    pairs: dict[str, Any] = {"pairs_a": pairs_a, "pairs_b": pairs_b}
    if kind not in ("", *readers):
        raise InputError(f"--config.data.kind is {kind!r}. Use one of: {', '.join(readers)}.")
    if not (root or is_given(a) or is_given(b)):
        _check_builtin(task, has_pairs=is_given(pairs_a) or is_given(pairs_b))
        shape = ImageOptions(**_only(options, ("image_size", "channels"), "a built-in task"))
        return builtin.load(task, size=shape.image_size, channels=shape.channels)
    if root:
        if is_given(a) or is_given(b):
            raise InputError("Give either --config.data.root or --config.data.a and b, not both.")
        image_options = ImageOptions(**_only(options, IMAGES.options, IMAGES.name))
        preset = "" if task in builtin.TASKS else task
        return images.load_root(root, options=image_options, preset=preset, **pairs)
    if not (is_given(a) and is_given(b)):
        raise InputError("A mapping needs two sides. Set --config.data.a and --config.data.b.")
    kind_a, kind_b = (kind or _kind_of(source, options["npz_key"]) for source in (a, b))
    if kind_a != kind_b:
        raise InputError(f"A holds {kind_a} but B holds {kind_b}. Give two of one kind.")
    reader = readers[kind_a]
    return reader.load_sides(a, b, _only(options, reader.options, reader.name), **pairs)


def load_one_side(readers: Mapping[str, Reader], *, a: Source, b: Source, **keys: Any) -> Loaded:
    """For an experiment that reads only A, so that B need not be given."""
    if is_given(b) or not is_given(a):
        return load(readers, a=a, b=b, **keys)
    task, _ = load(readers, a=a, b=a, **keys | {"paired": "no"})
    _, looks_paired = halving.decide("no", "paired")
    notes = tuple(note for note in task.notes if note != looks_paired)
    return dataclasses.replace(task, notes=notes), None


def as_array(items: Any, *, name: str) -> np.ndarray:
    try:
        return np.asanyarray(items)
    except ValueError:
        raise InputError(f"The items of {name} differ in shape. Make them alike.") from None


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


def _only(options: dict[str, Any], used: Collection[str], data: str) -> dict[str, Any]:
    """The options that are `used`. Refuses any other that was set."""
    for key, value in options.items():
        if value != OPTIONS[key] and key not in used and not key.endswith("_dir"):
            raise InputError(f"--config.data.{key} does not apply to {data}. Drop it.")
    return {key: options[key] for key in used}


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
    if path.suffix.lower() in numpy_files.SUFFIXES:
        return _kind_of_array(numpy_files.stored_shape(path, npz_key))
    if path.suffix.lower() in TABLE_SUFFIXES:
        return "vectors"
    raise InputError(
        f"{source} is neither a folder of images nor a table. Give a folder, or a file that ends "
        f"in one of: {', '.join(TABLE_SUFFIXES)}."
    )


def _kind_of_array(shape: tuple[int, ...]) -> str:
    if len(shape) == 3 and min(shape[1:]) < 8:  # no image is that thin
        return "sets"
    return "images" if len(shape) > 2 else "vectors"
