"""The paper's similarity and separation, and two distances, on a descriptor's features."""

import numpy as np

from mcm.data.domains import Domain, Task
from mcm.errors import InputError
from mcm.evaluation import distances
from mcm.evaluation.descriptors import Descriptor

_ITEMS = 500


class Judge:
    """Scores what becomes of A's first held-out items. It never sees a pair.

    Attributes:
        floor: The scores of B's training items, other than those that the classifier learned from.
    """

    def __init__(self, descriptor: Descriptor, task: Task) -> None:
        self.name, self._describe, self._target = descriptor.name, descriptor.describe, task.b
        a, b = task.a.sample(_ITEMS), task.b.sample(2 * _ITEMS)
        fitted = min(len(a), len(b) // 2)  # of each side, which balances the classifier
        inputs = task.a.held_out()[: len(b) - fitted]
        self._inputs = self._features(inputs, task.a)
        self._reference = self._features(task.b.held_out(), task.b)
        sides = self._features(a[:fitted], task.a), self._features(b[:fitted], task.b)
        if sides[0].shape[1] != sides[1].shape[1]:
            raise InputError(f"{self.name} must give A's items as many features as it gives B's.")
        self._weights, self._offset = _linear_classifier(*sides)
        self.floor = self._likeness(self._features(b[fitted:][: len(self._inputs)], task.b))

    def __call__(self, outputs: np.ndarray) -> dict[str, float]:
        """`outputs` are encoded, one for each held-out item of A."""
        features = self._features(outputs[: len(self._inputs)], self._target)
        return self._likeness(features) | {
            "similarity": _mean_cosine(self._inputs, features),
            "chance_similarity": _mean_cosine(self._inputs, np.roll(features, 1, axis=0)),
        }

    def _likeness(self, features: np.ndarray) -> dict[str, float]:
        before, after = (x @ self._weights + self._offset > 0 for x in (self._inputs, features))
        return {
            "separation": float((~before).mean() + after.mean()) / 2,
            "descriptor_frechet": distances.frechet(features, self._reference),
            "descriptor_kernel": kernel_distance(features, self._reference),
        }

    def _features(self, encoded: np.ndarray, side: Domain) -> np.ndarray:
        items = side.format.decode(encoded[:_ITEMS])
        features = np.asarray(self._describe(items), np.float64)
        if features.ndim != 2 or len(features) != len(items) or not np.isfinite(features).all():
            raise InputError(
                f"{self.name} gave an array of shape {features.shape} for {len(items)} items. "
                "It must give one row of finite numbers for each."
            )
        return features


def kernel_distance(x: np.ndarray, y: np.ndarray) -> float:
    """The unbiased squared MMD under KID's kernel, (x . y / dimensions + 1)^3."""

    def kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first @ second.T / first.shape[1] + 1) ** 3

    within = (kernel(rows, rows)[~np.eye(len(rows), dtype=bool)].mean() for rows in (x, y))
    return float(sum(within) - 2 * kernel(x, y).mean())


def _linear_classifier(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, float]:
    """Ridge regression onto -1 for `a` and 1 for `b`, which have equally many rows."""
    rows = np.concatenate([a, b])
    centred, labels = rows - rows.mean(0), np.repeat([-1.0, 1.0], len(a))
    covariance = centred.T @ centred / len(rows)
    ridge = (0.1 * covariance.diagonal().mean() + 1e-12) * np.eye(len(covariance))
    weights = np.linalg.solve(covariance + ridge, centred.T @ labels / len(rows))
    return weights, -float(rows.mean(0) @ weights)


def _mean_cosine(x: np.ndarray, y: np.ndarray) -> float:
    lengths = np.linalg.norm(x, axis=1) * np.linalg.norm(y, axis=1)
    return float(((x * y).sum(1) / np.maximum(lengths, 1e-12)).mean())
