import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcm import DivergedError
from mcm.data.tables import sources
from mcm.runtime import batches, devices, loop
from mcm.training.state import Transform, initial_state


@pytest.fixture(scope="module")
def task():
    rows = np.arange(500.0)[:, None]
    return sources.load_sides(rows, rows, options=sources.TableOptions())[0]


def _train(task, update, stops):
    transform = Transform(lambda params: {}, update)
    state = initial_state(transform, jax.random.key(0), {"x": jnp.float32(0)})
    state = jax.device_put(state, devices.replicated())
    stream = loop.train(transform, state, task, seed=0, batch_size=8, stops=stops)
    return [(int(state.step), metrics) for state, metrics in stream]


def test_a_batch_depends_on_seed_step_and_side_alone(task):
    def draw(seed, step):
        return batches.draw(task, seed=seed, step=step, batch_size=8)

    np.testing.assert_array_equal(draw(0, 5)["a"], draw(0, 5)["a"])
    drawn = [draw(0, 5)["a"], draw(0, 5)["b"], draw(0, 6)["a"], draw(1, 5)["a"]]
    assert len({batch.tobytes() for batch in drawn}) == 4


def test_the_step_traces_once_and_metrics_are_averaged(task):
    traces = []

    def update(key, params, slot, batch):
        traces.append(1)
        return {"x": params["x"] + 1}, slot, {"x": params["x"]}

    assert _train(task, update, [2, 5]) == [(2, {"x": 0.5}), (5, {"x": 3.0})]
    assert len(traces) == 1


def test_a_non_finite_term_is_named_with_its_step(task):
    def update(key, params, slot, batch):
        return {"x": params["x"] + 1}, slot, {"fine": params["x"], "pole": 1 / (params["x"] - 6)}

    with pytest.raises(DivergedError, match=r"^pole stopped being finite at step 7"):
        _train(task, update, [5, 10])


def test_non_finite_weights_are_never_handed_on(task):
    with pytest.raises(DivergedError, match="weights"):
        _train(task, lambda key, params, slot, batch: ({"x": params["x"] / 0}, slot, {}), [1])
