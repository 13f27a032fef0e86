"""Reads images: two sources or one root into a task, or files to be mapped."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, cast

import numpy as np

from mcm.data import splits
from mcm.data.domains import Domain, Pairs, Task, array_digest
from mcm.errors import InputError
from mcm.io import formats, pixels
from mcm.io.numpy_files import Wanted
from mcm.io.options import Options
from mcm.kinds.images import as_stored, cache, crops, layouts, pairing, squares, tfds
from mcm.kinds.images.collection import Collection, Side, Sides, check_bad, in_parallel
from mcm.kinds.images.format import GREY_TOLERANCE, LARGEST, ImageFormat, usual_size
from mcm.kinds.images.layouts import PRESETS
from mcm.kinds.kind import Loaded, Source, Sources

_WhichSides = Literal["auto", "none", "a", "b", "both"]
_Matched = tuple[Collection, Collection] | None

_HALVES = (":left", ":right")
_IN_ARRAYS = Wanted((3, 4), "images", "N x H x W x C or N x H x W")


class _Known(NamedTuple):
    """Images whose matches are known: the true pairs that are only scored, and the anchors."""

    tests: _Matched
    anchors: _Matched


@dataclasses.dataclass(frozen=True)
class ImageOptions(Options):
    """The settings for reading images."""

    image_size: int = 0
    channels: Literal[0, 1, 3] = 0
    fit: Literal["resize", "crop"] = "resize"
    background: int = 255
    alpha: bool = False
    thicken_edges: _WhichSides = "auto"
    label_maps: _WhichSides = "auto"
    paired: splits.Paired = "auto"
    reverse: bool = False
    attribute: str = ""
    skip_bad_files: bool = False
    as_stored: bool = False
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


def load_sides(sources: Sources, options: ImageOptions, *, native: bool = False) -> Loaded:
    """Each source is a folder, FOLDER:left or :right, an array, a .npy or .npz, or a tfds: name."""
    if options.reverse or options.attribute:
        key = "reverse" if options.reverse else "attribute"
        raise InputError(
            f"--config.data.{key} applies only to --config.data.root. "
            "Drop it: --config.data.a is mapped to --config.data.b."
        )
    a = Side(_source_name(sources.a) or "a", _open(sources.a, "Array A", options, native))
    b = Side(_source_name(sources.b) or "b", _open(sources.b, "Array B", options, native))
    sides = Sides(a, b, evidence="one side" if sources.one_sided else None)
    return _load(sides, sources.pairs, sources.anchors, options, native)


def load_root(
    root: str | Path,
    preset: str,
    pairs: tuple[Source, Source] | None,
    options: ImageOptions,
    *,
    native: bool = False,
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
    sides = sides._replace(a=sides.b, b=sides.a) if options.reverse else sides
    return _load(sides, pairs, None, options, native)


def _open(source: Source, array_label: str, options: ImageOptions, native: bool) -> Collection:
    alpha = options.alpha or bool(options.channels) or not native
    if isinstance(source, np.ndarray):
        return Collection.of_array(source, label=array_label, native=native, alpha=alpha)
    text, path = str(source), Path(source).expanduser()
    if text.startswith(tfds.PREFIX):
        return tfds.read_source(text, tfds_dir=options.tfds_dir)
    if text.endswith(_HALVES) and not path.exists():
        folder, _, side = text.rpartition(":")
        return Collection.of_files(Path(folder).expanduser()).half(side)
    if "array" in formats.codecs(path) and not path.is_dir():
        array = formats.read(path, "array", _IN_ARRAYS)
        return Collection.of_array(array, label=str(path), path=path, native=native, alpha=alpha)
    return Collection.of_files(path)


def _source_name(source: Source) -> str:
    if isinstance(source, np.ndarray):
        return ""
    if str(source).startswith(tfds.PREFIX):
        return str(source).removeprefix(tfds.PREFIX)
    path = Path(source).expanduser().absolute()
    return path.stem if path.is_file() else path.name


def _load(
    sides: Sides,
    pairs: tuple[Source, Source] | None,
    anchors: tuple[Source, Source] | None,
    options: ImageOptions,
    native: bool,
) -> Loaded:
    def matched(key: str, given: tuple[Source, Source] | None) -> _Matched:
        return given and (
            _open(given[0], f"{key}_a", options, native),
            _open(given[1], f"{key}_b", options, native),
        )

    tests = matched("pairs", pairs)
    evidence = sides.evidence or pairing.evidence(sides.a.train, sides.b.train)
    disjoint, note = splits.needs_disjoint_split(options.paired, evidence)
    if not tests and disjoint and sides.a.test and sides.b.test:
        tests = sides.a.test, sides.b.test
    sides = sides._replace(notes=(*sides.notes, note))
    known = _Known(tests, matched("anchors", anchors))
    if options.as_stored:
        a, b = (side._replace(train=as_stored.view(side.train)) for side in (sides.a, sides.b))
        sides = sides._replace(a=a, b=b)
        known = _Known(*(x and (as_stored.view(x[0]), as_stored.view(x[1])) for x in known))
    return (_as_crops if native else _as_squares)(sides, known, disjoint, options)


def _as_squares(sides: Sides, known: _Known, disjoint: bool, options: ImageOptions) -> Loaded:
    train = _training(sides, disjoint)
    for images in train:  # Refuses a small B before spending minutes on A.
        splits.split_rows(len(images.names), source=images.label, side="a")
    surveys = squares.survey(train, cache_dir=options.cache_dir, as_stored=options.as_stored)
    forms = squares.with_depth(_detected_formats(sides, surveys, options), surveys)
    for at, side in enumerate((sides.a, sides.b)):
        is_settled = options.channels or side.train.channels or forms[at].separate
        if forms[at].is_deep and not is_settled:
            count = squares.channels(forms[at], surveys[at])
            forms[at] = dataclasses.replace(forms[at], channels=count)
    return _squares(sides, known, train, forms, surveys, options)


def _squares(
    sides: Sides,
    known: _Known,
    train: Sequence[Collection],
    forms: Sequence[ImageFormat],
    surveys: Sequence[squares.Survey],
    options: ImageOptions,
) -> Loaded:
    skip, screens = options.skip_bad_files, [survey.screen for survey in surveys]
    load_pairs = functools.partial(pairing.load_pairs, forms=forms, screens=screens, skip=skip)
    pairs = load_pairs(*known.tests) if known.tests else None
    entries = [
        cache.load(survey.kept(images), format, cache_dir=options.cache_dir)
        for images, format, survey in zip(train, forms, surveys, strict=True)
    ]
    labels = [images.label for images in train]
    skipped = check_bad(*zip(labels, (entry.bad for entry in entries), strict=True), skip=skip)
    (a, about_a), (b, about_b) = map(_domain, "ab", labels, entries, forms)
    lost = [note for notes in map(_losses, train, forms) for note in notes]
    lost += [note for survey in surveys for note in survey.notes]
    task = _task(sides, a, b, [*skipped, *lost, about_a, about_b])
    return _anchored(task, known.anchors, load_pairs, pairs), pairs


def _as_crops(sides: Sides, known: _Known, disjoint: bool, options: ImageOptions) -> Loaded:
    both, skip = (sides.a.train, sides.b.train), options.skip_bad_files
    unsettled = _formats(sides, options, size=0, channels=(0, 0))
    a, b = crops.cut(both, unsettled, disjoint=disjoint, skip=skip, cache_dir=options.cache_dir)
    forms = [cast(ImageFormat, cut.domain.format) for cut in (a, b)]
    screens = a.screen, b.screen
    load_pairs = functools.partial(
        pairing.load_native_pairs, forms=forms, screens=screens, skip=skip
    )
    pairs = load_pairs(*known.tests) if known.tests else None
    notes = [
        f"All {images.channels} channels of {images.label} are taken as data. If the last is "
        "opacity, set --config.data.alpha."
        for images in both
        if images.channels in (2, 4)
    ]
    offer = "" if known.tests else layouts.unused_tests(*both)
    task = _task(sides, a.domain, b.domain, [*notes, *a.notes, *b.notes, offer])
    task = _anchored(task, known.anchors, load_pairs, pairs)
    train = _training(sides, disjoint)
    if not all(map(_suits_squares, train, forms, (a.bad, b.bad))):
        return task, pairs
    plain = _formats(sides, options, size=forms[0].size, channels=[f.channels for f in forms])

    @functools.cache
    def as_squares() -> Loaded:
        surveys = squares.survey(train, cache_dir=options.cache_dir, as_stored=options.as_stored)
        deep = squares.with_depth(plain, surveys, whole_range=True)  # as the crops have
        return _squares(sides, known, train, deep, surveys, options)

    if any(screen.background is None for screen in screens):
        # Squares show transparent holes as background, which would pass for a change of layout.
        a = a._replace(held_out=[])
    wholes = functools.partial(crops.wholes, both[0], a)
    return crops.with_squares((task, pairs), as_squares, wholes)


def _training(sides: Sides, disjoint: bool) -> tuple[Collection, Collection]:
    both = sides.a.train, sides.b.train
    return pairing.disjoint_halves(*both) if disjoint else both


def _suits_squares(images: Collection, form: ImageFormat, bad: Sequence[str]) -> bool:
    """Whether squares of the side would keep its images' number, channels and tones."""
    return (
        len(set(images.names) - set(bad)) >= splits.MIN_ITEMS
        and form.channels in (1, 3)
        and form.dtype in ("uint8", "uint16", "float32")
        and (form.black, form.white) == (0, pixels.white_of(form.dtype))
        and all(header.pages == 1 for header in images.typical_headers())
    )


