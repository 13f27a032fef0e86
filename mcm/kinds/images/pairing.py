"""Finds which images of two collections show the same thing, and keeps them out of training."""

import collections
import functools
import itertools
import logging
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mcm.data import splits
from mcm.data.domains import Anchors, Pairs
from mcm.errors import InputError
from mcm.io import formats, pixels
from mcm.io.pixels import BadImageError
from mcm.kinds.images import squares
from mcm.kinds.images.collection import PAGE, Collection, check_bad
from mcm.kinds.images.format import ImageFormat
from mcm.kinds.images.screening import Screen, filled

# The endings by which a name says which side of a pair it is.
_SIDE_MARK = re.compile(r"_(A|B|leftImg8bit|gtFine_labelIds|gtFine_color)$")
_PAIR_SIDE, _PAIR_PIXELS, _PAIR_VALUES = 512, 2**23, 2**25
_SCORED = "true pairs"
_logger = logging.getLogger(__name__)


class _Middle(NamedTuple):
    values: np.ndarray
    left_out: np.ndarray


def evidence(a: Collection, b: Collection) -> splits.Evidence:
    same_origin = a.origin == b.origin != ""
    if (a.numbered or b.numbered) and not same_origin:
        return "unpaired"
    if (found := splits.evidence(_keys(a), _keys(b))) != "counted":
        return found
    marks_a, marks_b = ({formats.stem(n).removeprefix(key(n)) for n in x.names} for x in (a, b))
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


def load_pairs(
    a: Collection,
    b: Collection,
    forms: Sequence[ImageFormat],
    screens: Sequence[Screen],
    *,
    skip: bool,
    role: str = _SCORED,
) -> Pairs:
    """Decodes the matches that will be used. `role` is what messages call them."""
    matches = _matches(a, b)
    chosen = [matches[row] for row in splits.scored_pairs(len(matches))]
    if squares.may_have_gaps(a) or squares.may_have_gaps(b):
        # Both get the same gaps, so that what fills them is a true pair too.
        of_a = functools.partial(_gaps_of_match, a, screens[0], {y: x for x, y in chosen})
        of_b = functools.partial(_gaps_of_match, b, screens[1], dict(chosen))
        a, b = squares.without_gaps(a, screens[0], of_b), squares.without_gaps(b, screens[1], of_a)
    in_a, in_b = (
        dict(images.select(names, role).readable(format, "Decoding", skip=skip))
        for images, names, format in zip((a, b), zip(*chosen, strict=True), forms, strict=True)
    )
    return _stacked([(in_a[x], in_b[y]) for x, y in chosen if x in in_a and y in in_b], a, b)


