"""Finds which images of two collections show the same thing, and keeps them out of training."""

import collections
import itertools
import logging
import re
from collections.abc import Sequence

import numpy as np

from mcm.data import splits
from mcm.data.domains import Pairs
from mcm.errors import InputError
from mcm.io import formats
from mcm.kinds.images.collection import Collection
from mcm.kinds.images.format import ImageFormat

# The endings by which a name says which side of a pair it is.
_SIDE_MARK = re.compile(r"_(A|B|leftImg8bit|gtFine_labelIds|gtFine_color)$")
_logger = logging.getLogger(__name__)


def evidence(a: Collection, b: Collection) -> splits.Evidence:
    same_origin = a.origin == b.origin != ""
    if (a.numbered or b.numbered) and not same_origin:
        return "unpaired"
    if (found := splits.evidence(_keys(a), _keys(b))) != "counted":
        return found
    marks_a, marks_b = ({formats.stem(n).removeprefix(_key(n)) for n in x.names} for x in (a, b))
    return "paired" if same_origin or marks_a.isdisjoint(marks_b) else found


def disjoint_halves(a: Collection, b: Collection) -> tuple[Collection, Collection]:
    """Gives each pair to one side only. Images without a match stay where they are."""
    if set(_keys(a)).isdisjoint(_keys(b)):
        raise InputError(
            f"No image in {a.label} has a namesake in {b.label}, so they cannot be paired. "
            "Match their names, or set --config.data.paired=no."
        )
    keep_a, keep_b = splits.disjoint_names(_keys(a), _keys(b))
    in_a, in_b = itertools.compress(a.names, keep_a), itertools.compress(b.names, keep_b)
    return a.select(list(in_a), "A's half"), b.select(list(in_b), "B's half")


def load_pairs(a: Collection, b: Collection, forms: Sequence[ImageFormat], *, skip: bool) -> Pairs:
    """Decodes the matches that will be scored."""
    matches = _matches(a, b)
    chosen = [matches[row] for row in splits.scored_pairs(len(matches))]
    in_a, in_b = (
        dict(images.select(names, "true pairs").readable(format, "Decoding", skip=skip))
        for images, names, format in zip((a, b), zip(*chosen, strict=True), forms, strict=True)
    )
    whole = [(in_a[x], in_b[y]) for x, y in chosen if x in in_a and y in in_b]
    if not whole:
        raise InputError(f"No pair in {a.label} and {b.label} could be read. Replace the files.")
    inputs, targets = zip(*whole, strict=True)
    return Pairs(np.stack(inputs), np.stack(targets))


def _matches(a: Collection, b: Collection) -> list[tuple[str, str]]:
    if a.numbered or b.numbered:
        both = f"{a.label} and {b.label}"
        splits.check_paired(a.names, b.names, names=both, items="images", otherwise="drop them")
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
    return _SIDE_MARK.sub("", formats.stem(name))


def _keys(images: Collection) -> list[str]:
    return list(map(_key, images.names))


def _by_unique_key(images: Collection) -> dict[str, str]:
    counts = collections.Counter(_keys(images))
    return {_key(name): name for name in images.names if counts[_key(name)] == 1}
