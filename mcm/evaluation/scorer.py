"""Every score of a mapping on one task."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, optimize, spatial

from mcm.data import padding
from mcm.data.domains import Pairs, Task
from mcm.errors import InputError
from mcm.evaluation import descriptors, distances, verdict
from mcm.evaluation.descriptors import Judge
from mcm.evaluation.discrepancy import Distance, Evaluator, Features, flattened
from mcm.search import Gap
from mcm.theory.discrepancy import squared_distances

Scores = dict[str, float]

NORMS = ("l1_norm", "l1_norm_per_layer", "l2_norm", "l2_norm_per_layer")
_LEAST_NARROWING = 0.5  # any less turns down a fair colouring of grey photos
_NOISE_DRAWS = 16
_MATCHING_STEPS = 2**34


def _in_own_units(first: np.ndarray, second: np.ndarray, form: Any) -> tuple[float, str]:
    return float(distances.by_item(form.decode(first), form.decode(second)).mean()), "in B's units"


class Measures(NamedTuple):
    """How one kind of data is judged.

    Attributes:
        distance: What discrepancy is measured with.
        features: The rows of numbers by which encoded items are compared with B.
        true_scores: Further scores of outputs against true targets, given B's format.
        shared_coordinates: Whether a position means the same in A as in B, as a pixel does. Sides
            that look alike should then be joined by a map that changes little.
        evaluator: Makes what takes the place of an `Evaluator`, and so of `distance`.
        limit: The relative discrepancy that the verdict takes for a match, whatever the threshold.
        in_units: Takes two batches of encoded items and their format. It gives how far apart they
            are in the user's units, and the words for those.
        assumptions: What no check can test.
        advice: What a user can do where the unpaired items do not settle the map.
    """

    distance: Distance
    features: Features = flattened
    true_scores: Callable[[np.ndarray, np.ndarray, Any], Scores] = lambda *_: {}
    shared_coordinates: bool = False
    evaluator: Callable[[Task], Any] | None = None
    limit: float = 0.1
    in_units: Callable[[np.ndarray, np.ndarray, Any], tuple[float, str]] = _in_own_units
    assumptions: tuple[str, ...] = (verdict.PROPORTIONS, verdict.SIMPLEST)
    advice: str = verdict.anchors_or_like_items("about ten", "rows")


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer:
    """Scores `outputs`: encoded items of B, one for each of `inputs`. It keeps no true pairs."""

    task: Task
    measures: Measures
    descriptor: str | descriptors.Describe = ""

    @functools.cached_property
    def inputs(self) -> np.ndarray:
        """A's held-out items, encoded."""
        return self.task.a.held_out()

    @functools.cached_property
    def reference(self) -> np.ndarray:
        """B's held-out items, encoded."""
        return self.task.b.held_out()

    @functools.cached_property
    def unchanged(self) -> np.ndarray | None:
        """A's held-out items, taken as if they were B's."""
        a, b = self.task.a, self.task.b
        try:
            if getattr(a.format, "native", False):  # `decode` does not return to its levels
                return b.format.encode(a.validation[: len(self.inputs)])
            return b.format.encode(a.format.decode(self.inputs))
        except InputError:  # tables of different widths
            return None

    @functools.cached_property
    def evaluator(self) -> Any:
        """An `Evaluator`, or the measures' own in its place."""
        own = self.measures.evaluator
        return own(self.task) if own else self.evaluator_of(len(self.inputs))

    def evaluator_of(self, count: int) -> Evaluator:
        """The one that uses `distance`. For images, that sees their layout alone."""
        distance, features, *_ = self.measures
        return Evaluator(self.task.b, distance=distance, count=count, features=features)

    @functools.cached_property
    def judge(self) -> Judge | None:
        source, features = self.descriptor, self.measures.features
        descriptor = descriptors.choose(source, self.task, features) if source else None
        return descriptor and Judge(descriptor, self.task)

    @functools.cached_property
    def unit(self) -> float:
        """The typical distance between unrelated items of B."""
        return distances.typical_distance(self.reference)

    def threshold(self, configured: float) -> float:
        """That one, narrowed, plus what sampling noise could add to a perfect map's score."""
        return self.narrowed(configured) + 2 * self.evaluator.noise

    def narrowed(self, limit: float) -> float:
        """Where A starts near B, a low score says less, so a lower one is asked for."""
        onto_itself = self.task.a.train is self.task.b.train
        if onto_itself or not self.measures.shared_coordinates or self.unchanged is None:
            return limit
        start = self.evaluator(self.unchanged)["relative_discrepancy"]
        return limit * float(np.clip(start, _LEAST_NARROWING, 1))

    def __call__(self, outputs: np.ndarray) -> Scores:
        """How well the outputs match B, and how much of their inputs they keep."""
        scores = self.evaluator(outputs) | (self.judge(outputs) if self.judge else {})
        if self.unchanged is None or outputs is self.unchanged:
            return scores
        return scores | {"change": self.distance(outputs, self.unchanged) / self.unit}

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """The mean absolute difference, in the units that training uses."""
        return float(distances.by_item(first, second).mean())

    def gap(self, first: np.ndarray, second: np.ndarray) -> Gap:
        in_units = self.measures.in_units(first, second, self.task.b.format)
        return Gap(self.distance(first, second) / self.unit, *in_units)

    def expected(self, function: Callable[..., np.ndarray], noise_size: int) -> np.ndarray:
        """Outputs averaged over any noise, as two seeds may give its values other roles."""
        shape = (_NOISE_DRAWS if noise_size else 1, len(self.inputs), noise_size)
        draws = np.random.default_rng(0).normal(size=shape)
        return np.asarray(sum(function(self.inputs, noise) for noise in draws) / len(draws))

    def against_truth(self, function: Callable[..., np.ndarray], pairs: Pairs | None) -> Scores:
        """`function` takes and returns items in the user's units, at the size of the pairs."""
        if pairs is None:
            return {}
        outputs, targets = function(padding.unpadded(pairs.inputs)), self._as_b(pairs.targets)
        outputs = padding.pad(outputs) if isinstance(outputs, list) else outputs
        further = self.measures.true_scores(outputs, targets, self.task.b.format)
        return score_pairs(outputs, targets) | further

    def references(self, pairs: Pairs | None) -> dict[str, Scores]:
        """What doing nothing scores, where A's items can stand for B's, and what B itself does."""
        floor = {"floor": self.evaluator.floor | (self.judge.floor if self.judge else {})}
        if (outputs := self.unchanged) is None:
            return floor
        return {"do_nothing": self(outputs) | self.against_truth(self._as_b, pairs)} | floor

    def notes(self, pairs: Pairs | None) -> list[str]:
        """How many items each score rests on, and which descriptor was used."""
        scored = pairs and f"{len(pairs.inputs):,} true pairs were scored, and steered no choice."
        counts = (
            f"Discrepancy compares {self.evaluator.count:,} mapped held-out items of A with "
            f"{len(self.reference):,} held-out items of B. {scored or 'No true pairs are known.'}"
        )
        return [counts, self.descriptor_note()] if self.descriptor else [counts]

    def descriptor_note(self) -> str:
        if self.judge or not self.descriptor:
            return f"Descriptor: {self.judge.name}." if self.judge else "No descriptor was used."
        return (
            "Similarity and separation are left out, as A and B differ in width. Give a "
            "--config.descriptor=module:function that reads both."
        )

    def _as_b(self, items: np.ndarray) -> np.ndarray:
        if self.task.kind == "vectors":  # whose encoding would drop the codes
            return items
        return self.task.b.format.decode(self.task.b.format.encode(items))