def _losses(images: Collection, form: ImageFormat) -> list[str]:
    """Says what squares leave out of a side, as far as a sample of its headers shows."""
    headers, fix = images.typical_headers(), "--config.ladder=full reads them all."
    notes = []
    if any(header.pages > 1 for header in headers):
        notes.append(f"Of the pages of a stack in {images.label}, only the first is used; {fix}")
    if any(header.channels > 3 for header in headers):
        notes.append(f"Of the channels in {images.label}, only the first three are used; {fix}")
    is_reduced = any(header.dtype not in ("bool", "uint8") for header in headers)
    if is_reduced and not (images.numbered or form.is_deep):
        notes.append(f"The levels in {images.label} are reduced to 8 bits; {fix}")
    if images.channels and images.pixels(images.names[0]).alpha:
        notes.append(f"The last channel of {images.label} is taken as opacity.")
    return notes


def _task(sides: Sides, a: Domain, b: Domain, notes: Sequence[str]) -> Task:
    parts = (sides.source, sides.a.name, sides.b.name)
    name = "-".join(re.sub(r"[^\w-]+", "_", part).strip("_")[-40:] for part in parts if part)
    return Task(name, a, b, tuple(filter(None, (*sides.notes, *notes))))


def _anchored(
    task: Task, given: _Matched, load: Callable[..., Pairs | None], pairs: Pairs | None
) -> Task:
    if not given:
        return task
    anchors, notes = pairing.load_anchors(*given, load, pairs)
    return dataclasses.replace(task, anchors=anchors, notes=(*task.notes, *notes))


