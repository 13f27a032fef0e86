"""Which local rungs are tried on two collections of images, and in what order."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mcm import search
from mcm.kinds.images import checks, rungs
from mcm.kinds.images.rungs import AFFINE, BLUR, COLOUR, EDGES, NOTHING, RIDGE, TONE, LocalRungs
from mcm.kinds.images.scoring import ImageDistance
from mcm.kinds.images.wholes import WholeImages
from mcm.kinds.ladder import LowRung, Plan, Setup, StagedRung
from mcm.kinds.opening import load_mapping
from mcm.runtime import hosts, stopping
from mcm.search import Candidate

_SETTLED = 0.4  # of the threshold: below that, no higher rung could show a gain that matters
_FILTERS = 100  # the complexity of a filter bank that is tried before its turn
_H = 1000  # its complexity, above that of every local rung


def plan(setup: Setup) -> Plan:
    task = setup.scorer.task
    low = LocalRungs(
        task, setup.scorer.evaluator, steps=setup.steps, seed=setup.seed, own=setup.rungs
    )
    # A pair of images has many pixels, so two anchors will do, and they must be met more closely.
    limits = dataclasses.replace(setup.limits, anchors=2, anchors_met=0.05)
    # A gain that is tiny in the distance, as of the right shape of blur, can be large for h.
    limits = dataclasses.replace(limits, settled=_SETTLED * limits.match, negligible=0)
    setup = setup._replace(limits=limits)
    distance = ImageDistance(low)
    account = functools.partial(checks.account, task, low, distance)
    return Plan(low, ImageLadder(low, setup), distance, setup.limits, account)


class ImageLadder(search.Ladder):
    """Maps of single pixels, then noise, then blurs, then filter banks, each in both directions."""

    def __init__(self, low: LocalRungs, setup: Setup) -> None:
        self._low, self._setup = low, setup
        self._tried: Sequence[Candidate] = ()
        self._is_hopeless = False  # If so, the paper's networks take over.

    def tiers(self, tried: Sequence[Candidate]) -> Iterator[Sequence[search.Rung]]:
        """A rung's place in the order of trying is its complexity, unless it states one."""
        self._tried = tried
        if self._setup.supplied:
            yield self._supplied(self._setup.supplied)
            return
        places = itertools.count(1)
        for tier in self._in_order():
            done = {_key(each.rung) for each in tried}
            new = [rung for rung in tier if _key(rung) not in done]
            yield [_placed(rung, places) for rung in new]

    def is_settled(self, best: Candidate, limits: search.Limits) -> bool:
        """Scenes make the error of a distance large, but not that of a gain, so it excuses nothing.

        A round blur can match where the true one is not round, so that is tried first.
        """
        parts = {part for each in self._tried for part in getattr(each.rung, "parts", ())}
        awaits_shape = "blur" in parts and "shape" not in parts
        is_near = best.distance.value <= limits.settled
        return is_near and not awaits_shape and super().is_settled(best, limits)

    def deeper(self, g: Candidate) -> Sequence[StagedRung]:
        """If g runs from B to A, h learns to undo it. Otherwise h is g with more layers."""
        trainer, limits = self._setup.trainer, self._setup.limits
        if self._is_hopeless:
            return []
        train = functools.partial(trainer.planned, g, self._low.stage_two)
        if not g.rung.reverse:
            # Without a match, layers would make up for what is left by changing the content.
            is_useful = search.matches(g.score, limits) and g.fits[0].depth
            return [StagedRung("h", "h, which adds layers to g", _H, train, g)] if is_useful else []
        label = "h, which learnt to undo g from the pairs that g makes of B's images"
        found = [StagedRung("h", label, g.rung.complexity, train, g, is_required=True)]
        if self._low.anchors:  # They have not yet compared the two directions.
            direct = self._best(each for each in self._tried if not each.rung.reverse)
            refit = functools.partial(trainer.refitted, direct)
            found.append(StagedRung("anchored", _low(direct).words, _H, refit, direct))
        return found

    def _supplied(self, export: Path) -> list[search.Rung]:
        """g in the direction that suits these images, beside any anchors' own fit."""
        g, task = load_mapping(export), self._setup.scorer.task
        sources = {False: task.a.format, True: task.b.format}
        ways = [way for way in sources if sources[way] == g.source]

        def distance(reverse: bool) -> float:
            return self._low.evaluators[reverse].cross_validated([rungs.with_noise(g)] * 2).value

        reverse = hosts.by_leader(lambda: min(ways, key=distance))
        label = "the supplied g" + ", from B to A" * reverse
        copy = functools.partial(self._setup.trainer.supplied, export, reverse=reverse)
        found: list[search.Rung] = [StagedRung("g", label, 1, copy, reverse=reverse)]
        if self._low.anchors:
            found += [RIDGE._replace(complexity=2, reverse=way) for way in {False, reverse}]
        return found

    def _in_order(self) -> Iterator[Sequence[LowRung]]:
        low, task = self._low, self._setup.scorer.task
        own = low.own.rungs() + (low.own.rungs(reverse=True) if low.same_channels else [])
        if WholeImages(task).differ_in_shape():
            # These few show soonest whether a local map could draw one side as the other.
            yield [NOTHING] * low.same_channels + own + _both_ways([COLOUR, EDGES])
            nearest = min(each.distance.value for each in self._tried)
            self._is_hopeless = nearest > stopping.FAR * self._setup.limits.match
            if self._is_hopeless:
                return
        pointwise = [rungs.GAIN, rungs.HISTOGRAM, rungs.TRAINED_TONE, AFFINE, COLOUR]
        if not low.same_channels:  # No closed form says how to mix the channels.
            pointwise = [AFFINE._replace(effort=1), COLOUR]
        if low.anchors:
            pointwise.insert(-1, RIDGE)
        # Scenes vary far more in brightness than in hue, so only a change of hue may be sure.
        has_hues = low.same_channels and task.a.item_shape[2] > 1 and not self._low.is_early
        pointwise = [rungs.BACKGROUND] * bool(low.backgrounds) + [rungs.HUE] * has_hues + pointwise
        first = _both_ways(pointwise)
        # The user's rungs count as simpler than all but those with a few numbers for each channel.
        place = first.index(rungs.HISTOGRAM) if low.same_channels else 0
        yield [NOTHING] * low.same_channels + first[:place] + own + first[place:]
        if self._colours_match():
            # One rung that can both blur and sharpen shows whether the slow ones could gain.
            # The distance is so keen to noise that little can be left beside a match.
            colour = self._best_colour()
            bank = rungs.FILTERS._replace(reverse=colour.reverse, complexity=_FILTERS)
            yield [self._composed(bank, colour)]
            if self._colours_match():
                return
        # A degraded side hides little from the distance, so it is the more telling target, and a
        # match that way is preferred to one the other way that seems as good.
        ways = sorted((False, True), key=self._least_distance, reverse=True)
        if low.same_channels:
            yield from self._blurs(ways)
        base = TONE if low.same_channels else AFFINE
        filters = [self._composed(rungs.FILTERS._replace(reverse=way), base) for way in ways]
        yield _both_ways([EDGES], ways) + filters
        yield [self._grown("filters", "texture", "a filter bank", "a small convolutional network")]

    def _colours_match(self) -> bool:
        """Whether the choice so far only recolours, and yet matches B and holds any anchors."""
        best, limits = self._best(self._tried), self._setup.limits
        if self._low.is_early or not self._low.same_channels or _low(best).code:
            return False
        error = best.score.anchor_error
        holds_anchors = not error or error.value <= limits.anchors_met
        only_recolours = bool(_low(best).parts) and "filters" not in _low(best).parts
        return only_recolours and holds_anchors and search.matches(best.score, limits)

    def _best_colour(self) -> LowRung:
        """The rung to add others to. Descent would lose what the anchors' fit has found."""
        unpaired = [each for each in self._tried if each.rung.name != RIDGE.name]
        return _low(self._best(each for each in unpaired if each.rung.complexity < _FILTERS))

    def _blurs(self, ways: Sequence[bool]) -> Iterator[Sequence[LowRung]]:
        colour = self._best_colour()

        def also_recoloured(plain: list[LowRung]) -> list[LowRung]:
            return plain + [self._composed(rung, colour) for rung in plain if colour.parts]

        plain = _both_ways([BLUR], ways)
        if not self._low.is_early:
            yield also_recoloured([rungs.GRAIN._replace(reverse=self._low.towards_noise())])
            # If B is only noisier, a blur from B to A matches too, and its h would sharpen A.
            plain = [rungs.NOISE] * plain[0].reverse + plain
            plain = _both_ways([rungs.COARSE], self._low.towards_coarse()) + plain
        yield also_recoloured(plain)
        yield [self._grown("blur", "shape", "a round", "any")]

    def _composed(self, rung: LowRung, colour: LowRung) -> LowRung:
        """Adds a colour rung's class to another's. Curves become smooth, so that they can train."""
        colour = colour if {"affine", "hue"} & set(colour.parts) else TONE
        key = colour.name, rung.reverse
        has_own_fit = colour.effort or colour.name == rungs.BACKGROUND.name
        below = next((c for c in self._tried if has_own_fit and _key(c.rung) == key), None)
        name, words = f"{rung.name}-{colour.name}", f"{rung.words}, with {colour.words}"
        return rung._replace(name=name, words=words, parts=rung.parts + colour.parts, below=below)

    def _grown(self, old_part: str, part: str, old_words: str, words: str) -> LowRung:
        """The best rung that has the old part, with one more."""
        below = self._best(each for each in self._tried if old_part in _low(each).parts)
        rung = _low(below)
        name, words = f"{rung.name}-{part}", rung.words.replace(old_words, words)
        grown = rung._replace(name=name, words=words, parts=(*rung.parts, part), below=below)
        return grown._replace(complexity=rung.complexity + 1)

    def _least_distance(self, reverse: bool) -> float:
        return min(each.distance.value for each in self._tried if each.rung.reverse == reverse)

    def _best(self, candidates: Iterable[Candidate]) -> Candidate:
        return search.select(list(candidates), self._setup.limits)


def _placed(rung: LowRung, places: Iterator[int]) -> LowRung:
    if not rung.parts or rung.complexity >= _FILTERS:
        return rung
    return rung._replace(complexity=next(places))


def _both_ways(some: Sequence[LowRung], ways: Sequence[bool] = (False, True)) -> list[LowRung]:
    return [rung._replace(reverse=way) for way in ways for rung in some]


def _key(rung: search.Rung) -> tuple[str, bool]:
    return rung.name, rung.reverse


def _low(candidate: Candidate) -> LowRung:
    assert isinstance(candidate.rung, LowRung)
    return candidate.rung
