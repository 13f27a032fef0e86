"""Cuts the planned crops out of two sides' images, keeping to the pixels that are measurements."""

import collections
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcm import memory, progress
from mcm.io import pixels
from mcm.io.pixels import BadImageError
from mcm.kinds.images import cache, regions, sampling, screening, transparency, wild
from mcm.kinds.images.collection import Collection, in_parallel
from mcm.kinds.images.format import ImageFormat
from mcm.kinds.images.screening import Screen

PARTS = ("train", "validation")

_PIXELS_IN_PARALLEL = 2**22  # larger images are decoded one at a time
_SAMPLED_VALUES = 2**23
_DECODED_COPIES = 4  # of an image, between its decoder and its crops


class _Seen(NamedTuple):
    """What one image holds. `sample` and `extremes` are measured pixels, in the common form."""

    sample: np.ndarray
    extremes: np.ndarray
    range: list[float]
    checksum: int
    counts: dict[str, int]
    look: transparency.Look


class _Side(NamedTuple):
    """A side's `crops`, their filled `gaps` and their `groups`, each for the two parts.

    `unmeasured` counts the crops that were left out for their gaps.
    """

    plan: sampling.Plan
    screen: Screen
    crops: list[np.ndarray]
    gaps: list[np.ndarray]
    groups: list[np.ndarray]
    unmeasured: int
    seen: dict[str, _Seen]
    bad: dict[str, str]

    def gathered(self, field: str) -> np.ndarray:
        """N x C: the `sample` or the `extremes` of every image."""
        found = [getattr(self.seen[name], field) for name in sorted(self.seen)]
        return np.concatenate([self.crops[0][:0, 0, 0], *found])

    @property
    def measured(self) -> float:
        """The share of the planned crops that were kept."""
        kept = sum(map(len, self.crops))
        return kept / max(kept + self.unmeasured, 1)


def cut_both(
    both: Sequence[Collection], forms: Sequence[ImageFormat], disjoint: bool
) -> cache.Kept:
    plans, size, usual = sampling.plan(*both, disjoint=disjoint)
    sides = [
        _cut(plan, Screen.for_side([*plan.headers.values()], form), size, key)
        for key, plan, form in zip("ab", plans, forms, strict=True)
    ]
    if not forms[0].as_stored:
        sides = _screened(sides, both, forms, disjoint, size)
    (arrays_a, facts_a), (arrays_b, facts_b) = map(_kept, "ab", sides)
    return arrays_a | arrays_b, {"usual": usual, "a": facts_a, "b": facts_b}


def _screened(
    sides: list[_Side],
    both: Sequence[Collection],
    forms: Sequence[ImageFormat],
    disjoint: bool,
    size: int,
) -> list[_Side]:
    """A side is cut again whenever the last pass shows more to leave out, which is seldom."""
    plans = [side.plan for side in sides]
    summaries = [
        transparency.Summary.of(
            [seen.look for seen in side.seen.values()], side.gathered("sample"), form.background
        )
        for side, form in zip(sides, forms, strict=True)
    ]
    for at, key in enumerate("ab"):
        if summaries[at].has_holes(summaries[1 - at]):
            holed = _cut(plans[at], sides[at].screen._replace(background=None), size, key)
            sides[at] = holed if sampling.are_enough(holed.groups) else sides[at]
    measured = min(side.measured if side.plan.by_region else 1 for side in sides)
    if 0 < measured < screening.LEAST_MEASURED:
        plans, _, _ = sampling.plan(*both, disjoint=disjoint, measured=measured)
        sides = [_cut(plans[at], sides[at].screen, size, key) for at, key in enumerate("ab")]
    for at, limits in enumerate(wild.limits(*map(_evidence, sides))):
        if limits:
            sides[at] = _cut(plans[at], sides[at].screen._replace(limits=limits), size, "ab"[at])
    _add_gaps(sides[0], like=sides[1])
    _add_gaps(sides[1], like=sides[0])
    return sides


