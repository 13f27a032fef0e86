"""Finds which images of two collections show the same thing, and keeps them out of training."""

import collections
import logging
import re
from collections.abc import Sequence

import numpy as np

from mcm.data import halving
from mcm.data.domains import Pairs
from mcm.data.images import folders
from mcm.data.images.collection import Collection, describe_bad
from mcm.data.images.decoding import BadImageError
from mcm.data.images.format import ImageFormat
from mcm.data.inputs import scored_pairs
from mcm.errors import InputError

# The endings by which a name says which side of a pair it is.
_SIDE_MARK = re.compile(r"_(A|B|leftImg8bit|gtFine_labelIds|gtFine_color)$")
_logger = logging.getLogger(__name__)


def evidence(a: Collection, b: Collection) -> str:
    """Says what names show: "paired", "unpaired", or "counted" if both just count up alike."""
    same_origin = a.origin == b.origin != ""
    if (a.numbered or b.numbered) and not same_origin:
        return "unpaired"
    shared = _keys(a) & _keys(b)
    if 2 * len(shared) <= min(len(a.names), len(b.names)):
        return "unpaired"
    marked = _marks(a).isdisjoint(_marks(b))
    return "paired" if same_origin or marked or not halving.count_up(shared) else "counted"


def disjoint_halves(a: Collection, b: Collection) -> tuple[Collection, Collection]:
    """Gives each pair to one side only. Images without a match stay where they are."""
    shared = _keys(a) & _keys(b)
    if not shared:
        raise InputError(
            f"No image in {a.label} has a namesake in {b.label}, so they cannot be paired. "
            "Match their names, or set --config.data.paired=no."
        )
    for_a, for_b = halving.share_out(shared)
    return (
        a.select([name for name in a.names if _key(name) not in for_b], "A's half"),
        b.select([name for name in b.names if _key(name) not in for_a], "B's half"),
    )


def load_pairs(
    a: Collection, b: Collection, formats: Sequence[ImageFormat], *, skip_bad_files: bool
) -> Pairs:
    """Decodes the matches that will be scored."""
    matches = _matches(a, b)
    chosen = scored_pairs(len(matches))
    sides = []
    for side, (images, format) in enumerate(zip((a, b), formats, strict=True)):
        names = [matches[row][side] for row in chosen]
        results = list(images.select(names, "true pairs").prepared(format, "Decoding"))
        named = zip(names, results, strict=True)
        if bad := {name: str(why) for name, why in named if isinstance(why, BadImageError)}:
            problem = describe_bad(images.label, bad)
            if not skip_bad_files:
                raise InputError(
                    f"{problem}\nReplace or remove them, or set --config.data.skip_bad_files."
                )
            _logger.warning("Skipped %s", problem)
        sides.append(results)
    whole = [
        (input, target)
        for input, target in zip(*sides, strict=True)
        if isinstance(input, np.ndarray) and isinstance(target, np.ndarray)
    ]
    if not whole:
        raise InputError(f"No pair in {a.label} and {b.label} could be read. Replace the files.")
    inputs, targets = zip(*whole, strict=True)
    return Pairs(np.stack(inputs), np.stack(targets))


def _matches(a: Collection, b: Collection) -> list[tuple[str, str]]:
    if a.numbered or b.numbered:
        if len(a.names) != len(b.names) or not a.names:
            raise InputError(
                f"True pairs go row by row, but {a.label} has {len(a.names)} images and "
                f"{b.label} has {len(b.names)}. Give one of each for every pair."
            )
        return list(zip(a.names, b.names, strict=True))
    in_a, in_b = _by_unique_key(a), _by_unique_key(b)
    matches = [(name, in_b[key]) for key, name in in_a.items() if key in in_b]
    if not matches:
        raise InputError(
            f"No image in {a.label} has a namesake in {b.label}. "
            "Give the two files of a true pair the same relative path, extension aside."
        )
    if unmatched := len(a.names) + len(b.names) - 2 * len(matches):
        _logger.warning("%d files in %s and %s have no one match.", unmatched, a.label, b.label)
    return matches


def _key(name: str) -> str:
    return _SIDE_MARK.sub("", folders.stem(name))


def _keys(images: Collection) -> set[str]:
    return set(map(_key, images.names))


def _marks(images: Collection) -> set[str]:
    return {folders.stem(name).removeprefix(_key(name)) for name in images.names}


def _by_unique_key(images: Collection) -> dict[str, str]:
    counts = collections.Counter(map(_key, images.names))
    return {_key(name): name for name in images.names if counts[_key(name)] == 1}
