"""Loads a task from two sources of images, or from one root in a known layout."""

import dataclasses
import hashlib
import re
from pathlib import Path

import numpy as np

from mcm.data import halving, numpy_files
from mcm.data.domains import Domain, Pairs, Task, array_digest, split_rows
from mcm.data.images import arrays, cache, celeba, detection, layouts, pairing, tfds
from mcm.data.images.celeba import PRESETS
from mcm.data.images.collection import Collection, describe_bad
from mcm.data.images.format import ImageFormat
from mcm.data.images.options import ImageOptions
from mcm.data.images.sides import Side, Sides
from mcm.data.inputs import Source, has_pairs
from mcm.errors import InputError

__all__ = ["PRESETS", "ImageOptions", "load_root", "load_sides"]


def load_sides(
    a: Source, b: Source, *, options: ImageOptions, pairs_a: Source = "", pairs_b: Source = ""
) -> tuple[Task, Pairs | None]:
    """Each source is a folder, FOLDER:left or :right, an array, a .npy or .npz, or a tfds: name."""
    if options.reverse or options.attribute:
        key = "reverse" if options.reverse else "attribute"
        raise InputError(
            f"--config.data.{key} applies only to --config.data.root. "
            "Drop it: --config.data.a is mapped to --config.data.b."
        )
    sides = Sides(
        Side(_source_name(a) or "a", _open(a, "Array A", options)),
        Side(_source_name(b) or "b", _open(b, "Array B", options)),
    )
    return _load(sides, options, pairs_a, pairs_b)


def load_root(
    root: str | Path,
    *,
    options: ImageOptions,
    preset: str = "",
    pairs_a: Source = "",
    pairs_b: Source = "",
) -> tuple[Task, Pairs | None]:
    """Reads a known layout. True pairs that are given take the place of the layout's own."""
    if preset:
        options = _with_preset(options, preset)
    root, folder = str(root), Path(root).expanduser()
    is_celeba = root.startswith("tfds:celeb_a") or celeba.recognises(folder)
    if root.startswith(tfds.PREFIX):
        sides = tfds.read_root(root, attribute=options.attribute, tfds_dir=options.tfds_dir)
    else:
        sides = celeba.read(folder, options.attribute) if is_celeba else layouts.read(folder)
    if options.attribute and not is_celeba:
        setting = f"the preset {preset}" if preset else "--config.data.attribute"
        raise InputError(f"{root} is not CelebA, which {setting} is for. Drop one of the two.")
    return _load(sides.reversed() if options.reverse else sides, options, pairs_a, pairs_b)


def _with_preset(options: ImageOptions, preset: str) -> ImageOptions:
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. Use one of {', '.join(PRESETS)}.")
    attribute, reverse = PRESETS[preset]
    if options.attribute not in ("", attribute):
        raise InputError(f"{preset} sets the attribute. Drop it or --config.data.attribute.")
    return dataclasses.replace(options, attribute=attribute, reverse=reverse != options.reverse)


def _open(source: Source, array_label: str, options: ImageOptions) -> Collection:
    if isinstance(source, np.ndarray):
        return arrays.from_array(source, label=array_label)
    text, path = str(source), Path(source).expanduser()
    if text.startswith(tfds.PREFIX):
        return tfds.read_source(text, tfds_dir=options.tfds_dir)
    if text.endswith((":left", ":right")) and not path.exists():
        folder, _, side = text.rpartition(":")
        return Collection.of_files(Path(folder).expanduser()).half(side)
    if path.suffix.lower() in numpy_files.SUFFIXES and not path.is_dir():
        return arrays.from_file(path)
    return Collection.of_files(path)


def _source_name(source: Source) -> str:
    if isinstance(source, np.ndarray):
        return ""
    if str(source).startswith(tfds.PREFIX):
        return str(source).removeprefix(tfds.PREFIX)
    path = Path(source).expanduser().absolute()
    return path.stem if path.is_file() else path.name


def _task_name(sides: Sides) -> str:
    parts = (sides.source, sides.a.name, sides.b.name)
    return "-".join(re.sub(r"[^\w-]+", "_", part).strip("_")[-40:] for part in parts if part)


def _load(
    sides: Sides, options: ImageOptions, pairs_a: Source, pairs_b: Source
) -> tuple[Task, Pairs | None]:
    tests = None
    if has_pairs(pairs_a, pairs_b):
        tests = _open(pairs_a, "pairs_a", options), _open(pairs_b, "pairs_b", options)
    paired, note = _is_paired(sides, options)
    notes = [*sides.notes, note]
    train = (sides.a.train, sides.b.train)
    if paired:
        train = pairing.disjoint_halves(*train)
    for images in train:  # Refuses a small B before spending minutes on A.
        split_rows(len(images.names), source=images.label, side="a")
    formats = _formats(sides, options)

    pairs = None
    if not tests and paired and sides.a.test and sides.b.test:
        tests = sides.a.test, sides.b.test
    if tests:
        pairs = pairing.load_pairs(*tests, formats, skip_bad_files=options.skip_bad_files)

    entries = [
        cache.load(images, format, cache_dir=options.cache_dir)
        for images, format in zip(train, formats, strict=True)
    ]
    found = list(zip(train, entries, formats, strict=True))
    problems = [describe_bad(images.label, entry.bad) for images, entry, _ in found if entry.bad]
    if problems and not options.skip_bad_files:
        raise InputError(
            f"{' '.join(problems)}\nReplace or remove them, or set --config.data.skip_bad_files."
        )
    notes += [f"Skipped {problem}" for problem in problems]
    a, b = (
        _domain(side, images.label, entry, format)
        for side, (images, entry, format) in zip("ab", found, strict=True)
    )
    notes += [_summary("A", train[0], a), _summary("B", train[1], b)]
    return Task(_task_name(sides), a, b, tuple(filter(None, notes))), pairs


def _is_paired(sides: Sides, options: ImageOptions) -> tuple[bool, str]:
    """Returns whether to train on disjoint halves, and what to tell the user about it."""
    evidence = {True: "paired", False: "unpaired", None: ""}[sides.paired]
    evidence = evidence or pairing.evidence(sides.a.train, sides.b.train)
    return halving.decide(options.paired, evidence)


def _formats(sides: Sides, options: ImageOptions) -> list[ImageFormat]:
    both = {"a": sides.a, "b": sides.b}
    detected = {
        key: (0, 0) if options.image_size and options.channels else detection.detect(side.train)
        for key, side in both.items()
    }

    def applies(setting: str, key: str, automatic: bool) -> bool:
        return automatic if setting == "auto" else setting in (key, "both")

    return [
        ImageFormat(
            size=options.image_size or min(size for size, _ in detected.values()),
            channels=options.channels or (3 if side.palette else detected[key][1]),
            background=options.background,
            fit=options.fit,
            thicken_edges=applies(options.thicken_edges, key, side.edges),
            nearest=applies(options.label_maps, key, bool(side.palette)),
            palette=side.palette if options.channels != 1 else "",
        )
        for key, side in both.items()
    ]


def _domain(side: str, label: str, entry: cache.Entry, format: ImageFormat) -> Domain:
    train, validation = split_rows(len(entry.images), source=label, side=side)
    digest = hashlib.sha256((entry.digest + array_digest(train, validation)).encode()).hexdigest()
    return Domain(entry.images.select(train), entry.images[validation], format, digest)


def _summary(side: str, images: Collection, domain: Domain) -> str:
    return (
        f"{side} is {images.label}: {len(domain.train)} images for training and "
        f"{len(domain.validation)} held out, at {'x'.join(map(str, domain.format.shape))}."
    )
