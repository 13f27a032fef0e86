"""Chooses which images, or regions of them, each side trains on and holds out."""

import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcm.data import splits
from mcm.errors import InputError, TooSmallError
from mcm.io.pixels import Header
from mcm.kinds.images import pairing, regions
from mcm.kinds.images.collection import Collection
from mcm.kinds.images.regions import Region

_SMALLEST_CROP, _LARGEST_CROP = 16, 64
_PIXELS, _VALUES = 2**23, 2**25  # in a side's training crops; a quarter as many are held out
_HELD_OUT_CROPS = 2000
_WANTED_REGIONS, _LEAST_REGIONS = 60, 30
# A side decodes about this many pixels to train on, unless they are fewer than so many images.
_DECODED_PIXELS, _DECODED_IMAGES = 2**29, 200
_MOST_FILES_OPENED = 5000  # to look for stacks


class Plan(NamedTuple):
    """Where one side's crops will come from.

    Attributes:
        images: The side's images, with a stack's pages apart.
        parts, budgets: The regions for training and those held out, and the most crops of each.
        headers: Those of the images that the regions lie in.
        by_region: Whether images were cut up, because there are few.
        about: Says how the side was split.
    """

    images: Collection
    parts: tuple[list[Region], list[Region]]
    budgets: tuple[int, int]
    headers: dict[str, Header]
    by_region: bool
    about: str
    notes: list[str]
    bad: dict[str, str]


