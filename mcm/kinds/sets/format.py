"""How sets become network inputs and back."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from mcm.data.domains import as_array
from mcm.errors import InputError
from mcm.io.table import check_finite
from mcm.kinds.tables.format import centred


@dataclasses.dataclass(frozen=True)
class SetFormat:
    """Centres the columns and divides them all by one factor, the same for every row of a set."""

    kind: ClassVar[str] = "sets"

    rows: int
    mean: tuple[float, ...]
    scale: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", tuple(self.mean))  # JSON returns a list

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, len(self.mean))

    def encode(self, items: np.ndarray) -> np.ndarray:
        sets = as_sets(items, source="The input", shape=self.shape)
        check_finite(sets, source="The input", item="set")
        return centred(sets, self.mean, self.scale)

    def decode(self, outputs: Any) -> Any:
        return outputs * np.array([self.scale]) + np.array(self.mean)


def as_sets(items: Any, *, source: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Returns `items` as an N x n x D array of real numbers, without a copy where it is one."""
    sets = np.asarray(as_array(items, name=source))
    if np.ma.is_masked(items) or sets.dtype.kind not in "biuf":
        raise InputError(f"{source} is not a plain array of real numbers. Give one, with no gaps.")
    if sets.ndim != 3 or 0 in sets.shape[1:]:
        raise InputError(
            f"{source} has shape {sets.shape}, but sets are N x n x D. Reshape it: one set is "
            "(1, n, D), and sets of single numbers are (N, n, 1)."
        )
    if shape and sets.shape[1:] != shape:
        raise InputError(
            f"{source} holds sets of shape {sets.shape[1:]}, but the training sets had {shape}. "
            "Resample them to that many rows, with the same columns."
        )
    return sets
