"""The discrepancy of whole images: the worst of their layout, their colours and their detail."""

from collections.abc import Mapping

import numpy as np

from mcm.data.domains import Domain
from mcm.evaluation import distances
from mcm.evaluation.discrepancy import Evaluator
from mcm.networks.images import shrink

PARTS = ("layout", "colour", "detail")

_IMAGES, _PIXELS, _DIFFERENCES = 200, 2**13, 2**16  # the most that one measurement reads
_SHARES = (np.arange(128) + 0.5) / 128  # the quantiles at which distributions are compared
_DIRECTIONS, _FLOOR_SAMPLES = 32, 12
_SMALLEST_SIDE = 16  # coarser structure is layout
_RIDGE = 0.05  # of the colours' mean variance: fainter hues are not magnified to full strength
_FAINT = 0.01  # nor is detail that is fainter than this, where white is 1


class ImageEvaluator:
    """Scores images that are meant to look like B's. It needs no download, and never sees a pair.

    Like the paper's discrepancy, it is what the best of several critics can find:

    - layout: the relative Frechet distance on B's principal components, as `Evaluator` gives it.
    - colour: the sliced Wasserstein distance between pixels, with B's colours whitened.
    - detail: the largest Wasserstein distance between the sizes of differences of neighbouring
      pixels, down, across or diagonal, at the images' own size or any halving of it.

    The last two are squared, and are shares of B's own power. Each part is 0 for B's own items.
    `count` and `noise` are as in `Evaluator`.
    """

    def __init__(self, b: Domain, *, count: int) -> None:
        self.layout = Evaluator(b, distance=distances.frechet, count=count)
        self.count, self._used = self.layout.count, min(self.layout.count, _IMAGES)
        pool = b.sample(4 * _IMAGES)
        self._directions = _whitened_directions(pool)
        self._reference = self._quantiles(b.held_out()[:_IMAGES])
        colours, *details = self._reference
        powers = [colours.var(1).mean(), *(np.square(each).mean() for each in details)]
        self._powers = np.array(powers) + _FAINT**2

        generator = np.random.default_rng(0)
        rows = (generator.permutation(len(pool))[: self._used] for _ in range(_FLOOR_SAMPLES))
        samples = np.array([self._distances(pool[each]) for each in rows])
        self._floors = samples.mean(0)
        self.noise = max(self.layout.noise, float(samples.std(0).max()))
        self.floor = self.layout.floor | {"frechet": self.layout.floor["discrepancy"]}
        self.floor |= dict.fromkeys(("discrepancy", *PARTS), 0.0)

    def __call__(self, outputs: np.ndarray) -> dict[str, float]:
        """A constant map to B's mean scores 1, so the discrepancy is its own relative one."""
        scores = self.layout(outputs)
        colour, *details = (self._distances(outputs[: self._used]) - self._floors).tolist()
        parts = [scores["relative_discrepancy"], colour, max(details)]
        worst = dict.fromkeys(("discrepancy", "relative_discrepancy"), float(np.max(parts)))
        by_part = dict(zip(PARTS, parts, strict=True))
        return scores | worst | by_part | {"frechet": scores["discrepancy"]}

    def _distances(self, images: np.ndarray) -> np.ndarray:
        pairs = zip(self._quantiles(images), self._reference, strict=True)
        return np.array([np.square(ours - theirs).mean() for ours, theirs in pairs]) / self._powers

    def _quantiles(self, images: np.ndarray) -> list[np.ndarray]:
        """Those of the colours along each direction, and then those of each kind of detail."""
        pixels = _some(images.reshape(-1, images.shape[3]), _PIXELS)
        found = [_ranked((pixels @ self._directions).T)]
        while True:
            down = np.diff(images, axis=1)
            for differences in (down, np.diff(images, axis=2), np.diff(down, axis=2)):
                found.append(_ranked(np.abs(_some(differences.ravel(), _DIFFERENCES))))
            if images.shape[1] < 2 * _SMALLEST_SIDE:
                return found
            images = shrink(images, images.shape[1] // 2)


def layout(scores: Mapping[str, float]) -> float:
    """That part of a relative discrepancy, or the whole of one that has no parts."""
    return scores.get("layout", scores["relative_discrepancy"])


def _whitened_directions(images: np.ndarray) -> np.ndarray:
    """Channels x directions, drawn so that hue counts about as much as brightness."""
    pixels = _some(images.reshape(-1, images.shape[3]), _DIFFERENCES)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(pixels.T)))
    whitening = axes / np.sqrt(variances.clip(0) + _RIDGE * variances.mean() + 1e-12)
    directions = np.random.default_rng(0).normal(size=(len(axes), _DIRECTIONS))
    return (whitening @ directions).astype(np.float32)


def _some(rows: np.ndarray, most: int) -> np.ndarray:
    """At random places, since a regular step could keep time with a checkerboard."""
    if len(rows) <= most:
        return rows
    return rows[np.random.default_rng(0).integers(len(rows), size=most)]


def _ranked(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[..., (_SHARES * values.shape[-1]).astype(int)]
