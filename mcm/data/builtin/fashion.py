"""Fashion-MNIST shoes and bags, and edge drawings of them."""

import functools
import lzma
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from mcm.data.domains import Domain, Pairs, Task, array_digest
from mcm.data.images.format import ImageFormat

FOLDER = Path(__file__).parent.parent / "fashion_mnist"

# How many items each part takes from a collection's file, in order. No item is in two parts.
PARTS = {
    "shoes": {"a": 7000, "b": 7000, "a_held_out": 2000, "b_held_out": 2000, "test": 1000},
    "bags": {"a": 2250, "b": 2250, "a_held_out": 750, "b_held_out": 750, "test": 1000},
}

# The collection and rendering of A, then of B.
TASKS = {
    "edges2shoes": (("shoes", "edges"), ("shoes", "photos")),
    "shoes2edges": (("shoes", "photos"), ("shoes", "edges")),
    "edges2bags": (("bags", "edges"), ("bags", "photos")),
    "bags2edges": (("bags", "photos"), ("bags", "edges")),
    "bags2shoes": (("bags", "photos"), ("shoes", "photos")),
}

CREDIT = "Images: Fashion-MNIST, copyright 2017 Zalando SE, MIT licence."
_NOTES = (
    CREDIT,
    "A and B come from disjoint items; validation and test items are separate again.",
)


def load(name: str, *, size: int, channels: int) -> tuple[Task, Pairs | None]:
    """Returns a task, and its test pairs if both sides show the same collection.

    The images are grey and 32 pixels wide unless `channels` or `size` say otherwise.
    """
    source, target = TASKS[name]
    form = ImageFormat(size=size or 32, channels=channels or 1)
    task = Task(name, _domain(*source, form, side="a"), _domain(*target, form, side="b"), _NOTES)
    if source[0] != target[0]:
        return task, None
    return task, Pairs(_render(*source, form, part="test"), _render(*target, form, part="test"))


def load_negated(*, size: int, channels: int) -> tuple[Task, None]:
    """Shoes, half of them as negatives: negation is a planted symmetry of both sides."""
    form = ImageFormat(size=size or 32, channels=channels or 1)

    def domain(side: str) -> Domain:
        parts = [_render("shoes", "photos", form, part=part) for part in (side, f"{side}_held_out")]
        for images in parts:
            images[::2] = 255 - images[::2]
        return Domain(parts[0], parts[1], form, array_digest(*parts))

    return Task("negated_shoes", domain("a"), domain("b"), _NOTES), None


def training_pairs(task: Task) -> Pairs | None:
    """A's training items with their true matches, if this is one of the tasks that has them."""
    if task.name not in TASKS or task.notes != _NOTES:
        return None
    source, target = TASKS[task.name]
    if source[0] != target[0]:
        return None
    form = cast(ImageFormat, task.a.format)
    return Pairs(_render(*source, form, part="a"), _render(*target, form, part="a"))


@functools.cache
def photos(collection: str) -> np.ndarray:
    content = lzma.decompress((FOLDER / f"{collection}.xz").read_bytes())
    return np.frombuffer(content, np.uint8).reshape(-1, 28, 28, 1)


def draw_edges(photos: np.ndarray) -> np.ndarray:
    """Draws the Sobel gradient magnitude of N x H x W x C uint8 images, dark on white."""
    padded = np.pad(photos.astype(np.float32), ((0, 0), (1, 1), (1, 1), (0, 0)))
    along_y = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
    along_x = padded[:, :, :-2] + 2 * padded[:, :, 1:-1] + padded[:, :, 2:]
    dx, dy = along_y[:, :, 2:] - along_y[:, :, :-2], along_x[:, 2:] - along_x[:, :-2]
    magnitude = np.sqrt(dx * dx + dy * dy) / 4  # a step from black to white gives 255
    return (255 - np.minimum(magnitude, 255).round()).astype(np.uint8)


def _domain(collection: str, rendering: str, form: ImageFormat, *, side: str) -> Domain:
    train = _render(collection, rendering, form, part=side)
    validation = _render(collection, rendering, form, part=f"{side}_held_out")
    return Domain(train, validation, form, array_digest(train, validation))


def _render(collection: str, rendering: str, form: ImageFormat, *, part: str) -> np.ndarray:
    images = np.pad(_parts(collection)[part], ((0, 0), (2, 2), (2, 2), (0, 0)))
    if rendering == "edges":
        images = draw_edges(images)
    if images.shape[1:] == form.shape:
        return images
    return np.stack([form.prepare(Image.fromarray(image[..., 0])) for image in images])


def _parts(collection: str) -> dict[str, np.ndarray]:
    images, sizes = photos(collection), PARTS[collection]
    return dict(zip(sizes, np.split(images, np.cumsum(list(sizes.values()))[:-1]), strict=True))
