"""Finds the populations in two samples of rows, so that their proportions can be set aside.

A population is a group of rows that a clear gap parts from the rest. A sample with no such gap is
one population: there, other proportions could not be told from a shift.
"""

import numpy as np
from scipy import ndimage

_MOST, _STARTS, _MARKERS, _ROUNDS = 12, 6, 4, 6
_BINS, _LEAST_ROWS = 24, 60
_DEPTH, _CERTAINTY = 0.6, 3.0  # a gap's height beside its lower bank, and in standard errors
_SHARES, _STILL = (0.02, 0.3, 0.5, 0.7, 0.98), 0.6


def common(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks that thin x and y, N x D and M x D, to the same proportions of each population."""
    labels = label(np.vstack([x, y]))
    sides = labels[: len(x)], labels[len(x) :]
    shares = np.minimum(*(np.bincount(side, minlength=_MOST) / len(side) for side in sides))
    masks = []
    for side in sides:
        # Fixed by a row's place, so that like maps thin alike.
        luck, kept = np.random.default_rng(0).permutation(len(side)), np.zeros(len(side), bool)
        for population, share in enumerate(shares):
            members = luck[side[luck] == population]
            kept[members[: round(share * len(side))]] = True
        masks.append(kept)
    return masks[0], masks[1]


def keep_their_extent(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the ends of x must move far less than its middle, on the way from x's mean to y's.

    A shift moves them alike, and a gain moves the ends most.
    Other proportions of the same classes leave the ends where they were.
    """
    way = y.mean(0) - x.mean(0)
    moves = np.quantile(y @ way, _SHARES) - np.quantile(x @ way, _SHARES)
    return bool(np.abs(moves[[0, -1]]).mean() < _STILL * moves[1:-1].max())


def label(rows: np.ndarray) -> np.ndarray:
    """Each row's population, by cutting at the clearest gap until none is left."""
    generator, labels = np.random.default_rng(0), np.zeros(len(rows), int)
    waiting, count = [0], 1
    while waiting and count < _MOST:
        members = np.flatnonzero(labels == waiting[0])
        if (beyond := _cut(rows[members], generator)) is None:
            waiting.pop(0)
        else:
            labels[members[beyond]] = count
            waiting, count = [*waiting[1:], waiting[0], count], count + 1
    return labels


def _cut(rows: np.ndarray, generator: np.random.Generator) -> np.ndarray | None:
    """In many columns any rows seem to part, so half of them propose and the others decide."""
    if len(rows) < _LEAST_ROWS:
        return None
    proposing, deciding = np.array_split(generator.permutation(rows), 2)
    centred = proposing - proposing.mean(0)
    # One marker can set a population apart, which a random start would seldom find.
    markers = np.eye(rows.shape[1])[np.argsort(-_gaps(centred)[0])[:_MARKERS]]
    starts = np.vstack([generator.normal(size=(_STARTS, rows.shape[1])), markers])
    covariance = centred.T @ centred / len(centred)
    damping = covariance.trace() * (1 / len(centred) + 0.1 / len(covariance)) or 1
    precision = np.linalg.inv(covariance + damping * np.eye(len(covariance)))
    directions = _sharpened(centred, precision, starts)
    certainties, places = _gaps(deciding @ directions.T)
    best = certainties.argmax()
    return rows @ directions[best] > places[best] if certainties[best] > _CERTAINTY else None


def _sharpened(centred: np.ndarray, precision: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Splits the rows in two along each direction, takes Fisher's discriminant, and repeats."""
    centred, counts = centred.astype(float), np.arange(1, len(centred))
    for _ in range(_ROUNDS):
        values = directions @ centred.T
        ranked = np.sort(values)
        sums = ranked.cumsum(1)[:, :-1]
        below = (sums**2 / (counts * counts[::-1])).argmax(1) + 1  # Otsu's threshold
        is_above = values >= np.take_along_axis(ranked, below[:, None], 1)
        directions = is_above @ centred @ precision
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        directions /= np.where(lengths > 0, lengths, 1)
    return directions


def _gaps(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the certainty and the place of the deepest gap between two heaps."""
    low, high = np.quantile(rows, (0.005, 0.995), axis=0)
    steps, width = np.where(high > low, high - low, 1) / _BINS, rows.shape[1]
    bins = ((rows - low) / steps).clip(0, _BINS - 1).astype(int) + _BINS * np.arange(width)
    counts = np.bincount(bins[(rows >= low) & (rows <= high)], minlength=_BINS * width)
    heights = ndimage.convolve1d(counts.reshape(width, _BINS), np.ones(3), mode="constant")
    from_left = np.maximum.accumulate(heights, axis=1)
    banks = np.minimum(from_left, np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1])
    certainties = (banks - heights) / np.sqrt(banks + heights + 1) * (heights <= _DEPTH * banks)
    # Of several equally deep bins, the middle one.
    deepest = np.cumsum(certainties == certainties.max(1, keepdims=True), axis=1)
    places = (deepest > deepest[:, -1:] // 2).argmax(1)
    return certainties.max(1), low + (places + 0.5) * steps
