"""The search's distance for tables: what rows that were left out say of each rung.

In many columns, any map with B's covariance has a small distance. Closure guards against that: it
is measured from outputs whose principal coordinates are flipped at random. It is not asked of data
that show no such shape, but any rotation of those might match as well, so a map that mixes columns
which may correspond must then surely beat Gaussian transport.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcm import search
from mcm.evaluation import overlap, populations
from mcm.evaluation.rows import AXES, MOST_SCORED, SAMPLE
from mcm.kinds.ladder import LowRung, StagedRung
from mcm.kinds.tables import folds, rungs
from mcm.kinds.tables.format import column_name
from mcm.kinds.tables.rungs import NOTHING, SHARED, THINNED, TableRungs
from mcm.runtime.mapping import Mapping
from mcm.search import Candidate, Estimate, Fit, Gap, Limits, Part, Score

EVEN = 0.95  # of the rows: where thinning keeps more, the proportions count as equal

_AMONG = 0.1  # how much further from B than a map leaves them rows may lie, and be among its own


class TableDistance(search.Distance):
    """A low rung's score is saved with its stage, so only a network's reads the `threshold`."""

    def __init__(self, low: TableRungs, threshold: float) -> None:
        self._low, self._data, self._threshold, self._limits = low, low.data, threshold, Limits()

    def __call__(self, rung: Any, fits: Sequence[Mapping]) -> Score:
        if isinstance(rung, StagedRung):
            score = self._of_network(rung, fits[0])
        else:
            score = self._of_low_rung(rung, fits)
        return self._with_labels(score, fits)

    def beside_deeper(self, g: Candidate) -> Score:
        """g itself has seen the held-out rows, so its first fold stands for it."""
        first = Score(self._estimate(rungs.low(g), g.fits[:1]))
        score = g.score._replace(distance=self._with_labels(first, g.fits[:1]).distance)
        known = self._low.anchors
        if not known:
            return score
        found = self.predicted(g.rung, g.fits)
        blend = known.blend(found)
        if not blend:
            return score
        # A blend draws the outputs together. Ranks cannot see that gain, so errors set them apart.
        excess = known.errors(found) - known.errors(blend.predicted)
        return score._replace(anchor_error=Estimate.of_mean(self._misses(blend.predicted) + excess))

    def as_applied(self, candidate: Candidate) -> Score:
        score = self._by_column(candidate)
        known, error = self._low.anchors, score.anchor_error
        if not (known and error) or error.value <= self._limits.anchors_met:
            return score
        # An anchor whose output is nearest to its own match is met, whatever its error.
        found = self.predicted(candidate.rung, candidate.fits)
        forgiving = Estimate.of_mean(np.where(known.ranks(found), known.errors(found), 0))
        return score._replace(anchor_error=min(error, forgiving, key=lambda each: each.value))

    def gap(self, first: Fit, second: Fit | None) -> Gap | None:
        if not (second or self._low.pairing.source):
            return None
        other = second.map if second else self._nothing
        size = self._data.gap(self._low.scaling(_low_rung(first.rung)), first.map, other)
        x = self._data.rows[0][:MOST_SCORED]
        return Gap(size, *in_units(first.map.map_encoded(x), other.map_encoded(x), other.target))

    def predicted(self, rung: Any, fits: Sequence[Mapping]) -> np.ndarray:
        """Each anchor's output, from a fit that has not seen it."""
        known = self._low.anchors
        assert known
        if isinstance(rung, LowRung):
            return known.predicted(fits)
        start = rung.start
        before = self.predicted(start.rung, start.fits)
        if fits[0].architecture.get("anchored"):
            blend = known.blend(before)
            return blend.predicted if blend else before
        # Added layers never see the anchors, so the change that they make is fairly scored.
        ours, theirs = (folds.outputs(each, known.x) for each in (fits[0], start.best_fit.map))
        return before + ours - theirs

    def lay_among_b(self, g: Candidate) -> bool:
        """Whether the rows were about as near to B's before g, as if only their shares differ."""
        move, gain = self._move_and_gain(rungs.low(g), g.fits)
        is_narrow = self._data.rows[1].shape[1] < AXES
        return is_narrow and move > self._limits.distinct / 2 and gain < min(move**2 / 2, _AMONG)

    @functools.cached_property
    def shares_differ(self) -> bool:
        """Whether the populations, as the anchors pair them, have other shares on the two sides.

        The other searches assume like shares, so only a match then speaks for one of them.
        """
        low = self._low
        if not (low.anchors and low.can_be_guided):
            return False
        fits = [low.fit(rungs.GUIDED, fold) for fold in range(low.folds)]
        error = self._anchor_error(rungs.GUIDED, fits)
        is_met = bool(error and error.value < self._limits.anchors_missed)
        return is_met and self._data.shared(self._data.consensus("whole", fits)) < EVEN

    @property
    def _nothing(self) -> Mapping:
        return self._low.refit(NOTHING, ())

    def _by_column(self, candidate: Candidate) -> Score:
        """Folds of a few rows say little, but a shift or a rescaling can be judged on all the rows.

        Its misfit there is half the squared Wasserstein distance by column. Chance only raises it.
        """
        score = candidate.score
        is_vague = self._limits.sure * score.distance.error > self._limits.trusted
        if not (is_vague and candidate.rung in rungs.PLAIN and search.matches(score, self._limits)):
            return score
        x, y = (rows[:SAMPLE] for rows in self._data.rows)
        shares = (np.arange(min(len(x), len(y))) + 0.5) / min(len(x), len(y))
        outputs = candidate.best_fit.map.map_encoded(x)
        misfit = np.square(np.quantile(outputs, shares, axis=0) - np.quantile(y, shares, axis=0))
        # The fit has taken up each column's sampling error, which is added back.
        sampling = 1 / len(x) + 1 / len(y)
        return score._replace(distance=Estimate(float(misfit.mean() / 2), np.array([sampling])))

    def _estimate(self, rung: LowRung, fits: Sequence[Mapping]) -> Estimate:
        if SHARED in rung.parts:
            return self._low.shared.estimate(fits)
        if rung == rungs.GUIDED:
            return self._data.overlap(fits, self._data.on_axes)
        return self._data.estimate(fits, thinned=THINNED in rung.parts)

    def _with_labels(self, score: Score, fits: Sequence[Mapping]) -> Score:
        return self._low.classes.added_to(score, fits) if self._low.classes else score

    def _of_low_rung(self, rung: LowRung, fits: Sequence[Mapping]) -> Score:
        distance = self._estimate(rung, self._mended(rung, fits))
        anchor_error = self._anchor_error(rung, fits)
        if SHARED in rung.parts:
            return Score(distance, self._low.shared.closure(distance, fits[0]), {}, anchor_error)
        parts = self._of_proportions(rung, fits) | self._of_mixing(rung, fits)
        is_misled = rungs.is_search(rung) and rung != rungs.GUIDED and self.shares_differ
        if is_misled and distance.value > self._limits.trusted:
            parts["the fit to B's proportions"] = Part(1, 1)
        return Score(distance, self._closure(rung, fits, distance), parts, anchor_error)

    def _of_network(self, rung: StagedRung, mapping: Mapping) -> Score:
        low = _low_rung(rung)
        distance = self._estimate(low, [mapping])
        # Layers can bend any rows part of the way to B, so only a match speaks for them.
        closure = self._data.closure(self._low.scaling(low), [mapping])
        if distance.value > self._threshold:
            closure = 0
        if rung.start and mapping.architecture.get("anchored"):  # That draws outputs together.
            closure = rung.start.score.closure
        return Score(distance, closure, anchor_error=self._anchor_error(rung, [mapping]))

    def _mended(self, rung: LowRung, fits: Sequence[Mapping]) -> Sequence[Mapping]:
        """The score is the consensus's, so a fold whose search went astray starts again from it."""
        if not rungs.is_search(rung):
            return fits
        scaling = self._low.scaling(rung)
        agreed = self._data.consensus(scaling, fits)
        return [
            self._low.fit(rung, fold, agreed)
            if self._data.gap(scaling, fit, agreed) > self._limits.distinct
            else fit
            for fold, fit in enumerate(fits)
        ]

    def _closure(self, rung: LowRung, fits: Sequence[Mapping], distance: Estimate) -> float | None:
        """How much of B's shape the outputs have, beyond the covariance that any map can give."""
        if rung == rungs.GUIDED:
            chance = overlap.by_chance(*self._data.on_axes(fits[0], self._data.rows))
            return overlap.closure(chance, distance.value)
        closure = self._data.closure(self._low.scaling(rung), fits, thinned=THINNED in rung.parts)
        misses = distance.value > self._limits.trusted
        if not rungs.mixes_columns(rung):
            sure = self._sure_gain(fits[0], distance) if misses else 0
            return max(closure or 0, sure) if sure >= self._limits.closure else closure
        if self._low.anchors or self._low.is_labelled or not self._low.pairing.source:
            return closure
        if closure is None:
            return self._beyond_transport(distance)
        return min(closure, self._beyond_transport(distance)) if misses else closure

    def _sure_gain(self, fit: Mapping, distance: Estimate) -> float:
        """A move that dwarfs what it leaves open, as between other units, is surely a gain.

        This closure reaches its limit where the typical column moves `clear` times that far.
        """
        x, limits = self._data.rows[0][:MOST_SCORED], self._limits
        moves = np.square(fit.map_encoded(x) - self._nothing.map_encoded(x)).mean(0) / 2
        if not (self._low.columns_correspond and np.median(moves)):
            return 0
        left_open = np.sqrt(distance.value / np.median(moves))
        return float(1 - (1 - limits.closure) * limits.clear * left_open)

    def _beyond_transport(self, distance: Estimate) -> float:
        """Columns that may correspond are mixed only for surely more than B's covariance."""
        gain = self._of_transport.minus(distance)
        sure = gain.value - self._limits.sure * gain.error
        return float(np.clip(sure / max(self._of_transport.value, self._limits.trusted), 0, 1))

    @functools.cached_property
    def _of_transport(self) -> Estimate:
        fits = [self._low.fit(rungs.TRANSPORT, fold) for fold in range(self._low.folds)]
        return self._data.estimate(fits, thinned=False)

    def _of_mixing(self, rung: LowRung, fits: Sequence[Mapping]) -> dict[str, Part]:
        """Where the columns are known to correspond, the folds must agree on how to mix them."""
        if not (rungs.is_search(rung) and self._low.columns_correspond):
            return {}
        scaling = self._low.scaling(rung)
        agreed = self._data.consensus(scaling, fits)
        move = self._data.gap(scaling, agreed, self._low.refit(rungs.RESCALING, ()))
        gap = np.median([self._data.gap(scaling, agreed, fit) for fit in fits if fit is not agreed])
        return {"the mixing of columns": Part(move, float(gap * np.sqrt(len(fits) - 1)))}

    def _of_proportions(self, rung: LowRung, fits: Sequence[Mapping]) -> dict[str, Part]:
        """Where other proportions of the same classes would explain a move, none of it is sure."""
        move, gain = self._move_and_gain(rung, fits)
        if move <= self._limits.distinct / 3 or gain >= 3 * _AMONG:
            return {}
        x, y = (rows[:SAMPLE] for rows in self._data.rows)
        # In many columns nearness goes by direction, and so it misses a scale.
        is_no_nearer = gain <= 0 and y.shape[1] < AXES and move > self._limits.distinct / 2
        if is_no_nearer or populations.keep_their_extent(self._nothing.map_encoded(x), y):
            return {"the move": Part(move, move)}
        return {}

    def _move_and_gain(self, rung: LowRung, fits: Sequence[Mapping]) -> tuple[float, float]:
        """How far it moves the rows, and how much nearer to B's own rows that brings them."""
        is_even = self._low.is_labelled or {THINNED, SHARED} & set(rung.parts)
        if not self._low.pairing.source or rung == NOTHING or is_even:
            return 0, 0
        scaling = self._low.scaling(NOTHING)
        before, _ = self._data.in_own_terms(scaling, [self._nothing] * len(fits))
        after, _ = self._data.in_own_terms(scaling, fits)
        return self._data.gap(scaling, fits[0], self._nothing), before - after

    def _anchor_error(self, rung: Any, fits: Sequence[Mapping]) -> Estimate | None:
        if not self._low.anchors:
            return None
        return Estimate.of_mean(self._misses(self.predicted(rung, fits)))

    def _misses(self, found: np.ndarray) -> np.ndarray:
        """Ranks speak for a map whose errors are mostly noise, but never settle the matter."""
        known = self._low.anchors
        assert known
        by_rank = self._limits.anchors_met + known.ranks(found)
        return min(known.errors(found), by_rank, key=np.mean)


def in_units(first: np.ndarray, second: np.ndarray, form: Any) -> tuple[float, str]:
    """The root mean squared gap in the column where it is widest for that column's spread."""
    gaps = np.sqrt(np.square(form.decode(first) - form.decode(second)).mean(0))
    widest = int(np.argmax(gaps / getattr(form, "spreads", 1)))
    return float(gaps[widest]), f"in {column_name(getattr(form, 'columns', ()), widest)}"


def _low_rung(rung: Any) -> LowRung:
    return rungs.low(rung.start) if isinstance(rung, StagedRung) and rung.start else rung
