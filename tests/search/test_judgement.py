"""The verdict on given figures, and the words that users get for it."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcm import search
from mcm.evaluation import verdict
from mcm.reporting import reasons
from mcm.search import Estimate, Evidence, Gap, Limits, Score

WORDS = ["trust", "check", "reject"]
STEPS = reasons.Steps("mend the match", "mend the spread", "repeat")


def _evidence(distance=0.02, error=0.01, closure=0.9, anchors=None, before=None, **gaps):
    sizes = {"move": 0.8, "resamples": 0.05} | gaps
    gaps = {name: None if x is None else Gap(x, 10 * x, "degrees") for name, x in sizes.items()}
    anchor_error = anchors and Estimate.of_mean(anchors)
    match = Score(Estimate(distance, np.array([error])), closure, anchor_error=anchor_error)
    return Evidence(match, anchors_before=before, **gaps)


def _verdict(evidence):
    return verdict.decide(reasons.of_judgement(evidence, search.judge(evidence), Limits(), STEPS))


@pytest.mark.parametrize(
    ("figures", "word", "named"),
    [
        ({}, "trust", ["Match", "Move", "Spread"]),
        ({"move": None}, "trust", ["Match", "Spread"]),
        ({"distance": 0.4}, "check", ["Poor match"]),
        ({"distance": 0.2, "closure": None}, "check", ["Poor match"]),
        ({"distance": 0.4, "closure": None}, "reject", ["Poor match"]),
        ({"distance": np.nan, "closure": None}, "reject", ["Poor match"]),
        ({"closure": 0.0}, "reject", ["Poor match"]),
        ({"distance": 0.1, "error": 0.12}, "check", ["Few items"]),
        ({"distance": -0.3, "error": 0.2}, "check", ["Few items"]),
        ({"resamples": None}, "check", ["Not repeated"]),
        ({"move": 0.08}, "check", ["Fits disagree"]),
        ({"resamples": 0.8, "move": 1e4}, "reject", ["Fits disagree"]),
        ({"resamples": np.nan}, "reject", ["Fits disagree"]),
        ({"ties": 0.9}, "reject", ["Ambiguous"]),
        ({"near_ties": 0.9}, "check", ["Ambiguous"]),
        ({"layers": 0.2}, "trust", ["Match", "Move", "Spread"]),
        ({"layers": 0.6}, "check", ["Large bend"]),
        ({"move": 0.0}, "check", ["Does nothing"]),
        ({"move": 0.0, "distance": 3, "closure": None}, "reject", ["Does nothing", "Poor match"]),
    ],
)
def test_each_flaw_has_its_own_reason(figures, word, named):
    found = _verdict(_evidence(**figures))
    assert (found.word, [reason.partition(":")[0] for reason in found.reasons]) == (word, named)


@pytest.mark.parametrize(
    ("figures", "word"),
    [
        ({"ties": 0.9, "anchors": [0.01, 0.02, 0.03]}, "trust"),
        ({"ties": 0.9, "anchors": [0.01, 0.02]}, "reject"),  # too few to leave one out
        ({"ties": 0.9, "anchors": [0.2, 0.25, 0.3]}, "check"),
        ({"ties": 0.9, "anchors": [0.4, 0.45, 0.5]}, "reject"),  # hardly better than B's mean
        ({"anchors": [0.2, 0.25, 0.3]}, "trust"),
        ({"anchors": [0.5, 0.6, 0.7]}, "reject"),
        ({"anchors": [4.0]}, "check"),
        ({"distance": 0.2, "anchors": [0.01, 0.02, 0.03], "before": 0.02}, "check"),
        ({"move": 0.0, "anchors": [0.01, 0.02, 0.03]}, "check"),
    ],
)
def test_anchors_outweigh_the_unpaired_items_if_they_show_a_gain(figures, word):
    assert _verdict(_evidence(**figures)).word == word


@settings(derandomize=True, max_examples=200)
@given(
    st.fixed_dictionaries({name: st.floats(0, 0.5) for name in ("error", "resamples", "ties")}),
    st.floats(-0.1, 0.5),
    st.floats(0, 0.5),
)
def test_more_noise_or_a_wider_spread_never_raises_the_verdict(figures, distance, more):
    before = search.judge(_evidence(distance, **figures)).word
    for name, value in figures.items():
        after = search.judge(_evidence(distance, **figures | {name: value + more})).word
        assert WORDS.index(after) >= WORDS.index(before)


def test_the_spread_is_the_widest_gap_and_is_shown_in_the_users_units():
    evidence = _evidence(resamples=0.05, near_ties=0.25, layers=0.1)
    assert "up to 2.5 degrees" in _verdict(evidence).reasons[2]
    assert Evidence.from_json(evidence.as_json()).spread == evidence.near_ties


def test_there_are_at_most_twenty_thresholds_and_each_is_explained():
    fields = dataclasses.fields(Limits)
    assert sum(np.size(field.default) for field in fields) <= 20
    assert [field.name for field in fields if f"{field.name}: " not in Limits.__doc__] == []