def weight_norms(weights: Mapping[str, np.ndarray]) -> Scores:
    """Table 2's, of learned weights by "layer/name". As there, a normalisation is a layer too."""
    layers = collections.defaultdict(list)
    for path, array in weights.items():
        layers[path.rpartition("/")[0]].append(np.ravel(array).astype(np.float64))
    values = [np.concatenate(arrays) for arrays in layers.values()]
    l1, l2 = (np.array([np.linalg.norm(layer, order) for layer in values]) for order in (1, 2))
    norms = l1.sum(), l1.mean(), np.linalg.norm(l2), l2.mean()
    return dict(zip(NORMS, map(float, norms), strict=True))


def score_pairs(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Compares each output with its true target.

    `l1` is the mean absolute error; `top1` is how often an output's nearest target is its own;
    `relative_error` is the squared error over that of a shuffled pairing of the targets.
    """
    if padding.is_padded(targets):
        return _score_unequal(outputs, targets)
    outputs, targets = (x.reshape(len(x), -1).astype(np.float64) for x in (outputs, targets))
    centre = targets.mean(0)
    nearest = squared_distances(outputs - centre, targets - centre).argmin(1)
    scores = {
        "l1": float(np.abs(outputs - targets).mean()),
        "top1": float((targets[nearest] == targets).all(1).mean()),  # a duplicate target counts
    }
    if (shuffled := 2 * targets.var(0).mean()) > 0:
        scores["relative_error"] = float(np.square(outputs - targets).mean() / shuffled)
    return scores


def _score_unequal(outputs: np.ndarray, targets: np.ndarray) -> Scores:
    """Errors are over all the sets' rows, and `top1` over as many of each as the smallest has."""
    real = padding.mask(targets)
    shared, gaps = real.all(0), (outputs - targets)[real].astype(np.float64)
    top1 = score_pairs(outputs[:, shared], targets[:, shared])["top1"]
    scores = {"l1": float(np.abs(gaps).mean()), "top1": top1}
    if (shuffled := 2 * targets[real].var(0, dtype=np.float64).mean()) > 0:
        scores["relative_error"] = float(np.square(gaps).mean() / shuffled)
    return scores


def cosine_scores(outputs: np.ndarray, targets: np.ndarray) -> Scores:
    """Each output's mean cosine with its target, and how often no other target has a higher one."""
    outputs, targets = (flattened(x).astype(np.float64) for x in (outputs, targets))
    x, y = (z / np.linalg.norm(z, axis=1, keepdims=True).clip(1e-300) for z in (outputs, targets))
    cosines = x @ y.T
    found = (targets[cosines.argmax(1)] == targets).all(1)  # a duplicate target counts
    return {"cosine": float(cosines.diagonal().mean()), "cosine_top1": float(found.mean())}


def foscttm(outputs: np.ndarray, targets: np.ndarray) -> Scores:
    """The share of other items that are nearer than the true match, averaged over both directions.

    A tie counts as half, so that a constant map scores 0.5, as chance does.
    """
    if (count := len(targets)) < 2:
        return {}
    outputs, targets = (flattened(x).astype(np.float64) for x in (outputs, targets))
    gaps = spatial.distance.cdist(outputs, targets, "sqeuclidean")  # exact, so that ties are ties
    own = gaps.diagonal()
    nearer = sum((x < own).sum() + ((x == own).sum() - count) / 2 for x in (gaps, gaps.T))
    return {"foscttm": float(nearer / (2 * count * (count - 1)))}


def matched_error(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """For N x n x D sets: `relative_error` once each output's rows are put in their best order.

    Matching takes n^3 steps, so it is done for fewer pairs as n grows, and at last for none.
    """
    count = _MATCHING_STEPS // targets.shape[1] ** 3
    if count < 2:
        return {}
    outputs, targets = outputs[:count], targets[:count]
    outputs, targets = (sets - np.nanmean(targets, (0, 1)) for sets in (outputs, targets))
    for output, target, real in zip(outputs, targets, padding.mask(targets), strict=True):
        order = optimize.linear_sum_assignment(squared_distances(target[real], output[real]))[1]
        output[real] = output[real][order]
    error = score_pairs(outputs, targets).get("relative_error")
    return {} if error is None else {"matched_error": error}


def image_scores(outputs: np.ndarray, targets: np.ndarray) -> Scores:
    """The mean PSNR and SSIM (Wang et al., 2004) of N x H x W x C images in [0, 1]."""

    def near(images: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(images, 1.5, radius=5, axes=(0, 1))[5:-5, 5:-5]

    def ssim(x: np.ndarray, y: np.ndarray) -> float:
        u, v = near(x), near(y)
        contrast = (2 * (near(x * y) - u * v) + 0.03**2) / (
            near(x**2 + y**2) - u**2 - v**2 + 0.03**2
        )
        return ((2 * u * v + 0.01**2) / (u**2 + v**2 + 0.01**2) * contrast).mean()

    errors = np.square(outputs - targets).mean((1, 2, 3), dtype=float)
    similarity = np.mean(list(map(ssim, outputs.astype(float), targets.astype(float))))
    return {"psnr": float(-10 * np.log10(errors + 1e-10).mean()), "ssim": float(similarity)}
