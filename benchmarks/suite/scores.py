"""How outputs are scored: one value an item, so that two methods can be compared item by item."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import distance
from sklearn import cross_decomposition, linear_model, neighbors, pipeline, preprocessing

from benchmarks.suite.sample import Items, Sample

_NEIGHBOURS = 30


class Score(NamedTuple):
    """One way to score a method's outputs for a sample's inputs.

    Attributes:
        by_item: Gives a value for each input, or NaN where the score does not apply to it.
        sign: 1 where more is better, and otherwise -1.
        margin: A smaller difference between two methods does not matter, however sure it is.
        of_mean: Makes the score from the mean of the values.
    """

    name: str
    by_item: Callable[[Any, Sample], np.ndarray]
    sign: int
    margin: float
    of_mean: Callable[[float], float] = float

    def total(self, values: Any) -> float:
        return float(self.of_mean(np.nanmean(np.array(values, float))))


def _error(outputs: Items, sample: Sample) -> np.ndarray:
    """The squared error over a shuffled pairing's, of rows or of whole clouds."""
    assert sample.targets is not None
    shuffled = 2 * np.vstack(list(sample.targets)).var(0).mean()
    errors = [np.square(x - y).mean() for x, y in zip(outputs, sample.targets, strict=True)]
    return np.array(errors) / shuffled


def _column_errors(outputs: np.ndarray, sample: Sample) -> np.ndarray:
    targets = np.asarray(sample.targets)
    return np.square(outputs - targets) / (2 * targets.var(0))


def _column_error(outputs: np.ndarray, sample: Sample) -> np.ndarray:
    """The error, with every column counting alike whatever its units."""
    return _column_errors(outputs, sample).mean(1)


def _worst_column(outputs: np.ndarray, sample: Sample) -> np.ndarray:
    errors = _column_errors(outputs, sample)
    return errors[:, errors.mean(0).argmax()]


def _foscttm(outputs: np.ndarray, sample: Sample) -> np.ndarray:
    gaps = distance.cdist(outputs, sample.targets)
    own = gaps.diagonal()
    return ((own > gaps).sum(0) + (own > gaps.T).sum(0)) / (2 * (len(own) - 1))


def _top1(outputs: np.ndarray, sample: Sample) -> np.ndarray:
    nearest = (outputs @ preprocessing.normalize(sample.targets).T).argmax(1)
    return (nearest == np.arange(len(outputs))).astype(float)


def _psnr(outputs: Items, sample: Sample) -> np.ndarray:
    """Of images from 0 to 255, after rounding as a file would."""
    assert sample.targets is not None
    errors = [
        np.square(np.rint(output).clip(0, 255) - target.astype(float)).mean()
        for output, target in zip(outputs, sample.targets, strict=True)
    ]
    return 10 * np.log10(255**2 / np.clip(errors, 1e-5, None))


def _accuracy(classifier: Any) -> Score:
    """Whether a classifier that learnt B's labels gives the outputs their inputs' labels."""

    def is_right(outputs: np.ndarray, sample: Sample) -> np.ndarray:
        predicted = classifier.fit(sample.b, sample.labels_b).predict(outputs)
        return (predicted == sample.labels).astype(float)

    return Score("accuracy", is_right, sign=1, margin=0.02)


def _mixing(outputs: np.ndarray, sample: Sample) -> np.ndarray:
    """B's share of a cell's neighbours of its own type, over B's share of that whole type.

    That is 0 for batches that lie apart, and 1 for mixed ones. Every shared type counts alike.
    """
    ours, theirs = np.asarray(sample.labels), np.asarray(sample.labels_b)
    search = neighbors.NearestNeighbors(n_neighbors=_NEIGHBOURS)
    near = search.fit(np.vstack([outputs, sample.b])).kneighbors()[1][: len(ours)]
    is_alike = np.concatenate([ours, theirs])[near] == ours[:, None]
    alike_in_b = (is_alike & (near >= len(ours))).sum(1)
    shared = np.intersect1d(ours, theirs)
    values = np.full(len(ours), np.nan)
    for label in shared:
        cells = ours == label
        share_of_b = (theirs == label).sum() / ((theirs == label).sum() + cells.sum())
        expected = share_of_b * is_alike[cells].sum(1).mean()
        weight = np.isin(ours, shared).sum() / (len(shared) * cells.sum())
        values[cells] = weight * alike_in_b[cells] / expected if expected else 0
    return values


def _merged(outputs: np.ndarray, sample: Sample) -> np.ndarray:
    """Whether a cell of a type that B lacks is now as near to B as B's cells are to each other."""
    search = neighbors.NearestNeighbors(n_neighbors=1).fit(sample.b)
    usual = np.quantile(search.kneighbors()[0], 0.95)
    is_near = search.kneighbors(outputs)[0][:, 0] < usual
    is_shared = np.isin(np.asarray(sample.labels), np.asarray(sample.labels_b))
    return np.where(is_shared, np.nan, is_near)


def _squared_assay_error(outputs: np.ndarray, sample: Sample) -> np.ndarray:
    """Of the calibration that a chemist would fit to B's spectra."""
    calibration = cross_decomposition.PLSRegression(4, scale=False).fit(sample.b, sample.labels_b)
    return np.square(calibration.predict(outputs).ravel() - sample.labels)


ERROR = Score("error", _error, sign=-1, margin=0.01)
COLUMN_ERROR = Score("column error", _column_error, sign=-1, margin=0.01)
WORST_COLUMN = Score("worst column", _worst_column, sign=-1, margin=0.01)
FOSCTTM = Score("FOSCTTM", _foscttm, sign=-1, margin=0.02)
TOP1 = Score("top-1", _top1, sign=1, margin=0.02)
PSNR = Score("PSNR", _psnr, sign=1, margin=0.2)
MIXING = Score("mixing", _mixing, sign=1, margin=0.05)
MERGED = Score("merged", _merged, sign=-1, margin=0.05)
ASSAY_ERROR = Score("assay error", _squared_assay_error, sign=-1, margin=0.2, of_mean=np.sqrt)
CELL_ACCURACY = _accuracy(neighbors.KNeighborsClassifier(5))
DIGIT_ACCURACY = _accuracy(neighbors.KNeighborsClassifier(1))
GAS_ACCURACY = _accuracy(
    pipeline.make_pipeline(
        preprocessing.StandardScaler(), linear_model.LogisticRegression(max_iter=300)
    )
)
