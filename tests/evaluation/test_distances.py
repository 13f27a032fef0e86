import numpy as np
import pytest
from scipy import linalg

from mcm.evaluation.distances import frechet, transport


@pytest.mark.parametrize("seed", range(5))
def test_frechet_equals_its_formula(seed):
    generator = np.random.default_rng(seed)
    x, y = (generator.normal(size=(n, 4)) @ generator.normal(size=(4, 4)) + n for n in (30, 33))
    cx, cy = np.cov(x.T), np.cov(y.T)
    traces = np.trace(cx + cy - 2 * linalg.sqrtm(cx @ cy).real)
    assert frechet(x, y) == pytest.approx(np.square(x.mean(0) - y.mean(0)).sum() + traces)


def test_frechet_is_exact_with_fewer_items_than_dimensions():
    x = np.random.default_rng(0).normal(size=(5, 64))
    assert frechet(x, x) == pytest.approx(0, abs=1e-9)
    assert frechet(x + 0.5, x) == pytest.approx(64 * 0.25)


def test_transport_sees_a_shape_that_frechet_cannot():
    x, y = np.random.default_rng(0).exponential(size=(2, 800, 2)) - 1
    assert frechet(-x, y) < 0.05
    assert abs(transport(x, y)) < 0.05
    assert transport(-x, y) > 0.7


def test_transport_does_not_reward_shrinking():
    x, y = np.random.default_rng(0).normal(size=(2, 200, 40))
    assert transport(0.5 * x, y) > transport(x, y) + 3
