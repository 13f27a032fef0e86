"""Reads rows of an array on disk."""

import copy
import math
import os
import weakref
from typing import IO, Self

import numpy as np
import numpy.typing as npt

from mcm.errors import InputError


class RowFile:
    """Acts like an array of the chosen `rows` of a file. It outlives the closing of `file`.

    It uses positioned reads, because the pages of a memory map would count as memory in use.
    """

    def __init__(
        self,
        file: IO[bytes],
        *,
        rows: np.ndarray,
        item_shape: tuple[int, ...],
        dtype: npt.DTypeLike = np.uint8,
        offset: int = 0,
    ) -> None:
        self._name = file.name
        self._descriptor = os.dup(file.fileno())
        self._item_shape = item_shape
        self._dtype = np.dtype(dtype)
        self._item_bytes = math.prod(item_shape) * self._dtype.itemsize
        self._starts = offset + rows.astype(np.int64) * self._item_bytes
        weakref.finalize(self, os.close, self._descriptor)

    def select(self, rows: np.ndarray) -> Self:
        """Narrows to some rows without reading them."""
        chosen = copy.copy(self)
        chosen._starts = self._starts[rows]
        chosen._descriptor = os.dup(self._descriptor)
        weakref.finalize(chosen, os.close, chosen._descriptor)
        return chosen

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        starts = self._starts[rows]
        content = bytearray().join(
            os.pread(self._descriptor, self._item_bytes, start) for start in starts.ravel().tolist()
        )
        if len(content) != starts.size * self._item_bytes:
            raise InputError(f"{self._name} was cut short while in use. Run again.")
        return np.frombuffer(content, self._dtype).reshape(*starts.shape, *self._item_shape)