def _cut(plan: sampling.Plan, screen: Screen, size: int, key: str) -> _Side:
    jobs, counts = _jobs(plan, size, np.random.default_rng(ord(key)))
    crops = [np.zeros((count, size, size, screen.channels), screen.dtype) for count in counts]
    gaps = [np.zeros((count, size, size), bool) for count in counts]
    groups = [np.full(count, -1) for count in counts]
    boxes, every = collections.defaultdict(list), [*plan.parts[0], *plan.parts[1]]
    for region in every:
        boxes[region.name].append(region)
    area = sum(region.height * region.width for region in every)
    # Odd, so that it does not keep to one place in a sensor's or a compressor's grid.
    step = area * screen.channels // _SAMPLED_VALUES | 1

    def fill(name: str) -> _Seen:
        image = plan.images.pixels(name)
        screened = screen.of_image(image, plan.images.no_data(name))
        values, left_out = screened.values, screened.left_out
        # A PNG's header need not show that it is turned.
        is_turned = values.shape[:2] != plan.headers[name][:2]
        for part, row, group, *corner in jobs[name]:
            top, left = corner[::-1] if is_turned else corner
            box = slice(top, top + size), slice(left, left + size)
            if 1 - left_out[box].mean() >= screening.LEAST_MEASURED:
                crop = screening.filled(values[box], left_out[box])
                crops[part][row], groups[part][row] = screen.in_common_form(crop), group
                gaps[part][row] = left_out[box]

        def sampled(array: np.ndarray) -> np.ndarray:
            upright = array.swapaxes(0, 1) if is_turned else array
            return np.concatenate([regions.every_nth(upright, box, step) for box in boxes[name]])

        extremes = screened.extremes()
        return _Seen(
            sample=screen.in_common_form(sampled(values)[~sampled(left_out)]),
            extremes=screen.in_common_form(extremes),
            range=pixels.with_dtype(extremes, screen.dtype).ravel().tolist(),
            checksum=pixels.checksum(values),
            counts=screened.counts,
            look=transparency.Look.of(image),
        )

    names, bad, seen = list(jobs), dict(plan.bad), {}
    serial = any(math.prod(h[:2]) > _PIXELS_IN_PARALLEL for h in plan.headers.values())
    _check_memory(plan)
    results = in_parallel(fill, names, serial=serial)
    shown = progress.each(names, f"Cropping {plan.images.label}")
    for name, result in zip(shown, results, strict=True):
        if isinstance(result, BadImageError):
            bad[name] = str(result)
        else:
            seen[name] = result
    crops = [items[numbers >= 0] for items, numbers in zip(crops, groups, strict=True)]
    gaps = [masks[numbers >= 0] for masks, numbers in zip(gaps, groups, strict=True)]
    groups = [numbers[numbers >= 0] for numbers in groups]
    unmeasured = sum(len(jobs[name]) for name in seen) - sum(map(len, crops))
    return _Side(plan, screen, crops, gaps, groups, unmeasured, seen, bad)


def _jobs(
    plan: sampling.Plan, size: int, generator: np.random.Generator
) -> tuple[dict[str, list[tuple[int, ...]]], list[int]]:
    """For each image: the part, the row in that, the group, and the top and left of each crop.

    Also returns each part's number of crops.
    """
    jobs, counts = collections.defaultdict(list), []
    for part, (found, budget) in enumerate(zip(plan.parts, plan.budgets, strict=True)):
        shares = regions.shares(found, size, budget) if found else np.zeros(0, int)
        counts.append(int(shares.sum()))
        rows = iter(generator.permutation(counts[-1]))
        for region, share in zip(found, shares, strict=True):
            for corner in regions.corners(region, size, share, generator):
                jobs[region.name].append((part, next(rows), region.group, *corner))
    return jobs, counts


def _add_gaps(side: _Side, *, like: _Side) -> None:
    """Gives crops the other side's gaps too, or a rung would learn to imitate their filling."""
    for crops, own, theirs in zip(side.crops, side.gaps, like.gaps, strict=True):
        for crop, gap, added in zip(crops, own, itertools.cycle(theirs), strict=False):
            if added.any() and not (gap | added).all():
                crop[:] = screening.filled(crop, gap | added)


def _evidence(side: _Side) -> wild.Evidence:
    again = functools.partial(side.screen.decoded, side.plan.images, [*side.seen])
    return wild.Evidence(side.gathered("sample"), side.gathered("extremes"), again)


def _kept(key: str, side: _Side) -> cache.Kept:
    plan, seen = side.plan, side.seen
    arrays = {f"{key}_pixels": side.gathered("sample")}
    for part, crops, groups in zip(PARTS, side.crops, side.groups, strict=True):
        arrays |= {f"{key}_{part}": crops, f"{key}_{part}_groups": groups}
    if plan.by_region:
        in_order = sorted([*plan.parts[0], *plan.parts[1]], key=lambda region: region.group)
        names = [region.name for region in in_order]
        arrays[f"{key}_scenes"] = np.unique(np.array(names, str), return_inverse=True)[1]
    values = [value for image in seen.values() for value in image.range]
    left_out = screening.notes(plan.images.label, {name: seen[name].counts for name in seen})
    whole = [] if plan.by_region else [r.name for r in plan.parts[1] if r.name not in side.bad]
    return arrays, {
        "label": plan.images.label,
        "about": plan.about,
        "notes": [*plan.notes, *left_out],
        "bad": dict(sorted(side.bad.items())),
        "dtype": side.screen.dtype,
        "range": [min(values, default=0), max(values, default=0)],
        # So that the digest follows the pixels between crops too.
        "checksum": sum(image.checksum for image in seen.values()),
        "held_out": whole,
        "unmeasured": side.unmeasured,
        "screen": list(side.screen),
    }


def _check_memory(plan: sampling.Plan) -> None:
    sizes = {n: math.prod(h[:3]) * np.dtype(h.dtype).itemsize for n, h in plan.headers.items()}
    name = max(sizes, key=sizes.__getitem__, default="")
    if name:
        work = f"Decoding {name} in {plan.images.label}"
        memory.require(_DECODED_COPIES * sizes[name], work, "Cut it into smaller images.")
