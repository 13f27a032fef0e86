import numpy as np
import pytest

from mcm.kinds.tables.moments import Moments


def _reference(column, heap):
    values = column[column != heap]
    values = values if len(values) >= 8 else column
    low, high = np.quantile(values, (0.005, 0.995))
    reach = 4 * values.std()
    cut = values.clip(min(low, values.mean() - reach), max(high, values.mean() + reach))
    return cut.mean(), cut.std()


@pytest.mark.parametrize("seed", range(5))
def test_each_column_is_measured_without_its_heap_or_its_far_tails(seed):
    generator = np.random.default_rng(seed)
    rows = 5 + generator.standard_t(1.5, (generator.integers(20, 900), 4))
    rows[generator.random(rows.shape) < [0, 0.3, 0.9, 0.3]] = 0
    heaps = np.array([0, 0, 0, np.nan])
    wanted = np.transpose(list(map(_reference, rows.T, heaps)))
    np.testing.assert_allclose(Moments.of(rows, heaps).whole, wanted, rtol=1e-6)


def test_each_resample_leaves_out_a_tenth_of_the_rows():
    rows = np.random.default_rng(0).uniform(size=(95, 2))
    others = np.delete(rows, slice(3, None, 10), axis=0)
    found = Moments.of(rows, np.full(2, np.nan)).resampled[3]
    np.testing.assert_allclose(found, [others.mean(0), others.std(0)])


def test_a_constant_column_has_no_spread_at_all():
    moments = Moments.of(np.full((50, 1), 0.1, np.float32), np.full(1, np.nan))
    assert not moments.whole[1].any() and not moments.resampled[:, 1].any()
