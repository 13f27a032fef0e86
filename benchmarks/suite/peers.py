"""The method that a user in each field would reach for. None shares code with mcm."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import ot
from scipy import linalg
from scipy.sparse import csgraph
from skimage import exposure, filters, restoration
from sklearn import cross_decomposition, neighbors, preprocessing

from benchmarks.suite import rivals
from benchmarks.suite.rivals import BothMoved, Method
from benchmarks.suite.sample import Items, Sample

_COUPLED_ROWS = 1100
_WINDOW = 5  # wavelengths on either side


class Peer(NamedTuple):
    """Of several `settings`, the one with the best true score counts, which flatters the peer."""

    name: str
    settings: Sequence[Method]


def _match_histograms(sample: Sample) -> Items:
    reference = rivals.rows(sample.b)[None]
    if sample.a[0].shape[-1] != reference.shape[-1]:
        return [
            exposure.match_histograms(x.mean(-1, keepdims=True), reference) for x in sample.inputs
        ]
    return [exposure.match_histograms(x / 1, reference, channel_axis=-1) for x in sample.inputs]


def _total_variation(weight: float, sample: Sample) -> Items:
    denoise = functools.partial(restoration.denoise_tv_chambolle, weight=weight, channel_axis=-1)
    return [255 * denoise(image / np.float32(255)) for image in sample.inputs]


def _unsharp_mask(amount: float, sample: Sample) -> Items:
    blurred = (filters.gaussian(image / 1, 2, channel_axis=-1) for image in sample.inputs)
    return [x + amount * (x - y) for x, y in zip(sample.inputs, blurred, strict=True)]


def _harmony(sample: Sample) -> BothMoved:
    import harmonypy  # here, as the tests run without it

    batches = {"batch": np.repeat(["a", "b"], [len(sample.inputs), len(sample.b)])}
    cells = np.vstack([sample.inputs, sample.b])
    moved = harmonypy.run_harmony(cells, batches, "batch", verbose=False, ncores=1).Z_corr
    return BothMoved(*np.split(moved, [len(sample.inputs)]))


def _coral(sample: Sample) -> np.ndarray:
    """Sun, Feng and Saenko's: matches the standardised columns' covariances, each plus 1."""
    ours, theirs = (preprocessing.StandardScaler().fit(side) for side in (sample.a, sample.b))

    def root(rows: np.ndarray) -> np.ndarray:
        return linalg.sqrtm(np.cov(rows.T) + np.eye(rows.shape[1]))

    matrix = linalg.solve(root(ours.transform(sample.a)), root(theirs.transform(sample.b)))
    return theirs.inverse_transform(ours.transform(sample.inputs) @ matrix)


def _piecewise_standardisation(components: int, sample: Sample) -> np.ndarray:
    """Wang, Veltkamp and Kowalski's: the anchors predict each wavelength from those around it."""
    assert sample.anchors
    known, wanted, inputs = map(np.asarray, (*sample.anchors, sample.inputs))
    outputs = np.empty_like(inputs)
    for at in range(inputs.shape[1]):
        window = slice(max(at - _WINDOW, 0), at + _WINDOW + 1)
        model = cross_decomposition.PLSRegression(components, scale=False)
        outputs[:, at] = model.fit(known[:, window], wanted[:, at]).predict(inputs[:, window])
    return outputs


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


def _at(method: Callable[..., Items], *strengths: float) -> list[Method]:
    return [functools.partial(method, strength) for strength in strengths]


HISTOGRAMS = Peer("match_histograms", [_match_histograms])
DENOISER = Peer("total variation", _at(_total_variation, 0.02, 0.04, 0.08, 0.16))
SHARPENER = Peer("unsharp mask", _at(_unsharp_mask, 0.25, 0.5, 1))
HARMONY = Peer("Harmony", [_harmony])
CORAL = Peer("CORAL", [_coral])
PIECEWISE = Peer("PDS", _at(_piecewise_standardisation, 1, 2, 3))
COUPLING = Peer("Gromov-Wasserstein", [functools.partial(rivals.by_rows, _gromov_wasserstein)])
