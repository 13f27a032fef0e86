"""How sets become network inputs and back."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from mcm.data import padding
from mcm.errors import InputError

Sets = np.ndarray | list[np.ndarray]  # N x n x D, or each n_i x D


@dataclasses.dataclass(frozen=True)
class SetFormat:
    """Centres the columns and divides them all by one factor, the same for every row of a set.

    Attributes:
        rows: Those of the largest training set.
        unequal: Whether the training sets differed in size.
        least_padding: This many rows of zeros at the end of a set, or more, are padding and not
            points. With 0, none are.
        zeros_missing: Whether every row of zeros stands for a missing point, wherever it is.
    """

    kind: ClassVar[str] = "sets"

    rows: int
    mean: tuple[float, ...]
    scale: float
    unequal: bool = False
    least_padding: int = 0
    zeros_missing: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", tuple(self.mean))  # JSON returns a list

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, len(self.mean))

    @property
    def unrecorded(self) -> list[str]:
        """Fields that exports leave out, so that those which predate them keep their digests."""
        later = ("unequal", "least_padding", "zeros_missing")
        return [name for name in later if not getattr(self, name)]

    def checked(self, batch: Any) -> Sets:
        """A user's batch, as a list if it was a list or a tuple, and otherwise as an array."""
        sets = as_sets(batch, source="The input", columns=len(self.mean))
        check_values(sets, source="The input")
        return sets

    def is_point(self, sets: Any) -> Any:
        """For each row, whether it is neither missing nor padding. Works on JAX arrays too."""
        if isinstance(sets, list):
            unlisted = dataclasses.replace(self, unequal=False)  # a list needs no padding
            return [unlisted.is_point(x[None])[0] if len(x) else np.ones(0, bool) for x in sets]
        numpy = sets.__array_namespace__()
        is_point = ~numpy.isnan(sets).any(2)
        is_zero = (sets == 0).all(2)
        if self.zeros_missing:
            return is_point & ~is_zero
        if not self.least_padding:
            return is_point
        is_point &= numpy.arange(sets.shape[1])[None] < self.sizes(sets)[:, None]
        return is_point & ~(is_zero & heaps_on_zero(sets)[:, None])

    def sizes(self, sets: Any) -> Any:
        """The number of rows before the padding, in each set of an array."""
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


def heaps_on_zero(sets: Any) -> Any:
    """For each set, whether it repeats a row of zeros that cannot be a measurement.

    Many scanners write such a row where they had no return. Counts and grids repeat it too, but
    they are whole numbers, or have more rows that are zero only in part.
    """
    numpy = sets.__array_namespace__()
    wholly = (sets == 0).all(2).sum(1)
    partly = (sets == 0).any(2).sum(1) - wholly
    has_fractions = (numpy.abs(sets - numpy.round(sets * 1.0)) > 0).any((1, 2))
    return (wholly >= 2) & (wholly > partly) & has_fractions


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


def check_values(sets: Sets, *, source: str, before: int = 0) -> None:
    """Refuses infinity. `before` counts the sets that earlier chunks held."""
    if isinstance(sets, np.ndarray) and not np.isinf(sets).any():
        return
    for number, each in enumerate(sets, before + 1):
        check_points(each, source=f"{source}, set {number}")


def check_points(points: np.ndarray, *, source: str) -> None:
    for row, column in np.argwhere(np.isinf(points))[:1]:
        raise InputError(
            f"{source}, point {row + 1}, column {column + 1} (counting from 1) is infinite. "
            "Correct it, or write NaN for a point that is missing."
        )


def _as_numbers(items: Any, source: str) -> np.ndarray:
    try:
        array = np.asarray(items)
    except ValueError:
        array = np.array(None)
    if np.ma.is_masked(items) or array.dtype.kind not in "biuf":
        raise InputError(
            f"{source} is not a plain array of real numbers. Give one, with NaN for missing "
            "points, or for sets of unequal size a list of them."
        )
    return array


def _check_columns(sets: np.ndarray, source: str, columns: int) -> None:
    if columns and sets.shape[-1] != columns:
        raise InputError(
            f"{source} has {sets.shape[-1]} columns, but the other sets of its side have "
            f"{columns}. Give every point the same columns."
        )
