import functools

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from mcm import networks, recipes, training
from mcm.experiments import methods

ONE_WAY = {"a_to_b", "critic_b"}
TWO_WAY = ONE_WAY | {"b_to_a", "critic_a"}
ROWS = np.random.default_rng(0).normal(size=(50, 5)).astype(np.float32)
SIDES = {"a": ROWS[:, :2]}, {"b": ROWS[:, 2:]}, {"anchor_a": ROWS[:9, :2], "anchor_b": ROWS[:9, 2:]}


class Critic(nn.Module):
    """A user's own, which gives no features."""

    @nn.compact
    def __call__(self, x):
        return nn.Dense(1, use_bias=False)(nn.tanh(nn.Dense(4)(x)))


def _train(objective, steps=3, **options):
    """Returns the method, the states before and after, and each step's metrics."""
    known = {"a_to_b": nn.Dense(3), "b_to_a": nn.Dense(2), "g": nn.Dense(3)}
    chosen = {name: known.get(name, Critic()) for name in objective.players}
    method = training.build_method(objective, chosen, optax.rmsprop(1e-3), **options)
    batches = training.batches(*SIDES, size=8 * method.turns)
    given = {"g": known["g"].init(jax.random.key(1), ROWS[:, :2])} if "g" in chosen else {}
    before = method.init(jax.random.key(0), next(batches), given)
    return method, before, *training.train(method.transform, before, batches, steps=steps)


@pytest.mark.parametrize(
    ("objective", "trained", "frozen"),
    [
        (recipes.gan_only(), ONE_WAY, set()),
        (recipes.discogan(), TWO_WAY, set()),
        (recipes.discogan(circularity=0), ONE_WAY, set()),
        (recipes.wgan_gp(circularity=1), TWO_WAY, set()),
        (recipes.cyclegan(), TWO_WAY, set()),
        (recipes.transport(circularity=1), {"a_to_b", "b_to_a"}, set()),
        (recipes.gan_only() + recipes.distillation() + recipes.supervised(), ONE_WAY, {"g"}),
        (recipes.distillation(), {"a_to_b"}, {"g"}),
    ],
)
def test_a_recipe_trains_its_own_networks_and_never_g(objective, trained, frozen):
    method, before, after, _ = _train(objective)
    same = jax.tree.map(np.array_equal, before.params, after.params)
    assert {name for name in same if np.mean(jax.tree.leaves(same[name])) < 0.5} == trained
    assert {name for name in same if all(jax.tree.leaves(same[name]))} == frozen
    assert set(method.weights(after)) == trained & {"a_to_b", "b_to_a"}


def test_wgan_takes_turns_and_clips_only_its_critics():
    after = _train(recipes.wgan(circularity=1), turns={"critic": 2, "mapping": 1})[2]
    largest = {n: max(abs(w).max() for w in jax.tree.leaves(p)) for n, p in after.params.items()}
    assert largest["critic_a"] == largest["critic_b"] == pytest.approx(0.01)
    assert largest["a_to_b"] > 0.1
    slots = after.slots["game"]
    assert (slots["critic"]["descent"]["count"], slots["mapping"]["count"]) == (6, 3)


def test_the_published_curriculum_shifts_weight_to_circularity():
    history = _train(recipes.discogan(curriculum=2))[3]
    matching, returning = (
        history[f"mapping/{term}_a"] + history[f"mapping/{term}_b"]
        for term in ("adversarial", "circularity")
    )
    share = np.array([0.01, 0.01, 0.5])
    expected = (1 - share) * matching + share * returning
    np.testing.assert_allclose(history["mapping/loss"], expected, rtol=1e-5)


def test_from_one_to_many_only_items_of_a_must_return():
    terms = recipes.discogan(one_to_many=True).terms
    assert [name for name in terms if "circularity" in name] == ["circularity_a"]


@pytest.mark.parametrize(
    "objective",
    [
        recipes.set_transport(circularity=1),
        recipes.gan_only(feature_matching=1, intensity=1) + recipes.distillation(cached=True),
    ],
)
def test_masks_reach_networks_and_losses_so_that_padding_changes_nothing(objective):
    chosen = {
        name: networks.InvariantCritic(4)
        if "critic" in name
        else networks.EquivariantMapping(1, 4, 2)
        for name in objective.players
    }
    method = training.build_method(objective, chosen, optax.sgd(0.1))
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(2, 8, 5, 2)).astype(np.float32)
    masks = np.arange(5) < generator.integers(2, 6, size=(2, 8, 1))

    def stepped(padding):
        x, y = np.where(masks[..., None], [a, b], np.float32(padding))
        batch = {"a": x, "b": y, "teacher": 2 * x, "a_mask": masks[0], "b_mask": masks[1]}
        return training.train(method.transform, method.init(jax.random.key(0), batch), [batch])

    jax.tree.map(
        functools.partial(np.testing.assert_allclose, atol=1e-6), stepped(0), stepped(np.nan)
    )


def test_the_rate_decays_to_zero_over_the_last_share():
    settings = {"train.optimizer": "adam", "train.betas": (0, 0), "train.decay_share": 0.5}
    optimizer = methods.optimizer(settings | {"train.weight_decay": 0}, 1.0, 4)
    state, changes = optimizer.init(1.0), []
    for _ in range(5):
        change, state = optimizer.update(np.float32(1), state)
        changes.append(-change)
    assert changes == pytest.approx([1, 1, 1, 0.5, 0])
