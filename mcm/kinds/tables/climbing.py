"""Which rungs are tried on two tables, and in what order."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from mcm import search
from mcm.kinds.ladder import LowRung, Plan, Setup, StagedRung
from mcm.kinds.tables import checks, rungs
from mcm.kinds.tables.columns import Correspondence
from mcm.kinds.tables.format import WIDE
from mcm.kinds.tables.rungs import SHARED, THINNED, TableRungs
from mcm.kinds.tables.scoring import EVEN, TableDistance
from mcm.runtime.mapping import BACKWARD, FORWARD, Mapping
from mcm.search import Candidate, Fit

_MANY = 1000  # rows, from which landmarks are tried
_MOST_AXES = 64  # that a search for any linear map covers
_MORE_ROWS = 0.1  # of all, that another thinned rung keeps
_STALLED = 0.85  # of the last depth's distance: a depth that leaves more ends the climb
_OWN = 10  # the complexity of the user's rungs: above a rescaling, and below curves
_NETWORKS = 100  # the complexity above that of every low rung


def plan(setup: Setup) -> Plan:
    low = TableRungs(setup.scorer.task, seed=setup.seed, own=setup.rungs)
    distance = TableDistance(low, setup.limits.match)
    account = functools.partial(checks.account, low, distance)
    return Plan(low, TableLadder(low, distance, setup), distance, setup.limits, account)


class TableLadder(search.Ladder):
    """Maps by column, maps of what both sides share, maps that mix columns, and hidden layers."""

    def __init__(self, low: TableRungs, distance: TableDistance, setup: Setup) -> None:
        self._low, self._distance, self._setup = low, distance, setup
        self._width = min(form.shape[0] for form in low.data.formats)
        self._may_tear = not low.is_early

    def is_settled(self, best: Candidate, limits: search.Limits) -> bool:
        """Curves can match other proportions by tearing a population, so thinning goes first."""
        can_tear = best.rung == rungs.CURVES or rungs.low(best).code
        is_paired = bool(self._low.pairing.source)
        awaits_thinning = self._may_tear and can_tear and is_paired and not self._are_even()
        return not awaits_thinning and super().is_settled(best, limits)

    def tiers(self, tried: Sequence[Candidate]) -> Iterator[Sequence[search.Rung]]:
        low = self._low_tiers(tried)
        yield [*(rung._replace(complexity=_OWN) for rung in self._low.own.rungs()), *next(low)]
        yield from low
        if not search.matches(self._best(tried).score, self._setup.limits):
            yield from self._grown(tried)

    def deeper(self, g: Candidate) -> Sequence[search.Rung]:
        trainer, known, found = self._setup.trainer, self._low.anchors, []
        blend = known and known.blend(self._distance.predicted(g.rung, g.fits))
        # That rung is already fitted to the anchors, and a few leave a ridge fit nothing to add.
        has_them = known and g.rung == rungs.GUIDED and len(known.x) <= known.x.shape[1]
        if known and blend and not (has_them or rungs.low(g).code):

            def blended(mappings: dict[str, Mapping]) -> dict[str, Mapping]:
                backward = known.blend_back(mappings[BACKWARD])
                return {FORWARD: blend.applied_to(mappings[FORWARD]), BACKWARD: backward}

            label = f"g, with {1 - blend.share:.0%} taken from a ridge fit to the anchors"
            train = functools.partial(trainer.derived, g, blended)
            found.append(StagedRung("anchored", label, g.rung.complexity, train, g))
        limits = self._setup.limits
        has_room = search.matches(g.score, limits) and not search.is_settled(g.score, limits)
        if has_room and g.rung.complexity and self._can_grow(rungs.low(g)):
            train = functools.partial(trainer.guided, g)
            found.append(StagedRung("h", "h, which adds layers to g", 2 * _NETWORKS, train, g))
        return found

    def repeats(self, g: Candidate) -> Sequence[Fit]:
        g = g.start or g
        if g.refit is None:  # The search of its first fold may have gone astray.
            scaling = self._low.scaling(rungs.low(g))
            g = dataclasses.replace(g, refit=self._low.data.consensus(scaling, g.fits))
        return super().repeats(g)

    def twins(self, g: Candidate) -> Sequence[Fit]:
        """Searches that ended elsewhere, or doing nothing."""
        rung = g.rung
        if not isinstance(rung, LowRung):
            return []
        found = self._searches(g, rung)
        if self._distance.lay_among_b(g):
            found.insert(0, Fit(rungs.NOTHING, self._low.refit(rungs.NOTHING, ())))
        return found

    def _searches(self, g: Candidate, rung: LowRung) -> list[Fit]:
        data, limits, own = self._low.data, self._setup.limits, g.best_fit.map

        def gap(other: Mapping) -> float:
            return data.gap(self._low.scaling(rung), own, other)

        def matches_as_well(other: Mapping) -> bool:  # A fold may only have gone astray.
            theirs, ours = (data.estimate([m] * data.count, thinned=False) for m in (other, own))
            excess = theirs.minus(ours)
            return excess.value <= limits.sure * excess.error

        # What every fold differs by is sampling noise, which the verdict counts as such.
        beyond_noise = max(limits.distinct, limits.sure * min(map(gap, g.fits)))
        strays = [each for each in g.fits if gap(each) > beyond_noise and matches_as_well(each)]
        afresh = [each for each in self._low.searched_afresh(rung) if gap(each) > limits.distinct]
        return [Fit(rung, each) for each in (*afresh, *strays)]

    def _low_tiers(self, tried: Sequence[Candidate]) -> Iterator[Sequence[LowRung]]:
        low = self._low
        if low.correspondence in (Correspondence.STATED, Correspondence.COMPONENTS):
            yield from self._batch_tiers(tried)
            return
        # Curves match any columns, so where only their places pair those, curves come last.
        is_guessed = low.pairing.source and not low.columns_correspond
        late = [rungs.CURVES._replace(complexity=_NETWORKS - 1)] if is_guessed else []
        if low.pairing.source:
            yield [*rungs.PLAIN] if late else [*rungs.PLAIN, rungs.CURVES]
            self._may_tear = False
            yield self._thinned()
        if low.columns_correspond and not low.is_early:
            yield from self._shared_tiers(tried)
            if self._leaves_some_apart(self._best(tried)):
                return  # A map of whole tables could match them only by merging populations.
            if self._best(tried).rung == rungs.TURN and not (low.anchors or low.classes):
                # The rotation lies near doing nothing, so a search from afar has nothing to add.
                yield [rungs.TRANSPORT]
                return
        waiting = [rungs.TRANSPORT] if low.pairing.source else []
        if low.pairing.by_name:  # The names say that the columns should not be mixed up.
            yield waiting
            if self._is_matched(tried):
                return
            waiting = []
        if self._width >= WIDE and min(map(len, low.data.rows)) >= _MANY:
            yield [*waiting, rungs.LANDMARKS]
            shares_coordinates = low.correspondence is Correspondence.CORRELATIONS
            if self._is_matched(tried) or (shares_coordinates and self._width > _MOST_AXES):
                return
            waiting = []
        guided = [rungs.GUIDED] if low.can_be_guided else []
        yield [*waiting, *(rungs.ROTATIONS[scaling] for scaling in self._scalings()), *guided]
        rotations = [each for each in tried if rungs.low(each).parts[0] == "rotation"]
        if self._width > _MOST_AXES:
            yield [rungs.WIDE_ROTATION._replace(below=rotations[0])]
        else:
            yield [rungs.LINEAR, _near(min(rotations, key=self._in_own_terms))]
        yield late + [rungs.CLASS_MEANS] * bool(low.classes and low.classes.means(0))
        if low.classes and is_guessed and not self._is_matched(tried):
            yield from self._shared_tiers(tried)  # The labels will show if the guess is wrong.

    def _batch_tiers(self, tried: Sequence[Candidate]) -> Iterator[Sequence[LowRung]]:
        """For columns that surely correspond. No search runs, and the slow thinning comes last."""
        early = [rungs.CURVES] if self._are_even() else []
        yield from self._shared_tiers(tried, beside=[*rungs.PLAIN, *early])
        best = self._best(tried)
        if self._leaves_some_apart(best) or (self._is_matched(tried) and not early):
            return
        thinned = [] if best.rung.complexity else self._thinned()
        yield [*thinned, *([] if early else [rungs.CURVES]), rungs.TRANSPORT]

    def _are_even(self) -> bool:
        """Whether the sides hold their populations in like shares, under each plain rung."""
        shares = (self._low.data.shared(self._low.refit(rung, ())) for rung in rungs.PLAIN)
        return all(share >= EVEN for share in shares)

    def _shared_tiers(
        self, tried: Sequence[Candidate], beside: Sequence[LowRung] = ()
    ) -> Iterator[Sequence[LowRung]]:
        shared, limits = self._low.shared, self._setup.limits
        yield [*beside, rungs.SHARED_NOTHING, rungs.SHARED_SHIFT]
        shifted = tried[-1]
        yield [rungs.LOCAL_SHIFTS]
        if search.matches(tried[-1].score, limits):
            return
        # A turn can carry each of a few populations to any other. So without labels it is a last
        # resort, and needs many rows, and one side with no population of its own.
        has_few_rows = min(map(len, self._low.data.rows)) < _MANY
        is_unsafe = has_few_rows or all(shared.census(shifted.fits[0]).own)
        if self._low.is_labelled or not (
            is_unsafe or shared.is_offset(shifted.distance, limits.closure)
        ):
            yield [rungs.TURN]

    def _leaves_some_apart(self, best: Candidate) -> bool:
        is_shared = SHARED in rungs.low(best).parts
        return is_shared and any(self._low.shared.census(best.fits[0]).own)

    def _thinned(self) -> list[LowRung]:
        """The plain rungs at equal proportions of the populations, where those are unequal."""
        data = self._low.data
        if self._are_even():
            return []
        kept = {rung: data.shared(self._low.refit(rung, ())) for rung in map(_thinned, rungs.PLAIN)}
        # Thinning can hide a shift by a whole step, so one that sets more rows aside comes later.
        enough = max(kept.values()) - _MORE_ROWS
        in_order = sorted(kept, key=lambda rung: kept[rung] < enough)
        return [rung._replace(complexity=at) for at, rung in enumerate(in_order, len(rungs.PLAIN))]

    def _grown(self, tried: Sequence[Candidate]) -> Iterator[Sequence[StagedRung]]:
        """Layers can bend any rows to match B, so they never take the place of doing nothing."""
        start, trainer = self._best(tried), self._setup.trainer
        if self._distance.shares_differ:
            return  # Layers would make up for that.
        if start.rung == rungs.GUIDED:
            start = self._best([each for each in tried if each is not start])
        if not (start.rung.complexity and self._can_grow(rungs.low(start))):
            return
        if self._low.columns_correspond and not rungs.mixes_columns(rungs.low(start)):
            return  # What curves cannot give such columns is a difference in what was sampled.
        start = last = trainer.refit(self._low, start)
        for depth in sorted(set(self._setup.depths) - {0}):
            layers = "one hidden layer" if depth == 1 else f"{depth} hidden layers"
            label = f"{rungs.low(start).words}, and {layers}"
            train = functools.partial(trainer.grown, start, depth)
            rung = StagedRung("candidate", label, _NETWORKS + depth, train, start)
            yield [rung]
            newest = tried[-1]
            if newest.rung is not rung or search.matches(newest.score, self._setup.limits):
                return
            if newest.distance.value > _STALLED * last.distance.value:
                return
            last = newest

    def _can_grow(self, rung: LowRung) -> bool:
        """Layers would change proportions that the rung keeps, or make up lengths it cannot see."""
        invents_lengths = "unit" in rung.parts and self._varies_in_length(1)
        is_too_wide = self._low.data.formats[1].shape[0] > self._setup.batch_size
        keeps_shares = {THINNED, SHARED} & set(rung.parts) or self._low.classes
        return not (keeps_shares or invents_lengths or is_too_wide or rung.code)

    def _best(self, tried: Sequence[Candidate]) -> Candidate:
        return search.select(tried, self._setup.limits)

    def _is_matched(self, tried: Sequence[Candidate]) -> bool:
        """Whether the choice so far matches B, and holds any anchors."""
        best, limits = self._best(tried), self._setup.limits
        error = self._distance.as_applied(best).anchor_error
        return search.matches(best.score, limits) and not (
            error and error.value > limits.anchors_met
        )

    def _in_own_terms(self, candidate: Candidate) -> float:
        scaling = self._low.scaling(rungs.low(candidate))
        return self._low.data.in_own_terms(scaling, candidate.fits)[0]

    def _scalings(self) -> Iterator[str]:
        """Those that differ from the ones before."""
        yield "whole"
        if any(np.ptp(np.log(form.factors)) > 0.5 for form in self._low.data.formats):
            yield "columns"
        if self._width > 2 and any(map(self._varies_in_length, (0, 1))):
            yield "unit"

    def _varies_in_length(self, side: int) -> bool:
        data = self._low.data
        lengths = np.linalg.norm(data.formats[side].decode(data.rows[side][:_MANY]), axis=1)
        return bool(lengths.std() > 0.1 * lengths.mean())


def _thinned(rung: LowRung) -> LowRung:
    words = f"{rung.words}, keeping A's proportions"
    return LowRung(f"{rung.name}-{THINNED}", words, (*rung.parts, THINNED))


def _near(rotation: Candidate) -> LowRung:
    rung = rungs.low(rotation)
    words = rung.words.replace("a rotation", "a linear map") + ", near the rotation"
    parts = ("linear", rung.parts[1])
    return LowRung(f"near-{rung.name}", words, parts, rungs.LINEAR.complexity, below=rotation)
