"""Which local rungs are tried, given what each would score."""

import numpy as np
import pytest

import mcm
from mcm import search
from mcm.evaluation.scorer import Scorer
from mcm.kinds import loading
from mcm.kinds.images import climbing
from mcm.kinds.ladder import Setup


class Given(search.Runner):
    def __init__(self, distances):
        self.distances = distances

    def attempt(self, problem, rungs, distance):
        values = (1 if rung.reverse else self.distances.get(rung.name, 1) for rung in rungs)
        scores = (search.Score(search.Estimate(value)) for value in values)
        return [search.Candidate(r, (), score) for r, score in zip(rungs, scores, strict=True)]


@pytest.fixture(scope="module")
def climb():
    a, b = np.random.default_rng(0).integers(256, size=(2, 40, 32, 32, 3), dtype=np.uint8)
    task = loading.load(native=True, a=a, b=b)[0]
    scorer = Scorer(task, mcm.kinds.KINDS["images"].ladder().full.measures)

    def tried(distances):
        plan = climbing.plan(Setup(scorer, None, search.Limits(match=0.05), 0, 1, (), 1))
        found = search.climb(None, plan.ladder, None, limits=plan.limits, run=Given(distances))
        return {each.rung.name for each in found}, search.select(found, plan.limits).rung.name

    return tried


def test_a_match_of_colours_ends_the_climb_unless_a_filter_bank_gains(climb):
    names, chosen = climb({"histogram": 0.04, "filters-tone": 0.035})
    assert chosen == "histogram"
    assert "filters-tone" in names and not {"grain", "blur", "edges"} & names


def test_where_it_gains_a_blur_still_counts_as_simpler(climb):
    _, chosen = climb({"colour": 0.049, "filters-colour": 0.025, "blur-colour": 0.025})
    assert chosen == "blur-colour"


@pytest.mark.parametrize("distances", [{"nothing": 0.04}, {"histogram": 0.06}])
def test_without_such_a_match_blur_and_noise_are_tried(climb, distances):
    assert {"grain", "blur"} <= climb(distances)[0]
