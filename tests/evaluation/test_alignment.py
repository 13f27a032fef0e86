import numpy as np
import pytest

from mcm.evaluation.scorer import matched_error, score_pairs


def test_hand_computed_scores():
    scores = score_pairs(np.array([[1.0], [1.0], [8.0]]), np.array([[0.0], [4.0], [8.0]]))
    expected = {"l1": 4 / 3, "top1": 2 / 3, "relative_error": (10 / 3) / (2 * 32 / 3)}
    assert scores == pytest.approx(expected)


def test_truth_is_perfect_with_duplicates_and_a_large_offset():
    targets = 1e9 + np.array([[0.0, 1.0], [0.0, 1.0], [2.0, 0.5]])
    assert score_pairs(targets, targets) == {"l1": 0, "top1": 1, "relative_error": 0}


def test_a_shuffled_pairing_has_a_relative_error_of_one():
    targets = np.random.default_rng(0).normal(size=(1000, 8))
    scores = score_pairs(np.roll(targets, 1, axis=0), targets)
    assert scores["relative_error"] == pytest.approx(1, abs=0.05)
    assert scores["top1"] == 0


def test_matched_error_forgives_only_the_order_of_rows():
    targets = np.array([[[0.0], [2.0]], [[4.0], [6.0]]])  # a shuffled pairing's error is 8
    assert matched_error(targets[:, ::-1] + 1, targets) == {"matched_error": 1 / 8}
