import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcm.errors import InputError
from mcm.networks import sorting


def _normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def _apply(weights, x, relu=lambda x: np.maximum(x, 0)):
    for matrix in weights[:-1]:
        x = relu(x @ matrix)
    return x @ weights[-1]


@jax.jit
def _all_ranks(x):
    return jnp.stack([sorting.jth_largest(x, j + 1) for j in range(x.shape[-1])], axis=-1)


def _recursion(z, j, outer):
    """Proposition 3 with nothing shared: its value, and its number of two-input gates."""
    if j == 1:
        return max(z), len(z) - 1
    parts = [_recursion(z[:i] + z[i + 1 :], j - 1, outer) for i in range(len(z))]
    return outer(value for value, _ in parts), sum(gates + 1 for _, gates in parts) - 1


def test_max_and_min_are_right_up_to_rounding():
    a, b = _normal(2, 1000)
    with jax.enable_x64():
        np.testing.assert_allclose(sorting.relu_max(a, b), np.maximum(a, b), rtol=0, atol=5e-16)
        np.testing.assert_allclose(sorting.relu_min(a, b), np.minimum(a, b), rtol=0, atol=5e-16)
    assert sorting.relu_min(1e8, 1.0) == 0
    assert sorting.relu_max(np.uint8(1), np.uint8(2)) == 2


def test_proposition_3_needs_a_min_where_the_paper_has_a_max():
    z = (3, 1, 4, 2)
    assert [_recursion(z, j, max)[0] for j in (1, 2, 3, 4)] == [4, 4, 4, 4]
    assert [_recursion(z, j, min)[0] for j in (1, 2, 3, 4)] == [4, 3, 2, 1]
    assert _all_ranks(np.array(z)).tolist() == [4, 3, 2, 1]


def test_jth_largest_with_every_pattern_of_ties():
    x = np.array(list(itertools.product(range(4), repeat=4)), np.float32)
    assert np.array_equal(jax.vmap(_all_ranks)(x), -np.sort(-x))


@pytest.mark.parametrize(("n", "j"), [(1, 1), (5, 5), (8, 2)])
def test_jth_largest_and_its_gradient(n, j):
    x = _normal(20, n)
    run = jax.jit(jax.vmap(jax.value_and_grad(functools.partial(sorting.jth_largest, j=j))))
    values, gradients = run(x)
    np.testing.assert_allclose(values, np.sort(x)[:, -j], atol=2e-6)
    assert np.array_equal(gradients, np.eye(n)[np.argsort(x)[:, -j]])


def test_sharing_subsets_saves_gates(monkeypatch):
    assert [_recursion((3, 1, 4, 2), j, min)[1] for j in (1, 2, 3, 4)] == [3, 11, 23, 23]
    unshared = [_recursion(tuple(range(8)), j, min)[1] for j in range(1, 9)]
    assert unshared == [math.perm(8, j) - 1 for j in range(1, 9)]
    assert sum(unshared) == 109_592

    gates = []
    for name in ("relu_max", "relu_min"):
        monkeypatch.setattr(sorting, name, lambda a, b: gates.append(a.size) or a)
    jax.eval_shape(lambda x: [sorting.jth_largest(x, j) for j in range(1, 9)], np.zeros(8))
    assert sum(gates) == 3584


@pytest.mark.parametrize(
    ("n", "hidden", "nonzeros"), [(4, 3, 88), (8, 6, 354), (16, 10, 1202), (64, 21, 10458)]
)
def test_sizes_of_the_matrices(n, hidden, nonzeros):
    weights = sorting.relu_weights(n)
    assert [matrix.shape[1] for matrix in weights] == [2 * n] * hidden + [n]
    assert sum(map(np.count_nonzero, weights)) == nonzeros
    assert all(np.isin(matrix, (-1, 0, 1)).all() for matrix in weights)


@pytest.mark.parametrize("n", [*range(1, 18), 64])
def test_the_matrices_sort(n):
    weights = sorting.relu_weights(n)
    for dtype, error in [(np.float64, 1e-14), (np.float32, 5e-6)]:
        x = _normal(50, n).astype(dtype)
        np.testing.assert_allclose(_apply(weights, x), -np.sort(-x), rtol=0, atol=error)
    ties = _normal(50, n).round()
    assert np.array_equal(_apply(weights, ties), -np.sort(-ties))


def test_the_matrices_jacobian_is_a_permutation_only_away_from_ties_and_zeros():
    jacobian = jax.jit(jax.jacobian(lambda x: _apply(sorting.relu_weights(2), x, jax.nn.relu)))
    assert jacobian(np.array([-1.0, 2.0])).tolist() == [[0, 1], [1, 0]]
    assert jacobian(np.array([1.0, 1.0])).tolist() == [[0, 1], [0, 1]]
    assert jacobian(np.array([0.0, 0.0])).tolist() == [[0, 0], [0, 0]]


def test_the_product_of_norms_is_far_above_the_lipschitz_constant_of_one():
    norms = [np.linalg.norm(matrix, 2) for matrix in sorting.relu_weights(64)]
    assert np.log10(norms).sum() == pytest.approx(14.3, abs=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sorting.jth_largest(np.ones(9), 1), "use sort"),
        (lambda: sorting.jth_largest(1.0, 1), "1 to 8 values"),
        (lambda: sorting.jth_largest(np.ones(3), 0), "at least 1"),
        (lambda: sorting.jth_largest(np.ones(3), 4), "from 1 to 3"),
        (lambda: jax.jit(sorting.jth_largest)(np.ones(3), 2), "static under jit"),
        (lambda: sorting.relu_weights(0), "n is 0"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()
