import numpy as np
import pytest
from scipy import stats

from mcm.theory import energy_distance, mmd, sliced_wasserstein


@pytest.mark.parametrize("sizes", [(1, 5), (40, 40), (700, 33)])
def test_one_dimension_agrees_with_scipy(sizes):
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=sizes[0]), generator.exponential(size=sizes[1])
    assert energy_distance(x, y) == pytest.approx(stats.energy_distance(x, y) ** 2)
    assert sliced_wasserstein(x, y) == pytest.approx(stats.wasserstein_distance(x, y))


def test_two_points_in_the_plane():
    x, y = [[0, 0]], [[3, 4]]
    assert energy_distance(x, y) == pytest.approx(10)
    assert mmd(x, y, bandwidth=2) == pytest.approx(np.sqrt(2 - 2 * np.exp(-25 / 8)))
    assert mmd(x, y) == mmd(x, y, bandwidth=5)
    assert mmd(x, x) == 0
    assert sliced_wasserstein(x, y, directions=4000) == pytest.approx(5 * 2 / np.pi, rel=0.03)


@pytest.mark.parametrize("measure", [energy_distance, mmd, sliced_wasserstein])
def test_each_is_symmetric_and_sees_more_than_second_moments(measure):
    x, y = np.random.default_rng(0).exponential(size=(2, 500, 2)) - 1
    assert measure(x, x[::-1]) == pytest.approx(0, abs=1e-6)
    assert measure(x, y) == pytest.approx(measure(y, x))
    assert measure(-x, y) > 2.5 * measure(x, y) > 0
