import itertools
import math

import numpy as np
import pytest

from mcm.theory.bounds import exact_covering_number, log_covering_number

KINDS = [False, "sorted", True]


def _cells(n, d, k):
    return np.reshape(list(itertools.product(range(k), repeat=n * d)), (-1, n, d))


def _log_count(n, d, k, invariant):
    return log_covering_number(n=n, d=d, resolution=k, invariant=invariant)


@pytest.mark.parametrize(
    ("n", "d", "k", "domain", "orbits", "volume", "touching"),
    [
        (2, 1, 4, 10, 10, 8, 13),
        (3, 1, 10, 220, 220, 166.67, 328),
        (2, 2, 3, 54, 45, 40.5, 72),
        (3, 2, 3, 270, 165, 121.5, 540),
    ],
)
def test_the_counts_agree_with_enumeration(n, d, k, domain, orbits, volume, touching):
    cells = _cells(n, d, k)
    first = cells[:, :, 0]
    enumerated = [
        len(cells),
        (np.diff(first) <= 0).all(1).sum(),
        len({tuple(sorted(map(tuple, cell))) for cell in cells}),
    ]
    counts = [exact_covering_number(n=n, d=d, resolution=k, invariant=kind) for kind in KINDS]
    assert counts == enumerated == [k ** (n * d), domain, orbits]
    assert counts[0] / math.factorial(n) == pytest.approx(volume, abs=0.01)
    # Cells that only touch the domain are not needed.
    assert (first <= np.minimum.accumulate(first, 1) + 1).all(1).sum() == touching


@pytest.mark.parametrize(("n", "d", "k"), [(3, 1, 4), (2, 2, 3)])
def test_sorted_points_fill_that_many_cells(n, d, k):
    points = np.random.default_rng(0).uniform(size=(5000, n, d))
    points = np.take_along_axis(points, np.argsort(-points[:, :, :1], 1), 1)
    filled = len(np.unique(np.floor(points * k), axis=0))
    assert filled == exact_covering_number(n=n, d=d, resolution=k, invariant="sorted")


@pytest.mark.parametrize("invariant", KINDS)
def test_the_logarithm_agrees_with_exact_integers(invariant):
    for n, d, k in itertools.product([1, 7, 1000], [1, 3, 10], np.array([1, 2, 100])):
        exact = exact_covering_number(n=n, d=d, resolution=k, invariant=invariant)
        assert _log_count(n, d, k, invariant) == pytest.approx(math.log(exact), rel=1e-12)


def test_a_thousand_points():
    assert _log_count(1000, 3, 10, True) == pytest.approx(1381.574846, abs=1e-6)
    assert _log_count(1000, 10, 100, True) == pytest.approx(40139.5737, abs=1e-4)
