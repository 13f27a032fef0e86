"""Finds where a mapping from a release before 0.2 would enforce an accident of B's rows."""

from typing import Any

import numpy as np

Array = Any  # of NumPy or of JAX

_DEEP_CUT = 0.5  # deviations below 0, which no misfit of a column that reaches 0 explains
_FEW_COLUMNS = 32  # below which columns without names are likely to correspond


def cut_cells(source: Any, target: Any, rows: Array, free: Array) -> Array:
    """`free` are the outputs for these `rows`, in B's units and before any bound."""
    return _below_unfounded_bound(target, free) | _overwritten(source, target, rows)


def _below_unfounded_bound(target: Any, free: Array) -> Array:
    """Where B never came down to 0, any cut is unfounded. Where it did, a deep one is."""
    limits = np.full(target.shape, -np.inf)
    for at in set(target.non_negative) - set(target.constant) if not target.row_sum else ():
        limits[at] = 0 if target.low[at] > 0 else -_DEEP_CUT * target.spreads[at]
    return free < limits


def _overwritten(source: Any, target: Any, rows: Array) -> Array:
    """Where a column that was constant in B would take the place of the input's own value."""
    origins = np.full(target.shape, -1)
    for at in target.constant:
        if target.columns and target.columns[at] in source.columns:
            origins[at] = source.columns.index(target.columns[at])
        elif source.shape == target.shape and source.shape[0] < _FEW_COLUMNS:
            origins[at] = at
    values = rows[:, origins]
    is_new = (values != np.array(target.mean)) & (values != np.array(source.mean)[origins])
    return is_new & (origins >= 0)
