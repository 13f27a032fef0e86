import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcm.networks import _convolution as conv

SHAPES = [
    (2, 8, 8, 1, 3),
    (3, 6, 10, 4, 5),
    (1, 2, 2, 3, 2),
    (16, 8, 12, 64, 3),
]  # the last: Winograd


def _arrays(count, height, width, fine, coarse):
    generator = np.random.default_rng(0)
    shapes = (count, height, width, fine), (count, height // 2, width // 2, coarse)
    return [generator.normal(size=s).astype(np.float32) for s in (*shapes, (4, 4, fine, coarse))]


def _value_and_gradients(function, x, kernel, cotangent):
    value, pull_back = jax.vjp(function, x, kernel)
    return value, *pull_back(cotangent)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("direction", ["downsample", "upsample"])
def test_matrix_form_equals_native_in_values_and_gradients(shape, direction):
    fine, coarse, kernel = _arrays(*shape)
    x, cotangent = (fine, coarse) if direction == "downsample" else (coarse, fine)
    run = jax.jit(_value_and_gradients, static_argnums=0)
    with jax.default_matmul_precision("highest"):
        native = run(getattr(conv, f"native_{direction}"), x, kernel, cotangent)
        for name in (f"matrix_{direction}", direction):
            results = run(getattr(conv, name), x, kernel, cotangent)
            for actual, expected in zip(results, native, strict=True):
                np.testing.assert_allclose(actual, expected, atol=5e-4)


def test_a_window_of_ones_counts_the_pixels_inside_the_padding():
    counts = conv.downsample(jnp.ones((1, 6, 6, 1)), jnp.ones((4, 4, 1, 1)))[0, ..., 0]
    np.testing.assert_array_equal(counts, [[9, 12, 9], [12, 16, 12], [9, 12, 9]])


def test_matrix_form_has_second_derivatives():
    fine, _, kernel = _arrays(*SHAPES[0])

    def penalty_gradient(function):
        slope = jax.grad(lambda x, k: jnp.tanh(function(x, k)).sum())
        return jax.jit(jax.grad(lambda k: jnp.square(slope(fine, k)).mean()))(kernel / 4)

    with jax.default_matmul_precision("highest"):
        expected = penalty_gradient(conv.native_downsample)
        np.testing.assert_allclose(penalty_gradient(conv.downsample), expected, atol=1e-5)


@pytest.mark.parametrize(("platform", "native"), [("cpu", False), ("cuda", True), ("tpu", True)])
def test_the_platform_chooses_the_form(platform, native):
    fine, _, kernel = _arrays(*SHAPES[0])
    gradient = jax.grad(lambda k: conv.upsample(conv.downsample(fine, k), k).sum())
    text = jax.jit(gradient).trace(kernel).lower(lowering_platforms=(platform,)).as_text()
    assert ("stablehlo.convolution" in text) == native
    assert ("stablehlo.dot_general" in text) != native
