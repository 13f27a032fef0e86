import itertools

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.theory import counting_conditions, covering_number


def _graph(size, edges):
    close = np.eye(size, dtype=bool)
    for i, j in edges:
        close[i, j] = close[j, i] = True
    return close


def _random_graph(generator, size, density):
    return _graph(size, np.argwhere(np.triu(generator.random((size, size)) < density)))


def _checked(close, **settings):
    cover = covering_number(close, **settings)
    assert sorted(itertools.chain(*cover.classes)) == list(range(len(close)))
    assert all(close[np.ix_(items, items)].all() for items in cover.classes)
    assert cover.number == len(cover.classes)
    return cover


def _brute_force(close):
    partitions = [[]]
    for item in range(len(close)):
        joined = [
            [*classes[:i], [*members, item], *classes[i + 1 :]]
            for classes in partitions
            for i, members in enumerate(classes)
            if close[item, members].all()
        ]
        partitions = joined + [[*classes, [item]] for classes in partitions]
    return min(map(len, partitions))


@pytest.mark.parametrize(
    ("size", "edges", "number"),
    [
        (0, [], 0),
        (3, [], 3),
        (3, itertools.pairwise(range(3)), 2),
        (4, itertools.pairwise(range(4)), 2),
        (5, itertools.pairwise([*range(5), 0]), 3),
        (5, [(0, leaf) for leaf in range(1, 5)], 4),
    ],
)
def test_paths_a_cycle_and_a_star(size, edges, number):
    cover = _checked(_graph(size, edges))
    assert (cover.number, cover.exact) == (number, True)


def test_small_relations_agree_with_brute_force():
    generator = np.random.default_rng(0)
    for density in np.linspace(0.1, 0.9, 60):
        close = _random_graph(generator, 8, density)
        cover = _checked(close)
        assert (cover.number, cover.exact) == (_brute_force(close), True)


def test_the_greedy_cover_is_called_exact_only_when_it_is():
    generator, improved = np.random.default_rng(0), 0
    for _ in range(30):
        close = _random_graph(generator, 18, 0.5)
        greedy, least = _checked(close, max_steps=0), _checked(close)
        assert least.exact
        assert greedy.number == least.number if greedy.exact else greedy.number >= least.number
        improved += least.number < greedy.number
    assert improved


def test_a_hundred_items():
    generator = np.random.default_rng(0)
    points = np.sort(generator.uniform(size=100))
    sweep, end = 0, -1  # on a line, sweeping from the left is optimal
    for point in points:
        if point > end:
            sweep, end = sweep + 1, point + 0.1
    points = generator.permutation(points)
    cover = _checked(np.abs(points[:, None] - points) <= 0.1)
    assert (cover.number, cover.exact) == (sweep, True)
    assert not _checked(_random_graph(generator, 100, 0.5), max_steps=500).exact


@pytest.mark.parametrize(
    ("close", "message"),
    [
        (np.eye(2), "boolean"),
        (np.ones((2, 3), bool), "square"),
        (np.tri(2, dtype=bool), "symmetric"),
        (np.zeros((2, 2), bool), "diagonal"),
    ],
)
def test_a_bad_relation_is_named(close, message):
    with pytest.raises(InputError, match=message):
        covering_number(close)


def test_the_conditions_are_those_of_the_proved_theorem():
    dpms = counting_conditions(depth=3, epsilon0=0.125, epsilon1=1, epsilon2=0.49)
    assert (dpms.depth, dpms.discrepancy) == (6, 0.25)
    # The informal statement allows both of these.
    with pytest.raises(InputError, match=r"epsilon2 below 0\.5"):
        counting_conditions(depth=3, epsilon0=0.125, epsilon1=1, epsilon2=0.5)
    with pytest.raises(InputError, match="epsilon1 above 1"):
        counting_conditions(depth=3, epsilon0=0.25, epsilon1=1, epsilon2=0.1)
