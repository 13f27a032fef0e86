"""What a few known pairs say of a mapping: which rungs they rule out, and how far to trust it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcm import align
from mcm.data.domains import Anchors
from mcm.kinds.tables.fitting import Rows
from mcm.kinds.tables.folds import Folds, outputs
from mcm.kinds.tables.format import column_name
from mcm.runtime.mapping import Mapping
from mcm.theory.discrepancy import squared_distances

_FEWEST = 3  # that can be left out in turn
_PENALTIES = np.logspace(-6, 2, 17)
_LEAST_EXCESS, _MOST_EXCESS = 0.02, 0.1  # in errors, of which a shuffled pairing's is 1
_USELESS = 0.45  # B's mean scores 0.5
_APART = 10  # times the median column's error
_HELD = 0.05  # the share of B that may be nearer to an anchor's output than its match is
_SETTLING, _NEAR = 5, 0.1  # anchors, and their error or the share that is not nearest
_REPLICATE = 0.003  # of the squared distance between unrelated rows
_NARROW = 2.5  # times the anchors' own variance, by which A may stray from their mean
_RANKED_ANCHORS, _RANKED_ROWS = 50, 500


class Blend(NamedTuple):
    """`share` of a mapping, and the rest from the `ridge` fit.

    If the anchors are enough to leave some out, `error` is the mixture's on those.
    """

    share: float
    ridge: align.Affine | None
    finding: str
    error: float | None = None
    is_settled: bool = False
    is_missed: bool = False
    is_narrow: bool = False
    missed_column: str = ""

    def applied_to(self, mapping: Mapping) -> Mapping:
        assert self.ridge
        kernel, bias = (((1 - self.share) * each).astype(np.float32) for each in self.ridge)
        added = {
            "share": np.array([self.share], np.float32),
            "anchored": {"kernel": kernel, "bias": bias},
        }
        return dataclasses.replace(
            mapping,
            architecture=mapping.architecture | {"anchored": True},
            weights={"params": mapping.weights["params"] | added},
        )


class KnownPairs:
    """Encoded anchors, of which each fold leaves out its share. `found` are outputs for them."""

    def __init__(self, anchors: Anchors, data: Folds) -> None:
        self._given, self._data, (self._source, target) = anchors, data, data.formats
        x, y = self._source.encode(anchors.a), target.encode(anchors.b)
        # Replicates become one anchor, or one that is left out would be predicted from its twin.
        near = squared_distances(x, x) <= _REPLICATE * 2 * data.rows[0].var(0).sum()
        members = near.argmax(1) == np.unique(near.argmax(1))[:, None]
        self.x, self._y = (
            members @ rows / members.sum(1, keepdims=True, dtype=np.float32) for rows in (x, y)
        )
        self._folds = np.arange(len(self.x)) % data.count
        # An error is the mean of that in B's own units and that with every column alike.
        own = target.factors**2 * data.rows[1].var(0)
        self._weights = (own / own.sum() + (own > 0) / (own > 0).sum()) / 2

    def blend_back(self, backward: Mapping) -> Mapping:
        """Mixes the rung from B to A with the ridge fit in that direction, as `blend` does."""
        swapped = KnownPairs(Anchors(self._given.b, self._given.a), self._data.swapped())
        blend = swapped.blend(outputs(backward, swapped.x))
        return backward if blend.share == 1 else blend.applied_to(backward)

    def as_given(self, kept: np.ndarray) -> Anchors | None:
        """Some of them, in the user's units."""
        source, target = (form.unconstrained for form in self._data.formats)
        a, b = source.decode(self.x[kept]), target.decode(self._y[kept])
        return Anchors(a, b) if len(a) else None

    def seen(self, fold: int | None) -> Rows:
        kept = (self._folds != fold) | (len(self.x) < _FEWEST)
        return self.x[kept], self._y[kept]

    def predicted(self, fits: Sequence[Mapping]) -> np.ndarray:
        """Each anchor's output under the fold that left it out."""
        found = np.empty_like(self._y)
        for fold, mapping in enumerate(fits):
            found[self._folds == fold] = outputs(mapping, self.x[self._folds == fold])
        return found

    def errors(self, found: np.ndarray) -> np.ndarray:
        """Each anchor's squared error over a shuffled pairing's."""
        return np.square(found - self._y) @ self._weights / 2

    def misdirection(self, found: np.ndarray) -> np.ndarray:
        """The errors once the outputs are drawn towards B's mean, as far as that helps.

        Where A says little of B, a right map that keeps B's spread errs more than that mean does.
        """
        return self.errors(found * self._best_share(found, self._y))

    def are_held(self, found: np.ndarray) -> bool:
        """Judged by rank, as in many columns a right output is nearest despite a large error."""
        return bool(self._ranks(found).mean() <= _HELD)

    def _ranks(self, found: np.ndarray) -> np.ndarray:
        """For each anchor, the share of B's rows nearer to its output than its match is."""
        others = self._data.rows[1][:_RANKED_ROWS]
        nearer = [
            np.square(output - others) @ self._weights / 2 < error * (1 - 1e-4)
            for output, error in zip(found[:_RANKED_ANCHORS], self.errors(found), strict=False)
        ]
        return np.mean(nearer, 1)

    def _settle(self, found: np.ndarray) -> bool:
        """Whether the outputs are surely near their matches, or nearly always nearest to them."""
        errors = self.errors(found)
        is_near = errors.mean() + 2 * _standard_error(errors) <= _NEAR
        return len(errors) >= _SETTLING and bool(
            is_near or (self._ranks(found) > 0).mean() <= _NEAR
        )

    @functools.cached_property
    def ridge(self) -> tuple[align.Affine, np.ndarray] | None:
        """The best ridge fit, and its output for each anchor when that one is left out.

        Those outputs choose the penalty, and whether A's columns are standardised.
        """
        if len(self.x) < _FEWEST:
            return None
        x, y, least = self.x.astype(float), self._y - self._y.mean(0, dtype=float), np.inf
        for scales in (np.ones(x.shape[1]), self._source.factors / self._source.factors.max()):
            left, values, _ = np.linalg.svd((x - x.mean(0)) * scales, full_matrices=False)
            along, typical = left.T @ y, np.square(values).sum() / x.shape[1] or 1
            for penalty in _PENALTIES:
                kept = values**2 / (values**2 + penalty * typical)
                free = np.maximum(1 - 1 / len(x) - np.square(left) @ kept, 1e-12)
                found = self._y - (y - left * kept @ along) / free[:, None]
                if (error := self.errors(found).mean()) < least:
                    least, best = error, (penalty, scales, found)
        penalty, scales, found = best
        matrix, offset = align.ridge(x * scales, self._y, penalty=penalty)
        return align.Affine(scales[:, None] * matrix, offset), found

    def blend(self, found: np.ndarray) -> Blend:
        """The mixture with the ridge fit that is nearest to the anchors when they are left out."""
        own = self.errors(found)
        finding = f"The mapping's error on the anchors is {own.mean():.3f}"
        if not self.ridge:
            return Blend(1, None, f"{finding}, but they are too few to leave any out.")
        strayed = np.square(self._data.rows[0] - self.x.mean(0)).mean()
        if strayed > _NARROW * self.x.var(0, ddof=1).mean() * (1 + 1 / len(self.x)):
            return Blend(1, None, f"{finding}.", is_narrow=True)
        fit, theirs = self.ridge
        rival, share = self.errors(theirs), 1.0
        finding += (
            f", and that of a ridge fit to them alone {rival.mean():.3f}, each when they are left "
            "out. A shuffled pairing has 1."
        )
        if (own - rival).mean() + 2 * _standard_error(own - rival) > 0:
            share = self._best_share(found - theirs, self._y - theirs)
        mixed = theirs + share * (found - theirs)
        left = self.errors(mixed).mean()
        if share < 1:
            finding += (
                f" The final mapping takes {1 - share:.0%} of its outputs from that fit, which "
                f"gives {left:.3f}. Its outputs may vary less than B's rows do."
            )
        is_missed = bool(left > _USELESS and not self.are_held(mixed))
        is_settled, column = self._settle(mixed), self._missed_column(mixed)
        return Blend(share, fit, finding, float(left), is_settled, is_missed, False, column)

    def _missed_column(self, found: np.ndarray) -> str:
        """One that is no better than B's mean, and that the others would hide in an average."""
        errors = np.square(found - self._y).mean(0) / (2 * self._data.rows[1].var(0).mean())
        if errors.max() <= max(_USELESS, _APART * np.median(errors)):
            return ""
        return column_name(self._data.formats[1].columns, int(errors.argmax()))

    def _best_share(self, given: np.ndarray, wanted: np.ndarray) -> float:
        along, size = ((given * each).sum(0) @ self._weights for each in (wanted, given))
        return float(np.clip(along / max(size, 1e-12), 0, 1))


def plausible(by_rung: Sequence[np.ndarray]) -> np.ndarray:
    """Which of some rungs' `errors` are not clearly above the lowest."""
    excess = np.array(by_rung) - min(by_rung, key=np.mean)
    return excess.mean(1) <= np.clip(2 * _standard_error(excess), _LEAST_EXCESS, _MOST_EXCESS)


def _standard_error(values: np.ndarray) -> np.ndarray:
    return values.std(-1) / np.sqrt(max(values.shape[-1] - 1, 1))
