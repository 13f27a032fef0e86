"""disc(D_1, D_2) = sup |R_1[c, c'] - R_2[c, c']| over pairs of critics (Eq. 3), without training.

The paper's critics can be scaled at will, which makes that supremum 0 or infinite. So each
estimator bounds either the critics or the loss.
"""

import numpy as np
from numpy.typing import ArrayLike

from mcm.theory import _checks

_CLASSIFIER_ITEMS = 1000


def linear_discrepancy(x: ArrayLike, y: ArrayLike) -> float:
    """4 |E xx' - E yy'|_2: exact for critics w . x with |w| <= 1, under the squared loss.

    Two such critics differ by any u with |u| <= 2, and their risk is u' E[xx'] u. So it sees
    second moments only, and cannot tell x from -x.
    """
    x, y = _checks.samples(x, y)
    return 4 * float(np.abs(np.linalg.eigvalsh(x.T @ x / len(x) - y.T @ y / len(y))).max())


def classifier_discrepancy(x: ArrayLike, y: ArrayLike) -> float:
    """|1 - 2 * error| of a kernel classifier, fitted on half of each sample and tested on the rest.

    It estimates the discrepancy under the 0-1 loss from below, taking c' = 0, and saturates at 1.
    It uses the first 1,000 items of each sample at most, which must be in random order.
    """
    x, y = _checks.samples(x, y, least=2)
    half = min(len(x), len(y), _CLASSIFIER_ITEMS) // 2
    fitted = np.concatenate([x[:half], y[:half]])
    tested = np.concatenate([x[half : 2 * half], y[half : 2 * half]])
    labels = np.repeat([1.0, -1.0], half)
    gaps = squared_distances(fitted, fitted)
    bandwidth = max(float(np.median(gaps)) / 2, 1e-12)
    weights = np.linalg.solve(np.exp(-gaps / bandwidth) + np.eye(2 * half), labels)
    guesses = np.exp(-squared_distances(tested, fitted) / bandwidth) @ weights > 0
    return abs(1 - 2 * float(np.mean(guesses != (labels > 0))))


def squared_distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Between each row of x and each row of y."""
    return np.square(x).sum(1)[:, None] + np.square(y).sum(1) - 2 * x @ y.T
