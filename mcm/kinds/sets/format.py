"""How sets become network inputs and back."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from mcm.data import padding
from mcm.errors import InputError
from mcm.io.table import check_finite

Sets = np.ndarray | list[np.ndarray]  # N x n x D, or each n_i x D


@dataclasses.dataclass(frozen=True)
class SetFormat:
    """Centres the columns and divides them all by one factor, the same for every row of a set.

    Attributes:
        rows: Those of the largest training set.
        unequal: Whether the training sets differed in size.
        least_padding: This many rows of zeros at the end of a set, or more, are padding and not
            points. With 0, none are.
    """

    kind: ClassVar[str] = "sets"

    rows: int
    mean: tuple[float, ...]
    scale: float
    unequal: bool = False
    least_padding: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", tuple(self.mean))  # JSON returns a list

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, len(self.mean))

    @property
    def unrecorded(self) -> list[str]:
        """Fields that exports leave out, so that those which predate them keep their digests."""
        return [name for name in ("unequal", "least_padding") if not getattr(self, name)]

    def checked(self, batch: Any) -> Sets:
        """A user's batch. If all training sets had one shape, a list of such sets is an array."""
        sets = as_sets(batch, source="The input", columns=len(self.mean))
        check_values(sets, source="The input")
        if not self.unequal and {each.shape for each in sets} == {self.shape}:
            return np.asarray(sets)
        return sets

    def sizes(self, sets: Any) -> Any:
        """The number of rows in each set that are not padding. Works on JAX arrays too."""
        if isinstance(sets, list):
            unlisted = dataclasses.replace(self, unequal=False)  # a list needs no padding
            return np.array([len(each) and unlisted.sizes(each[None])[0] for each in sets], int)
        least = min(self.least_padding, 1) if self.unequal else self.least_padding
        rows, sizes = sets.shape[1], padding.sizes_before_zeros(sets)
        # Only where padding is expected is a set of nothing but zeros empty.
        padded = (least > 0) & (rows - sizes >= least) & ((sizes > 0) | (least == 1))
        return sets.__array_namespace__().where(padded, sizes, rows)

    def encode(self, items: Any) -> np.ndarray:
        """Takes a list of sets, or an array, which may be padded as in `data.padding`."""
        sets = as_sets(items, source="The input", columns=len(self.mean))
        sets = padding.pad(sets) if isinstance(sets, list) else sets
        # In float64, because float32 would lose small differences on top of a large mean.
        with np.errstate(over="ignore"):
            encoded = ((sets - np.array(self.mean)) / self.scale).astype(np.float32)
        if np.isinf(encoded).any():
            raise InputError("The input is far outside the training data's range. Check its units.")
        return encoded

    def decode(self, outputs: Any) -> Any:
        return outputs * np.array([self.scale]) + np.array(self.mean)


def as_sets(items: Any, *, source: str, columns: int = 0) -> Sets:
    """A list or tuple of sets as a list, and all else as an array, without copying any."""
    if not isinstance(items, list | tuple):
        sets = _as_numbers(items, source)
        if sets.ndim != 3 or 0 in sets.shape[1:]:
            raise InputError(
                f"{source} has shape {sets.shape}, but sets are N x n x D. Reshape it: one set is "
                "(1, n, D), and sets of single numbers are (N, n, 1)."
            )
        _check_columns(sets, source, columns)
        return sets
    listed = []
    for number, each in enumerate(items, 1):
        listed.append(as_set(each, source=f"{source}, set {number},", columns=columns))
        columns = listed[0].shape[1]
    return listed


def as_set(rows: Any, *, source: str, columns: int = 0) -> np.ndarray:
    rows = _as_numbers(rows, source)
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(
            f"{source} has shape {rows.shape}, but a set is n x D. Give a row for each point; a "
            "set of single numbers is (n, 1)."
        )
    _check_columns(rows, source, columns)
    return rows


def check_values(sets: Sets, *, source: str) -> None:
    if isinstance(sets, np.ndarray):
        check_finite(sets, source=source, item="set")
        return
    for index, each in enumerate(sets):
        check_finite(each[None], source=source, item="set", before=index)


def _as_numbers(items: Any, source: str) -> np.ndarray:
    try:
        array = np.asarray(items)
    except ValueError:
        array = np.array(None)
    if np.ma.is_masked(items) or array.dtype.kind not in "biuf":
        raise InputError(
            f"{source} is not a plain array of real numbers. Give one, with no gaps, or for sets "
            "of unequal size a list of them."
        )
    return array


def _check_columns(sets: np.ndarray, source: str, columns: int) -> None:
    if columns and sets.shape[-1] != columns:
        raise InputError(
            f"{source} has {sets.shape[-1]} columns, but the other sets of its side have "
            f"{columns}. Give every point the same columns."
        )
