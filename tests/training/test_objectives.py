import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from mcm import InputError, losses, recipes, training
from mcm.training import Objective, Pass, Term

KEY = jax.random.key(0)
BATCH = dict(
    zip("ab", np.random.default_rng(0).normal(size=(2, 8, 2)).astype(np.float32), strict=True)
)
FIT = Objective({"y": Pass("mine", "a")}, {"fit": Term(1.0, losses.squared_risk, ("y", "b"))})


def _stepped(objective, networks, batch=BATCH, weights=None, rate=0.1, **options):
    method = training.build_method(objective, networks, optax.sgd(rate), **options)
    state = method.init(KEY, batch, weights)
    return method, state, *training.step(method.transform, state, batch)


def test_a_network_of_any_name_takes_the_step_that_calculus_gives():
    start = {"mine": {"params": {"kernel": jnp.eye(2)}}}
    method, _, after, metrics = _stepped(FIT, {"mine": nn.Dense(2)}, weights=start)
    a, error = BATCH["a"], BATCH["a"] - BATCH["b"]
    assert metrics["mapping/fit"] == pytest.approx(np.square(error).mean())
    expected = np.eye(2) - 0.1 * 2 * a.T @ error / error.size
    np.testing.assert_allclose(
        method.weights(after)["mine"]["params"]["kernel"], expected, atol=1e-6
    )


def test_a_step_works_under_jit_vmap_grad_and_jvp():
    networks = {"a_to_b": nn.Dense(2), "critic_b": nn.Dense(1)}

    def loss_after_a_step(rate, seed=0):
        method = training.build_method(recipes.gan_only(), networks, optax.sgd(rate))
        state = method.init(jax.random.key(seed), BATCH)
        state, _ = training.step(method.transform, state, BATCH)
        return training.step(method.transform, state, BATCH)[1]["critic/loss"]

    each = jax.jit(loss_after_a_step)
    together = jax.jit(jax.vmap(loss_after_a_step))(jnp.array([0.09, 0.11]), jnp.array([0, 1]))
    np.testing.assert_allclose(together, [each(0.09, 0), each(0.11, 1)], rtol=1e-5)
    slope = float(each(0.11, 0) - each(0.09, 0)) / 0.02
    assert abs(slope) > 0.01
    assert jax.jit(jax.grad(loss_after_a_step))(0.1) == pytest.approx(slope, rel=0.01)
    forward = jax.jit(lambda rate: jax.jvp(loss_after_a_step, (rate,), (1.0,))[1])
    assert forward(0.1) == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: _stepped(FIT, {"other": nn.Dense(2)}), r"\['other'\].*need \['mine'\]"),
        (lambda: _stepped(FIT, {"mine": nn.Dense(2)}, {"a": BATCH["a"]}), "reads 'b'"),
        (lambda: _stepped(FIT, {"mine": nn.Dense(2)}, BATCH | {"y": BATCH["a"]}), "both a pass"),
        (
            lambda: _stepped(FIT, {"mine": nn.Dense(2)}, weights={"g": {}}),
            "No network is named 'g'",
        ),
        (lambda: _stepped(FIT, {"mine": nn.Dense(2)}, turns={"mapping": 3}), "multiple of 3"),
        (lambda: _stepped(FIT, {"mine": nn.Dense(2)}, turns={"critic": 1}), "turns"),
        (lambda: FIT + FIT, "Both objectives define 'fit'"),
        (lambda: FIT + Objective({"y": Pass("mine", "b")}), "Both objectives define 'y'"),
        (lambda: (FIT + Objective({"z": Pass("mine", "b", None)})).players, "two players"),
        (lambda: _stepped(Objective(FIT.passes), {"mine": nn.Dense(2)}), "terms"),
        (
            lambda: _stepped(recipes.distillation(), dict.fromkeys(("a_to_b", "g"), nn.Dense(2))),
            "g is frozen",
        ),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
