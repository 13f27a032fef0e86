"""Algorithm 1 of Galanti, Wolf and Benaim, over any ladder of rungs."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mcm.search import _rule
from mcm.search._candidates import (
    Candidate,
    Distance,
    Fit,
    Gap,
    Map,
    Problem,
    Rung,
    Score,
)
from mcm.search._limits import Limits
from mcm.search._rule import select
from mcm.search._verdict import Evidence, Judgement, judge

Tiers = Iterable[Sequence[Rung]]


class Ladder:
    """Rungs to try, a tier at a time. A subclass can let later tiers depend on earlier results.

    >>> list(search.Ladder(["nothing", "shift"], ["curves"]).tiers([]))
    [['nothing', 'shift'], ['curves']]
    """

    def __init__(self, *tiers: Sequence[Rung]) -> None:
        self._tiers = tiers

    def tiers(self, tried: Sequence[Candidate]) -> Tiers:
        """Stage one. The rungs of a tier are independent, and `tried` grows after each tier."""
        return self._tiers

    def is_settled(self, best: Candidate, limits: Limits) -> bool:
        """Whether the choice so far ends the climb."""
        return _rule.is_settled(best.score, limits)

    def deeper(self, g: Candidate) -> Sequence[Rung]:
        """Stage two: the rungs that g guides."""
        return ()

    def repeats(self, g: Candidate) -> Sequence[Fit]:
        """A candidate's best fit, and then its fits to other samples or from other seeds."""
        others = g.fits if len(g.fits) > 1 else ()
        return [g.best_fit, *(Fit(g.rung, each) for each in others)]

    def twins(self, g: Candidate) -> Sequence[Fit]:
        """Other maps that the ladder could not tell from g, such as other ends of its search."""
        return ()


class Runner:
    """Fits and scores rungs in memory. A subclass can save them, or share the work out.

    >>> search.Runner().attempt(None, [], None)
    []
    """

    def attempt(
        self, problem: Problem, rungs: Sequence[Rung], distance: Distance
    ) -> list[Candidate]:
        """Fits each rung once for each of `problem.folds`."""
        candidates = []
        for rung in rungs:
            fits = [rung.fit(problem, fold, None) for fold in range(problem.folds)]
            candidates.append(Candidate(rung, fits, distance(rung, fits)))
        return candidates

    def refit(self, problem: Problem, chosen: Candidate) -> Candidate:
        return dataclasses.replace(chosen, refit=chosen.rung.fit(problem, None, chosen.fits[0]))

    def measure(self, score: Callable[[], Score]) -> Score:
        """Processes that run one search together must all get the same score from this."""
        return score()


class Solution(NamedTuple):
    """All that Algorithm 1 found.

    Attributes:
        tried: The candidates of stage one, of which `g` is the simplest that will do.
        deeper: Those of stage two. `final` is one of them, or g.

    >>> search.Solution._fields
    ('tried', 'g', 'deeper', 'final', 'evidence', 'judgement')
    """

    tried: Sequence[Candidate]
    g: Candidate
    deeper: Sequence[Candidate]
    final: Candidate
    evidence: Evidence
    judgement: Judgement

    @property
    def mapping(self) -> Map:
        return self.final.best_fit.map


def solve(
    problem: Problem,
    ladder: Ladder,
    distance: Distance,
    *,
    limits: Limits = Limits(),
    run: Runner = Runner(),
) -> Solution:
    """Finds the simplest map g that matches B, lets it guide deeper ones, and judges the result.

    Args:
        problem: What the rungs are fitted to. Its `folds` says how many fits each rung gets.
        ladder: The rungs, from the simplest up.
        distance: Measures their fits.
        limits: The thresholds of the choice and of the verdict.
        run: Does the fitting.

    >>> from types import SimpleNamespace
    >>> samples = SimpleNamespace(folds=2, a=[0.0, 0.1], b=[5.1, 5.0])
    >>> class Shift(SimpleNamespace):  # Its maps are the amounts to add.
    ...     def fit(self, problem, fold, start):
    ...         rows = slice(None) if fold is None else fold
    ...         return self.complexity * np.mean(np.subtract(problem.b, problem.a)[rows])
    >>> class ByMean(search.Distance):
    ...     def __call__(self, rung, fits):
    ...         return search.Score(search.Estimate(np.mean(np.subtract(fits, 5) ** 2)))
    ...
    ...     def gap(self, first, second):
    ...         return search.Gap(abs(first.map - (second.map if second else 0)))
    >>> names = ["nothing", "shift"]
    >>> rungs = [Shift(name=n, complexity=c, reverse=False) for c, n in enumerate(names)]
    >>> solution = search.solve(samples, search.Ladder(rungs), ByMean())
    >>> solution.g.rung.name, float(solution.mapping), solution.judgement.word
    ('shift', 5.0, 'trust')
    """
    # Stage one: find the simplest map that matches B, and fit it to all the data.
    tried = climb(problem, ladder, distance, limits=limits, run=run)
    g = run.refit(problem, select(tried, limits))

    # Stage two: let g guide deeper maps, and compare them with it on the same held-out items.
    deeper = run.attempt(problem, ladder.deeper(g), distance)
    finalists = list(deeper)
    if deeper and not g.rung.reverse:
        score = run.measure(lambda: distance.beside_deeper(g))
        finalists.append(dataclasses.replace(g, score=score))
    best = select(finalists or [g], limits)
    final = best if best in deeper else g

    evidence = weigh(final, g, tried, ladder, distance, limits=limits)
    return Solution(tried, g, deeper, final, evidence, judge(evidence, limits))


