"""Batch streams. A batch is a pure function of seed and step, so a resumed run replays nothing."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from mcm.data import padding
from mcm.data.domains import Domain, Items, Task
from mcm.errors import InputError

# Named collections that are read at the same rows: items, their masks, a teacher's outputs.
Stream = Mapping[str, Items]


def batches(
    *streams: Stream, size: int, seed: int = 0, start: int = 0
) -> Iterator[dict[str, np.ndarray]]:
    """Endless random batches, drawn with replacement: dicts of `size` x ... arrays.

    Args:
        *streams: Each is a dict of arrays with equally many rows, which are read at the same rows.
            Different streams are drawn independently, so give unpaired sides as two streams.
            Anything with a length that an array of row numbers can index will do for an array.
        size: The number of rows from each stream.
        seed, start: Batch t depends on `seed` and t alone, and t counts from `start`.

    >>> a, b = np.arange(100), np.zeros((70, 3))
    >>> batch = next(training.batches({"a": a, "teacher": 2 * a}, {"b": b}, size=4))
    >>> batch["b"].shape, bool((batch["teacher"] == 2 * batch["a"]).all())
    ((4, 3), True)
    """
    names = [name for stream in streams for name in stream]
    if len(set(names)) < len(names) or size < 1:
        raise InputError(f"Cannot draw {size} rows of {names}. Give 1 or more, and no name twice.")
    for stream in streams:
        lengths = {name: len(items) for name, items in stream.items()}
        if len(set(lengths.values())) != 1 or 0 in lengths.values():
            raise InputError(
                f"A stream's arrays have {lengths} rows. Give them equally many, and at least "
                "one; unpaired arrays go in streams of their own."
            )
    return (draw(streams, size=size, seed=seed, step=step) for step in itertools.count(start))


def draw(
    streams: Sequence[Stream], *, size: int, seed: int, step: int, share: slice = slice(None)
) -> dict[str, np.ndarray]:
    """One step's batch, of which only `share` is read."""
    drawn = rows(streams, size=size, seed=seed, step=step, share=share)
    return {name: items[drawn[name]] for stream in streams for name, items in stream.items()}


def rows(
    streams: Sequence[Stream], *, size: int, seed: int, step: int, share: slice = slice(None)
) -> dict[str, np.ndarray]:
    """The row numbers of that batch."""
    drawn = dict[str, np.ndarray]()
    for index, stream in enumerate(streams):
        count = min(map(len, stream.values()))
        numbers = np.random.default_rng([seed, step, index]).integers(count, size=size)
        drawn |= dict.fromkeys(stream, numbers[share])
    return drawn


def example(streams: Sequence[Stream]) -> dict[str, np.ndarray]:
    """A batch of one row. It shows the shapes that training sees, whatever the stored ones are."""
    return {name: items[np.zeros(1, int)] for stream in streams for name, items in stream.items()}


def of_task(task: Task) -> dict[str, Stream]:
    """A task's encoded training items: A's, B's and any anchors."""
    found = {"a": _encoded("a", task.a.train, task.a), "b": _encoded("b", task.b.train, task.b)}
    if known := task.anchors:
        a, b = known.a, known.b
        if task.kind == "sets":
            a, b = (padding.cut(sets, task.a.item_shape[0]) for sets in (a, b))
        found["anchors"] = {**_encoded("anchor_a", a, task.a), **_encoded("anchor_b", b, task.b)}
    return found


def _encoded(name: str, items: Items, side: Domain) -> Stream:
    """Sets of unequal size come with their mask, and with zeros for padding."""
    if not padding.is_padded(items):
        return {name: Computed(len(items), lambda rows: side.format.encode(items[rows]))}
    return {
        name: Computed(len(items), lambda rows: np.nan_to_num(side.format.encode(items[rows]))),
        f"{name}_mask": Computed(len(items), lambda rows: padding.mask(items[rows])),
    }


@dataclasses.dataclass(frozen=True)
class Computed:
    """`count` items, which `read` makes from their row numbers when they are asked for."""

    count: int
    read: Callable[[np.ndarray], np.ndarray]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return self.read(rows)


@dataclasses.dataclass(frozen=True)
class Windows:
    """Every square of `side` in some N x H x W x C `images`, less `trim` pixels on each side.

    Any whole number picks one, so two of these with images of one size can share a stream.
    """

    images: Callable[[], np.ndarray]
    side: int
    trim: int = 0

    def __len__(self) -> int:
        return 2**62

    def corners(self, picks: np.ndarray) -> np.ndarray:
        """... x 3: each square's image, top and left."""
        count, height, width, _ = self.images().shape
        places = (count, height - self.side + 1, width - self.side + 1)
        found = np.stack(np.unravel_index(picks % math.prod(places), places), -1)
        return found + np.array([0, self.trim, self.trim])

    def __getitem__(self, picks: np.ndarray, /) -> np.ndarray:
        images, side = self.images(), self.side - 2 * self.trim
        return np.stack(
            [images[at, y : y + side, x : x + side] for at, y, x in self.corners(picks)]
        )
