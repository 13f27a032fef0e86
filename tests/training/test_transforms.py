import jax
import jax.numpy as jnp
import pytest

from mcm.training.state import Transform, initial_state, step
from mcm.training.transforms import average_weights, chain, clip_weights, repeat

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
