import jax
import numpy as np
import pytest
from jax import lax

from mcm.networks import _convolution, _residual

KEY = jax.random.key(0)
LAYOUT = ("NHWC", "HWIO", "NHWC")


@pytest.mark.parametrize(
    ("module", "parameters", "output"),
    [
        (_residual.ResidualGenerator(64, 9, 3), 11_378_179, (1, 256, 256, 3)),
        (_residual.PatchCritic(64), 2_764_737, (1, 30, 30, 1)),
    ],
)
def test_published_sizes(module, parameters, output):
    images = np.zeros((1, 256, 256, 3), np.float32)
    outputs, weights = jax.eval_shape(module.init_with_output, KEY, images)
    assert sum(leaf.size for leaf in jax.tree.leaves(weights)) == parameters
    assert jax.tree.leaves(outputs)[0].shape == output


def test_a_padded_kernel_is_the_3x3_convolution():
    x = jax.random.normal(KEY, (2, 8, 8, 3))
    outputs, weights = _residual._Resample(5, 3).init_with_output(KEY, x)
    kernel = weights["params"]["kernel"]
    expected = lax.conv_general_dilated(x, kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=LAYOUT)
    np.testing.assert_allclose(outputs, expected, atol=1e-6)


def test_the_matrix_form_gives_a_gradient_penalty_its_second_derivatives():
    x, kernel = jax.random.normal(KEY, (2, 8, 8, 3)), jax.random.normal(KEY, (4, 4, 3, 5)) / 7

    def gradient(downsample):
        def penalty(kernel):
            return (jax.grad(lambda x: jax.nn.tanh(downsample(x, kernel)).sum())(x) ** 2).sum()

        return jax.jit(jax.grad(penalty))(kernel)

    expected = gradient(_convolution.native_downsample)
    np.testing.assert_allclose(gradient(_convolution.matrix_downsample), expected, atol=1e-3)
