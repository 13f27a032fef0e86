"""Tasks of square crops, at the images' own scale and precision."""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcm import memory, progress
from mcm.data.domains import Domain, Task, array_digest
from mcm.errors import InputError
from mcm.io import pixels
from mcm.io.pixels import BadImageError
from mcm.kinds.images import cache, regions, sampling
from mcm.kinds.images.collection import Collection, check_bad, in_parallel
from mcm.kinds.images.format import GREY_TOLERANCE, ImageFormat, usual_size
from mcm.kinds.kind import Loaded

_WHOLE_PIXELS, _WHOLE_IMAGES = 2**24, 500
_PIXELS_IN_PARALLEL = 2**22  # larger images are decoded one at a time
_SAMPLED_VALUES = 2**23
_DECODED_COPIES = 4  # of an image, between its decoder and its crops
_KNOWN = (0.001, 0.999)  # the quantiles between which a fit has seen enough pixels
_PARTS = ("train", "validation")


class Cut(NamedTuple):
    """One side's crops. `held_out` names its whole held-out images, if it has such."""

    domain: Domain
    held_out: list[str]
    notes: list[str]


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
    build = functools.partial(_cut_both, both, forms, disjoint)
    settings = repr([disjoint, [(form.channels, form.background) for form in forms]])
    arrays, facts = cache.remembered(build, both, settings, cache_dir=cache_dir)
    sides = [facts[key] for key in "ab"]
    check_bad(*((side["label"], side["bad"]) for side in sides), skip=skip)
    cuts = []
    for key, images, form, side in zip("ab", both, forms, sides, strict=True):
        train, validation, even = (arrays[f"{key}_{part}"] for part in (*_PARTS, "pixels"))
        groups = arrays[f"{key}_train_groups"], arrays[f"{key}_validation_groups"]
        sampling.check_enough(images.label, groups, train.shape[1])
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
            about += f" Its {form.dtype} values run from black at {black:g} to white at {white:g}."
        skipped = check_bad((side["label"], side["bad"]), skip=True)
        digest = array_digest(train, validation, *groups, np.array(side["checksum"]))
        domain = Domain(train, validation, form, digest, groups, even)
        cuts.append(Cut(domain, side["held_out"], [*side["notes"], *skipped, about]))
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


def wholes(images: Collection, names: Sequence[str], form: ImageFormat) -> list[np.ndarray]:
    """The first of the named images, encoded, as many as a fixed amount of memory holds."""
    found, room, side = [], _WHOLE_PIXELS, math.isqrt(_WHOLE_PIXELS)
    for name in names[:_WHOLE_IMAGES]:
        values = images.pixels(name).over(form.background)
        if math.prod(values.shape[:2]) > _WHOLE_PIXELS:
            values = pixels.centre(values, side, side)
        if (room := room - math.prod(values.shape[:2])) < 0:
            break
        found.append(form.encode(values[None])[0])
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


def _cut_both(
    both: Sequence[Collection], forms: Sequence[ImageFormat], disjoint: bool
) -> cache.Kept:
    plans, side, usual = sampling.plan(*both, disjoint=disjoint)
    arrays: dict[str, np.ndarray] = {}
    facts: dict[str, Any] = {"usual": usual}
    for key, plan, form in zip("ab", plans, forms, strict=True):
        found, facts[key] = _cut_side(plan, form, side, seed=ord(key))
        arrays |= {f"{key}_{name}": array for name, array in found.items()}
    return arrays, facts


