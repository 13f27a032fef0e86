"""Tasks of square crops, at the images' own scale and precision.

Networks see values from 0 for black to 1 for white. Two sides of one type share those `levels`, so
that doing nothing keeps the numbers.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcm.data.domains import Domain, Task, array_digest
from mcm.errors import InputError
from mcm.io import pixels
from mcm.kinds.images import cache, cutting, sampling, screening
from mcm.kinds.images.collection import Collection, check_bad
from mcm.kinds.images.format import GREY_TOLERANCE, ImageFormat, usual_size
from mcm.kinds.images.screening import Screen
from mcm.kinds.kind import Loaded

_WHOLE_PIXELS, _WHOLE_IMAGES = 2**24, 500
_EXAMPLES, _EXAMPLE_SIDE = 3, 1024
_KNOWN = (0.001, 0.999)  # the quantiles between which a fit has seen enough pixels


class Cut(NamedTuple):
    """One side's crops. `held_out` names its whole held-out images, and `bad` the skipped ones."""

    domain: Domain
    held_out: list[str]
    notes: list[str]
    screen: Screen
    bad: list[str]


def task(name: str, a: Sequence[np.ndarray], b: Sequence[np.ndarray], *notes: str) -> Task:
    """Makes a native task from two unpaired lists of H x W x C or H x W images, of any sizes."""
    both = Collection.of_list(a, label="List A"), Collection.of_list(b, label="List B")
    cut_a, cut_b = cut(both, [ImageFormat(0, 0)] * 2)
    return Task(name, cut_a.domain, cut_b.domain, (*notes, *cut_a.notes, *cut_b.notes))


def cut(
    both: Sequence[Collection],
    forms: Sequence[ImageFormat],
    *,
    disjoint: bool = False,
    skip: bool = False,
    cache_dir: str = "",
) -> list[Cut]:
    """Crops both sides. The data fill in the `forms`: their levels, and a size or channels of 0."""
    build = functools.partial(cutting.cut_both, both, forms, disjoint)
    settings = repr([disjoint, [(form.channels, form.background) for form in forms]])
    arrays, facts = cache.remembered(build, both, settings, cache_dir=cache_dir)
    sides = [facts[key] for key in "ab"]
    check_bad(*((side["label"], side["bad"]) for side in sides), skip=skip)
    cuts = []
    for key, images, form, side in zip("ab", both, forms, sides, strict=True):
        train, validation, even = (arrays[f"{key}_{part}"] for part in (*cutting.PARTS, "pixels"))
        groups = arrays[f"{key}_train_groups"], arrays[f"{key}_validation_groups"]
        sampling.check_enough(images.label, groups, train.shape[1], unmeasured=side["unmeasured"])
        check_not_blank(images.label, train, validation)
        # With shared levels, doing nothing gives the same numbers.
        alike = [other["range"] for other in sides if other["dtype"] == side["dtype"]]
        black, white = levels(side["dtype"], np.min(alike), np.max(alike))
        if not (form.channels or images.channels) and _is_grey((train, validation), white - black):
            train, validation, even = (
                pixels.with_channels(x, 1) for x in (train, validation, even)
            )
        form = dataclasses.replace(
            form,
            size=form.size or usual_size(facts["usual"]),
            channels=train.shape[3],
            native=True,
            dtype=side["dtype"],
            black=black,
            white=white,
            known=np.quantile(even, _KNOWN, axis=0).T.tolist(),
        )
        about = (
            f"{key.upper()} is {side['label']}: {side['about']}, as {len(train)} and "
            f"{len(validation)} crops of {'x'.join(map(str, train.shape[1:]))} at native scale."
        )
        if form.dtype != "uint8":
            about += about_levels(form)
        skipped = check_bad((side["label"], side["bad"]), skip=True)
        digest = array_digest(train, validation, *groups, np.array(side["checksum"]))
        # Sides that halve the same scenes differ by their regions alone. Runs of earlier releases
        # go on with the folds of regions that they began with.
        scenes = None if disjoint or form.as_stored else arrays.get(f"{key}_scenes")
        held_out, screen = side["held_out"][:_WHOLE_IMAGES], Screen(*side["screen"])
        shown = held_out or [name for name in images.names if name not in side["bad"]]
        examples = functools.partial(_examples, images, shown[:_EXAMPLES], screen, form)
        domain = Domain(train, validation, form, digest, groups, even, scenes, examples)
        notes = [*side["notes"], *skipped, about]
        cuts.append(Cut(domain, held_out, notes, screen, list(side["bad"])))
    return cuts


