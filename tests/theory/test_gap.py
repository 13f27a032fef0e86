import math

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.theory.bounds import best_resolution, exact_covering_number, gap_bound, log_samples_needed


def _random_settings(seed):
    generator = np.random.default_rng(seed)
    return {
        "n": generator.integers(1, 5),
        "d": generator.integers(1, 3),
        "invariant": [True, False, "sorted"][seed % 3],
        "lipschitz": generator.uniform(0.3, 3),
        "bound": generator.uniform(0.3, 3),
        "failure_probability": generator.uniform(0.001, 0.5),
    }


@pytest.mark.parametrize(("invariant", "expected"), [(True, 0.311059), (False, 0.434904)])
def test_a_fixed_resolution(invariant, expected):
    gap = gap_bound(n=3, d=1, m=10**4, invariant=invariant, resolution=10)
    assert type(gap) is float
    assert gap == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("n", "d", "m", "invariant", "plain"),
    [
        (3, 1, 1e4, (0.3082, 11), (0.4184, 8)),
        (8, 1, 1e4, (0.5656, 5), (1.1194, 2)),
        (16, 1, 1e6, (0.4391, 6), (1.1897, 2)),
        (100, 1, 1e6, (0.7199, 3), (2.0015, 1)),
        (4, 2, 1e6, (0.5061, 5), (0.6897, 4)),
        (1000, 3, 1e6, (2.0015, 1), (2.0015, 1)),
    ],
)
def test_the_best_resolution(n, d, m, invariant, plain):
    for kind, (gap, k) in [(True, invariant), (False, plain)]:
        assert gap_bound(n=n, d=d, m=m, invariant=kind) == pytest.approx(gap, abs=5e-5)
        assert best_resolution(n=n, d=d, m=m, invariant=kind) == k


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_is_the_least_value_of_its_formula(seed):
    settings, m = _random_settings(seed), 10 ** (2 + seed % 5)
    n, d, invariant, lipschitz, bound, eta = settings.values()

    def formula(k):
        cells = exact_covering_number(n=n, d=d, resolution=k, invariant=invariant)
        entropy = (cells - 1) * math.log(3) + math.log(math.floor(2 * bound * k / lipschitz) + 2)
        return 2 * lipschitz / k + math.sqrt((entropy + math.log(1 / eta)) / (2 * m))

    assert gap_bound(m=m, **settings) == pytest.approx(min(map(formula, range(1, 1000))))


@pytest.mark.parametrize("seed", range(12))
def test_the_samples_needed_invert_the_bound(seed):
    settings, gap = _random_settings(seed), 0.2 + 0.05 * seed
    m = math.exp(log_samples_needed(gap=gap, **settings))
    enough, too_few = math.ceil(m * (1 + 1e-9)), math.floor(m * (1 - 1e-9))
    assert gap_bound(m=enough, **settings) <= gap < gap_bound(m=too_few, **settings)


def test_invariance_is_worth_n_factorial_in_samples_and_far_less_in_the_gap():
    needed = [log_samples_needed(n=1000, d=3, gap=1e-3, invariant=kind) for kind in (False, True)]
    assert needed[0] - needed[1] == pytest.approx(math.lgamma(1001), abs=0.01)
    gaps = [gap_bound(n=1000, d=3, m=10**12000, invariant=kind) for kind in (False, "sorted", True)]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[0] / gaps[2] == pytest.approx(7.17, abs=0.01)


def test_extreme_settings_neither_hang_nor_raise():
    assert gap_bound(n=1000, d=3, m=10, invariant=False, resolution=10) == math.inf
    assert 1 < gap_bound(n=1, d=1, m=10, invariant=True, lipschitz=1e30) < 1e30
    assert 0 < log_samples_needed(n=64, d=1, gap=0.1, invariant=True, lipschitz=1e30) < math.inf


def test_the_rounding_in_the_proof_errs_and_steps_no_more_than_claimed():
    generator, k, lipschitz = np.random.default_rng(0), 10, 3
    slopes = np.repeat(generator.choice([-lipschitz, lipschitz], size=(2000, 2 * k)), 5, 1)
    f = generator.uniform(size=(2000, 1)) + np.cumsum(slopes, 1) / (10 * k)
    levels = np.floor(f[:, 4::10] * k / lipschitz + 0.5)
    assert np.abs(np.diff(levels)).max() == 1
    assert 0.99 < np.abs(np.repeat(levels, 10, 1) - f * k / lipschitz).max() <= 1


@pytest.mark.parametrize(
    "bad",
    [
        {"n": 0},
        {"d": 1.5},
        {"m": -1},
        {"m": math.inf},
        {"invariant": "yes"},
        {"lipschitz": 0},
        {"bound": math.nan},
        {"bound": "1"},
        {"failure_probability": 1},
        {"resolution": 0},
    ],
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=f"^{next(iter(bad))} is"):
        gap_bound(**{"n": 3, "d": 1, "m": 100, "invariant": True} | bad)
