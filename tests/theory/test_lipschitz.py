import itertools

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.theory.bounds import lipschitz_bound


def _signs(*shape):
    return np.reshape(list(itertools.product([-1, 1], repeat=np.prod(shape))), (-1, *shape))


def _deep_sets(x, own, shared):
    return x @ own + x.mean(-2, keepdims=True) @ shared


@pytest.mark.parametrize("n", [1, 2, 4])
def test_one_layers_gain_is_attained(n):
    own, shared = np.random.default_rng(n).normal(size=(2, 3, 5))
    assert lipschitz_bound([own]) == pytest.approx(np.abs(_signs(3) @ own).max())
    gain = np.abs(_deep_sets(_signs(n, 3), own, shared)).max()
    assert lipschitz_bound([(own, shared)], n=n) == pytest.approx(gain)
    assert gain <= lipschitz_bound([(own, shared)], n=n + 1) + 1e-12
    assert gain <= lipschitz_bound([(own, shared)]) + 1e-12


@pytest.mark.parametrize(("own", "each", "gain"), [(2, 0.5, 3.5), (2, -0.5, 2.5)])
def test_the_papers_layer_on_three_rows(own, each, gain):
    # own I + each 11' has gain |own + each| + (n - 1) |each|. A sum is n times a mean.
    assert lipschitz_bound([([[own]], [[3 * each]])], n=3) == pytest.approx(gain)


@pytest.mark.parametrize("seed", range(3))
def test_a_deep_sets_network_stays_within_the_bound_and_can_reach_it(seed):
    generator = np.random.default_rng(seed)
    pair, hidden, head = (generator.normal(size=shape) for shape in [(2, 2, 6), (6, 3), (3, 1)])

    def network(x):
        return np.tanh(np.maximum(_deep_sets(x, *pair) + 0.3, 0).mean(-2) @ hidden) @ head

    x, step = generator.normal(size=(500, 4, 2)), 1e-3 * generator.choice([-1, 1], (500, 4, 2))
    steepest = np.abs(network(x + step) - network(x)).max() / 1e-3
    assert 0 < steepest <= lipschitz_bound([tuple(pair), hidden, head], n=4)
    assert lipschitz_bound([np.ones((2, 6)), np.ones((6, 3)), np.ones((3, 1))]) == 2 * 6 * 3


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "empty"),
        ([np.ones(3)], "no biases"),
        ([np.ones((8, 3)), np.ones((1, 8))], "inputs x outputs"),
        ([(np.ones((2, 3)), np.ones((3, 2)))], "rectangular"),
        ([[[np.nan]]], "NaN"),
    ],
)
def test_bad_layers_are_named(layers, message):
    with pytest.raises(InputError, match=message):
        lipschitz_bound(layers)
