"""What a layout finds: two collections and what is known about them."""

import dataclasses
from typing import Self

from mcm.data.images.collection import Collection


@dataclasses.dataclass(frozen=True)
class Side:
    """One side's training images, and its `test` images, which only ever serve as true pairs."""

    name: str
    train: Collection
    test: Collection | None = None
    edges: bool = False
    palette: str = ""


@dataclasses.dataclass(frozen=True)
class Sides:
    """`source` names the data set, if any. `paired` is None where only the names can tell."""

    a: Side
    b: Side
    source: str = ""
    paired: bool | None = None
    notes: tuple[str, ...] = ()

    def reversed(self) -> Self:
        return dataclasses.replace(self, a=self.b, b=self.a)
