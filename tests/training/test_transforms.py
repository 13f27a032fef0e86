import jax
import jax.numpy as jnp
import optax
import pytest

from mcm.training import (
    Player,
    Transform,
    average_weights,
    chain,
    clip_weights,
    descend,
    initial_state,
    repeat,
    step,
)

KEY = jax.random.key(0)
PARAMS = {"x": jnp.float32(3), "y": jnp.float32(-5)}


def _changing_x(function, metric):
    def update(key, params, slot, batch):
        return params | {"x": function(params["x"])}, slot + 1, {metric: jax.random.uniform(key)}

    return Transform(lambda params: jnp.int32(0), update)


def _after(transform, steps=1):
    state, metrics = initial_state(transform, KEY, PARAMS), []
    for _ in range(steps):
        state, latest = step(transform, state, {})
        metrics.append(latest)
    return state, metrics


def test_chain_runs_in_the_order_given_not_by_name():
    both = chain(z=_changing_x(lambda x: x + 1, "add"), a=_changing_x(lambda x: x * 2, "double"))
    state, _ = _after(both)
    assert state.params == {"x": 8, "y": -5}
    assert state.slots == {"z": 1, "a": 1}


def test_every_step_and_link_gets_its_own_key():
    _, metrics = _after(chain(p=_changing_x(abs, "p"), q=_changing_x(abs, "q")), steps=2)
    assert len({float(value) for each in metrics for value in each.values()}) == 4


def test_chain_refuses_to_lose_a_metric():
    with pytest.raises(ValueError, match="same"):
        _after(chain(p=_changing_x(abs, "same"), q=_changing_x(abs, "same")))


def test_each_turn_gets_its_own_share_of_the_batch():
    def update(key, params, slot, batch):
        return params, jnp.append(slot[2:], batch["a"]), {"last": batch["a"][0]}

    record = Transform(lambda params: jnp.full(4, -1), update)
    for shares, seen in {(0, 1): [0, 3, 1, 4], (2,): [-1, -1, 2, 5]}.items():
        turns = repeat(record, shares, of=3)
        _, slot, metrics = turns.update(KEY, PARAMS, turns.init(PARAMS), {"a": jnp.arange(6)})
        assert (slot.tolist(), metrics["last"]) == (seen, shares[-1])


def test_clipping_changes_only_what_it_owns():
    assert _after(clip_weights(["y"], 0.5))[0].params == {"x": 3, "y": -0.5}


def test_the_average_forgets_the_initial_weights_and_changes_none():
    transform = chain(move=_changing_x(lambda x: x + 10, "add"), mean=average_weights(["x"], 0.999))
    assert _after(transform)[0].slots["mean"]["weights"] == {"x": 13}
    state, _ = _after(transform, steps=2)
    assert state.slots["mean"]["weights"]["x"] == pytest.approx(0.1 * 13 + 0.9 * 23)
    assert state.params == {"x": 23, "y": -5}


def test_the_average_settles_at_its_decay():
    slot = {"count": jnp.int32(10_000), "weights": {"x": jnp.float32(1)}}
    _, slot, _ = average_weights(["x"], 0.75).update(KEY, PARAMS, slot, {})
    assert slot["weights"] == {"x": 1.5}


def _descent(optimizer=None, calls=None, **players):
    """Each player is (the weight that it owns, its factor on x * y * frozen by update count)."""

    def losses(key, params, batch, count):
        (calls if calls is not None else []).append(1)
        product = params["x"] * params["y"] * params["frozen"]
        return {name: factor(count) * product for name, (_, factor) in players.items()}, {
            "p": product
        }

    owners = {
        name: Player([own], optimizer or optax.sgd(0.1)) for name, (own, _) in players.items()
    }
    return descend(losses, **owners)


def _descended(transform, steps=1):
    state = initial_state(transform, KEY, {"x": 2.0, "y": 3.0, "frozen": 5.0})
    for _ in range(steps):
        state, metrics = step(transform, state, {})
    return state.params, metrics


def test_players_descend_their_own_objectives_from_one_pass():
    calls = []
    params, metrics = _descended(
        _descent(calls=calls, down=("x", lambda _: 1), up=("y", lambda _: -2))
    )
    assert params == pytest.approx({"x": 2 - 0.1 * 15, "y": 3 + 0.2 * 10, "frozen": 5})
    assert metrics == {"p": 30, "down/loss": 30, "up/loss": -60}
    assert len(calls) == 1


def test_chained_players_take_turns():
    second = descend(
        lambda key, params, *_: ({"q": -2 * params["x"] * params["y"] * 5}, {}),
        q=Player(["y"], optax.sgd(0.1)),
    )
    params, _ = _descended(chain(first=_descent(p=("x", lambda _: 1)), second=second))
    assert params == pytest.approx({"x": 0.5, "y": 3 + 0.2 * 0.5 * 5, "frozen": 5})


def test_weight_decay_cannot_reach_an_unowned_network():
    params, _ = _descended(_descent(optax.adamw(0.1, weight_decay=1), p=("x", lambda _: 1)), 3)
    assert params["x"] != 2
    assert (params["y"], params["frozen"]) == (3, 5)


def test_a_loss_can_follow_a_schedule():
    params, _ = _descended(_descent(p=("x", lambda count: 1.0 * count)), steps=3)
    assert params["x"] == pytest.approx(2 - 0.1 * 15 * (0 + 1 + 2))


def test_one_players_infinite_derivative_does_not_reach_another():
    def losses(key, params, batch, count):
        return {"calm": params["x"] ** 2, "steep": jnp.sqrt(params["x"] - 2) + params["y"]}, {}

    players = {"calm": Player(["x"], optax.sgd(0.1)), "steep": Player(["y"], optax.sgd(0.1))}
    params, _ = _descended(descend(losses, **players))
    assert params == pytest.approx({"x": 1.6, "y": 2.9, "frozen": 5})