def plan(
    a: Collection, b: Collection, *, disjoint: bool, measured: float = 1
) -> tuple[list[Plan], int, int]:
    """Returns each side's plan, the side of a crop, and the images' usual shorter side.

    If `disjoint`, A and B share no image or region of a pair. If only a share of the images' area
    is `measured`, their regions are that much smaller.
    """
    (a, notes_a), (b, notes_b) = _paged(a), _paged(b)
    both, notes = (a, b), (notes_a, notes_b)
    if disjoint:
        halves = pairing.disjoint_halves(a, b)
        if min(len(half.names) for half in halves) >= splits.MIN_ITEMS:
            both, disjoint = halves, False
    typical = [images.typical_headers() for images in both]
    usual = min(statistics.median_low(min(h[:2]) for h in found) for found in typical)
    if (side := min(usual, _LARGEST_CROP)) < _SMALLEST_CROP:
        raise TooSmallError(
            f"Most images in {a.label} or {b.label} are {usual} pixels across, and crops need "
            f"{_SMALLEST_CROP}. Give larger images, or set --config.ladder=paper to enlarge them."
        )
    plans = []
    for key, images, other, seen, said in zip("ab", both, both[::-1], typical, notes, strict=True):
        count = min(_PIXELS, _VALUES // max(header.channels for header in seen)) // side**2
        budgets = count, min(count // 4, _HELD_OUT_CROPS)
        if disjoint or len(images.names) < splits.MIN_ITEMS:
            found = _by_region(key, images, other if disjoint else None, side, budgets, measured)
        else:
            area = statistics.median_low(header.height * header.width for header in seen)
            found = _by_image(key, images, side, budgets, area)
        plans.append(found._replace(notes=said + found.notes))
    return plans, side, usual


def _paged(images: Collection) -> tuple[Collection, list[str]]:
    if len(images.names) > _MOST_FILES_OPENED:
        stacks = any(header.pages > 1 for header in images.typical_headers())
        return images, [f"Only the first page of each stack in {images.label} is used."] * stacks
    paged = images.paged()
    note = (
        f"Each page of a stack in {images.label} is taken as an image, which makes "
        f"{len(paged.names)} images."
    )
    return paged, [note] * (len(paged.names) > len(images.names))


def _by_image(key: str, images: Collection, side: int, budgets: tuple[int, int], area: int) -> Plan:
    split = splits.split_rows(len(images.names), source=images.label, side=key)
    most = max(_DECODED_PIXELS // area, _DECODED_IMAGES)
    train, held_out = split[0][: min(budgets[0], most)], split[1][: min(budgets[1], most // 4)]
    rows = [(images.names[row], int(row)) for row in (*train, *held_out)]
    headers, notes, bad = _usable(images, [name for name, _ in rows], side)
    first, second = (
        [Region(name, row, 0, 0, *headers[name][:2]) for name, row in part if name in headers]
        for part in (rows[: len(train)], rows[len(train) :])
    )
    about = f"{len(first)} images for training and {len(second)} held out"
    if len(rows) < len(images.names):
        about += f" (a random sample of its {len(images.names)})"
    return Plan(images, (first, second), budgets, headers, False, about, notes, bad)


def _by_region(
    key: str,
    images: Collection,
    other: Collection | None,
    side: int,
    budgets: tuple[int, int],
    measured: float,
) -> Plan:
    """An image with a namesake in `other` keeps only this side's half of their regions."""
    headers, notes, bad = _usable(images, images.names, side)
    theirs = _usable(other, other.names, side)[0] if other else {}
    # Namesakes get one grid, so that their cells show the same things even at different scales.
    sizes: dict[str, tuple[int, int]] = {}
    scene = pairing.key if other else str
    for name, header in (*headers.items(), *theirs.items()):
        height, width = sizes.get(scene(name), header[:2])
        sizes[scene(name)] = min(height, header.height), min(width, header.width)
    sizes = dict(sorted(sizes.items()))
    wanted = round(_WANTED_REGIONS * (2 if other else 1) / measured)
    grids = dict(zip(sizes, regions.grids(list(sizes.values()), wanted, side), strict=True))

    def cell_names(names: Sequence[str]) -> list[str]:
        scenes = map(scene, names)
        return [f"{name}/{n}" for name in scenes for n in range(grids[name][0] * grids[name][1])]

    ours, others = cell_names(list(headers)), cell_names(list(theirs))
    keep = splits.disjoint_names(ours, others)[0]
    if key == "b":
        keep = splits.disjoint_names(others, ours)[1]
    boxes = [(n, box) for n, h in headers.items() for box in regions.cells(h[:2], grids[scene(n)])]
    found = [Region(n, at, *box) for at, (n, box) in enumerate(itertools.compress(boxes, keep))]
    if len(found) < _LEAST_REGIONS and not bad:
        raise too_little(images.label, len(found), side)
    shuffled = [found[row] for row in np.random.default_rng(ord(key)).permutation(len(found))]
    first, second = shuffled[len(found) // 5 :], shuffled[: len(found) // 5]
    counted = f"{len(headers)} image{'s' * (len(headers) != 1)}"
    about = f"{counted} cut into {len(first)} regions for training and {len(second)} held out"
    return Plan(images, (first, second), budgets, headers, True, about, notes, bad)


def too_little(label: str, count: int, side: int) -> InputError:
    return TooSmallError(
        f"{label} has room for only {count} separate crops of {side}x{side} pixels, too few to "
        f"train on and hold some out. Give more or larger images, with room for {_LEAST_REGIONS} "
        "at the very least."
    )


def are_enough(groups: Sequence[np.ndarray]) -> bool:
    """Takes the group of each crop for training, and of each that is held out."""
    counts = [len(np.unique(part)) for part in groups]
    return sum(counts) >= _LEAST_REGIONS // 2 and min(counts) >= 2


def check_enough(label: str, groups: Sequence[np.ndarray], side: int, *, unmeasured: int) -> None:
    """Refuses a side of which too little is left without bad images and `unmeasured` crops."""
    if are_enough(groups):
        return
    count = sum(len(np.unique(part)) for part in groups)
    if unmeasured:
        raise InputError(
            f"Most pixels in {label} hold no data (NaN, or the value that the file declares to "
            f"mean so), which leaves only {count} separate crops of {side}x{side} that are at "
            "least half measured. Give more images, or correct the files' no-data value."
        )
    raise too_little(label, count, side)


def _usable(
    images: Collection, names: Sequence[str], side: int
) -> tuple[dict[str, Header], list[str], dict[str, str]]:
    """The headers of the images that hold a crop, a note on any others, and the bad files."""
    headers, bad = images.headers(names)
    large = {name: header for name, header in headers.items() if min(header[:2]) >= side}
    small = [name for name in headers if name not in large]
    notes = [
        f"Left out {len(small)} of the images in {images.label}, such as {name}, for being under "
        f"{side} pixels across."
        for name in small[:1]
    ]
    return large, notes, bad
