"""Each check on figures that should pass it and on ones that should not, and their verdict."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcm.evaluation import checks, distances, populations, verdict
from mcm.evaluation.checks import images, networks, tables
from mcm.evaluation.patches import Estimate
from mcm.evaluation.verdict import Check, Verdict

WORDS = ["trust", "check", "reject"]


def _failures(found):
    return {c.finding.partition(":")[0]: c.word for c in found if c.word != "trust"}


def _estimate(value, error=0.002):
    return Estimate(value, np.array([error]))


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.sampled_from(WORDS), min_size=1))
def test_the_first_of_the_worst_checks_decides_and_the_verdict_survives_json(words):
    found = verdict.decide(
        [Check(w, f"finding {i}", f"step {i}") for i, w in enumerate(words)], "x"
    )
    worst = max(words, key=WORDS.index)
    assert (found.word, found.reasons[0]) == (worst, f"finding {words.index(worst)}")
    if worst != "trust":
        assert found.next_step == f"step {words.index(worst)}"
        assert len(found.reasons) == len(words) - words.count("trust")
    assert Verdict.from_fields(found.fields()) == found


def test_the_typical_distance_ignores_the_order_of_the_items():
    items = np.linspace(0, [1, 30], 2000)
    assert distances.typical_distance(items[:, :1]) == pytest.approx(1 / 3, abs=0.02)
    np.testing.assert_allclose(distances.typical_by_column(items), [1 / 3, 10], rtol=0.05)


@pytest.mark.parametrize(
    ("change", "before", "after", "failures"),
    [
        (0.05, 0.5, 0.45, {"Copying": "check"}),
        (0.05, 0.001, 0.0, {"Copying": "check"}),  # A and B are alike
        (0.05, 0.5, 0.05, {}),  # a small change that does the job
        (0.5, 0.1, 0.0, {}),
        (1.1, 0.1, 0.0, {"Rewriting": "reject"}),
        (1.1, 2.0, 0.0, {}),
    ],
)
def test_a_network_may_change_too_little_or_too_much(change, before, after, failures):
    metrics = {"change": change, "relative_discrepancy": after}
    of_nothing = {"relative_discrepancy": before}
    assert _failures(networks.change(metrics, of_nothing, shared_coordinates=True)) == failures


@pytest.mark.parametrize(
    ("losses", "fails"),
    [([1.9, 1.2, 221_698, 3], True), ([-0.001, 2, -3, 2, 1, 2, 9, 1], False), ([5], False)],
)
def test_a_loss_that_blew_up_is_rejected_even_if_it_came_down(losses, fails):
    history = [{"step": step, "mapping/loss": loss} for step, loss in enumerate(losses)]
    assert _failures(checks.stability("g", history)) == ({"Unstable": "reject"} if fails else {})


@pytest.mark.parametrize(
    ("distance", "error", "failures"),
    [
        (0.01, 0.002, {}),
        (0.04, 0.002, {"Loose match": "check"}),
        (0.07, 0.002, {"Poor match": "check"}),
        (0.2, 0.002, {"Poor match": "reject"}),
        (0.01, 0.1, {"Few items": "check"}),
    ],
)
def test_a_local_rungs_match(distance, error, failures):
    assert (
        _failures(images.match(_estimate(distance, error), {}, limit=0.05, recolours=True))
        == failures
    )


def test_one_wrong_scale_is_named():
    by_scale = {0: _estimate(0), 1: _estimate(0), 2: _estimate(0.2), 4: _estimate(0)}
    (found,) = images.every_scale(by_scale, "")
    assert (found.word, "patches of 8 pixels" in found.finding) == ("check", True)


@pytest.mark.parametrize(
    ("error", "before", "word"),
    [(0.02, 0.1, "trust"), (0.2, 0.1, "check"), (0.4, 3, "check"), (0.4, 0.3, "reject")],
)
def test_an_inverse_that_gains_nothing_or_loses_much_is_poor(error, before, word):
    assert images.inverse(error, before).word == word


ROTATION = tables.Facts(
    **{"words": "a rotation", "rows": 2000, "columns": 8, "distance": 0.02, "error": 0.01},
    **{"matches": True, "lower": {}, "worst_column": "column 'crp'", "closure": 0.9},
    **{"disagreement": 0.05, "rival": None, "searched": True, "shared_rows": 1, "bound": None},
    **dict.fromkeys(["unchanged", "by_name", "is_in_order", "thinned", "overruled"], False),
    **{"predicted_columns": (), "guessed_columns": (), "anchors": 0, "may_be_proportions": False},
)
FEW = {"searched": False, "error": 0.2, "is_in_order": True}


@pytest.mark.parametrize(
    ("change", "failures", "advice"),
    [
        ({}, {}, "Apply it"),
        ({"disagreement": 0.8}, {"Fits disagree": "reject"}, "ten known pairs"),
        ({"disagreement": 0.8, "rows": 60}, {"Fits disagree": "reject"}, "more rows"),
        ({"rival": 0.2}, {"Ambiguous": "reject"}, "ten known pairs"),
        ({"rival": 2.5, "anchors": 2}, {"Ambiguous": "check"}, "more anchors"),
        ({"matches": False, "closure": 0}, {"No match": "reject"}, "ten known pairs"),
        ({"matches": False, "distance": 0.3}, {"Poor match": "check"}, "ten known pairs"),
        ({"bend": 0.2}, {}, "Apply it"),
        ({"bend": 0.6}, {"Large bend": "check"}, "ten known pairs"),
        ({"bend": 0.2, "closure": 0}, {"Large bend": "check"}, "ten known pairs"),
        ({"bend": 0.2, "shared_rows": 0.8}, {"Proportions": "check"}, "ten known pairs"),
        ({"by_name": True}, {"Columns mixed": "check"}, "names"),
        ({"by_name": True, "searched": False, "mixing": 0.1}, {}, "Apply it"),
        ({"by_name": True, "searched": False, "mixing": 0.9}, {"Columns mixed": "check"}, "names"),
        ({"distance": 0.17, "closure": None}, {"Poor match": "check"}, "ten known pairs"),
        ({"disagreement": float("nan")}, {"Fits disagree": "reject"}, "ten known pairs"),
        ({"searched": False}, {"Columns guessed": "check"}, "same names"),
        (FEW | {"bound": 0.05}, {}, "Apply it"),
        (FEW | {"bound": 0.3}, {"Few items": "check"}, "more items"),
    ],
)
def test_each_doubt_about_a_table_has_its_own_reason_and_advice(change, failures, advice):
    found = list(tables.of_rung(dataclasses.replace(ROTATION, **change), limit=0.15))
    assert _failures(found) == failures
    assert advice in verdict.decide(found).next_step


@pytest.mark.parametrize(
    ("unpaired", "is_settled", "is_missed", "word"),
    [
        ("reject", True, False, "trust"),
        ("reject", False, False, "check"),
        ("trust", False, False, "trust"),
        ("trust", False, True, "reject"),
    ],
)
def test_anchors_outweigh_the_unpaired_items(unpaired, is_settled, is_missed, word):
    own = [Check(unpaired, "finding", "step")]
    found = checks.with_anchors(own, 0.2, is_settled=is_settled, is_missed=is_missed)
    assert verdict.decide(found).word == word


def test_other_proportions_leave_the_ends_in_place_and_a_shift_does_not():
    generator = np.random.default_rng(0)

    def rows(share):
        return generator.normal(size=(2000, 5)) + 1.2 * (generator.random((2000, 1)) < share)

    assert populations.keep_their_extent(rows(0.2), rows(0.7))
    assert not populations.keep_their_extent(rows(0.2), rows(0.2) + 0.6)
