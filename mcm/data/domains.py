"""The types that every source of data is read into."""

import dataclasses
import hashlib
import math
from typing import Any, ClassVar, Protocol

import numpy as np

from mcm.errors import InputError

_MIN_ITEMS = 40
_MAX_VALIDATION_ITEMS = 2000
MAX_PAIRS = 1000
_MAX_SAMPLE_VALUES = 2**25  # keeps evaluation's memory bounded however large an item is


class Items(Protocol):
    """Items indexed by an array of row numbers: an array, or a file that acts like one."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


class Format(Protocol):
    """How one side's items become network inputs and back.

    A format is a dataclass of JSON values, because exported mappings store it.
    """

    kind: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one encoded item."""

    def encode(self, items: np.ndarray) -> np.ndarray:
        """Checks a batch as users or a `Domain` hold it, and converts it for the networks."""

    def decode(self, outputs: Any) -> Any:
        """Converts networks' outputs to the user's units. Works on JAX arrays too."""


@dataclasses.dataclass(frozen=True)
class Domain:
    """One collection. `digest` changes whenever its items or their split do."""

    train: Items
    validation: np.ndarray
    format: Format
    digest: str

    def sample(self, count: int) -> np.ndarray:
        """Returns up to `count` encoded training items, always the same ones."""
        count = min(count, len(self.train), self.sample_limit)
        rows = np.random.default_rng(0).choice(len(self.train), count, replace=False)
        return self.format.encode(self.train[rows])

    def held_out(self) -> np.ndarray:
        """Returns the encoded validation items."""
        return self.format.encode(self.validation[: self.sample_limit])

    @property
    def sample_limit(self) -> int:
        """How many encoded items to hold at once."""
        return _MAX_SAMPLE_VALUES // math.prod(self.format.shape)


@dataclasses.dataclass(frozen=True)
class Task:
    """Two unpaired collections. `notes` tell the user how they were read and split."""

    name: str
    a: Domain
    b: Domain
    notes: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return self.a.format.kind


class PairedTask(Task):
    """Sides whose training items match row by row. Only the supervised control makes one."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GuidedTask(Task):
    """`guide` has a frozen mapping's encoded output for each of A's training items."""

    guide: Items


@dataclasses.dataclass(frozen=True)
class Pairs:
    """Items of A with their true matches in B. Apart from `Task`, so training cannot see them."""

    inputs: np.ndarray
    targets: np.ndarray

    def take(self, rows: slice) -> "Pairs":
        return Pairs(self.inputs[rows], self.targets[rows])


def array_digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def split_rows(count: int, *, source: str, side: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns training and validation row numbers. The split does not depend on a run's seed."""
    if count < _MIN_ITEMS:
        raise InputError(
            f"{source} has {count} items, too few to train on and hold some out. "
            f"Give at least {_MIN_ITEMS}; a few hundred or more work far better."
        )
    # Were both sides split alike, paired rows would be held out together and flatter the true map.
    rows = np.random.default_rng(ord(side)).permutation(count)
    held_out = min(count // 5, _MAX_VALIDATION_ITEMS)
    return rows[held_out:], rows[:held_out]
