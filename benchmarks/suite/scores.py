"""How outputs are scored on true pairs: one value a pair, so that two methods can be compared."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import distance


class Score(NamedTuple):
    """`sign` is 1 where more is better, and otherwise -1."""

    name: str
    by_pair: Callable[[Any, Any], np.ndarray]
    sign: int


def _error(outputs: Any, targets: Any) -> np.ndarray:
    """The squared error over a shuffled pairing's, of rows or of whole clouds."""
    shuffled = 2 * np.vstack(list(targets)).var(0).mean()
    errors = [np.square(x - y).mean() for x, y in zip(outputs, targets, strict=True)]
    return np.array(errors) / shuffled


def _column_error(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The same, with every column counting alike whatever its units."""
    return (np.square(outputs - targets) / (2 * targets.var(0))).mean(1)


def _foscttm(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    gaps = distance.cdist(outputs, targets)
    own = gaps.diagonal()
    return ((own > gaps).sum(0) + (own > gaps.T).sum(0)) / (2 * (len(own) - 1))


def _top1(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    nearest = (outputs @ (targets / np.linalg.norm(targets, axis=1, keepdims=True)).T).argmax(1)
    return (nearest == np.arange(len(targets))).astype(float)


def _psnr(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Of images from 0 to 255, after rounding as a file would."""
    errors = np.square(np.rint(outputs).clip(0, 255) - targets, dtype=float).mean((1, 2, 3))
    return 10 * np.log10(255**2 / errors.clip(1e-5))


ERROR = Score("error", _error, -1)
COLUMN_ERROR = Score("column error", _column_error, -1)
FOSCTTM = Score("FOSCTTM", _foscttm, -1)
TOP1 = Score("top-1", _top1, 1)
PSNR = Score("PSNR", _psnr, 1)
