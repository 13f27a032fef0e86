"""The choice among candidates, on given scores."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcm import search
from mcm.search import Candidate, Estimate, Limits, Part, Score


def _chosen(*scores, limits=None, reverse=()):
    """The place of the choice among scores that are listed from the simplest up."""
    tried = [
        Candidate(SimpleNamespace(complexity=at, reverse=at in reverse), (), score)
        for at, score in enumerate(scores)
    ]
    return search.select(tried[::-1], limits or Limits()).rung.complexity


def _score(distance, closure=None, anchors=None, **parts):
    parts = {name: Part(*part) for name, part in parts.items()}
    return Score(Estimate(distance), closure, parts, None if anchors is None else Estimate(anchors))


@pytest.mark.parametrize(
    ("distances", "noise", "chosen"),
    [
        ([0.5, 0.030, 0.005], 0.01, 1),  # within sampling noise of the best
        ([0.5, 0.030, 0.005], 0.001, 2),
        ([0.5, 0.012, 0.005], 0.001, 1),  # a negligible gain
        ([0.5, 0.14, 0.10], 0.001, 1),  # a small gain beside what nothing explains
        ([0.5, 0.14, 0.08], 0.001, 2),
        ([3, 0.9, 0.16, 0.14], 0.001, 3),  # A near miss does not cost the match.
    ],
)
def test_the_simplest_match_that_cannot_be_told_from_the_best(distances, noise, chosen):
    shared = np.array([9, 0, 0, 0, 0])  # However large, noise that all have cancels.
    influences = shared + noise * np.eye(5)[1:]
    assert _chosen(*map(Score, map(Estimate, distances, influences))) == chosen


def test_without_a_match_a_rung_must_close_much_of_the_way():
    assert _chosen(_score(2), _score(0.5, 0.1), _score(0.2, 0.3)) == 0
    assert _chosen(_score(2), _score(0.5, 0.1), _score(0.6, 0.5)) == 2
    assert _chosen(_score(2), _score(0.5, 0.4), _score(0.2, 0.5)) == 1


def test_a_match_without_closure_is_no_reason_to_mix_columns():
    assert _chosen(_score(2), _score(0.0, 0.0)) == 0


@pytest.mark.parametrize(("move", "chosen"), [(0.15, 1), (0.25, 2)])
def test_a_part_is_kept_only_if_it_moves_clearly_more_than_it_varies(move, chosen):
    noise_alone = _score(0.14, noise=(0.02, 0.001))
    with_colour = _score(0.01, noise=(0.02, 0.001), colour=(move, 0.1))
    assert _chosen(_score(0.5), noise_alone, with_colour) == chosen


def test_anchors_overrule_a_match_within_each_direction():
    assert _chosen(_score(0.01, anchors=0.3), _score(0.4, anchors=0.01)) == 1
    assert _chosen(_score(0.01, anchors=0.011), _score(0.4, anchors=0.01)) == 0
    assert _chosen(_score(0.4, anchors=0.01), _score(0.01, anchors=0.3), reverse=[1]) == 1


def test_anchors_that_every_map_misses_choose_nothing():
    assert _chosen(_score(2, anchors=9), _score(0.01, anchors=6), _score(0.4, anchors=4)) == 1


def test_a_distance_that_is_no_number_is_never_chosen():
    assert _chosen(_score(np.nan), _score(0.1)) == 1


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.floats(0, 2), min_size=2, max_size=6), st.floats(0, 1))
def test_a_further_rung_that_is_no_better_changes_nothing(distances, excess):
    scores = [_score(distance) for distance in distances]
    assert _chosen(*scores, _score(min(distances) + excess)) == _chosen(*scores)


def test_a_mean_has_its_standard_error_and_survives_json():
    values = np.random.default_rng(0).normal(size=30)
    score = Score(Estimate.of_mean(values), 0.5, {"colour": Part(2, 1)}, Estimate.of_mean([1, 2]))
    assert score.distance.error == pytest.approx(values.std(ddof=1) / 30**0.5)
    np.testing.assert_equal(Score.from_json(json.loads(json.dumps(score.as_json()))), score)