def _domain(side: str, label: str, entry: cache.Entry, format: ImageFormat) -> tuple[Domain, str]:
    """Also returns a note on it."""
    train, validation = splits.split_rows(len(entry.images), source=label, side=side)
    digest = hashlib.sha256((entry.digest + array_digest(train, validation)).encode()).hexdigest()
    note = (
        f"{side.upper()} is {label}: {len(train)} images for training and "
        f"{len(validation)} held out, at {'x'.join(map(str, format.stored_shape))}."
    )
    if format.is_deep:
        note += crops.about_levels(format)
    domain = Domain(entry.images.select(train), entry.images[validation], format, digest)
    crops.check_not_blank(label, domain.validation, domain.train)
    return domain, note


def _detected_formats(
    sides: Sides, surveys: Sequence[squares.Survey], options: ImageOptions
) -> list[ImageFormat]:
    is_settled = options.image_size and options.channels
    both = map(squares.Survey.kept, surveys, (sides.a.train, sides.b.train))
    found = [(0, 0) if is_settled else _detect(images) for images in both]
    sizes, channels = zip(*found, strict=True)
    return _formats(sides, options, size=min(sizes), channels=channels)


def _formats(
    sides: Sides, options: ImageOptions, *, size: int, channels: Sequence[int]
) -> list[ImageFormat]:
    """`size`, and each side's `channels`, hold where the options leave them open."""

    def applies(setting: str, key: str, automatic: bool) -> bool:
        return automatic if setting == "auto" else setting in (key, "both")

    is_open = not (options.channels or options.as_stored)
    both = sides.a, sides.b
    separate = [is_open and side.train.has_separate_channels() for side in both]
    return [
        ImageFormat(
            size=options.image_size or size,
            channels=options.channels or (3 if side.palette or is_separate else count),
            background=options.background,
            fit=options.fit,
            thicken_edges=applies(options.thicken_edges, key, side.edges),
            nearest=applies(options.label_maps, key, bool(side.palette)),
            palette=side.palette if options.channels != 1 else "",
            separate=is_separate,
            as_stored=options.as_stored,
        )
        for key, side, count, is_separate in zip("ab", both, channels, separate, strict=True)
    ]


def _detect(images: Collection) -> tuple[int, int]:
    """Returns the power of two nearest the median shorter side, and 1 unless colour is seen."""
    thumbnail = ImageFormat(size=32, channels=3)

    def inspect(name: str) -> tuple[int, int]:
        image = images.read(name, LARGEST)
        colour = np.ptp(thumbnail.prepare(image), axis=-1).max() > GREY_TOLERANCE
        return min(image.size), 3 if colour else 1

    seen = [found for found in in_parallel(inspect, images.inspected()) if type(found) is tuple]
    # With nothing readable any answer will do: decoding goes on to name the bad files.
    sides, channels = zip(*seen or [(LARGEST, 3)], strict=True)
    return usual_size(np.median(sides)), images.channels or max(channels)
