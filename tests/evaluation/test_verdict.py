import numpy as np
import pytest

from mcm.evaluation import verdict


def test_disagreement_is_per_item_and_averages_all_pairs_of_seeds():
    outputs = [np.array([[0.0], [0.0]]), np.array([[0.0], [3.0]]), np.array([[0.0], [6.0]])]
    np.testing.assert_allclose(verdict.disagreement(outputs, unit=2), [0, (3 + 6 + 3) / 3 / 2])


def test_the_typical_gap_ignores_the_order_of_the_items():
    assert verdict.typical_gap(np.linspace(0, 1, 2000)[:, None]) == pytest.approx(1 / 3, abs=0.02)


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
    metrics = {"change": change, "relative_discrepancy": after}
    assert bool(verdict.copying_warning(metrics, {"relative_discrepancy": before})) == warns


@pytest.mark.parametrize(
    ("change", "before", "warns"), [(1.1, 0.1, True), (0.5, 0.1, False), (1.1, 2.0, False)]
)
def test_rewriting(change, before, warns):
    warning = verdict.rewriting_warning({"change": change}, {"relative_discrepancy": before})
    assert bool(warning) == warns
