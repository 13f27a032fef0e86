"""How the rows of a table become network inputs and back."""

import collections
import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io.table import Expected, ReadOptions, as_rows, check_finite

WIDE = 32  # columns, from which a table may be a space of embeddings

_CONSTRAINTS: dict[str, Any] = {
    "constant": (),
    "non_negative": (),
    "row_length": 0.0,
    "row_sum": 0.0,
    "heaps": (),
}
_UNMEASURED = ("codes", "marks", "has_placeholders", "as_stored")
_RANGES = ("low", "high", "magnitudes")
_STATISTICS = (*_RANGES, "deviations", "zero_shares")
_LEAST_ZERO_SHARE = 0.01  # that training may have missed
_UNLIKELY = 1e-5  # the chance of a column of zeros, below which it was not measured
_SAME = 1e-6  # the relative gap that float32 leaves between equal values
_FAR = 10  # widths of a column's range, for one cell
_TOO_SMALL = 100  # times
_FEWEST_CELLS, _JUDGED_ROWS = 8, 32  # for what is said of a whole batch


class Mark(NamedTuple):
    """A value that stands for no measurement, and how the other side writes it."""

    column: int
    value: float
    other_column: int
    other_value: float


@dataclasses.dataclass(frozen=True)
class TableFormat:
    """Centres and scales the columns. One factor for them all keeps a rotation a rotation.

    Attributes:
        columns: The columns' names, or nothing if the source had none.
        mean: Each column's mean over the training rows.
        scale: The factor that gives the training rows a mean variance of 1 per column.
        column_scales: A further factor for each column, only if they were standardised.
        id_column: The training file's id column, as `TableOptions` would name it, if it had one.
        decimal, ignore_columns, array: The `TableOptions` that its file was read with.
        transposed: Whether that file had a column for each item.
        constant, non_negative: The columns, from 0, that `decode` keeps so.
        row_length, row_sum: What `decode` gives each row, over the columns that vary, unless 0.
        low, high: Each column's range over the training rows. Early exports have none.
        magnitudes: The geometric mean of each column's absolute values, without its zeros.
        deviations: Each column's standard deviation, or a usual one for a constant column.
        zero_shares: The share of the training rows that are 0 in each column, if any are.
        codes: The columns that no network sees, each with the other side's that it is copied to.
        marks: Values that a network sees as their column's mean, and that pass through.
        heaps: Columns with a value that the rungs by column keep, and `decode` gives exactly.
        has_placeholders: Whether training left out rows of zeros.
        as_stored: Whether training was told to look for none of those.
        checked: Whether its bounds rest on evidence. Releases before 0.2 took any column without a
            negative value for one that can have none.
        first_written: Migrated fields as their export had them, which its digest covers.
    """

    kind: ClassVar[str] = "vectors"

    columns: tuple[str, ...]
    mean: tuple[float, ...]
    scale: float
    column_scales: tuple[float, ...] = ()
    id_column: str = ""
    decimal: str = "auto"
    ignore_columns: str = ""
    array: str = dataclasses.field(default="", compare=False)
    transposed: bool = False
    constant: tuple[int, ...] = ()
    non_negative: tuple[int, ...] = dataclasses.field(default=(), compare=False)
    row_length: float = 0.0
    row_sum: float = 0.0
    low: tuple[float, ...] = dataclasses.field(default=(), compare=False)
    high: tuple[float, ...] = dataclasses.field(default=(), compare=False)
    magnitudes: tuple[float, ...] = dataclasses.field(default=(), compare=False)
    deviations: tuple[float, ...] = dataclasses.field(default=(), compare=False)
    zero_shares: tuple[float, ...] = dataclasses.field(default=(), compare=False)
    codes: tuple[tuple[int, int], ...] = ()
    marks: tuple[Mark, ...] = ()
    heaps: tuple[tuple[int, float], ...] = ()
    has_placeholders: bool = False
    as_stored: bool = dataclasses.field(default=False, compare=False)
    checked: bool = dataclasses.field(default=False, compare=False)
    first_written: tuple[tuple[str, str], ...] = dataclasses.field(default=(), compare=False)

    def __post_init__(self) -> None:
        # JSON returns lists, which neither hash nor equal the tuples that were stored.
        for name in ("columns", "mean", "column_scales", "constant", "non_negative", *_STATISTICS):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        for name, entry in (("codes", tuple), ("marks", Mark._make), ("heaps", tuple)):
            object.__setattr__(self, name, tuple(map(entry, getattr(self, name))))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.mean),)

    @property
    def unrecorded(self) -> tuple[str, ...]:
        """The fields that records leave out, so that those of earlier versions still match."""
        later = (*_CONSTRAINTS, *_STATISTICS, *_UNMEASURED, "array", "transposed", "checked")
        return tuple(name for name in later if not getattr(self, name))

    @property
    def expected(self) -> Expected:
        return Expected(len(self.mean), self.columns, self.id_column)

    def reading(self, given: ReadOptions) -> ReadOptions:
        """The training file's options, where others are not `given`."""
        own: dict[str, Any] = {"transpose": "yes" if self.transposed else "no"}
        own |= {key: getattr(self, key) for key in ("decimal", "ignore_columns", "array")}
        unset = {k: v for k, v in own.items() if getattr(given, k) == getattr(ReadOptions, k)}
        return dataclasses.replace(given, **unset)

    @property
    def unconstrained(self) -> "TableFormat":
        """The same format with an affine `decode`, which exactly undoes `encode`."""
        return dataclasses.replace(self, **_CONSTRAINTS)

    @property
    def spreads(self) -> np.ndarray:
        """Each column's deviation, or for an early export the factors that it was trained with."""
        return np.array(self.deviations) if self.deviations else self.factors

    def encode(self, items: np.ndarray) -> np.ndarray:
        rows = as_rows(items, source="The input")
        if rows.shape[1:] != self.shape:
            raise InputError(
                f"The input has {rows.shape[1]} columns, but the mapping takes {len(self.mean)}. "
                "Give the columns that it was trained on, in the same order."
            )
        check_finite(rows, source="The input")
        return centred(self.measurements(rows), self.mean, self.factors)

    def measurements(self, rows: np.ndarray) -> np.ndarray:
        """The rows with their column's mean in place of each code and mark."""
        if not (self.codes or self.marks):
            return rows
        return np.where(self.is_unmeasured(rows), np.array(self.mean), rows)

    def is_unmeasured(self, rows: Any) -> Any:
        """Which cells hold a code or a mark. Works on JAX arrays too."""
        found = self._among(tuple(at for at, _ in self.codes))
        for marks in self.mark_layers:
            values = np.full(self.shape, np.nan)
            values[[mark.column for mark in marks]] = [mark.value for mark in marks]
            found = found | (rows == values)
        return found

    def check_codes_fit(self, rows: np.ndarray, dtype: type[np.floating]) -> None:
        """Refuses ids that would lose digits among values of that type."""
        for at, _ in self.codes:
            if len(rows) and abs(rows[:, at]).max() >= 2 ** (np.finfo(dtype).nmant + 1):
                fix = "Drop --float32, or train" if dtype == np.float32 else "Train"
                raise InputError(
                    f"The input's {column_name(self.columns, at)} has numbers too long to keep "
                    f"every digit. {fix} again with that column in data.ignore_columns."
                )

    def is_placeholder(self, rows: Any) -> Any:
        """A row of zeros is one if training met some, or if every real row has a length."""
        is_expected = bool(self.has_placeholders or self.row_length or self.row_sum)
        return (rows == 0).all(axis=1) & is_expected

    def encoded_heaps(self) -> np.ndarray:
        """Each column's heap as a network sees it, or NaN."""
        return ((self.heap_values - np.array(self.mean)) / self.factors).astype(np.float32)

    def decode(self, outputs: Any) -> Any:
        return self.constrained(self.in_units(outputs))

    def in_units(self, outputs: Any) -> Any:
        """Undoes the scaling, and gives a heap its value with no error of rounding."""
        rows = outputs * self.factors + np.array(self.mean)
        if not self.heaps:
            return rows
        heaps = self.encoded_heaps()
        on_heap = abs(outputs - heaps) <= _SAME * abs(heaps)
        return rows.__array_namespace__().where(on_heap, self.heap_values, rows)

    def constrained(self, rows: Any) -> Any:
        """Makes rows in the user's units keep the rules."""
        xp = rows.__array_namespace__()
        if self.non_negative:
            rows = xp.maximum(rows, np.where(self._among(self.non_negative), 0, -np.inf))
        varies = ~self._among(self.constant)
        if norm := self.row_sum or self.row_length:
            rows = rows * (varies / norm)
            rows = xp.where(xp.any(rows != 0, axis=-1, keepdims=True), rows, varies)
            sums = xp.sum(rows if self.row_sum else rows * rows, axis=-1, keepdims=True)
            rows = rows * (norm / (sums if self.row_sum else xp.sqrt(sums)))
        return xp.where(varies, rows, np.array(self.mean)) if self.constant else rows

    def unfamiliar(self, batch: Any) -> str:
        """A sentence on inputs that lie far outside the training rows, or else nothing."""
        rows = as_rows(batch, source="The input")
        if not (self.low and len(rows)) or rows.shape[1:] != self.shape:
            return ""
        rows = self.measurements(rows[~self.is_placeholder(rows)])
        if not len(rows):
            return ""
        low, high, magnitudes = self._ranges
        least, most = rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)
        some = rows[:: 1 + len(rows) // _JUDGED_ROWS].astype(float)
        widths = np.where(low < high, high - low, np.max(high - low))
        with np.errstate(all="ignore"):
            extreme = np.where(low - least > most - high, least, most)
            # The more rows there are, the less their mean strays by chance.
            for values, limit in (extreme, _FAR), (some.mean(axis=0), 0.5 + len(some) ** -0.5):
                excess = np.maximum(low - values, values - high) / widths
                if excess.max() > limit:
                    at = int(excess.argmax())
                    return self._remark(at, f"holds {extreme[at]:.4g}, far outside")
            # Values that are far too small still lie in a range that includes 0.
            peaks, counted = np.maximum(-least, most), (some != 0) & (magnitudes > 0)
            logs = np.log(np.where(counted, np.abs(some) / magnitudes, 1) * _TOO_SMALL**counted)
        small = (peaks * _TOO_SMALL < np.maximum(-low, high)) & (logs.sum(axis=0) < 0)
        is_all_small = counted.sum() >= _FEWEST_CELLS and logs.sum() < 0
        if (small := small & (is_all_small | (counted.sum(axis=0) >= _FEWEST_CELLS))).any():
            at = int(small.argmax())
            return self._remark(at, f"reaches only {peaks[at]:.4g} in size, a tiny part of")
        # A column that was not measured is often filled with zeros.
        shares = np.maximum(self.zero_shares or 0, _LEAST_ZERO_SHARE)
        could_be_zero = (low <= 0) & (high >= 0) & (not self.checked)
        is_filled = (peaks == 0) & (shares ** len(rows) < _UNLIKELY) & ~could_be_zero & (low < high)
        if is_filled.any():
            return self._remark(int(is_filled.argmax()), "holds only zeros, unlike")
        return ""

    def _remark(self, at: int, finding: str) -> str:
        return (
            f"The input's {column_name(self.columns, at)} {finding} its training range of "
            f"{self.low[at]:.4g} to {self.high[at]:.4g}, so the outputs may be wrong. Check that "
            "it has the training table's units."
        )

    @functools.cached_property
    def _ranges(self) -> np.ndarray:
        return np.array([self.low, self.high, self.magnitudes])

    @functools.cached_property
    def heap_values(self) -> np.ndarray:
        """Each column's, or NaN."""
        values = np.full(len(self.mean), np.nan)
        for at, value in self.heaps:
            values[at] = value
        return values

    @functools.cached_property
    def mark_layers(self) -> list[list[Mark]]:
        """The marks in groups that name each column at most once."""
        layers: list[list[Mark]] = []
        seen = collections.Counter[int]()
        for mark in self.marks:
            if seen[mark.column] == len(layers):
                layers.append([])
            layers[seen[mark.column]].append(mark)
            seen[mark.column] += 1
        return layers

    def _among(self, columns: tuple[int, ...]) -> np.ndarray:
        return np.bincount(np.array(columns, int), minlength=len(self.mean)) > 0

    @functools.cached_property
    def factors(self) -> np.ndarray:
        """What each column is divided by."""
        return self.scale * np.array(self.column_scales or (1.0,) * len(self.mean))


def column_name(columns: tuple[str, ...], at: int) -> str:
    return f"column {columns[at]!r}" if columns else f"column {at + 1}"


def ranges(rows: np.ndarray) -> dict[str, Any]:
    """The fields of `TableFormat` that `unfamiliar` reads."""
    sizes = np.abs(rows[:: 1 + len(rows) // 1000])
    counts = np.count_nonzero(sizes, axis=0)
    logs = np.log(np.where(sizes > 0, sizes, 1)).sum(axis=0) / np.maximum(counts, 1)
    found = rows.min(axis=0), rows.max(axis=0), np.exp(logs) * (counts > 0)
    fields = {name: tuple(values.tolist()) for name, values in zip(_RANGES, found, strict=True)}
    zero_shares = 1 - counts / len(sizes)
    return fields | {"zero_shares": tuple(zero_shares.tolist()) if zero_shares.any() else ()}


def centred(rows: np.ndarray, mean: tuple[float, ...], scale: np.ndarray | float) -> np.ndarray:
    # In float64, because float32 would lose small differences on top of a large mean.
    with np.errstate(over="ignore"):
        encoded = ((rows - np.array(mean)) / scale).astype(np.float32)
    if not np.isfinite(encoded).all():
        raise InputError("The input is far outside the training data's range. Check its units.")
    return encoded
