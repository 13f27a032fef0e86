import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcm.training import terms

LOG_3 = math.log(3)  # the logit of a probability of 3/4


def _judged(logits, *features):
    return jnp.array(logits), [jnp.array(layer) for layer in features]


def test_critic_cross_entropy():
    passes = {"real": _judged([LOG_3, 0.0]), "fake": _judged([LOG_3, LOG_3])}
    expected = ((math.log(4 / 3) + math.log(2)) / 2 + math.log(4)) / 2
    assert terms.critic_cross_entropy("real", "fake")(passes) == pytest.approx(expected)


def test_adversarial_does_not_saturate():
    passes = {"fake": _judged([-LOG_3, -200.0])}
    assert terms.adversarial("fake")(passes) == pytest.approx((math.log(4) + 200) / 2)


def test_feature_matching():
    passes = {
        "real": _judged([], [[0.0, 0.0], [2.0, 0.0]], [[5.0], [5.0]]),
        "fake": _judged([], [[3.0, 1.0], [5.0, 1.0]], [[3.0], [3.0]]),
    }
    # First layer: gaps of 3 and 1, less a sampling variance of 1 and 0. Second: a gap of 2.
    assert terms.feature_matching("real", "fake")(passes) == pytest.approx((8 + 1) / 2 + 4)


def test_feature_matching_does_not_reward_alike_outputs():
    reals, fakes = np.random.default_rng(0).normal(size=(2, 4, 50_000)).astype(np.float32)
    term = terms.feature_matching("real", "fake")
    slope = jax.grad(lambda s: term({"real": ((), [reals]), "fake": ((), [s * fakes])}))(1.0)
    assert abs(slope) < 0.02  # plain batch means would give 2 / 4


def test_intensity_compares_channel_means():
    real = jnp.zeros((2, 2, 1, 2)).at[:, 0].set(jnp.array([2.0, 4.0]))  # channel means 1 and 2
    passes = {"real": real, "fake": jnp.full((2, 2, 1, 2), 4.0)}
    assert terms.intensity("real", "fake")(passes) == pytest.approx((9 + 4) / 2)


def test_circularity_and_distillation():
    passes = {"x": jnp.array([[1.0, 2.0], [0.0, 0.0]]), "y": jnp.array([[2.0, -1.0], [0.0, 2.0]])}
    assert terms.squared_risk("x", "y")(passes) == pytest.approx((1 + 9 + 0 + 4) / 4)
    assert terms.absolute_risk("x", "y")(passes) == pytest.approx((1 + 3 + 0 + 2) / 4)


def test_transport_matches_rows_whatever_their_order():
    passes = {"real": jnp.array([[0.0], [10.0]]), "fake": jnp.array([[12.0], [1.0]])}
    term = terms.transport("real", "fake", blur=0.01)
    assert term(passes) == pytest.approx((4 + 1) / 2, abs=1e-3)


def test_transport_is_stationary_at_the_target_and_finite_for_an_outlier():
    real = jnp.array(np.random.default_rng(0).normal(size=(32, 2)), jnp.float32)
    term = terms.transport("real", "fake", blur=0.2)
    gradient = jax.jit(jax.grad(lambda fake: term({"real": real, "fake": fake})))
    assert jnp.abs(gradient(real)).max() < 0.01 * jnp.abs(gradient(real + 1)).max()
    assert jnp.isfinite(gradient(real.at[0].set(1e4))).all()


def test_published_feature_matching_skips_the_first_layer_and_keeps_the_noise():
    passes = {
        "real": _judged([], [[9.0], [9.0]], [[0.0], [2.0]]),
        "fake": _judged([], [[0.0], [0.0]], [[3.0], [5.0]]),
    }
    assert terms.feature_matching("real", "fake", published=True)(passes) == 9


def test_least_squares_and_the_critics_score():
    passes = {"patches": _judged([[0.0, 3.0]])}
    assert terms.least_squares("patches", label=1)(passes) == (1 + 4) / 2
    assert terms.critic_score("patches")(passes) == 1.5


def test_gradient_penalty_is_for_each_item_and_smooth_at_zero():
    slopes = jnp.array([[[3.0], [4.0]], [[0.0], [0.0]]])
    value, gradient = jax.value_and_grad(lambda x: terms.gradient_penalty("x")({"x": x}))(slopes)
    assert value == pytest.approx((16 + 1) / 2)
    assert jnp.isfinite(gradient).all()


@pytest.mark.parametrize(("margin", "expected"), [(2.0, 0.5), (1.0, 0.0)])
def test_nearness_stops_at_its_margin(margin, expected):
    passes = {"x": jnp.array([[0.0, 0.0]]), "y": jnp.array([[1.0, -2.0]])}
    assert terms.nearness("x", "y", margin=margin)(passes) == expected


def test_unbiased_transport_does_not_reward_shrinking_in_many_dimensions():
    real, fake = np.random.default_rng(0).normal(size=(2, 256, 32)).astype(np.float32)

    def best_scale(make):
        term = jax.jit(make("real", "fake", blur=0.02))
        scales = (0.6, 0.8, 1.0, 1.2)
        return min(scales, key=lambda scale: term({"real": real, "fake": scale * fake}))

    assert best_scale(terms.transport) < best_scale(terms.unbiased_transport)