def climb(
    problem: Problem,
    ladder: Ladder,
    distance: Distance,
    *,
    limits: Limits = Limits(),
    run: Runner = Runner(),
) -> list[Candidate]:
    """Tries rungs a tier at a time, until the choice so far leaves nothing to gain.

    >>> search.climb(None, search.Ladder(), None)
    []
    """
    tried: list[Candidate] = []
    for tier in ladder.tiers(tried):
        tried += run.attempt(problem, tier, distance)
        if tried and ladder.is_settled(select(tried, limits), limits):
            break
    return tried


def weigh(
    final: Candidate,
    g: Candidate,
    tried: Sequence[Candidate],
    ladder: Ladder,
    distance: Distance,
    *,
    limits: Limits = Limits(),
) -> Evidence:
    """Measures a final mapping, which is g or was guided by it.

    Its spread is the bound of Benaim, Galanti and Wolf (2018): the gap to the furthest map that
    fits the data as well.

    >>> class Plain(search.Distance):
    ...     def gap(self, first, second):
    ...         return search.Gap(abs(first.map - (second.map if second else 0)))
    >>> from types import SimpleNamespace as Rung
    >>> rung, score = Rung(complexity=1, reverse=False), search.Score(search.Estimate(0.0))
    >>> g = search.Candidate(rung, [2.75, 3.25], score, refit=3.0)
    >>> search.weigh(g, g, [g], search.Ladder(), Plain()).spread.size
    0.25
    """

    def gap(first: Fit, second: Fit) -> Gap:
        found = distance.gap(first, second)
        assert found, "Two maps must always have a gap."
        return found

    def from_final(other: Fit) -> Gap:  # Maps from B to A are compared with g, if it runs so too.
        return gap(g.best_fit if other.rung.reverse and g.rung.reverse else final.best_fit, other)

    centre, *repeats = ladder.repeats(g)
    scatter = [gap(centre, each) for each in repeats]
    ties, near_ties = [Gap(0)], [Gap(0)]
    for other in _alternatives(g, tried, limits):
        is_tied = _rule.is_tied(other, g, limits)
        (ties if is_tied else near_ties).append(from_final(ladder.repeats(other)[0]))
    for twin, is_tied in _compared_twins(g, ladder.twins(g), distance, limits):
        (ties if is_tied else near_ties).append(from_final(twin))
    origin = _origin(final)
    nothing = [each.score.anchor_error for each in tried if each.rung.complexity == 0]
    return Evidence(
        match=distance.as_applied(final),
        move=distance.gap(final.best_fit, None),
        resamples=_mean(scatter) if scatter else None,
        ties=max(ties),
        near_ties=max(near_ties),
        layers=Gap(0) if origin is final else from_final(origin.best_fit),
        anchors_before=nothing[0].value if nothing and nothing[0] else None,
    )


def _origin(final: Candidate) -> Candidate:
    """The simplest map that it grew from. Anchors vouch for a change that comes nearer to them."""
    start = final.start
    if not start or start.rung.reverse != final.rung.reverse:
        return final
    ours, theirs = final.score.anchor_error, start.score.anchor_error
    return final if ours and theirs and ours.value < theirs.value else _origin(start)


def _alternatives(g: Candidate, tried: Sequence[Candidate], limits: Limits) -> list[Candidate]:
    """The other rungs that the rule could have chosen, within a standard error of g's distance."""
    is_telling = _rule.matches if _rule.matches(g.score, limits) else _rule.has_closure
    others = [each for each in _rule.eligible(tried, limits) if each.rung is not g.rung]
    by_one_error = dataclasses.replace(limits, sure=1)
    near = [each for each in others if _rule.is_as_good(each.distance, g.distance, by_one_error)]
    return [each for each in near if is_telling(each.score, limits)]


def _compared_twins(
    g: Candidate, twins: Sequence[Fit], distance: Distance, limits: Limits
) -> Iterator[tuple[Fit, bool]]:
    """Those that the anchors allow, each with whether it ties with g on the items that both saw."""

    def on_all_items(fit: Fit) -> Candidate:
        fits = [fit.map] * len(g.fits)
        return Candidate(fit.rung, fits, distance(fit.rung, fits))

    own = on_all_items(g.best_fit) if twins else g
    for twin in twins:
        other = on_all_items(twin)
        if other in _rule.allowed_by_anchors([own, other], limits):
            yield twin, _rule.is_as_good(other.distance, own.distance, limits)


def _mean(gaps: Sequence[Gap]) -> Gap:
    """In the unit of the largest."""
    size, largest = sum(gap.size for gap in gaps) / len(gaps), max(gaps)
    return largest._replace(size=size, amount=largest.amount * size / (largest.size or 1))
