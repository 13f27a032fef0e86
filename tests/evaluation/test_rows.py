"""The distance between tables, and the populations in them."""

import numpy as np
import pytest

from mcm.evaluation import populations
from mcm.evaluation.rows import RowEvaluator


def _estimate(change, seed, shape=(600, 8)):
    x, y, sample = np.random.default_rng(seed).normal(size=(3, *shape))
    return RowEvaluator(sample, y).held_out(change(x))


def test_equal_distributions_are_at_no_distance_within_the_stated_error():
    estimates = [_estimate(lambda x: x, seed, (200, 8)) for seed in range(20)]
    values = np.array([each.value for each in estimates])
    error = np.mean([np.linalg.norm(each.influence) for each in estimates])
    assert abs(values.mean()) < 0.006
    assert 0.5 < values.std() / error < 2


def test_a_shift_costs_half_its_square_in_the_columns_part():
    x, y, sample = np.random.default_rng(0).normal(size=(3, 1000, 40))
    parts = RowEvaluator(sample, y).parts(x + 0.4, y)
    assert parts.columns.mean() == pytest.approx(0.4**2 / 2, rel=0.2)


def test_one_wrong_column_counts_among_hundreds():
    assert _estimate(lambda x: x + np.eye(300)[5], 0, (600, 300)).value > 0.15


def test_columns_that_are_each_right_but_wrongly_combined_count():
    x, y, sample = np.random.default_rng(0).normal(size=(3, 600, 1)) + np.zeros(2)
    evaluator = RowEvaluator(sample, y)
    assert evaluator.held_out(x).value < 0.03
    assert evaluator.held_out(x * [1, -1]).value > 1


@pytest.mark.parametrize("draw", ["normal", "exponential", "uniform"])
@pytest.mark.parametrize("width", [1, 40])
def test_rows_with_no_gap_are_one_population(draw, width):
    rows = getattr(np.random.default_rng(0), draw)(size=(1000, width))
    assert not populations.label(rows).any()


def test_thinning_evens_out_populations_that_one_column_of_many_marks():
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(2, 1000, 30))
    x[:100, 3] += 7
    y[:400, 3] += 7
    ours, theirs = populations.common(x, y)
    assert (ours[:100].sum(), ours[100:].sum()) == pytest.approx((100, 600), abs=8)
    assert (theirs[:400].sum(), theirs[400:].sum()) == pytest.approx((100, 600), abs=8)
