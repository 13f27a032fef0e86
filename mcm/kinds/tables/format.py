"""How the rows of a table become network inputs and back."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from mcm.errors import InputError
from mcm.io.table import as_rows, check_finite


@dataclasses.dataclass(frozen=True)
class TableFormat:
    """Centres the columns and divides them all by one factor, which keeps a rotation a rotation.

    Attributes:
        columns: The columns' names, or nothing if the source had none.
        mean: Each column's mean over the training rows.
        scale: The factor that gives the training rows a mean variance of 1 per column.
        column_scales: A further factor for each column, only if they were standardised.
        id_column: The training file's id column, as `TableOptions` would name it, if it had one.
        decimal, ignore_columns, npz_key: The `TableOptions` that the training file was read with.
    """

    kind: ClassVar[str] = "vectors"

    columns: tuple[str, ...]
    mean: tuple[float, ...]
    scale: float
    column_scales: tuple[float, ...] = ()
    id_column: str = ""
    decimal: str = "auto"
    ignore_columns: str = ""
    npz_key: str = ""

    def __post_init__(self) -> None:
        # JSON returns lists, which neither hash nor equal the tuples that were stored.
        for name in ("columns", "mean", "column_scales"):
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.mean),)

    def encode(self, items: np.ndarray) -> np.ndarray:
        rows = as_rows(items, source="The input")
        if rows.shape[1:] != self.shape:
            raise InputError(
                f"The input has {rows.shape[1]} columns, but the mapping takes {len(self.mean)}. "
                "Give the columns that it was trained on, in the same order."
            )
        check_finite(rows, source="The input")
        return centred(rows, self.mean, self._factors())

    def decode(self, outputs: Any) -> Any:
        return outputs * self._factors() + np.array(self.mean)

    def _factors(self) -> np.ndarray:
        return self.scale * np.array(self.column_scales or (1.0,))


def centred(rows: np.ndarray, mean: tuple[float, ...], scale: np.ndarray | float) -> np.ndarray:
    # In float64, because float32 would lose small differences on top of a large mean.
    with np.errstate(over="ignore"):
        encoded = ((rows - np.array(mean)) / scale).astype(np.float32)
    if not np.isfinite(encoded).all():
        raise InputError("The input is far outside the training data's range. Check its units.")
    return encoded
