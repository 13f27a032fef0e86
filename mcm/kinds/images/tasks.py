"""The built-in tasks: Fashion-MNIST's shoes, bags and their edges, street scenes and photos."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from PIL import Image

from mcm.data.builtin import fashion, photos, scenes
from mcm.data.domains import MAX_PAIRS, Anchors, Domain, Pairs, Task, array_digest
from mcm.errors import InputError
from mcm.kinds.images import labels
from mcm.kinds.images.format import ImageFormat
from mcm.kinds.images.loading import ImageOptions
from mcm.kinds.kind import Loaded

# The collection and rendering of A, then of B.
FASHION = {
    "edges2shoes": (("shoes", "edges"), ("shoes", "photos")),
    "shoes2edges": (("shoes", "photos"), ("shoes", "edges")),
    "edges2bags": (("bags", "edges"), ("bags", "photos")),
    "bags2edges": (("bags", "photos"), ("bags", "edges")),
    "bags2shoes": (("bags", "photos"), ("shoes", "photos")),
    # Negation is a planted symmetry of both sides.
    "negated_shoes": (("shoes", "half negated"), ("shoes", "half negated")),
}
_FASHION_NOTES = (
    fashion.CREDIT,
    "A and B come from disjoint items; validation and test items are separate again.",
)
_TRAINING_SCENES, _HELD_OUT_SCENES = 2000, 500
# The tasks whose items are crops at the photos' own scale, not whole pictures made small.
NATIVE = ("faded2photos",)


def _fashion(name: str, options: ImageOptions) -> Loaded:
    """There are test pairs if the sides are two renderings of one collection."""
    source, target = FASHION[name]
    form = ImageFormat(size=options.image_size or 32, channels=options.channels or 1)
    a, b = (
        _domain(form, _render(*shown, side, form), _render(*shown, f"{side}_held_out", form))
        for side, shown in (("a", source), ("b", target))
    )
    task = Task(name, a, b, _FASHION_NOTES)
    if source[0] != target[0] or source == target:
        return task, None

    def matches(part: str) -> tuple[np.ndarray, np.ndarray]:
        return _render(*source, part, form), _render(*target, part, form)

    return task, Pairs(*matches("test"), for_control=lambda: Anchors(*matches("a")))


def _render(collection: str, rendering: str, part: str, form: ImageFormat) -> np.ndarray:
    images = fashion.part(collection, part)
    if rendering == "edges":
        images = fashion.draw_edges(images)
    if images.shape[1:] != form.stored_shape:
        images = np.stack([form.prepare(Image.fromarray(image[..., 0])) for image in images])
    if rendering == "half negated":
        images[::2] = 255 - images[::2]
    return images


def _scenes(name: str, options: ImageOptions) -> Loaded:
    if options.channels == 1:
        raise InputError("Label maps need their colours. Drop --config.data.channels.")
    views = ImageFormat(size=options.image_size or 32, channels=3)
    maps = dataclasses.replace(views, nearest=True, palette=labels.PALETTE)
    forms = (views, maps) if name == "scenes2labels" else (maps, views)
    palette = np.array([labels.CLASSES[label][1] for label in scenes.LOOKS], np.uint8)

    def render(form: ImageFormat, count: int, seed: int) -> np.ndarray:
        colours = palette if form.palette else None
        return scenes.render(count, size=form.size, seed=seed, colours=colours)

    count = _TRAINING_SCENES + _HELD_OUT_SCENES
    a, b = (
        _domain(form, *np.split(render(form, count, seed), [_TRAINING_SCENES]))
        for seed, form in enumerate(forms)
    )
    inputs, targets = (render(form, MAX_PAIRS, seed=2) for form in forms)
    note = "Generated scenes, with six of Cityscapes' classes. A and B show different scenes."
    return Task(name, a, b, (note,)), Pairs(inputs, targets)


def _faded(options: ImageOptions) -> Loaded:
    form = ImageFormat(size=options.image_size or photos.TILE, channels=options.channels or 3)

    def render(part: str, *, faded: bool) -> np.ndarray:
        tiles = photos.fade(photos.part(part)) if faded else photos.part(part)
        return np.stack([form.prepare(Image.fromarray(tile)) for tile in tiles])

    def matches(part: str) -> tuple[np.ndarray, np.ndarray]:
        return render(part, faded=True), render(part, faded=False)

    a, b = (
        _domain(form, render(side, faded=faded), render(f"{side}_held_out", faded=faded))
        for side, faded in (("a", True), ("b", False))
    )
    note = "A's fading is simulated. A, B and the test pairs are tiles that share no pixel."
    task = Task("faded2photos", a, b, (photos.CREDIT, note))
    return task, Pairs(*matches("test"), for_control=lambda: Anchors(*matches("a")))


def _domain(form: ImageFormat, train: np.ndarray, validation: np.ndarray) -> Domain:
    return Domain(train, validation, form, array_digest(train, validation))


TASKS: dict[str, Callable[[ImageOptions], Loaded]] = {
    **{name: functools.partial(_fashion, name) for name in FASHION},
    **{name: functools.partial(_scenes, name) for name in ("scenes2labels", "labels2scenes")},
    "faded2photos": _faded,
}
