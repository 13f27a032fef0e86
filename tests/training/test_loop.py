import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcm import DivergedError, InputError, training

ROWS = np.arange(500.0)[:, None]


def _train(update, *counts):
    transform = training.Transform(lambda params: {}, update)
    first = state = training.initial_state(transform, jax.random.key(0), {"x": jnp.float32(0)})
    for steps in counts:
        state, history = training.train(transform, state, itertools.repeat({}), steps=steps)
    return first, state, history


def _draw(seed, step):
    return next(training.batches({"a": ROWS}, {"b": ROWS}, size=8, seed=seed, start=step))


def test_a_batch_depends_on_seed_step_and_stream_alone():
    *_, sixth = itertools.islice(training.batches({"a": ROWS}, {"b": ROWS}, size=8), 6)
    np.testing.assert_equal(_draw(0, 5), sixth)
    drawn = [_draw(0, 5)["a"], _draw(0, 5)["b"], _draw(0, 6)["a"], _draw(1, 5)["a"]]
    assert len({batch.tobytes() for batch in drawn}) == 4


@pytest.mark.parametrize(
    "streams", [[{"a": ROWS, "b": ROWS[1:]}], [{"a": ROWS}, {"a": ROWS}], [{"a": ROWS[:0]}]]
)
def test_streams_that_cannot_be_drawn_are_refused_at_once(streams):
    with pytest.raises(InputError):
        training.batches(*streams, size=8)


def test_training_goes_on_from_a_state_and_leaves_the_callers_alone():
    def update(key, params, slot, batch):
        return {"x": params["x"] + 1}, slot, {"x": params["x"]}

    first, last, history = _train(update, 2, 3)
    assert (first.params["x"], last.params["x"], last.step) == (0, 5, 5)
    assert history["x"].tolist() == [2, 3, 4]


def test_a_non_finite_term_is_named_with_its_step():
    def update(key, params, slot, batch):
        return {"x": params["x"] + 1}, slot, {"fine": params["x"], "pole": 1 / (params["x"] - 6)}

    with pytest.raises(DivergedError, match=r"^pole stopped being finite at step 7"):
        _train(update, 5, None)  # the batches never end


def test_non_finite_weights_are_never_handed_on():
    with pytest.raises(DivergedError, match="weights"):
        _train(lambda key, params, slot, batch: ({"x": params["x"] / 0}, slot, {}), 1)
