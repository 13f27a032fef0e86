import jax
import numpy as np
import pytest
from scipy import linalg, stats
from sklearn.linear_model import Ridge

import mcm
from mcm import align

A, NOISE = np.random.default_rng(0).normal(3, 2, size=(2, 40, 4))


def test_procrustes_is_scipys():
    b = A @ stats.ortho_group.rvs(4, random_state=0) + NOISE / 9
    fit = align.procrustes(A, b)
    expected, _ = linalg.orthogonal_procrustes(A - A.mean(0), b - b.mean(0))
    np.testing.assert_allclose(fit.matrix, expected, atol=1e-10)
    np.testing.assert_allclose(fit(A).mean(0), b.mean(0))


@pytest.mark.parametrize("rows", [3, 40])
def test_ridge_is_scikit_learns(rows):
    a, b = A[:rows], NOISE[:rows, :2]
    expected = Ridge(0.5 * rows * a.var(0).mean()).fit(a, b).predict(A)
    np.testing.assert_allclose(align.ridge(a, b, penalty=0.5)(A), expected, atol=1e-10)


def test_a_fit_works_under_jax_transformations():
    fit, x = align.ridge(A, NOISE), np.float32(A)
    np.testing.assert_allclose(jax.jit(jax.vmap(fit))(x), fit(A), atol=1e-5)
    np.testing.assert_allclose(jax.jacfwd(fit)(x[0]), fit.matrix.T, atol=1e-6)
    slope = jax.grad(lambda fit: fit(x[0])[0])(fit)
    np.testing.assert_allclose(slope.matrix[:, 0], x[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: align.ridge(A, A[1:]), "a row for each pair"),
        (lambda: align.procrustes(A[0], A[0]), "N x D"),
        (lambda: align.ridge(A, A, penalty=0), "penalty"),
        (lambda: align.search(A, A * np.nan), "NaN"),
        (lambda: align.search(A, A * 0), "rows that differ"),
        (lambda: align.search(A, A, (A[:, :2], A)), "anchors differ in width"),
        (lambda: align.search(A, A[:, :2], margin=1), "one width"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(mcm.InputError, match=message):
        call()
