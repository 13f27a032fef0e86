"""Algorithm 1 of Galanti, Wolf and Benaim, over any ladder of rungs."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mcm.search import _rule
from mcm.search._candidates import Candidate, Distance, Fit, Gap, Map, Problem, Rung, Score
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

    def deeper(self, g: Candidate, finalists: Sequence[Candidate]) -> Tiers:
        """Stage two: rungs that g guides. `finalists` grows after each tier."""
        return ()

    def repeats(self, g: Candidate) -> Sequence[Fit]:
        """g, and then its fits to other samples or from other seeds."""
        others = g.fits if len(g.fits) > 1 else ()
        return [g.best_fit, *(Fit(g.rung, each) for each in others)]

    def twins(self, g: Candidate) -> Sequence[Fit]:
        """Other maps of g's rung that might match B as well as g does."""
        return ()


class Runner:
    """Fits and scores rungs in memory. A subclass can save them, or share the work out.

    >>> search.Runner().score(lambda rung, fits: len(fits), None, [abs, abs])
    2
    """

    def attempt(
        self, problem: Problem, rungs: Sequence[Rung], distance: Distance
    ) -> list[Candidate]:
        """Fits each rung once for each of `problem.folds`."""
        candidates = []
        for rung in rungs:
            fits = [rung.fit(problem, fold, None) for fold in range(problem.folds)]
            candidates.append(Candidate(rung, fits, self.score(distance, rung, fits)))
        return candidates

    def refit(self, problem: Problem, chosen: Candidate) -> Candidate:
        return dataclasses.replace(chosen, refit=chosen.rung.fit(problem, None, chosen.fits[0]))

    def score(self, distance: Distance, rung: Rung, fits: Sequence[Map]) -> Score:
        return distance(rung, fits)


class Solution(NamedTuple):
    """All that Algorithm 1 found.

    Attributes:
        tried: The candidates of stage one, of which `g` is the simplest that will do.
        finalists: Those of stage two and g, all scored on the same items. One is `final`.

    >>> search.Solution._fields
    ('tried', 'g', 'finalists', 'final', 'evidence', 'judgement')
    """

    tried: Sequence[Candidate]
    g: Candidate
    finalists: Sequence[Candidate]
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
    >>> rungs = [Shift(name=n, complexity=c, reverse=False) for c, n in enumerate(["none", "shift"])]
    >>> solution = search.solve(samples, search.Ladder(rungs), ByMean())
    >>> solution.g.rung.name, float(solution.mapping), solution.judgement.word
    ('shift', 5.0, 'trust')
    """

    def is_settled(tried: Sequence[Candidate]) -> bool:
        return _rule.is_settled(select(tried, limits).score, limits)

    # Stage one: climb until the simplest map that matches B leaves nothing to gain.
    tried = climb(problem, ladder.tiers, distance, run=run, until=is_settled)
    g = run.refit(problem, select(tried, limits))

    # Stage two: try deeper maps near g, and compare them with g on items that none has seen.
    def beside_g(deeper: Sequence[Candidate]) -> list[Candidate]:
        return [*deeper, rival] if deeper and rival else list(deeper) or [g]

    deeper = climb(problem, lambda some: ladder.deeper(g, some), distance, run=run)
    rival = None
    if deeper and not g.rung.reverse:
        held_out = run.score(distance, g.rung, g.fits[:1]).distance
        rival = dataclasses.replace(g, score=g.score._replace(distance=held_out))
    finalists = beside_g(deeper)
    final = select(finalists, limits)
    final = g if final is rival else final

    evidence = weigh(final, g, tried, ladder, distance, limits=limits)
    return Solution(tried, g, finalists, final, evidence, judge(evidence, limits))


def climb(
    problem: Problem,
    tiers: Callable[[Sequence[Candidate]], Tiers],
    distance: Distance,
    *,
    run: Runner = Runner(),
    until: Callable[[Sequence[Candidate]], bool] = lambda tried: False,
) -> list[Candidate]:
    """Tries rungs a tier at a time. `tiers` is given the list of candidates, which then grows.

    >>> search.climb(None, search.Ladder().tiers, None)
    []
    """
    tried: list[Candidate] = []
    for tier in tiers(tried):
        tried += run.attempt(problem, tier, distance)
        if tried and until(tried):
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
    rivals = [each.best_fit for each in _rivals(g, tried, limits)]
    rivals += _tied(g, ladder.twins(g), distance, limits)
    origin = final
    while origin.start and origin.start.rung.reverse == final.rung.reverse:
        origin = origin.start
    nothing = [each.score.anchor_error for each in tried if each.rung.complexity == 0]
    return Evidence(
        match=distance.as_applied(final),
        move=distance.gap(final.best_fit, None),
        resamples=_mean(scatter) if scatter else None,
        rivals=max(map(from_final, rivals), key=lambda each: each.size, default=Gap(0, 0)),
        layers=Gap(0, 0) if origin is final else from_final(origin.best_fit),
        anchors_before=nothing[0].value if nothing and nothing[0] else None,
    )


def _rivals(g: Candidate, tried: Sequence[Candidate], limits: Limits) -> list[Candidate]:
    """The other rungs that could have been chosen, and that the data cannot rank below g."""
    is_telling = _rule.matches if _rule.matches(g.score, limits) else _rule.has_closure
    return [
        each
        for each in _rule.eligible(tried, limits)
        if each.rung is not g.rung and is_telling(each.score, limits)
        if each.distance.minus(g.distance).value <= each.distance.minus(g.distance).error
    ]


def _tied(g: Candidate, twins: Sequence[Fit], distance: Distance, limits: Limits) -> list[Fit]:
    """Twins have seen all the items, so they are compared with g's own fit to all of them."""

    def on_all_folds(fit: Fit) -> Score:
        return distance(fit.rung, [fit.map] * len(g.fits))

    if not twins:
        return []
    own = on_all_folds(g.best_fit).distance
    return [each for each in twins if _rule.is_as_good(on_all_folds(each).distance, own, limits)]


def _mean(gaps: Sequence[Gap]) -> Gap:
    """In the unit of the largest."""
    size, largest = sum(gap.size for gap in gaps) / len(gaps), max(gaps)
    return largest._replace(size=size, amount=largest.amount * size / (largest.size or 1))
