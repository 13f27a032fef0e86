"""The search's distance for images: what scenes that were left out say of each local rung.

Each rung is fitted to half of the scenes and scored on the other half, both ways round. Two
collections never show quite the same things, and a flexible rung can recolour A's subjects to look
like B's. So a change of colour must stand out from how such matches vary with the scenes, and a
rung that recolours but misses B loses closure: what it leaves is probably content, of which it will
have taken up far more. Scenes of other colours keep even the right blur far from B, so a rung that
leaves colours alone may take some closure from the detail alone.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcm import progress, search
from mcm.evaluation import distances, patches
from mcm.evaluation.patches import ByScale, Side
from mcm.kinds.images import rungs
from mcm.kinds.images.rungs import SOFTENING, LocalRungs, with_noise, without
from mcm.kinds.ladder import StagedRung
from mcm.runtime.mapping import Mapping
from mcm.search import Candidate, Estimate, Fit, Gap, Limits, Part, Score

LIMIT = 0.05  # the patch distance of a match

_TAKEN_UP = 10
_RESAMPLES, _PIXELS = 40, 20_000
_SHARES = (np.arange(64) + 0.5) / 64


class ImageDistance(search.Distance):
    def __init__(self, low: LocalRungs) -> None:
        self._low = low
        self._before = functools.cache(self._of_doing_nothing)
        self._colour_spread = functools.cache(self._find_colour_spread)

    @progress.clock("Scoring")
    def __call__(self, rung: Any, fits: Sequence[Mapping]) -> Score:
        if isinstance(rung, StagedRung) and rung.start:
            return self._of_deeper(rung, fits[0])
        evaluator = self._low.evaluators[rung.reverse]
        by_scale = evaluator.folds_by_scale([with_noise(fits[0]), with_noise(fits[-1])])
        score = Score(patches.pooled(by_scale), anchor_error=self._anchor_error(rung, fits))
        if isinstance(rung, StagedRung) or not (rung.parts and self._low.same_channels):
            return score
        return score._replace(closure=self._closure(rung, by_scale), parts=self._parts(rung, fits))

    @property
    def has_scenes(self) -> bool:
        evaluator = self._low.evaluators[False]
        fewest = min(evaluator.source.scene_count, evaluator.target.scene_count)
        return fewest >= patches.FEWEST_SCENES

    def beside_deeper(self, g: Candidate) -> Score:
        return g.score._replace(distance=self._held_out(g.best_fit.map))

    @progress.clock("Scoring")
    def as_applied(self, candidate: Candidate) -> Score:
        score, fits = candidate.score, candidate.fits
        g = candidate.start or candidate
        if set(g.fits[0].architecture["parts"]) - SOFTENING and not self._low.backgrounds:
            # Recolouring can close most of the way to B and be wrong, so it must come near. But
            # two backgrounds show the same thing, so there it is at least partly right.
            score = score._replace(closure=None)
        if "noise" not in fits[0].architecture["parts"]:
            return score
        # The search draws a rung's noise, but nothing can predict it, so `apply` leaves it out.
        evaluator = self._low.evaluators[candidate.rung.reverse]
        distance = evaluator.cross_validated([fits[0].map_encoded, fits[-1].map_encoded])
        return score._replace(distance=distance)

    def gap(self, first: Fit, second: Fit | None) -> Gap | None:
        """Two maps that run opposite ways agree as far as the second undoes the first."""
        if not (second or self._low.same_channels):
            return None
        reverse = first.rung.reverse
        inputs, form, side = self._low.inputs(reverse=reverse), first.map.target, not reverse
        if not second:
            ours, theirs = first.map.map_encoded(inputs), inputs.clip(0, 1)
        elif second.rung.reverse != reverse:
            ours, theirs = second.map.map_encoded(first.map.map_encoded(inputs)), inputs
            form, side = first.map.source, reverse
        elif reverse:  # h learns from their noise too
            ours, theirs = with_noise(first.map)(inputs), with_noise(second.map)(inputs)
        else:
            ours, theirs = first.map.map_encoded(inputs), second.map.map_encoded(inputs)
        unit = distances.typical_distance(self._low.inputs(reverse=side))
        return Gap(float(np.abs(ours - theirs).mean()) / unit, *in_levels(ours, theirs, form))

    def _of_deeper(self, rung: StagedRung, mapping: Mapping) -> Score:
        g = rung.start
        assert g
        if rung.name != "h":  # another low rung, fitted to all the images
            return g.score
        known = self._low.anchors.get(False)
        score = g.score._replace(anchor_error=known.error([mapping]) if known else None, parts={})
        if g.rung.reverse:
            # An h that undoes g predicts only what can be predicted, so it is smoother than B.
            # It is as right as the pairs that it learnt from, which g's match measures.
            return score
        inputs = self._low.inputs(reverse=False)
        move = _size(mapping.map_encoded(inputs) - g.best_fit.map.map_encoded(inputs))
        spread = self._colour_spread(False, False, False) if self._low.same_channels else 0
        parts = {} if known else {"the added layers": Part(move, spread)}
        return score._replace(distance=self._held_out(mapping), parts=parts)

    def _held_out(self, mapping: Mapping) -> Estimate:
        evaluator = self._low.evaluators[False]
        inputs = evaluator.source.crops[evaluator.source.held_out]
        return evaluator.held_out(mapping.map_encoded(inputs))

    def _of_doing_nothing(self, reverse: bool) -> ByScale:
        return self._low.evaluators[reverse].folds_by_scale([np.asarray] * 2)

    def _closure(self, rung: Any, by_scale: ByScale) -> float | None:
        """The share of the distance of doing nothing that the rung surely closes."""
        if not self.has_scenes:  # From one or two scenes to one or two others, all may be content.
            return None
        unchanged = self._before(rung.reverse)
        before, distance = patches.pooled(unchanged), patches.pooled(by_scale)
        if distance.value <= LIMIT:
            return 1 - distance.value / max(before.value, 1e-12)
        closure, recolours = _surely_closed(before, distance), set(rung.parts) - SOFTENING
        can_take_up = recolours and rung.name != rungs.BACKGROUND.name  # It fits only two colours.
        if can_take_up and distance.value > Limits.far * LIMIT:
            # What is left is probably content, and recolouring will have taken up far more of that.
            return closure - _TAKEN_UP * distance.value / max(before.value, 1e-12)
        if recolours or patches.DETAIL not in by_scale:
            return closure
        # Scenes of other colours keep a right blur or noise far from B, but not in its detail.
        # That is half of the way at most, so a rung which explains the colours too is preferred.
        of_detail = _surely_closed(unchanged[patches.DETAIL], by_scale[patches.DETAIL])
        return max(closure, min(of_detail, 0.5))

    def _anchor_error(self, rung: Any, fits: Sequence[Mapping]) -> Estimate | None:
        known = self._low.anchors.get(rung.reverse)
        if known and rung.name == rungs.RIDGE.name:
            return known.ridge_error
        return known.error(fits) if known else None

    def _parts(self, rung: Any, fits: Sequence[Mapping]) -> dict[str, Part]:
        """Its change of colour, and its blur and noise, each beside its spread over scenes."""
        if rung.name == rungs.RIDGE.name:  # Known pairs show the same scenes.
            return {}
        inputs, parts, found = self._low.inputs(reverse=rung.reverse), set(rung.parts), {}
        recoloured = [inputs] * len(fits)
        if parts - SOFTENING:
            recoloured = [without(fit, SOFTENING).map_encoded(inputs) for fit in fits]
            move, spread = _of_halves([each - inputs for each in recoloured])
            if rung.name != rungs.BACKGROUND.name:  # The shares of colours do not sway that one.
                is_straight = rung.name == rungs.GAIN.name
                spread = max(spread, self._colour_spread(rung.reverse, is_straight, "hue" in parts))
            found["the change of colour"] = Part(move, spread)
        if parts & SOFTENING:
            softened = [with_noise(fit)(inputs) for fit in fits]
            found["the blur and noise"] = _of_halves(np.subtract(softened, recoloured))
        return found

    def _find_colour_spread(self, reverse: bool, straight: bool, hue: bool) -> float:
        """How far matching the colours varies when whole scenes get random weights.

        With `straight` it matches each channel's mean and deviation, and otherwise its histogram.
        With `hue`, what all the channels share is left out.
        """
        evaluator, generator = self._low.evaluators[reverse], np.random.default_rng(0)
        sides = [_Colours.of(side, generator) for side in (evaluator.source, evaluator.target)]
        inputs = np.quantile(sides[0].ranked, _SHARES, axis=0)
        outputs = []
        for _ in range(_RESAMPLES):
            ours, theirs = (side.reweighted_quantiles(generator) for side in sides)
            if straight:
                standardised = (inputs - ours.mean(0)) / (ours.std(0) + 1e-6)
                outputs.append(standardised * theirs.std(0) + theirs.mean(0))
            else:
                outputs.append(np.transpose(list(map(np.interp, inputs.T, ours.T, theirs.T))))
        # Few scenes resemble their own mean more than they do that of all scenes.
        count = max(min(len(np.unique(side.scenes)) for side in sides), 2)
        found = np.array(outputs)
        found -= found.mean(2, keepdims=True) if hue else 0
        return float(np.sqrt(found.var(0).mean() * (count + 1) / (count - 1)))


@dataclasses.dataclass(frozen=True)
class _Colours:
    """Some of a side's pixels: each channel's values in order, and the scene that each is from."""

    ranked: np.ndarray
    scenes: np.ndarray

    @classmethod
    def of(cls, side: Side, generator: np.random.Generator) -> "_Colours":
        kept = side.rows(None)
        place, row, column = generator.integers(
            (len(kept), *side.crops.shape[1:3]), size=(_PIXELS, 3)
        ).T
        crop = kept[place]
        pixels = side.crops[crop, row, column]
        scenes = side.scenes if side.scene_count > 1 else side.regions
        return cls(np.sort(pixels, axis=0), scenes[crop][pixels.argsort(axis=0)])

    def reweighted_quantiles(self, generator: np.random.Generator) -> np.ndarray:
        weights = generator.exponential(size=self.scenes.max() + 1)[self.scenes]
        shares = weights.cumsum(0) / weights.sum(0)
        channels = zip(shares.T, self.ranked.T, strict=True)
        return np.transpose([np.interp(_SHARES, *channel) for channel in channels])


def in_levels(first: np.ndarray, second: np.ndarray, form: Any) -> tuple[float, str]:
    """The mean gap between two batches of encoded images, in the values that the files hold."""
    span = form.white - form.black
    return float(np.abs(first - second).mean() * span), f"levels of {span:g}"


def _surely_closed(before: Estimate, after: Estimate) -> float:
    gain = before.minus(after)
    return (gain.value - Limits.sure * gain.error) / max(before.value, 1e-12)


def _of_halves(changes: Sequence[np.ndarray] | np.ndarray) -> Part:
    """Half the gap between the fits to two halves is the standard error of a fit to both."""
    first, second = changes
    return Part(_size(first + second) / 2, _size(first - second) / 2)


def _size(changes: np.ndarray) -> float:
    return float(np.sqrt(np.square(changes).mean()))
