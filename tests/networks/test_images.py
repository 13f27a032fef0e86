import jax
import numpy as np
import pytest

from mcm.networks import families, images


def _generator(depth, size, width, channels):
    plan = images.encoder_channels(depth=depth, size=size, width=width)
    return families.build(
        {"family": "encoder_decoder", "channels": plan, "output_channels": channels}
    )


def _shapes(network, *shape):
    batch = jax.ShapeDtypeStruct(shape, np.float32)
    weights = jax.eval_shape(network.init, jax.random.key(0), batch)
    count = sum(leaf.size for leaf in jax.tree.leaves(weights))
    return count, jax.eval_shape(network.apply, weights, batch)


@pytest.mark.parametrize(
    ("depth", "published"),
    [
        (4, 268_672),
        (6, 1_318_016),
        (8, 5_513_856),
        (10, 7_153_480),
        (12, 22_501_192),
        (14, 25_755_464),
        (16, 31_318_856),
    ],
)
def test_generators_have_the_published_parameter_counts(depth, published):
    assert _shapes(_generator(depth, 64, 64, 3), 2, 64, 64, 3)[0] == published


def test_the_critic_has_the_published_parameter_count():
    critic = families.build({"family": "image_critic", "width": 64})
    count, (logits, features) = _shapes(critic, 2, 64, 64, 3)
    assert count == 2_765_568
    assert logits.shape == (2,)
    assert [feature.shape[1] for feature in features] == [32, 16, 8, 4]


@pytest.mark.parametrize("size", [16, 24, 40, 128, 256])
@pytest.mark.parametrize("depth", [2, 8, 20])
def test_any_depth_and_size_maps_an_image_to_an_image(size, depth):
    _, output = _shapes(_generator(depth, size, 5, 1), 2, size, size, 3)
    assert output.shape == (2, size, size, 1)


@pytest.mark.parametrize(
    ("depth", "code"), [(4, (16, 16, 128)), (8, (4, 4, 512)), (10, (1, 1, 100))]
)
def test_code_shape(depth, code):
    channels = images.encoder_channels(depth=depth, size=64, width=64)
    assert images.code_shape(size=64, channels=channels) == code


def test_calibration_reproduces_its_batch_and_frees_items_from_theirs():
    network = _generator(6, 16, 4, 1)
    batch = np.random.default_rng(0).random((8, 16, 16, 1), np.float32)
    apply = jax.jit(network.apply)
    weights = jax.jit(network.init)(jax.random.key(0), batch)
    fixed = jax.jit(network.calibrate)(weights, batch)
    np.testing.assert_allclose(apply(fixed, batch), apply(weights, batch), atol=1e-5)
    np.testing.assert_allclose(apply(fixed, batch[:2]), apply(fixed, batch)[:2], atol=1e-5)
    assert np.abs(apply(weights, batch[:2]) - apply(weights, batch)[:2]).max() > 1e-2
