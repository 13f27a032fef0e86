import numpy as np
import pytest

from mcm.evaluation import distances, verdict


def _kinds(change, before, after=0.0):
    metrics = {"change": change, "relative_discrepancy": after, "diversity": 1.0}
    others = {"threshold": 1, "noise": 0, "disagreement": None, "shared_coordinates": True}
    found = verdict.warnings(metrics, {"relative_discrepancy": before}, **others)
    return [warning.partition(":")[0] for warning in found]


def test_disagreement_is_per_item_and_averages_all_pairs_of_seeds():
    outputs = [np.array([[0.0], [0.0]]), np.array([[0.0], [3.0]]), np.array([[0.0], [6.0]])]
    np.testing.assert_allclose(verdict.disagreement(outputs, unit=2), [0, (3 + 6 + 3) / 3 / 2])


def test_the_typical_distance_ignores_the_order_of_the_items():
    assert distances.typical_distance(np.linspace(0, 1, 2000)[:, None]) == pytest.approx(
        1 / 3, abs=0.02
    )


@pytest.mark.parametrize(
    ("change", "before", "after", "warns"),
    [
        (0.05, 0.5, 0.45, True),
        (0.05, 0.001, 0.0, True),  # A and B are alike
        (0.05, 0.5, 0.05, False),  # a small change that does the job
        (0.9, 0.5, 0.45, False),
    ],
)
def test_copying(change, before, after, warns):
    assert ("Copying" in _kinds(change, before, after)) == warns


@pytest.mark.parametrize(
    ("change", "before", "warns"), [(1.1, 0.1, True), (0.5, 0.1, False), (1.1, 2.0, False)]
)
def test_rewriting(change, before, warns):
    assert _kinds(change, before) == ["Rewriting"] * warns
