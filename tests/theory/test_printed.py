import itertools
import math

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.theory import bounds

LOG10 = math.log(10)


def _log_constant_needed(n, k, epsilon):
    exact = bounds.log_covering_number(n=n, d=1, resolution=k, invariant="sorted")
    return exact - bounds.printed_lemma1(n=n, d=1, epsilon=epsilon)


def test_lemma_1_needs_a_constant_that_grows_with_n():
    assert math.exp(_log_constant_needed(3, 10, 0.1)) == pytest.approx(1.32)
    assert math.exp(_log_constant_needed(10, 10, 0.1)) == pytest.approx(33.5, abs=0.05)
    assert _log_constant_needed(100, 100, 0.01) / LOG10 == pytest.approx(16.6, abs=0.05)
    assert _log_constant_needed(1000, 100, 0.01) / LOG10 == pytest.approx(710.7, abs=0.05)
    for n, k in itertools.product([2, 5, 30], [1, 4, 1000]):
        assert 0 < _log_constant_needed(n, k, 1 / k) <= n * (n - 1) / (2 * k)


@pytest.mark.parametrize(("k", "first"), [(2, 6), (5, 13), (10, 24), (50, 112)])
def test_where_lemma_1_first_fails_with_epsilon_as_a_radius(k, first):
    assert next(n for n in range(1, 200) if _log_constant_needed(n, k, 1 / (2 * k)) > 0) == first


def test_a_thousand_points():
    log_factorial = -bounds.printed_lemma1(n=1000, d=3, epsilon=1)
    assert log_factorial == pytest.approx(5912.128178, abs=1e-6)
    assert log_factorial / 2 / LOG10 == pytest.approx(1283.80, abs=0.005)
    assert bounds.printed_lemma1(n=1000, d=3, epsilon=0.1393) > 0
    assert bounds.printed_lemma1(n=1000, d=3, epsilon=0.1395) < 0
    for epsilon, expected in [(0.1, 214.348), (0.2, -237.197)]:
        claim = bounds.printed_theorem2(n=1000, d=3, m=10**4, epsilon=epsilon)
        assert claim.log_i1 / LOG10 == pytest.approx(expected, abs=1e-3)


def test_a_counterexample_breaks_theorem_2_and_not_the_corrected_bound():
    # Draw m of the multisets over {0, 1/2, 1}, with label 0. The distance to the nearest one drawn
    # is invariant and 1-Lipschitz. It is 0 on the sample, and at least 1/2 on every other multiset.
    n, m = 1000, 10**4
    multisets = bounds.exact_covering_number(n=n, d=1, resolution=3, invariant=True)
    gap = (1 - m / multisets) / 2
    claim = bounds.printed_theorem2(n=n, d=1, m=m, epsilon=0.01)
    assert multisets == 501_501
    assert gap == pytest.approx(0.49003, abs=1e-5)
    assert claim.log_i1 / LOG10 == pytest.approx(-285.7, abs=0.05)
    assert math.exp(claim.log_i2) == pytest.approx(0.043, abs=5e-4)
    assert claim.probability == pytest.approx(0.98)
    assert math.exp(claim.log_gap) < gap < bounds.gap_bound(n=n, d=1, m=m, invariant=True)


def test_theorems_2_and_3_equal_their_formulas():
    claim = bounds.printed_theorem2(n=3, d=2, m=50, epsilon=0.1, lipschitz=9, bound=2, c1=3, c2=5)
    i1, i2 = np.sqrt([6 / (6 * 50 * 0.1**6), (2 * np.log(200) + 2 * np.log(5)) / 50])
    assert np.exp(claim[:3]) == pytest.approx([i1 + i2, i1, i2])
    assert claim.probability == 0
    entropy = math.exp(bounds.printed_theorem3(n=3, d=2, delta=0.5, bound=2, c=3))
    assert entropy == pytest.approx(3 / (6 * 0.5**6) + math.log(24))


def test_theorem_4_has_the_ordinary_rate():
    coarse, fine = (bounds.printed_theorem4(n=3, d=1, epsilon=e, alpha=2) for e in (0.1, 0.05))
    leading = [size.log_weights - size.log_layers for size in (coarse, fine)]
    assert math.exp(leading[1] - leading[0]) == pytest.approx(2.828, abs=1e-3)
    assert math.exp(coarse.log_layers) == pytest.approx(LOG10)
    assert coarse == bounds.printed_theorem4(n=1, d=3, epsilon=0.1, alpha=2)


def test_a_resolution_outside_a_formulas_range_is_refused():
    with pytest.raises(InputError, match="epsilon below 1"):
        bounds.printed_theorem2(n=3, d=1, m=10, epsilon=1)
    with pytest.raises(InputError, match="below 2"):
        bounds.printed_theorem3(n=3, d=1, delta=2)
    with pytest.raises(InputError, match="below 1"):
        bounds.printed_theorem4(n=3, d=1, epsilon=1, alpha=1)
