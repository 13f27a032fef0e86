"""The equivariant layer as a linear map."""

import itertools

import jax
import numpy as np
from flax.linen import initializers

from mcm.networks.sets import EquivariantLayer


@jax.jit
def _layer(x, own, shared, bias):
    weights = {"own": {"kernel": own, "bias": bias}, "shared": {"kernel": shared}}
    return EquivariantLayer(len(bias)).apply({"params": weights}, x)


def _matrix(n, lam, gamma):
    """The layer's matrix on one channel, for the paper's lambda and gamma."""
    y = _layer(np.eye(n)[..., None], np.array([[lam]]), np.array([[n * gamma]]), np.zeros(1))
    return np.asarray(y)[..., 0].T


def test_example_1():
    matrix = _matrix(3, 2.0, 0.5)
    np.testing.assert_allclose(matrix @ [1, 2, 3], [5, 7, 9], rtol=1e-6)
    np.testing.assert_allclose(np.linalg.eigvalsh(matrix), [2, 2, 3.5], rtol=1e-6)
    np.testing.assert_allclose(np.linalg.inv(matrix)[0], [3 / 7, -1 / 14, -1 / 14], rtol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(matrix, np.inf), 2.5 + 2 * 0.5, rtol=1e-6)


def test_the_layer_spans_all_linear_equivariant_maps():
    eye = np.eye(4)
    permutations = [eye[list(order)] for order in itertools.permutations(range(4))]
    commutators = np.vstack([np.kron(p, p) - np.eye(16) for p in permutations])
    basis = np.stack([_matrix(4, 1.0, 0.0).ravel(), _matrix(4, 0.0, 1.0).ravel()], axis=1)
    assert not (commutators @ basis).any()
    assert np.linalg.matrix_rank(basis) == 16 - np.linalg.matrix_rank(commutators) == 2


def test_four_layers_on_a_grid_preserve_a_standard_gaussian():
    grid = np.arange(-3, 3.5, 0.5).tolist()
    matrices = {(a, b): _matrix(4, a, b / 4) for a in grid for b in grid}
    kept = {(a, a + b) for (a, b), m in matrices.items() if np.allclose(m @ m.T, np.eye(4))}
    assert kept == set(itertools.product([-1, 1], repeat=2))


def test_the_inverse_is_another_equivariant_layer():
    generator = np.random.default_rng(0)
    x, bias = generator.normal(size=(5, 4, 3)), generator.normal(size=3)
    own, shared = generator.normal(0, 0.2, (2, 3, 3)) + np.eye(3)
    with jax.default_matmul_precision("highest"):
        y = _layer(x, own, shared, bias)
        rows, means = np.linalg.inv(own), np.linalg.inv(own + shared)
        back = _layer(y, rows, means - rows, -bias @ means)
    np.testing.assert_allclose(y, x @ own + x.mean(1, keepdims=True) @ shared + bias, atol=1e-5)
    np.testing.assert_allclose(back, x, atol=1e-5)


def test_initialisers_reach_both_kernels_and_the_bias():
    layer = EquivariantLayer(2, kernel_init=initializers.zeros, bias_init=initializers.ones)
    y, _ = jax.jit(layer.init_with_output)(jax.random.key(0), np.arange(6.0).reshape(1, 3, 2))
    assert np.array_equal(y, np.ones((1, 3, 2)))
