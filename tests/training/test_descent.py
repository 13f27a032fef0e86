import jax
import jax.numpy as jnp
import optax
import pytest

from mcm.training.descent import Player, descend
from mcm.training.state import initial_state, step
from mcm.training.transforms import chain

PARAMS = {"x": jnp.float32(2), "y": jnp.float32(3), "frozen": jnp.float32(5)}


def _forward(key, params, batch):
    return {"product": params["x"] * params["y"] * params["frozen"]}


def _player(owns, weight, optimizer=None):
    objective = {"product": (weight, lambda passes: passes["product"])}
    return Player([owns], objective, optimizer or optax.sgd(0.1))


def _after(transform, steps=1):
    state = initial_state(transform, jax.random.key(0), PARAMS)
    for _ in range(steps):
        state, metrics = step(transform, state, {})
    return state.params, metrics


def test_players_descend_their_own_objectives_from_one_pass():
    calls = []

    def forward(*arguments):
        calls.append(1)
        return _forward(*arguments)

    params, metrics = _after(descend(forward, down=_player("x", 1.0), up=_player("y", -2.0)))
    assert params == pytest.approx({"x": 2 - 0.1 * 15, "y": 3 + 0.2 * 10, "frozen": 5})
    assert metrics == {"down/product": 30, "down/loss": 30, "up/product": 30, "up/loss": -60}
    assert len(calls) == 1


def test_chained_players_take_turns():
    first, second = descend(_forward, p=_player("x", 1.0)), descend(_forward, q=_player("y", -2.0))
    params, _ = _after(chain(first=first, second=second))
    assert params == pytest.approx({"x": 0.5, "y": 3 + 0.2 * 0.5 * 5, "frozen": 5})


def test_weight_decay_cannot_reach_an_unowned_network():
    params, _ = _after(descend(_forward, p=_player("x", 1.0, optax.adamw(0.1, weight_decay=1))), 3)
    assert params["x"] != 2
    assert (params["y"], params["frozen"]) == (3, 5)


def test_a_weight_can_follow_a_schedule():
    params, _ = _after(descend(_forward, p=_player("x", lambda count: 1.0 * count)), steps=3)
    assert params["x"] == pytest.approx(2 - 0.1 * 15 * (0 + 1 + 2))
