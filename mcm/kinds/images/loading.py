"""Reads images: two sources or one root into a task, or files to be mapped."""

import collections
import dataclasses
import hashlib
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from mcm.data import splits
from mcm.data.domains import Domain, Task, array_digest
from mcm.errors import InputError
from mcm.io import formats
from mcm.io.numpy_files import Wanted
from mcm.io.options import Options
from mcm.kinds.images import cache, layouts, pairing, tfds
from mcm.kinds.images.collection import Collection, Side, Sides, check_bad, in_parallel
from mcm.kinds.images.format import ImageFormat
from mcm.kinds.images.layouts import PRESETS
from mcm.kinds.kind import Loaded, Mapper, Source, Sources

_WhichSides = Literal["auto", "none", "a", "b", "both"]

_HALVES = (":left", ":right")
_IN_ARRAYS = Wanted((3, 4), "images", "N x H x W x C or N x H x W")
_BATCH_SIZE = 64
_INSPECTED_IMAGES = 48
_SMALLEST, _LARGEST = 16, 64
# Grey saved as a colour JPEG can be this far from grey, out of 255.
_GREY_TOLERANCE = 4


@dataclasses.dataclass(frozen=True)
class ImageOptions(Options):
    """The settings for reading images.

    Attributes:
        image_size: The side in pixels. 0 chooses 16, 32 or 64 from the data.
        channels: 1 or 3. 0 detects grey or colour for each side.
        fit: "resize" squashes an image to a square; "crop" keeps its central square.
        background: The grey level, 0 to 255, that shows through transparent pixels.
        thicken_edges: Which sides are line drawings. "auto" is the left half of edges2* sets.
        label_maps: Which sides to resize without blending. "auto" is Cityscapes' labels.
        paired: Whether items of A and B with one name, or row, show the same thing.
        reverse: Swaps a root's A and B.
        attribute: CelebA's "NAME" (with against without) or "NAME_A,NAME_B".
        skip_bad_files: Leaves out unreadable images instead of refusing them.
        cache_dir: Where decoded images go. Empty is $MCM_CACHE_DIR, else the user's cache.
        tfds_dir: Where TFDS keeps data. Empty is $TFDS_DATA_DIR, else ~/tensorflow_datasets.
    """

    image_size: int = 0
    channels: Literal[0, 1, 3] = 0
    fit: Literal["resize", "crop"] = "resize"
    background: int = 255
    thicken_edges: _WhichSides = "auto"
    label_maps: _WhichSides = "auto"
    paired: splits.Paired = "auto"
    reverse: bool = False
    attribute: str = ""
    skip_bad_files: bool = False
    cache_dir: str = ""
    tfds_dir: str = ""

    def __post_init__(self) -> None:
        if self.image_size and self.image_size not in range(16, 513, 8):
            raise self._refusal("image_size", "a multiple of 8 from 16 to 512, or 0 to choose one")
        if self.background not in range(256):
            raise self._refusal("background", "a grey level from 0 to 255")
        super().__post_init__()


def takes_path(path: Path) -> bool:
    return str(path).startswith(tfds.PREFIX) or str(path).endswith(_HALVES) or path.is_dir()


def load_sides(sources: Sources, options: ImageOptions) -> Loaded:
    """Each source is a folder, FOLDER:left or :right, an array, a .npy or .npz, or a tfds: name."""
    if options.reverse or options.attribute:
        key = "reverse" if options.reverse else "attribute"
        raise InputError(
            f"--config.data.{key} applies only to --config.data.root. "
            "Drop it: --config.data.a is mapped to --config.data.b."
        )
    a = Side(_source_name(sources.a) or "a", _open(sources.a, "Array A", options))
    b = Side(_source_name(sources.b) or "b", _open(sources.b, "Array B", options))
    sides = Sides(a, b, evidence="one side" if sources.one_sided else None)
    return _load(sides, sources.pairs, options)


def load_root(
    root: str | Path, preset: str, pairs: tuple[Source, Source] | None, options: ImageOptions
) -> Loaded:
    """Reads a known layout. True pairs that are given take the place of the layout's own."""
    if preset:
        if preset not in PRESETS:
            raise InputError(f"There is no preset {preset!r}. Use one of {', '.join(PRESETS)}.")
        attribute, reverse = PRESETS[preset]
        if options.attribute not in ("", attribute):
            raise InputError(f"{preset} sets the attribute. Drop it or --config.data.attribute.")
        reverse = reverse != options.reverse
        options = dataclasses.replace(options, attribute=attribute, reverse=reverse)
    root, folder = str(root), Path(root).expanduser()
    is_celeba = root.startswith("tfds:celeb_a") or layouts.find_list(folder, layouts.ATTRIBUTES)
    if root.startswith(tfds.PREFIX):
        sides = tfds.read_root(root, attribute=options.attribute, tfds_dir=options.tfds_dir)
    else:
        sides = layouts.read(folder, options.attribute)
    if options.attribute and not is_celeba:
        setting = f"the preset {preset}" if preset else "--config.data.attribute"
        raise InputError(f"{root} is not CelebA, which {setting} is for. Drop one of the two.")
    return _load(sides._replace(a=sides.b, b=sides.a) if options.reverse else sides, pairs, options)