def levels(dtype: str, low: float, high: float) -> tuple[float, float]:
    """The values that stand for black and white, in data that run from `low` to `high`."""
    low, high, whole = float(low), float(high), pixels.white_of(dtype)
    is_float, span = dtype == "float32", high - low
    if dtype == "uint8" or (is_float and low >= -1e-3 and high <= 1 + 1e-3):
        return 0, whole
    if not is_float and low >= 0 and span > whole / 4:
        return 0, whole
    # Both leave some room, for later images that are brighter or darker than these.
    if 0 <= low <= span:
        return 0, high * 1.125 if is_float else 2 ** int(high).bit_length() - 1
    black, white = low - span / 8, high + span / 8
    return (black, white) if is_float else (math.floor(black), math.ceil(white))


def about_levels(form: ImageFormat) -> str:
    return f" Its {form.dtype} values run from black at {form.black:g} to white at {form.white:g}."


def check_not_blank(label: str, *parts: Any) -> None:
    """Refuses a side whose every pixel is the same. Each part is a `Domain`'s items."""
    first = parts[0][np.arange(1)][0, 0, 0]
    for part in parts:
        for start in range(0, len(part), 64):
            if (part[np.arange(start, min(start + 64, len(part)))] != first).any():
                return
    raise InputError(
        f"The images in {label} are blank: every pixel is {', '.join(map(str, first))}. "
        "Check that these are the right files, and that they were exported correctly."
    )


def wholes(images: Collection, cut: Cut) -> list[np.ndarray]:
    """The first of a side's held-out images, encoded, as many as a fixed amount of memory holds."""
    found, room, side = [], _WHOLE_PIXELS, math.isqrt(_WHOLE_PIXELS)
    for name in cut.held_out:
        values, left_out, _ = cut.screen(images, name)
        if left_out.mean() > 1 - screening.LEAST_MEASURED:
            continue
        values = screening.filled(values, left_out)
        if math.prod(values.shape[:2]) > _WHOLE_PIXELS:
            values = pixels.centre(values, side, side)
        if (room := room - math.prod(values.shape[:2])) < 0:
            break
        found.append(cut.domain.format.encode(values[None])[0])
    return found


def _examples(
    images: Collection, names: Sequence[str], screen: Screen, form: ImageFormat
) -> list[np.ndarray]:
    """Whole and encoded. Large ones are thinned out, since the report shows them small."""
    found = []
    for name in names:
        values, left_out, _ = screen(images, name)
        step = math.ceil(max(values.shape[:2]) / _EXAMPLE_SIDE)
        values, left_out = values[::step, ::step], left_out[::step, ::step]
        if not left_out.all():
            found.append(form.encode(screening.filled(values, left_out)[None])[0])
    return found


def as_native(loaded: Loaded) -> Loaded:
    """Takes a built-in task's small images as their own crops."""
    plain, pairs = loaded
    if getattr(plain.a.format, "native", False):
        return loaded

    def native(domain: Domain) -> Domain:
        assert isinstance(domain.format, ImageFormat)
        rows = np.arange(len(domain.train) + len(domain.validation))
        groups = rows[: len(domain.train)], rows[len(domain.train) :]
        form = dataclasses.replace(domain.format, native=True)
        return dataclasses.replace(domain, format=form, groups=groups)

    def held_out() -> list[np.ndarray]:
        count = min(_WHOLE_PIXELS // math.prod(plain.a.item_shape[:2]), _WHOLE_IMAGES)
        return list(plain.a.format.encode(plain.a.validation[:count]))

    task = dataclasses.replace(plain, a=native(plain.a), b=native(plain.b))
    return with_squares((task, pairs), lambda: loaded, held_out)


def with_squares(
    loaded: Loaded, squares: Callable[[], Loaded], wholes: Callable[[], list[np.ndarray]]
) -> Loaded:
    """Lets a task of crops, and apart from it the true pairs, reach the paper's networks."""
    task = dataclasses.replace(loaded[0], reduced=lambda: squares()[0], wholes=wholes)
    return task, loaded[1] and dataclasses.replace(loaded[1], reduced=lambda: squares()[1])


def _is_grey(parts: Sequence[np.ndarray], span: float) -> bool:
    limit = GREY_TOLERANCE / 255 * span
    return parts[0].shape[3] == 3 and not any(
        np.abs(np.diff(crop.astype(np.float32))).max() > limit for part in parts for crop in part
    )
