import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mcm.errors import InputError
from mcm.theory import LeakyNetwork, ambiguous_pair, is_invariant

F = LeakyNetwork([[[1, 2], [0, 1]], [[1, 0], [-1, 1]], [[2, 1], [1, 1]]])
EYE = np.eye(2)
POINTS = np.random.default_rng(0).normal(size=(200, 2))


def _activate(x, slope=0.2):
    return np.maximum(x, 0) + slope * np.minimum(x, 0)


def _random(generator, depth, slope=0.2):
    rotations = np.linalg.qr(generator.normal(size=(depth + 1, 4, 4)))[0]
    return LeakyNetwork(rotations * generator.uniform(0.5, 2, (depth + 1, 1, 4)), slope=slope)


def test_a_worked_example_and_its_inverse():
    assert (F.depth, F.width) == (2, 2)
    assert_allclose(F([1, -2]), [-0.04, 0.08])
    expected = [[[-5, 5], [5, -10]], [[5, 0], [5, 5]], [[-1, 2], [0, -1]]]
    assert_allclose(F.inverse().weights, expected, atol=1e-12)
    assert_allclose(F.inverse().preactivations(F([1, -2])), [[0.6, -1], [3, 2], [1, -2]])


@pytest.mark.parametrize("slope", [0.01, 0.2, 3])
@pytest.mark.parametrize("depth", [0, 1, 2, 3, 5])
def test_the_inverse_retraces_every_layer(depth, slope):
    generator = np.random.default_rng(depth)
    f, x = _random(generator, depth, slope), generator.normal(size=(50, 4))
    tolerance = 1e-12 * max(slope, 1 / slope) ** depth
    *retraced, returned = f.inverse().preactivations(f(x))
    assert_allclose(returned, x, atol=tolerance)
    assert_allclose(f(f.inverse()(x)), x, atol=tolerance)
    for back, forth in zip(retraced[::-1], f.preactivations(x)[:-1], strict=True):
        assert_allclose(back, -_activate(forth, slope) / slope, atol=tolerance)


@pytest.mark.parametrize("depths", [(0, 0), (0, 2), (1, 0), (2, 3)])
def test_composition_adds_depths(depths):
    generator = np.random.default_rng(0)
    f, g = (_random(generator, depth) for depth in depths)
    x = generator.normal(size=(50, 4))
    assert f.after(g).depth == sum(depths)
    assert_allclose(f.after(g)(x), f(g(x)), atol=1e-12)
    assert_allclose(
        f.after(g).inverse().weights, g.inverse().after(f.inverse()).weights, atol=1e-12
    )


@pytest.mark.parametrize("depth", range(4))
def test_gauge_padding_and_scaling_keep_the_function(depth):
    generator = np.random.default_rng(depth)
    f, x = _random(generator, depth), generator.normal(size=(50, 4))
    taus = [generator.permutation(np.diag(generator.uniform(0.1, 9, 4))) for _ in range(depth)]
    layers = zip(f.regauged(taus).preactivations(x), f.preactivations(x), strict=True)
    for (moved, original), tau in zip(layers, [*taus, np.eye(4)], strict=True):
        assert_allclose(moved, original @ tau.T, atol=1e-12)
    assert f.padded().depth == depth + 2
    assert_allclose(f.padded()(x), f(x), atol=1e-12)
    assert_allclose(f(3 * x), 3 * f(x), atol=1e-12)


def test_the_invariants_are_the_invertible_matrices_that_commute():
    matrices = np.reshape(list(itertools.product(range(-2, 3), repeat=4)), (-1, 2, 2))
    commuting = [
        abs(np.linalg.det(m)) > 0.5 and np.allclose(_activate(POINTS @ m), _activate(POINTS) @ m)
        for m in matrices
    ]
    assert [is_invariant(m) for m in matrices] == commuting
    assert sum(commuting) == 8
    assert not is_invariant(-EYE)


def test_two_decompositions_need_not_differ_by_a_gauge():
    undo = [np.diag([1, -5]), np.diag([1, -1])]
    f, g = LeakyNetwork([EYE, *undo]), LeakyNetwork([*undo, EYE])
    expected = np.stack([_activate(_activate(POINTS[:, 0])), POINTS[:, 1]], 1)
    assert_allclose(f(POINTS), expected)
    assert_allclose(g(POINTS), expected)
    assert not is_invariant(g.weights[0] @ np.linalg.inv(f.weights[0]))


def test_depth_can_exceed_complexity():
    assert_allclose(LeakyNetwork([[[1]], [[-2]], [[1]]])(POINTS[:, :1]), -0.4 * POINTS[:, :1])


def test_a_shuffle_of_b_keeps_circularity_and_b():
    h, shuffle = LeakyNetwork([np.diag([1, 2])]), LeakyNetwork([[[0, 0.5], [2, 0]]])
    other, _ = ambiguous_pair(h, h.inverse(), shuffle=shuffle)
    right, printed = other.weights[0], h.after(shuffle).weights[0]
    assert_allclose(right @ right.T, np.diag([1, 4]))
    assert_allclose(printed @ printed.T, np.diag([0.25, 16]))

    forward, backward = ambiguous_pair(h, h.inverse(), shuffle=F)
    assert_allclose(backward(forward(POINTS)), POINTS)
    assert_allclose(forward(backward(POINTS)), POINTS)
    assert np.abs(forward(POINTS) - h(POINTS)).mean() > 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LeakyNetwork([]), "list of M x M"),
        (lambda: LeakyNetwork(EYE), "list of M x M"),
        (lambda: LeakyNetwork([EYE, np.eye(3)]), "rectangular"),
        (lambda: LeakyNetwork([EYE, np.ones((2, 2))]), r"weights\[1\] is singular"),
        (lambda: LeakyNetwork([EYE * np.nan]), "NaN"),
        (lambda: LeakyNetwork([EYE], slope=1), "linear"),
        (lambda: LeakyNetwork([EYE], slope=0), "above 0"),
        (lambda: F([1, 2, 3]), "length 2"),
        (lambda: F.after(LeakyNetwork([EYE], slope=0.1)), "one slope"),
        (lambda: F.regauged([EYE]), "Give 2 matrices"),
        (lambda: F.regauged([EYE, -EYE]), "commute"),
        (lambda: is_invariant([1, 2]), "square"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
