"""The tasks that ship with mcm, or that it generates."""

import functools
from collections.abc import Callable

from mcm.data.builtin import clouds, fashion, points, scenes
from mcm.data.domains import Pairs, Task
from mcm.errors import InputError

# Each takes the images' `size` and `channels`, which are 0 for the task's own.
TASKS: dict[str, Callable[..., tuple[Task, Pairs | None]]] = {
    **{name: functools.partial(fashion.load, name) for name in fashion.TASKS},
    "negated_shoes": fashion.load_negated,
    **{name: functools.partial(scenes.load, name) for name in scenes.TASKS},
    **{name: functools.partial(points.load, name) for name in points.DOMAINS},
    "spirals": clouds.load_spirals,
    "bags2shoes_clouds": clouds.load_images,
}


def load(name: str, *, size: int = 0, channels: int = 0) -> tuple[Task, Pairs | None]:
    """Returns a task, and its test pairs if it has a true mapping."""
    task, pairs = TASKS[name](size=size, channels=channels)
    if (size or channels) and task.kind != "images":
        raise InputError(f"{name} holds no images. Drop the preset, image size or channels.")
    return task, pairs
