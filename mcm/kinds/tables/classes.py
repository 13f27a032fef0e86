"""What the labels of rows say of a mapping: whether it takes each class to its own."""

from collections.abc import Sequence

import numpy as np

from mcm.evaluation.rows import SAMPLE
from mcm.kinds.tables import columns
from mcm.kinds.tables.fitting import Rows
from mcm.kinds.tables.folds import Folds, outputs
from mcm.kinds.tables.labels import cover_most_rows
from mcm.kinds.tables.rows import UNLABELLED
from mcm.runtime.mapping import Mapping
from mcm.search import Estimate, Score
from mcm.theory.discrepancy import squared_distances

_TELLING = 0.1  # by how much B's own neighbours must beat chance, for its labels to mean anything


class KnownClasses:
    """The labels that both sides have."""

    def __init__(self, data: Folds) -> None:
        assert data.labels
        self._data, (self._ours, theirs) = data, data.labels
        self.cover_most_rows = cover_most_rows(data.labels)
        self._shared = np.setdiff1d(np.intersect1d(self._ours, theirs), UNLABELLED)
        places = np.flatnonzero(np.isin(theirs, self._shared))[:SAMPLE]
        factors, y = data.formats[1].factors, data.rows[1]
        self._weights = factors * columns.nearness_weights(y[:SAMPLE] * factors)
        self._y, self._theirs = y[places] * self._weights, theirs[places]
        self._variance = (y[:SAMPLE] * self._weights).var(0).sum()
        gaps = squared_distances(self._y, self._y) + np.diag(np.full(len(places), np.inf))
        self._among_b = (self._theirs[gaps.argmin(1)] == self._theirs).mean()
        self._chance = np.square(np.bincount(self._theirs) / len(places)).sum()

    def means(self, fold: int | None) -> Rows | None:
        """Each class's mean on the two sides, which a search can use as it does anchors."""
        labels = self._data.labels_seen(fold)
        assert labels
        both = np.setdiff1d(np.intersect1d(*labels), UNLABELLED)
        x, y = (
            np.array([rows[own == label].mean(0) for label in both])
            for rows, own in zip(self._data.seen(fold), labels, strict=True)
        )
        return (x, y) if len(both) > 1 else None

    def added_to(self, score: Score, fits: Sequence[Mapping]) -> Score:
        """The classes' misfit adds to the distance, and their agreement limits the closure."""
        mapped, labels = self._left_out(fits)
        if not len(labels):
            return score
        distance = Estimate(
            score.distance.value + self._misfit(mapped, labels), score.distance.influence
        )
        if self._among_b - self._chance < _TELLING:
            return score._replace(distance=distance)
        agreement = (self._agreement(mapped, labels) - self._chance) / (
            self._among_b - self._chance
        )
        shape = agreement if score.closure is None else max(score.closure, 0)
        closure = min(agreement, (agreement + shape) / 2)
        return score._replace(distance=distance, closure=closure, agreement=agreement)

    def finding(self, fits: Sequence[Mapping]) -> str:
        mapped, labels = self._left_out(fits)
        if not len(labels):
            return "Too few rows have labels for any to be left out and checked."
        return (
            f"{self._agreement(mapped, labels):.0%} of the outputs for left-out rows are nearest "
            f"to a row of B with their label. Among B's own rows, {self._among_b:.0%} are."
        )

    def _left_out(self, fits: Sequence[Mapping]) -> tuple[np.ndarray, np.ndarray]:
        """The outputs for the rows with a shared label that each fit has not seen, and those."""
        mapped = [outputs(fit, self._data.left_out(fold)[0]) for fold, fit in enumerate(fits)]
        labels = np.concatenate([self._ours[self._data.places(k, 0)] for k in range(len(fits))])
        is_shared = np.isin(labels, self._theirs)
        return np.vstack(mapped)[is_shared] * self._weights, labels[is_shared]

    def _agreement(self, mapped: np.ndarray, labels: np.ndarray) -> float:
        return float((self._theirs[squared_distances(mapped, self._y).argmin(1)] == labels).mean())

    def _misfit(self, mapped: np.ndarray, labels: np.ndarray) -> float:
        """The squared gap between each class's means, less chance, over a shuffled pairing's."""
        total = 0.0
        for label in np.unique(labels):
            sides = mapped[labels == label], self._y[self._theirs == label]
            if min(map(len, sides)) > 1:
                gap = np.square(sides[0].mean(0) - sides[1].mean(0)).sum()
                chance = sum(rows.var(0, ddof=1).sum() / len(rows) for rows in sides)
                total += (gap - chance) * len(sides[0]) / len(mapped)
        return max(float(total / (2 * self._variance)), 0)
