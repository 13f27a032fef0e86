"""How checks become one verdict, and the checks that are particular to a kind of data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcm.evaluation import distances, populations, verdict
from mcm.evaluation.verdict import Check, Verdict
from mcm.experiments import networks
from mcm.kinds.images import checks

WORDS = ["trust", "check", "reject"]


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
    ("move", "before", "after", "copies"),
    [
        (0.05, 0.5, 0.45, True),
        (0.05, 0.001, 0.0, True),  # A and B are alike
        (0.05, 0.5, 0.05, False),  # a small change that does the job
        (0.5, 0.1, 0.0, False),
    ],
)
def test_a_network_may_only_copy_its_inputs(move, before, after, copies):
    assert bool(list(networks._of_copying(move, before, after))) == copies


@pytest.mark.parametrize(
    ("error", "before", "words"),
    [(0.02, 0.1, []), (0.2, 0.1, ["check"]), (0.4, 3, ["check"]), (0.4, 0.3, ["reject"])],
)
def test_an_inverse_that_gains_nothing_or_loses_much_is_poor(error, before, words):
    assert [check.word for check in checks._of_inverse(error, before)] == words


def test_other_proportions_leave_the_ends_in_place_and_a_shift_does_not():
    generator = np.random.default_rng(0)

    def rows(share):
        return generator.normal(size=(2000, 5)) + 1.2 * (generator.random((2000, 1)) < share)

    assert populations.keep_their_extent(rows(0.2), rows(0.7))
    assert not populations.keep_their_extent(rows(0.2), rows(0.2) + 0.6)
    assert not populations.keep_their_extent(rows(0.0), 2 * rows(0.0))
