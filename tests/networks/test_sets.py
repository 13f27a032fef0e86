import functools
import itertools
import json

import jax
import numpy as np
import pytest
from flax import traverse_util

from mcm.errors import InputError
from mcm.networks import sets, sorting

SIZES = {"width": 6, "depth": 2, "outputs": 3}
MODULES = {
    "layer": sets.EquivariantLayer(outputs=3),
    "mean": sets.DeepSets(**SIZES),
    "sum": sets.DeepSets(**SIZES, pooling="sum"),
    "max": sets.DeepSets(**SIZES, pooling="max"),
    "features": sets.SortedFeatures(**SIZES, bins=3),
    "sorted": sets.SortedMLP(**SIZES),
    "flat": sets.FlatMLP(**SIZES),
}
# Every way to pad four rows, from the empty set to the full one.
MASK = np.array(list(itertools.product([False, True], repeat=4)))


def _sets(seed=0):
    """Rounded, so that first entries often tie."""
    return np.random.default_rng(seed).normal(size=(16, 4, 2)).round().astype(np.float32)


def _weights(module, x):
    """Random throughout: zero biases would hide padding that leaks."""
    generator = np.random.default_rng(0)
    shapes = jax.eval_shape(module.init, jax.random.key(0), x)
    return jax.tree.map(lambda s: generator.normal(0.1, 0.5, s.shape).astype(s.dtype), shapes)


@functools.cache
def _network(name):
    module = MODULES[name]
    return functools.partial(jax.jit(module.apply), _weights(module, _sets()))


def _close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=False)


@pytest.mark.parametrize("name", MODULES)
def test_symmetry_under_every_permutation(name):
    network, x = _network(name), _sets()
    y = np.asarray(network(x, MASK))
    assert y.std(axis=0).min() > 1e-3
    changes = []
    for order in map(list, itertools.permutations(range(4))):
        expected = y[:, order] if name == "layer" else y
        changes.append(abs(np.asarray(network(x[:, order], MASK[:, order])) - expected).max())
    if name == "flat":
        assert min(changes[1:]) > 0.01
    else:
        assert max(changes) <= (0 if name == "sorted" else 1e-5 * abs(y).max())


@pytest.mark.parametrize("name", MODULES)
def test_padding_reaches_neither_outputs_nor_gradients(name):
    def loss(weights, x):
        y = MODULES[name].apply(weights, x, MASK)
        return (y**2).sum(), y

    run = jax.jit(jax.grad(loss, argnums=(0, 1), has_aux=True))
    weights = _weights(MODULES[name], _sets())
    results = [
        run(weights, np.where(MASK[..., None], _sets(), padding))
        for padding in (0.0, 1e30, np.nan, -np.inf)
    ]
    for first, *others in zip(*map(jax.tree.leaves, results), strict=True):
        assert np.isfinite(first).all() and np.any(first)
        assert all(np.array_equal(first, other) for other in others)
    (_, input_gradient), _ = results[0]
    assert not np.asarray(input_gradient)[~MASK].any()


@pytest.mark.parametrize("name", ["layer", "mean", "sum", "max", "features"])
def test_a_padded_set_equals_the_set_alone(name):
    network, x, three = _network(name), _sets(), MASK.sum(axis=1) == 3
    padded = np.asarray(network(x, MASK))[three]
    alone = network(x[three][MASK[three]].reshape(-1, 3, 2))
    _close(padded[MASK[three]].reshape(alone.shape) if name == "layer" else padded, alone)


@pytest.mark.parametrize("name", ["mean", "features", "sorted"])
def test_vmap_over_batches(name):
    network, x = _network(name), np.stack([_sets(0), _sets(1)])
    _close(jax.vmap(network, (0, None))(x, MASK), [network(batch, MASK) for batch in x])


def test_the_sorted_mlp_is_the_flat_one_after_the_sort_layer():
    rows = jax.jit(sorting.sort_rows)(_sets(), MASK)
    _close(_network("sorted")(_sets(), MASK), _network("flat")(rows))


def test_sorted_features_are_continuous_where_the_sort_layer_jumps():
    x = np.tile(np.array([[0.5, -2], [0.5, 2], [0, 0], [0, 0]], np.float32), (16, 1, 1))
    x[:, 0, 0] += np.resize([1e-6, -1e-6], 16)
    features, rows = (np.asarray(_network(n)(x, MASK | True)) for n in ("features", "sorted"))
    assert abs(features[0] - features[1]).max() < 1e-4
    assert abs(rows[0] - rows[1]).max() > 0.1


def test_sorted_features_know_which_entries_share_a_row():
    x = np.zeros((16, 4, 2), np.float32)
    x[:2, :2] = [[[0, 0], [1, 1]], [[0, 1], [1, 0]]]
    y = np.asarray(_network("features")(x, MASK | True))
    assert abs(y[0] - y[1]).max() > 0.01


def test_pooling_by_its_definition():
    def pool(x):
        simple = {name: f(x, MASK) for name, f in sets._POOLINGS.items()}
        return simple | {"sorted": sets._pool_sorted(x, MASK, 3)}

    x = _sets() - 2
    pooled = jax.device_get(jax.jit(pool)(x))
    assert not any(values[0].any() for values in pooled.values())
    for i in range(1, 16):
        rows = x[i, MASK[i]]
        for name in ("mean", "sum", "max"):
            _close(pooled[name][i], getattr(rows, name)(axis=0))
        thirds = np.repeat(-np.sort(-rows, axis=0), 3, axis=0).reshape(3, len(rows), 2)
        _close(pooled["sorted"][i], thirds.mean(axis=1))


@pytest.mark.parametrize(
    ("module", "layers"),
    [
        (sets.DeepSets, {"equivariant_0/own", "equivariant_0/shared", "head", "output"}),
        (sets.SortedFeatures, {"hidden_0", "head", "output"}),
        (sets.SortedMLP, {"hidden_0", "output"}),
        (sets.FlatMLP, {"hidden_0", "output"}),
    ],
)
def test_layers_keep_their_names(module, layers):
    for depth, expected in [(1, layers), (0, layers & {"head", "output"})]:
        network = module(**json.loads(json.dumps(SIZES | {"depth": depth})))
        y, weights = jax.eval_shape(network.init_with_output, jax.random.key(0), _sets())
        assert {"/".join(p[:-1]) for p in traverse_util.flatten_dict(weights["params"])} == expected
        assert y.shape == (16, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: _network("mean")(np.ones((4, 2))), "N x n x D"),
        (lambda: _network("max")(np.ones((4, 0, 2))), "at least 1"),
        (lambda: _network("layer")(_sets(), MASK.astype(int)), "booleans"),
        (lambda: _network("features")(_sets(), MASK[0]), r"shape \(16, 4\)"),
        (lambda: _network("mean")(np.ones((1, 4, 5))), "weights for 2 inputs but got 5"),
        (lambda: _network("flat")(np.ones((1, 5, 2))), "padded to the same n"),
        (lambda: sets.FlatMLP(width=0, depth=1, outputs=1), "width is 0"),
        (lambda: sets.DeepSets(width=4, depth=-1, outputs=1), "depth is -1"),
        (lambda: _weights(sets.EquivariantLayer(0), _sets()), "outputs is 0"),
        (lambda: _weights(sets.DeepSets(**SIZES, pooling="min"), _sets()), "mean, sum, max"),
        (lambda: _weights(sets.SortedFeatures(**SIZES, bins=0), _sets()), "bins is 0"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()
