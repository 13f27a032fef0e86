import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies
from PIL import Image

from mcm import InputError, networks
from mcm.networks import families, images

KEY = jax.random.key(0)


def _random(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@hypothesis.settings(derandomize=True, max_examples=20, deadline=None)
@hypothesis.given(strategies.integers(0, 1000), strategies.floats(1e-2, 1e3))
def test_spectral_norm_agrees_with_the_singular_value_decomposition(seed, scale):
    kernel = scale * np.random.default_rng(seed).normal(size=(3, 3, 8, 16)).astype(np.float32)
    largest = np.linalg.norm(kernel.reshape(-1, 16), 2)
    np.testing.assert_allclose(jax.jit(networks.spectral_norm)(kernel), kernel / largest, rtol=0.03)


def test_spectral_norm_has_the_true_gradient_and_takes_zeros():
    kernel, weights = _random(6, 4), _random(6, 4, seed=1)
    ours = jax.grad(lambda k: (weights * networks.spectral_norm(k)).sum())(kernel)
    exact = jax.grad(lambda k: (weights * k / jnp.linalg.norm(k, 2)).sum())(kernel)
    np.testing.assert_allclose(ours, exact, atol=1e-5)
    assert not networks.spectral_norm(jnp.zeros((3, 2))).any()


def test_augment_moves_each_image_its_own_way_and_passes_gradients():
    dots = np.zeros((32, 20, 30, 3), np.float32)
    dots[:, 10, 15] = 1
    changed = np.array(jax.jit(networks.augment)(KEY, dots))[..., 0]
    np.testing.assert_allclose(np.ptp(changed, axis=(1, 2)), 1, atol=1e-5)  # moved, not smeared
    places = np.array([np.unravel_index(each.argmax(), each.shape) for each in changed])
    assert np.abs(places - [10, 15]).max(0).tolist() == [2, 3]
    assert 0.05 < np.abs(changed[:, 0, 0]).max() <= 0.1
    gradient = jax.grad(lambda x: networks.augment(KEY, x).sum())(dots)
    np.testing.assert_allclose(gradient[:, 10, 15], 1, atol=1e-5)


def test_a_calibrated_backbone_standardises_its_features_and_sees_each_image_alone(tiny_backbone):
    (module, weights), x = networks.load_backbone(tiny_backbone), _random(16, 32, 32, 3)
    weights = jax.jit(networks.calibrate, static_argnums=0)(module, weights, x)
    pixels, *features = jax.jit(module.apply)(weights, x)
    np.testing.assert_allclose(pixels, 2 * x - 1, atol=1e-6)
    assert [each.shape[1] for each in features] == [8, 4, 2]
    assert all(np.abs(each.mean((0, 1, 2))).max() < 1e-3 < each.std() < 1 for each in features)
    np.testing.assert_allclose(jax.jit(module.apply)(weights, x[:1])[3], features[2][:1], atol=1e-4)
    with pytest.raises(InputError, match="grey or RGB"):
        module.apply(weights, x[..., :2])


@pytest.mark.parametrize("size", [16, 24, 40, 64, 128])
def test_the_critic_and_the_unet_take_every_size(size):
    x, backbone = jnp.ones((2, size, size, 1)), networks.Backbone((1, 1, 1), width=4)
    views, _ = jax.eval_shape(backbone.init_with_output, KEY, x)
    (logits, _), _ = jax.eval_shape(networks.ProjectedCritic(4).init_with_output, KEY, views)
    y, _ = jax.eval_shape(networks.UNet(5, 4, 3).init_with_output, KEY, x)
    assert (logits.shape, y.shape) == ((2, 4, 4, 4), (2, size, size, 3))


def test_a_deeper_unet_starts_as_the_shallower_one():
    x, noise = _random(4, 16, 16, 1), _random(4, 2)
    shallow, deep = networks.UNet(1, 4, 3), networks.UNet(3, 4, 3, bypasses=(1,))
    old, fresh = (jax.jit(each.init)(KEY, x, noise)["params"] for each in (shallow, deep))
    before = jax.jit(shallow.apply)({"params": old}, x, noise)
    after = jax.jit(deep.apply)({"params": fresh | old}, x, noise)
    np.testing.assert_allclose(after, before, atol=1e-5)
    assert np.abs(jax.jit(shallow.apply)({"params": old}, x, -noise) - before).max() > 0.01


@pytest.mark.parametrize("side", [16, 24, 48])
def test_shrinking_averages_as_a_box_filter_does(side):
    x = _random(2, side, side, 1)
    # Enlarged first, so that every cell holds whole pixels.
    large = Image.fromarray(x[0, ..., 0].repeat(16, 0).repeat(16, 1))
    expected = np.asarray(large.resize((16, 16), Image.Resampling.BOX))
    for array in (x, jnp.asarray(x)):
        np.testing.assert_allclose(images.shrink(array, 16)[0, ..., 0], expected, atol=1e-5)


def test_an_images_own_noise_is_normal_and_follows_from_that_image_alone():
    x, noise_of = np.ones((500, 4, 4, 1), np.float32), jax.jit(families.noise_of, static_argnums=1)
    x[:, 3, :2] = _random(500, 2, 1)  # drawings agree in nearly every pixel
    noise = np.array(noise_of(x, 2))
    assert np.abs(noise.mean(0)).max() < 0.15 and np.abs(noise.std(0) - 1).max() < 0.1
    np.testing.assert_array_equal(noise_of(x[::-1], 2), noise[::-1])
    assert (noise_of(x, 2, 1) != noise).all()
