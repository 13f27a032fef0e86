"""A kind of data and its rungs, written with the public names of mcm.search alone.

The items are compass bearings in degrees, which wrap around, so no kind of mcm's own suits them.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import pytest

from mcm import search


@dataclasses.dataclass
class Bearings:
    a: np.ndarray
    b: np.ndarray
    folds: int = 2

    def half(self, fold):
        return (self.a, self.b) if fold is None else (self.a[fold::2], self.b[fold::2])


@dataclasses.dataclass
class Rung:
    name: str
    complexity: int
    find: Callable
    reverse: bool = False

    def fit(self, problem, fold, start):
        return self.find(*problem.half(fold))


def _arrows(degrees, harmonic=1):
    return np.exp(1j * harmonic * np.radians(degrees))


def _turn(a, b, sign=1):
    angle = np.degrees(np.angle(_arrows(b).mean() / _arrows(sign * a).mean()))
    return lambda x: sign * x + angle


NOTHING = Rung("nothing", 0, lambda a, b: lambda x: x)
TURN = Rung("turn", 1, _turn)
MIRROR = Rung("mirror", 2, lambda a, b: _turn(a, b, sign=-1))


@dataclasses.dataclass
class OnTheCircle(search.Distance):
    problem: Bearings

    def __call__(self, rung, fits):
        gaps = []
        for fold, fit in enumerate(fits):
            a, b = self.problem.half(1 - fold)
            gaps += [abs(_arrows(fit(a), n).mean() - _arrows(b, n).mean()) ** 2 for n in (1, 2, 3)]
        return search.Score(search.Estimate(sum(gaps) / len(fits)))

    def gap(self, first, second):
        a = self.problem.a
        turned = first.map(a) - (second.map(a) if second else a)
        degrees = np.abs(np.angle(_arrows(turned), deg=True)).mean()
        return search.Gap(degrees / 90, degrees, "degrees")


def _solved(true_map, *tiers, lopsided=True):
    generator = np.random.default_rng(0)
    a, other = generator.gamma(1, 50, (2, 4000)) if lopsided else generator.normal(0, 40, (2, 4000))
    problem = Bearings(a, true_map(other))
    return search.solve(problem, search.Ladder(*tiers), OnTheCircle(problem))


def test_the_lowest_rung_that_matches_is_trusted_and_ends_the_climb():
    solution = _solved(lambda x: x + 100, [NOTHING, TURN], [MIRROR])
    assert [each.rung for each in solution.tried] == [NOTHING, TURN]
    assert (solution.g.rung, solution.judgement.word) == (TURN, "trust")
    assert solution.mapping(10) == pytest.approx(110, abs=3)
    assert solution.evidence.move.amount == pytest.approx(100, abs=3)
    assert 0 < solution.evidence.spread.amount < 3


def test_one_more_rung_finds_what_the_others_cannot():
    without = _solved(lambda x: 100 - x, [NOTHING, TURN])
    assert (without.g.rung, without.judgement.word) == (NOTHING, "reject")
    solution = _solved(lambda x: 100 - x, [NOTHING, TURN], [MIRROR])
    assert (solution.g.rung, solution.judgement.word) == (MIRROR, "trust")
    assert solution.mapping(10) == pytest.approx(90, abs=3)


def test_a_rung_that_the_data_cannot_rule_out_widens_the_spread():
    solution = _solved(lambda x: 100 - x, [NOTHING, TURN, MIRROR], lopsided=False)
    assert solution.g.rung is TURN
    assert search.Flaw.AMBIGUOUS in solution.judgement.flaws
    assert solution.evidence.spread.amount > 45


def test_stage_two_takes_gs_place_only_if_it_is_clearly_better():
    class Guiding(search.Ladder):
        def deeper(self, g):
            return [MIRROR]

    for true_map, final in [(lambda x: x + 100, TURN), (lambda x: 100 - x, MIRROR)]:
        a, other = np.random.default_rng(0).gamma(1, 50, (2, 4000))
        problem = Bearings(a, true_map(other))
        solution = search.solve(problem, Guiding([TURN]), OnTheCircle(problem))
        assert (solution.g.rung, solution.final.rung) == (TURN, final)
