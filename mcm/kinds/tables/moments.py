"""Each column's mean and deviation, such that neither a heap nor a long tail can sway them.

Medians and quartiles would resist a tail too, but they jump when a column has two humps.
"""

from typing import NamedTuple

import numpy as np

_TAIL = 4.0  # deviations, at which values are cut off before they are averaged
_TAIL_SHARE = 0.005  # of the values: the most that are cut off at either end
_RESAMPLES, _FEWEST_OFF_HEAP = 10, 8


class Moments(NamedTuple):
    """The means, and then the deviations.

    Attributes:
        whole: 2 x columns, from all the rows.
        resampled: Resamples x 2 x columns. Each resample leaves out a tenth of the rows.
    """

    whole: np.ndarray
    resampled: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, heaps: np.ndarray) -> "Moments":
        """Leaves out each column's heap, unless that is NaN or leaves too few values to go by."""
        kept = rows != heaps
        kept[:, kept.sum(0) < _FEWEST_OFF_HEAP] = True
        # Measured from one of its own values, a constant column has a deviation of exactly 0.
        origin = rows[kept.argmax(0), np.arange(rows.shape[1])]
        values = _without_tails((rows - origin) * kept, kept)
        groups = min(_RESAMPLES, len(rows))
        sums = np.array([_sums(values[at::groups], kept[at::groups]) for at in range(groups)])
        total, offset = sums.sum(0), [origin, np.zeros_like(origin)]
        resampled = np.array([_from_sums(total - each) for each in sums])
        return cls(_from_sums(total) + offset, resampled + offset)


def _without_tails(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Values that are not kept are 0, before and after."""
    centre, spread = _from_sums(_sums(values, kept))
    ranked = np.sort(np.where(kept, values, np.inf), axis=0)
    counts = kept.sum(0)
    low = np.minimum(_quantile(ranked, counts, _TAIL_SHARE), centre - _TAIL * spread)
    high = np.maximum(_quantile(ranked, counts, 1 - _TAIL_SHARE), centre + _TAIL * spread)
    return values.clip(low.astype(values.dtype), high.astype(values.dtype)) * kept


def _quantile(ranked: np.ndarray, counts: np.ndarray, share: float) -> np.ndarray:
    """Of the first `counts` values of each column."""
    place, columns = share * (counts - 1), np.arange(len(counts))
    below = ranked[np.floor(place).astype(int), columns]
    above = ranked[np.ceil(place).astype(int), columns]
    return below + (above - below) * (place % 1)


def _sums(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each column's count, sum and sum of squares."""
    values = values.astype(float)
    return np.array([kept.sum(0), values.sum(0), np.einsum("ij,ij->j", values, values)])


def _from_sums(sums: np.ndarray) -> np.ndarray:
    mean, mean_square = sums[1:] / np.maximum(sums[0], 1)
    return np.array([mean, np.sqrt((mean_square - mean**2).clip(0))])
