"""What mcm is compared with on every task: classical methods, and training on true pairs.

None shares code with mcm. A method takes a sample, and returns its outputs for the sample's inputs.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, ndimage
from sklearn import compose, linear_model, neural_network, preprocessing
from sklearn.exceptions import ConvergenceWarning

from benchmarks.suite.sample import Items, Sample


class BothMoved(NamedTuple):
    """The result of a method that moves B too, and is scored against where B ends up."""

    outputs: np.ndarray
    b: np.ndarray


Method = Callable[[Sample], Items | BothMoved]
Fit = Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], np.ndarray]]  # of unpaired rows

NOTHING = "doing nothing"
_PAIRED_ROWS, _FOLDS, _REACH = 40_000, 3, 2


def classical(sample: Sample) -> dict[str, Method]:
    """Those that apply. All but a fit to anchors need as many columns in A as in B."""
    found: dict[str, Method] = {"ridge on anchors": _ridge_on_anchors} if sample.anchors else {}
    if sample.a[0].shape[-1] != sample.b[0].shape[-1]:
        return found
    fits = {"rescaling": _rescaling, "quantile matching": _quantiles, "moment matching": _moments}
    found[NOTHING] = lambda sample: sample.inputs
    found |= {name: functools.partial(by_rows, fit) for name, fit in fits.items()}
    return found | ({"Gaussian blur": _blurred} if sample.is_images else {})


def on_true_pairs(sample: Sample) -> Items:
    """A ridge fit, and a network on what it leaves. Each scene is mapped by a fit to others."""
    assert sample.targets is not None
    features = _neighbourhoods if sample.is_images else np.atleast_2d
    scenes = np.unique(sample.scenes or range(len(sample.inputs)), return_inverse=True)[1]
    folds = scenes * _FOLDS // (scenes.max() + 1)
    outputs = list(sample.targets)  # each is replaced in its fold
    generator = np.random.default_rng(0)
    for fold in range(_FOLDS):
        seen, examples = np.flatnonzero(folds != fold), []
        for at in seen:
            x, y = features(sample.inputs[at]), sample.targets[at]
            kept = generator.permutation(len(x))[: _PAIRED_ROWS // len(seen)]
            examples.append((x[kept], y.reshape(len(x), -1)[kept]))
        x, y = (np.vstack(side).astype(np.float32) for side in zip(*examples, strict=True))
        predict = _regression(x, y, standardise=not sample.is_images)
        for at in np.flatnonzero(folds == fold):
            outputs[at] = predict(features(sample.inputs[at])).reshape(sample.targets[at].shape)
    return outputs if isinstance(sample.inputs, list) else np.stack(outputs)


def rows(items: Items) -> np.ndarray:
    """Rows, the points of all clouds, or some of all images' pixels."""
    if isinstance(items, np.ndarray):
        return items
    thinned = (item[::4, ::4] if item.ndim == 3 else item for item in items)
    return np.vstack([item.reshape(-1, item.shape[-1]) for item in thinned]) / 1


def by_rows(fit: Fit, sample: Sample) -> Items:
    """Applies a method for rows to rows, to points or to pixels."""
    function = fit(rows(sample.a), rows(sample.b))
    if isinstance(sample.inputs, np.ndarray):
        return function(sample.inputs)
    return [function(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1) for x in sample.inputs]


def _rescaling(a: np.ndarray, b: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For images, this is Reinhard's method."""
    gain = b.std(0) / a.std(0).clip(1e-12)
    offset = b.mean(0) - gain * a.mean(0)
    return lambda x: x * gain + offset


def _quantiles(a: np.ndarray, b: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For images, this is histogram matching."""
    curves = np.stack([np.quantile(x, np.linspace(0, 1, 1025), axis=0).T for x in (a, b)], axis=1)
    return lambda x: np.column_stack([np.interp(c, *f) for c, f in zip(x.T, curves, strict=True)])


def _moments(a: np.ndarray, b: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Whitens A, and gives it B's mean and covariance, as CORAL does."""

    def root(x: np.ndarray) -> np.ndarray:
        values, axes = linalg.eigh(np.atleast_2d(np.cov(x.T)))
        return axes * np.sqrt(values.clip(0) + 1e-6 * values.mean()) @ axes.T

    matrix = linalg.solve(root(a), root(b))
    offset = b.mean(0) - a.mean(0) @ matrix
    return lambda x: x @ matrix + offset


def _blurred(sample: Sample) -> Items:
    return [ndimage.gaussian_filter(image / 1, 1, axes=(0, 1)) for image in sample.inputs]


def _ridge_on_anchors(sample: Sample) -> Items:
    assert sample.anchors
    known, wanted = map(rows, sample.anchors)

    def fit(a: np.ndarray, _: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        size = np.sqrt(a.var(0).mean())
        ridge = linear_model.RidgeCV(np.logspace(-4, 3, 15)).fit(known / size, wanted)
        return lambda x: ridge.predict(x / size)

    return by_rows(fit, sample)


def _neighbourhoods(image: np.ndarray) -> np.ndarray:
    """For each pixel, its own colour, and how those around it differ from that."""
    padded = np.pad(image.astype(np.float32), [(_REACH, _REACH)] * 2 + [(0, 0)], "edge")
    around = np.lib.stride_tricks.sliding_window_view(padded, (2 * _REACH + 1,) * 2, (0, 1))
    gaps = (around - image[..., None, None]).reshape(*image.shape[:2], -1)
    return np.dstack([image, gaps / 4]).reshape(image[..., 0].size, -1) / np.float32(64)


def _regression(x: np.ndarray, y: np.ndarray, *, standardise: bool) -> Callable[[np.ndarray], Any]:
    scaler = preprocessing.StandardScaler(with_std=standardise).fit(x)
    y = y[:, 0] if y.shape[1] == 1 else y  # scikit-learn warns of a single column
    ridge = linear_model.RidgeCV(np.logspace(-4, 4, 9)).fit(x := scaler.transform(x), y)
    layers = neural_network.MLPRegressor(
        hidden_layer_sizes=(64,),
        learning_rate_init=3e-3,
        batch_size=min(len(x) // 4, 200),
        max_iter=min(800_000 // len(x), 200),
        early_stopping=True,
        random_state=0,
    )
    network = compose.TransformedTargetRegressor(layers, transformer=preprocessing.StandardScaler())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(x, y - ridge.predict(x).reshape(y.shape))
    models = [ridge, network] if network.regressor_.best_validation_score_ > 0 else [ridge]
    return lambda x: sum(each.predict(scaler.transform(x)).reshape(len(x), -1) for each in models)