def load_native_pairs(
    a: Collection,
    b: Collection,
    forms: Sequence[ImageFormat],
    screens: Sequence[Screen],
    *,
    skip: bool,
    role: str = _SCORED,
) -> Pairs | None:
    """Decodes the middles of the matches that will be used, all of one size."""
    a, b = a.paged(), b.paged()
    matches = _matches(a, b)
    matches = [matches[row] for row in splits.scored_pairs(len(matches))]
    (in_a, bad_a), (in_b, bad_b) = (
        a.headers([x for x, _ in matches]),
        b.headers([y for _, y in matches]),
    )
    matches = [(x, y) for x, y in matches if x in in_a and y in in_b]
    if unequal := [(x, y) for x, y in matches if in_a[x][:2] != in_b[y][:2]]:
        (x, y), fate = unequal[0], "not scored" if role == _SCORED else "left out"
        _logger.warning(
            f"{len(unequal)} of {len(matches)} {role} are {fate}, because their two images "
            f"differ in size: {x} in {a.label} is {in_a[x].width}x{in_a[x].height}, and {y} in "
            f"{b.label} is {in_b[y].width}x{in_b[y].height}. Resize them to match."
        )
        if not (matches := [match for match in matches if match not in unequal]):
            return None
    height = min([_PAIR_SIDE, *(in_a[x].height for x, _ in matches)])
    width = min([_PAIR_SIDE, *(in_a[x].width for x, _ in matches)])
    room = min(_PAIR_PIXELS, _PAIR_VALUES // max(form.channels for form in forms))
    count = min(max(room // (height * width), 1), len(matches))

    def middle(side: int, name: str, bad: dict[str, str]) -> _Middle | None:
        form = forms[side]
        try:
            values, left_out, _ = screens[side]((a, b)[side], name)
            values, left_out = (pixels.centre(x, height, width) for x in (values, left_out))
            values = np.where(left_out[..., None], values.dtype.type(0), values)
            encoded = form.encode(pixels.with_channels(values, form.channels)[None])[0]
        except BadImageError as error:
            bad[name] = str(error)
            return None
        return _Middle(form.store(encoded, form.dtype), left_out)

    chosen = (matches[row] for row in np.linspace(0, len(matches) - 1, count).round().astype(int))
    found = [(middle(0, x, bad_a), middle(1, y, bad_b)) for x, y in chosen]
    for note in check_bad((a.label, bad_a), (b.label, bad_b), skip=skip):
        _logger.warning(note)
    whole = []
    for first, second in found:
        if first and second and first.left_out.shape == second.left_out.shape == (height, width):
            # Both get the same gaps, so that what fills them is a true pair too.
            gaps = first.left_out | second.left_out
            if not gaps.all():
                whole.append((filled(first.values, gaps), filled(second.values, gaps)))
    return _stacked(whole, a, b)


def load_anchors(
    a: Collection, b: Collection, load: Callable[..., Pairs | None], pairs: Pairs | None
) -> tuple[Anchors, list[str]]:
    """Reads anchors as `load` does true pairs. Also returns notes, which need the `pairs`."""
    found = load(a, b, role="anchors")
    if not found:
        raise InputError(
            f"No anchor in {a.label} has the size of its match in {b.label}. Resize them so that "
            "they align pixel by pixel."
        )
    count, height, width = found.inputs.shape[:3]
    notes = [
        f"Anchors: {count} known pair{'s' * (count > 1)}, matched by "
        f"{'row' if a.numbered or b.numbered else 'name'}, at {height}x{width}."
    ]
    known = {image.tobytes() for image in found.inputs}
    if pairs and (shared := sum(image.tobytes() in known for image in pairs.inputs)):
        notes.append(
            f"The anchors include {shared} of the {len(pairs.inputs)} true pairs, which flatters "
            "the score on them. Score other pairs than the anchors."
        )
    return Anchors(found.inputs, found.targets), notes


def _gaps_of_match(
    images: Collection, screen: Screen, matches: dict[str, str], name: str
) -> np.ndarray:
    try:
        return screen(images, matches[name]).left_out
    except BadImageError:  # Its own side reports it.
        return np.zeros((0, 0), bool)


def _stacked(whole: Sequence[tuple[np.ndarray, np.ndarray]], a: Collection, b: Collection) -> Pairs:
    if not whole:
        raise InputError(
            f"No pair in {a.label} and {b.label} is readable and holds data. Replace the files."
        )
    inputs, targets = zip(*whole, strict=True)
    return Pairs(np.stack(inputs), np.stack(targets))


def _matches(a: Collection, b: Collection) -> list[tuple[str, str]]:
    if a.numbered or b.numbered:
        both = f"{a.label} and {b.label}"
        splits.check_paired(a.names, b.names, names=both, items="images", otherwise="drop them")
        return list(zip(a.names, b.names, strict=True))
    in_a, in_b = _by_unique_key(a), _by_unique_key(b)
    matches = [(name, in_b[shared]) for shared, name in in_a.items() if shared in in_b]
    if not matches:
        raise InputError(
            f"No image in {a.label} has a namesake in {b.label}. "
            "Give the two files of a true pair the same relative path, extension aside."
        )
    if unmatched := len(a.names) + len(b.names) - 2 * len(matches):
        _logger.warning("%d files in %s and %s have no one match.", unmatched, a.label, b.label)
    return matches


def key(name: str) -> str:
    """What the names of a pair's two images have in common."""
    file, mark, page = name.partition(PAGE)
    return _SIDE_MARK.sub("", formats.stem(file)) + mark + page


def _keys(images: Collection) -> list[str]:
    return list(map(key, images.names))


def _by_unique_key(images: Collection) -> dict[str, str]:
    counts = collections.Counter(_keys(images))
    return {key(name): name for name in images.names if counts[key(name)] == 1}