def _cut_side(plan: sampling.Plan, form: ImageFormat, side: int, *, seed: int) -> cache.Kept:
    generator, (channels, dtype) = np.random.default_rng(seed), _common_form(plan)
    channels = form.channels or channels
    # For each image: the part, the row in that, the group, and the top and left of each crop.
    jobs, counts = collections.defaultdict(list), []
    for part, (found, budget) in enumerate(zip(plan.parts, plan.budgets, strict=True)):
        shares = regions.shares(found, side, budget) if found else np.zeros(0, int)
        counts.append(int(shares.sum()))
        rows = iter(generator.permutation(counts[-1]))
        for region, share in zip(found, shares, strict=True):
            for corner in regions.corners(region, side, share, generator):
                jobs[region.name].append((part, next(rows), region.group, *corner))
    crops = [np.zeros((count, side, side, channels), dtype) for count in counts]
    groups = [np.full(count, -1) for count in counts]
    boxes, even = collections.defaultdict(list), {}
    for region in (every := [region for found in plan.parts for region in found]):
        boxes[region.name].append(region)
    # Odd, so that it does not keep to one place in a sensor's or a compressor's grid.
    step = sum(region.height * region.width for region in every) * channels // _SAMPLED_VALUES | 1

    def fill(name: str) -> tuple[float, float, int]:
        values = plan.images.pixels(name).over(form.background)
        pixels.check_finite(values)
        # A PNG's header need not show that it is turned.
        is_turned = values.shape[:2] != plan.headers[name][:2]
        for part, row, group, *corner in jobs[name]:
            top, left = corner[::-1] if is_turned else corner
            crop = pixels.with_channels(values[top : top + side, left : left + side], channels)
            crops[part][row], groups[part][row] = pixels.with_dtype(crop, dtype), group
        upright = values.swapaxes(0, 1) if is_turned else values
        some = [regions.every_nth(upright, region, step) for region in boxes[name]]
        even[name] = pixels.with_dtype(pixels.with_channels(np.concatenate(some), channels), dtype)
        low, high = pixels.with_dtype(np.array([values.min(), values.max()]), dtype).tolist()
        return low, high, pixels.checksum(values)

    names, bad, seen = list(jobs), dict(plan.bad), []
    serial = any(math.prod(h[:2]) > _PIXELS_IN_PARALLEL for h in plan.headers.values())
    _check_memory(plan)
    results = in_parallel(fill, names, serial=serial)
    shown = progress.each(names, f"Cropping {plan.images.label}")
    for name, result in zip(shown, results, strict=True):
        if isinstance(result, BadImageError):
            bad[name] = str(result)
        else:
            seen.append(result)
    arrays = {"pixels": np.concatenate([crops[0][:0, 0, 0], *(even[n] for n in sorted(even))])}
    for name, items, numbers in zip(_PARTS, crops, groups, strict=True):
        arrays |= {name: items[numbers >= 0], f"{name}_groups": numbers[numbers >= 0]}
    lows, highs, checksums = zip(*seen or [(0, 0, 0)], strict=True)
    whole = [] if plan.by_region else [r.name for r in plan.parts[1] if r.name not in bad]
    return (
        arrays,
        {
            "label": plan.images.label,
            "about": plan.about,
            "notes": plan.notes,
            "bad": dict(sorted(bad.items())),
            "dtype": dtype,
            "range": [min(lows), max(highs)],
            "checksum": sum(checksums),  # so that the digest follows the pixels between crops too
            "held_out": whole[:_WHOLE_IMAGES],
        },
    )


def _check_memory(plan: sampling.Plan) -> None:
    sizes = {n: math.prod(h[:3]) * np.dtype(h.dtype).itemsize for n, h in plan.headers.items()}
    if name := max(sizes, key=sizes.__getitem__, default=""):
        work = f"Decoding {name} in {plan.images.label}"
        memory.require(_DECODED_COPIES * sizes[name], work, "Cut it into smaller images.")


def _common_form(plan: sampling.Plan) -> tuple[int, str]:
    """The channels of most of the images, and a type that holds the values of all."""
    counts = collections.Counter(header.channels for header in plan.headers.values())
    channels = max(counts, key=counts.__getitem__, default=1)
    types = {header.dtype for header in plan.headers.values()} or {"uint8"}
    if types <= {"bool", "uint8", "uint16"}:
        dtype = "uint16" if "uint16" in types else "uint8"
    else:
        dtype = types.pop() if len(types) == 1 and "int" in min(types) else "float32"
    return 3 if channels == 1 and counts[3] else channels, dtype


def _is_grey(parts: Sequence[np.ndarray], span: float) -> bool:
    limit = GREY_TOLERANCE / 255 * span
    return parts[0].shape[3] == 3 and not any(
        np.abs(np.diff(crop.astype(np.float32))).max() > limit for part in parts for crop in part
    )