def convert(
    mapper: Mapper, folder: Path, names: list[str], options: ImageOptions
) -> Iterator[tuple[str, np.ndarray]]:
    """Maps image files a batch at a time."""
    images, skip = Collection.of_files(folder, names), options.skip_bad_files
    if not skip:  # A bad file is reported before anything is written.
        collections.deque(images.readable(mapper.source, "Checking", skip=False), maxlen=0)
    readable = images.readable(mapper.source, "Mapping", skip=True)
    if not (batch := dict(itertools.islice(readable, _BATCH_SIZE))):
        raise InputError(f"No image to map in {folder} could be read. Replace the files.")
    while batch:
        yield from zip(batch, mapper.function(np.stack(list(batch.values()))), strict=True)
        batch = dict(itertools.islice(readable, _BATCH_SIZE))


def _open(source: Source, array_label: str, options: ImageOptions) -> Collection:
    if isinstance(source, np.ndarray):
        return Collection.of_array(source, label=array_label)
    text, path = str(source), Path(source).expanduser()
    if text.startswith(tfds.PREFIX):
        return tfds.read_source(text, tfds_dir=options.tfds_dir)
    if text.endswith(_HALVES) and not path.exists():
        folder, _, side = text.rpartition(":")
        return Collection.of_files(Path(folder).expanduser()).half(side)
    if "array" in formats.codecs(path) and not path.is_dir():
        array = formats.read(path, "array", _IN_ARRAYS)
        return Collection.of_array(array, label=str(path), path=path)
    return Collection.of_files(path)


def _source_name(source: Source) -> str:
    if isinstance(source, np.ndarray):
        return ""
    if str(source).startswith(tfds.PREFIX):
        return str(source).removeprefix(tfds.PREFIX)
    path = Path(source).expanduser().absolute()
    return path.stem if path.is_file() else path.name


def _load(sides: Sides, given: tuple[Source, Source] | None, options: ImageOptions) -> Loaded:
    tests = given and (_open(given[0], "pairs_a", options), _open(given[1], "pairs_b", options))
    train = (sides.a.train, sides.b.train)
    evidence = sides.evidence or pairing.evidence(*train)
    disjoint, note = splits.needs_disjoint_split(options.paired, evidence)
    if disjoint:
        train = pairing.disjoint_halves(*train)
    for images in train:  # Refuses a small B before spending minutes on A.
        splits.split_rows(len(images.names), source=images.label, side="a")
    forms, skip = _formats(sides, options), options.skip_bad_files

    if not tests and disjoint and sides.a.test and sides.b.test:
        tests = sides.a.test, sides.b.test
    pairs = pairing.load_pairs(*tests, forms, skip=skip) if tests else None

    entries = [
        cache.load(images, format, cache_dir=options.cache_dir)
        for images, format in zip(train, forms, strict=True)
    ]
    labels = [images.label for images in train]
    skipped = check_bad(*zip(labels, (entry.bad for entry in entries), strict=True), skip=skip)
    (a, about_a), (b, about_b) = map(_domain, "ab", labels, entries, forms)
    notes = (*sides.notes, note, *skipped, about_a, about_b)
    parts = (sides.source, sides.a.name, sides.b.name)
    name = "-".join(re.sub(r"[^\w-]+", "_", part).strip("_")[-40:] for part in parts if part)
    return Task(name, a, b, tuple(filter(None, notes))), pairs


def _domain(side: str, label: str, entry: cache.Entry, format: ImageFormat) -> tuple[Domain, str]:
    """Also returns a note on it."""
    train, validation = splits.split_rows(len(entry.images), source=label, side=side)
    digest = hashlib.sha256((entry.digest + array_digest(train, validation)).encode()).hexdigest()
    note = (
        f"{side.upper()} is {label}: {len(train)} images for training and "
        f"{len(validation)} held out, at {'x'.join(map(str, format.stored_shape))}."
    )
    return Domain(entry.images.select(train), entry.images[validation], format, digest), note


def _formats(sides: Sides, options: ImageOptions) -> list[ImageFormat]:
    both = {"a": sides.a, "b": sides.b}
    detected = {
        key: (0, 0) if options.image_size and options.channels else _detect(side.train)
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


def _detect(images: Collection) -> tuple[int, int]:
    """Returns the power of two nearest the median shorter side, and 1 unless colour is seen."""
    thumbnail = ImageFormat(size=32, channels=3)

    def inspect(name: str) -> tuple[int, int]:
        image = images.read(name, _LARGEST)
        colour = np.ptp(thumbnail.prepare(image), axis=-1).max() > _GREY_TOLERANCE
        return min(image.size), 3 if colour else 1

    count = len(images.names)
    rows = np.random.default_rng(0).choice(count, min(count, _INSPECTED_IMAGES), replace=False)
    sample = [images.names[row] for row in sorted(rows)]
    seen = [found for found in in_parallel(inspect, sample) if type(found) is tuple]
    # With nothing readable any answer will do: decoding goes on to name the bad files.
    sides, channels = zip(*seen or [(_LARGEST, 3)], strict=True)
    size = 2 ** round(math.log2(np.median(sides)))
    return min(max(size, _SMALLEST), _LARGEST), images.channels or max(channels)
