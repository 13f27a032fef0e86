"""What mcm is compared with: classical methods, peers from packages, and training on true pairs.

None shares code with mcm. A method takes a sample, and returns its outputs for the sample's inputs.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import ot
from scipy import linalg, ndimage
from scipy.sparse import csgraph
from skimage import exposure
from sklearn import compose, linear_model, neighbors, neural_network, preprocessing
from sklearn.exceptions import ConvergenceWarning

from benchmarks.suite.tasks import Sample

Method = Callable[[Sample], Any]
Fit = Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], np.ndarray]]  # of unpaired rows

NOTHING = "doing nothing"
_COUPLED_ROWS, _PAIRED_ROWS, _FOLDS, _REACH = 1100, 40_000, 3, 2


def classical(sample: Sample) -> dict[str, Method]:
    """Those that apply. All but a fit to anchors need as many columns in A as in B."""
    found: dict[str, Method] = {"ridge on anchors": _ridge_on_anchors} if sample.anchors else {}
    if sample.a[0].shape[-1] != sample.b[0].shape[-1]:
        return found
    fits = {"rescaling": _rescaling, "quantile matching": _quantiles, "moment matching": _moments}
    found[NOTHING] = lambda sample: sample.inputs
    found |= {name: functools.partial(_by_rows, fit) for name, fit in fits.items()}
    return found | ({"Gaussian blur": _blurred} if _is_images(sample) else {})


def peer(sample: Sample) -> np.ndarray:
    """scikit-image's `match_histograms` for each image, and POT's Gromov-Wasserstein for rows."""
    if not _is_images(sample):
        return _by_rows(_gromov_wasserstein, sample)
    reference = _rows(sample.b)[None]
    return np.stack(
        [exposure.match_histograms(x / 1, reference, channel_axis=-1) for x in sample.inputs]
    )


def on_true_pairs(sample: Sample) -> Any:
    """A ridge fit, and a network on what it leaves. Each pair is mapped by a fit to others."""
    features = _neighbourhoods if _is_images(sample) else np.atleast_2d
    folds, outputs = np.arange(len(sample.inputs)) * _FOLDS // len(sample.inputs), []
    generator = np.random.default_rng(0)
    for fold in range(_FOLDS):
        seen, rows = np.flatnonzero(folds != fold), []
        for at in seen:
            x, y = features(sample.inputs[at]), sample.targets[at]
            kept = generator.permutation(len(x))[: _PAIRED_ROWS // len(seen)]
            rows.append((x[kept], y.reshape(len(x), -1)[kept]))
        x, y = (np.vstack(side).astype(np.float32) for side in zip(*rows, strict=True))
        predict = _regression(x, y, standardise=not _is_images(sample))
        for at in np.flatnonzero(folds == fold):
            outputs.append(predict(features(sample.inputs[at])).reshape(sample.targets[at].shape))
    return outputs if isinstance(sample.inputs, list) else np.stack(outputs)


def _is_images(sample: Sample) -> bool:
    return sample.a[0].ndim == 3


def _rows(items: Any) -> np.ndarray:
    """Rows, the points of all clouds, or some of all images' pixels."""
    if isinstance(items, list):
        return np.vstack(items)
    return (items[:, ::4, ::4] if items.ndim == 4 else items).reshape(-1, items.shape[-1]) / 1


def _by_rows(fit: Fit, sample: Sample) -> Any:
    function, inputs = fit(_rows(sample.a), _rows(sample.b)), sample.inputs
    if isinstance(inputs, list):
        return list(map(function, inputs))
    return function(inputs.reshape(-1, inputs.shape[-1])).reshape(*inputs.shape[:-1], -1)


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


def _blurred(sample: Sample) -> np.ndarray:
    return ndimage.gaussian_filter(sample.inputs / 1, 1, axes=(1, 2))


def _ridge_on_anchors(sample: Sample) -> np.ndarray:
    assert sample.anchors
    size = np.sqrt(sample.a.var(0).mean())
    ridge = linear_model.RidgeCV(np.logspace(-4, 3, 15))
    return ridge.fit(sample.anchors[0] / size, sample.anchors[1]).predict(sample.inputs / size)


def _gromov_wasserstein(a: np.ndarray, b: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Couples rows by their graph distances, as SCOT does. New rows follow their neighbours."""
    a, b = (np.random.default_rng(0).permutation(x)[:_COUPLED_ROWS] for x in (a, b))

    def hops(x: np.ndarray) -> np.ndarray:
        metric = "correlation" if x.shape[1] > 8 else "euclidean"  # few columns barely correlate
        graph = neighbors.kneighbors_graph(x, min(50, len(x) // 5), metric=metric)
        lengths = csgraph.shortest_path(graph, directed=False)
        longest = lengths[np.isfinite(lengths)].max()
        return lengths.clip(max=longest) / longest

    with warnings.catch_warnings(action="ignore"):  # of solvers that stop early
        plan = ot.gromov.gromov_wasserstein(hops(a), hops(b), max_iter=30)
    moved = plan @ b / plan.sum(1, keepdims=True).clip(1e-300)
    return neighbors.KNeighborsRegressor(5, weights="distance").fit(a, moved).predict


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
