"""A frozen g's outputs, computed once for all of A where that is less work than at each step."""

import functools
import math

import numpy as np

from mcm.data.domains import Domain, GuidedTask, Task
from mcm.runtime.mapping import Mapping

_MAX_VALUES = 2**26
_ITEMS_AT_ONCE = 256


def with_outputs(task: Task, g: Mapping, *, items_drawn: int) -> Task:
    """Returns the task itself if g reads noise, or its outputs would be too many or seldom used."""
    count = len(task.a.train)
    if g.noise_size or items_drawn <= count or count * math.prod(g.target.shape) > _MAX_VALUES:
        return task
    return GuidedTask(task.name, task.a, task.b, task.notes, guide=_Outputs(g, task.a))


class _Outputs:
    """Computed at first use, so that a finished stage costs nothing."""

    def __init__(self, g: Mapping, source: Domain) -> None:
        self._g, self._source = g, source

    def __len__(self) -> int:
        return len(self._source.train)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return self._table[rows]

    @functools.cached_property
    def _table(self) -> np.ndarray:
        table = np.empty((len(self), *self._g.target.shape), np.float32)
        for start in range(0, len(self), _ITEMS_AT_ONCE):
            rows = np.arange(start, min(start + _ITEMS_AT_ONCE, len(self)))
            table[rows] = self._g.map_encoded(self._source.format.encode(self._source.train[rows]))
        return table
