"""Finds zero padding, and brings sets of any size to those that training can compare.

Two or more rows of zeros at a set's end are padding. Elsewhere they are missing points if they
outnumber the rows that are only partly zero, unless the values are all whole numbers, as counts
are.
"""

import numpy as np

from mcm.data import padding
from mcm.kinds.sets.format import Sets, heaps_on_zero

_STRAY_ZEROS = 0.02  # for each row of padding, the rows of zeros that may lie among the points


def least_padding(sets: Sets) -> int:
    """`SetFormat.least_padding`: 1 if these are padded, 0 if zeros are among their usual points."""
    filled = [each for each in sets if each.any()]
    ends = np.array([len(each) - padding.sizes_before_zeros(each[None])[0] for each in filled])
    # The first row is left out, as sets are often centred on it.
    strays = sum((~each[1:].any(1)).sum() for each in filled) - ends.sum()
    rows = {len(each) for each in sets}
    if strays > _STRAY_ZEROS * max(ends.sum(), len(sets)) or max(rows, default=0) < 3:
        return 0
    return 1 if len(rows) == 1 and ends.sum() > 1 and (ends != 1).any() else 2


def zeros_missing(sets: Sets) -> bool:
    """`SetFormat.zeros_missing`: whether these heap on zero, other than at their ends."""
    heaped = 0
    for each in sets:
        if len(each) and not each.all():
            before_padding = each[: padding.sizes_before_zeros(each[None])[0]]
            heaped += heaps_on_zero(before_padding[None])[0]
    return bool(heaped > _STRAY_ZEROS * len(sets))


def alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Lowers the sizes `a`, so that they are distributed as `alike(b, a)` is.

    A small set is a noisier sample of its shape than a large one, and a loss or a distance would
    blame that on the mapping.
    """
    ranks = a.argsort(kind="stable").argsort()
    return np.minimum(a, np.quantile(b, (ranks + 0.5) / len(a), method="inverted_cdf"))
