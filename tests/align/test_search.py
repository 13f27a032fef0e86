import numpy as np
import pytest

from benchmarks.suite import tables
from mcm import align
from mcm.evaluation.scorer import score_pairs


def _search(rows, true_map, anchors=None):
    a, others = np.array_split(rows, 2)
    forward, backward, ties = align.search(a, true_map(others), anchors)
    np.testing.assert_allclose(backward(forward(a)), a, atol=1e-4)
    return score_pairs(forward(a), true_map(a))["relative_error"], ties


def _clusters():
    generator = np.random.default_rng(0)
    members = generator.choice(5, 1200, p=np.arange(1, 6) / 15)
    return generator.normal(size=(5, 3))[members] + 0.2 * generator.normal(size=(1200, 3))


@pytest.mark.slow
def test_rotated_digits_are_recovered_without_a_tie():
    error, ties = _search(*tables.digits(np.random.default_rng(0)))
    assert error < 0.05
    assert ties == 0


@pytest.mark.parametrize("columns", [3, 5])
def test_a_general_linear_map_is_recovered(columns):
    matrix = np.random.default_rng(1).normal(size=(3, columns))
    assert _search(_clusters(), lambda x: x @ matrix + 7)[0] < 0.05


def test_a_symmetric_domain_ties():
    assert _search(*tables.symmetric(np.random.default_rng(0)))[1] >= 1


def test_among_tied_maps_the_one_that_keeps_the_columns_wins():
    error, ties = _search(np.random.default_rng(0).normal(size=(800, 3)), lambda x: x * [1, 5, 2])
    assert error < 0.05
    assert ties >= 1


def test_a_rotation_wins_a_tie_with_a_general_map():
    # Swapping and rescaling these columns leaves their law unchanged, but is no rotation.
    rows = np.random.default_rng(0).exponential(size=(1500, 2)) * [3, 1]
    error, ties = _search(rows, lambda x: -x)
    assert error < 0.05
    assert ties >= 1


def test_on_a_few_hundred_rows_the_search_is_mostly_right_and_ties_when_it_is_not():
    draws = np.random.default_rng(0).gamma([1, 3, 0.4], size=(5, 480, 3)) * [4, 1, 1.5]
    results = [_search(rows, lambda x: x[:, ::-1] * [1, -1, 1]) for rows in draws]
    wrong = [ties for error, ties in results if error > 0.1]
    assert len(wrong) <= 2
    assert all(wrong)


def test_single_columns():
    assert _search(np.random.default_rng(0).exponential(size=(600, 1)), lambda x: -3 * x)[0] < 0.05


@pytest.mark.parametrize("signs", [(1, 1), (-1, 1), (1, -1)])
def test_a_few_anchors_break_a_tie(signs):
    rows = np.random.default_rng(0).uniform(-1, 1, size=(600, 2)) * [3, 1]
    assert _search(rows, lambda x: x * signs)[1] >= 1
    error, ties = _search(rows, lambda x: x * signs, (rows[:4], rows[:4] * signs))
    assert error < 0.05
    assert ties == 0
