"""One fixed evaluator of how far mapped items are from B's held-out items."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from mcm.data.domains import Domain
from mcm.theory import classifier_discrepancy

Distance = Callable[[np.ndarray, np.ndarray], float]
Features = Callable[[np.ndarray], np.ndarray]  # one row for each item

_COMPONENTS = 64
_FITTING_ITEMS = 2000
_FLOOR_SAMPLES = 12


def flattened(items: np.ndarray) -> np.ndarray:
    return items.reshape(len(items), -1)


class Evaluator:
    """Measures distances on B's leading principal components. It never sees a pair.

    Attributes:
        count: How many items each measurement uses. A distance's bias depends on that number, so
            it is the same for every mapping and for the floor.
        floor: The mean scores of B's training items that played no part in finding the components.
        noise: The standard deviation of their relative discrepancy from sample to sample.
    """

    def __init__(
        self, b: Domain, *, distance: Distance, count: int, features: Features = flattened
    ) -> None:
        sample = features(b.sample(2 * _FITTING_ITEMS))
        fitting, spare = sample[: len(sample) // 2], sample[len(sample) // 2 :]
        self.count = min(count, len(spare))
        self._distance, self._rows = distance, features
        self._mean = fitting.mean(0)
        self._axes = principal_axes(fitting - self._mean)
        held_out = features(b.held_out())
        self._reference = self._components(held_out)
        self._spread = _spread(held_out)
        constant = distance(np.zeros((self.count, self._axes.shape[1])), self._reference)

        unused, generator = 1 - self.count / len(spare), np.random.default_rng(0)
        draws = _FLOOR_SAMPLES if unused else 0
        samples = (spare[generator.permutation(len(spare))[: self.count]] for _ in range(draws))
        scores = [self._measure(items) for items in samples] or [self._measure(spare)]
        means = {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
        self.floor = means | {"relative_discrepancy": 0.0}
        # With a handful of items, sampling noise alone can lift the floor to the constant's level.
        self._span = max(constant - means["discrepancy"], constant / 4, 1e-12)
        # Samples of one pool overlap, and so vary less than fresh ones would.
        spread = np.std([each["discrepancy"] for each in scores]) / np.sqrt(unused or 1)
        self.noise = float(spread / self._span)

    def __call__(self, outputs: np.ndarray) -> dict[str, float]:
        """Scores encoded items that are meant to look like B.

        `relative_discrepancy` is 0 for B's own items and 1 for a constant map to B's mean.
        `diversity` is the items' standard deviation over B's.
        """
        scores = self._measure(self._rows(outputs))
        excess = scores["discrepancy"] - self.floor["discrepancy"]
        return scores | {"relative_discrepancy": excess / self._span}

    def _measure(self, outputs: np.ndarray) -> dict[str, float]:
        features = self._components(outputs[: self.count])
        return {
            "discrepancy": self._distance(features, self._reference),
            "classifier": classifier_discrepancy(features, self._reference),
            "diversity": _spread(outputs) / max(self._spread, 1e-12),
        }

    def _components(self, rows: np.ndarray) -> np.ndarray:
        return ((rows - self._mean) @ self._axes).astype(np.float64)


def principal_axes(centred: np.ndarray) -> np.ndarray:
    """Up to 64 leading axes of N x D rows, as columns."""
    count, width = centred.shape
    kept = min(_COMPONENTS, width, count // 2)
    # Whichever of the two Gram matrices is smaller gives the same axes.
    gram = centred.T @ centred if width <= count else centred @ centred.T
    _, vectors = linalg.eigh(gram, subset_by_index=(len(gram) - kept, len(gram) - 1))
    return vectors if width <= count else np.linalg.qr(centred.T @ vectors[:, ::-1])[0]


def _spread(items: np.ndarray) -> float:
    return float(np.sqrt(items.var(0, ddof=1).mean()))
