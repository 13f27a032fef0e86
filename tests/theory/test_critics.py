import numpy as np
import pytest

from mcm.errors import InputError
from mcm.theory import critic_discrepancy, linear_discrepancy


def test_linear_critics_reach_the_closed_form_which_grows_with_their_norm():
    x, y = np.random.default_rng(0).choice([-1, 1], size=(2, 400, 1)) * [
        [[0.6, 0.8]],
        [[-1.6, 1.2]],
    ]
    exact = linear_discrepancy(x, y)
    for norm, samples in [(1, (x, y)), (1, (y, x)), (10, (x, y))]:
        found = critic_discrepancy(*samples, depth=0, loss="squared", max_norm=norm)
        assert found == pytest.approx(norm**2 * exact, rel=0.1)


def test_biases_tell_a_point_from_two_on_its_ray():
    x, y = np.ones((200, 1)), np.tile([[0.5], [1.5]], (100, 1))
    # The two critics' difference is 2-Lipschitz, and the Wasserstein-1 distance is 0.5.
    assert 0.9 < critic_discrepancy(x, y, width=4) <= 1 + 1e-5


def test_held_out_scoring_does_not_reward_memorising():
    # With 50 items held out, sampling noise is about 0.25, which averages 0.1 once cut at zero.
    draws = np.random.default_rng(0).normal(size=(8, 2, 100, 50))
    assert np.mean([critic_discrepancy(x, y, width=4) for x, y in draws]) < 0.25
    assert critic_discrepancy(draws[0, 0] + 0.5, draws[0, 1], width=4) > 3


def test_bad_settings_are_named():
    for settings, message in [({"loss": "l2"}, "'squared'"), ({"max_norm": 0}, "max_norm")]:
        with pytest.raises(InputError, match=message):
            critic_discrepancy([1, 2], [3, 4], **settings)
