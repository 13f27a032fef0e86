import functools

import jax
import numpy as np
import pytest

from mcm import kinds, recipes, validation
from mcm.data import sources
from mcm.experiments import stages
from mcm.experiments.context import Context
from mcm.recipes import game
from mcm.runtime import batches
from mcm.runtime.method import Settings, start_state
from mcm.training.state import step

ONE_WAY = {"a_to_b", "critic_b"}
TWO_WAY = ONE_WAY | {"b_to_a", "critic_a"}


@pytest.fixture
def train(make_config):
    """Returns the method, the states before and after, each step's metrics and the keys read."""

    def train(changes, build=recipes.plain, steps=3):
        config = make_config({"network.width": 4, "network.critic_width": 4}, changes)
        rows = np.random.default_rng(0).normal(size=(50, 5))
        task, _ = sources.load(
            kinds.readers(), **config.data.to_dict() | {"a": rows[:, :2], "b": rows[:, 2:]}
        )
        context = Context(validation.resolve(config, task), task, None)
        settings = Settings(context.config)
        parts = stages.plain_parts(context, settings, 1)
        method = build(parts | {"g": parts["a_to_b"]}, settings)
        before = after = start_state(method, task, seed=0, given={})
        advance, history = jax.jit(functools.partial(step, method.transform)), []
        for index in range(steps):
            batch = batches.draw(task, seed=0, step=index, batch_size=8 * method.shares)
            after, metrics = advance(after, batch)
            history.append({name: float(value) for name, value in metrics.items()})
        return method, before, after, history, settings.read

    return train


@pytest.mark.parametrize(
    ("changes", "build", "trained", "frozen"),
    [
        ({"recipe": "gan_only"}, recipes.plain, ONE_WAY, set()),
        ({"recipe": "discogan"}, recipes.plain, TWO_WAY, set()),
        ({"recipe": "discogan", "loss.circularity": 0}, recipes.plain, ONE_WAY, set()),
        ({"recipe": "wgan_gp"}, recipes.plain, TWO_WAY, set()),
        ({"recipe": "cyclegan"}, recipes.plain, TWO_WAY, set()),
        ({"recipe": "transport"}, recipes.plain, {"a_to_b", "b_to_a"}, set()),
        ({"recipe": "discogan"}, functools.partial(recipes.guided, lam=1), ONE_WAY, {"g"}),
        ({}, recipes.imitating, {"a_to_b"}, {"g"}),
    ],
)
def test_a_recipe_trains_its_own_networks_and_never_g(train, changes, build, trained, frozen):
    method, before, after, *_ = train(changes, build)
    same = jax.tree.map(np.array_equal, before.params, after.params)
    assert {name for name in same if np.mean(jax.tree.leaves(same[name])) < 0.5} == trained
    assert {name for name in same if all(jax.tree.leaves(same[name]))} == frozen
    assert set(method.final_weights(after)) == trained & {"a_to_b", "b_to_a"}


def test_wgan_takes_turns_and_clips_only_its_critics(train):
    changes = {"recipe": "wgan", "train.turns": (2, 1), "train.optimizer": "rmsprop"}
    _, _, after, _, read = train(changes)
    largest = {n: max(abs(w).max() for w in jax.tree.leaves(p)) for n, p in after.params.items()}
    assert largest["critic_a"] == largest["critic_b"] == pytest.approx(0.01)
    assert largest["a_to_b"] > 0.1
    slots = after.slots["game"]
    assert (slots["critic"]["descent"]["count"], slots["mapping"]["count"]) == (6, 3)
    assert "loss.clip" in read
    assert not read.keys() & {"loss.penalty", "loss.blur", "train.betas"}


def test_the_published_curriculum_shifts_weight_to_circularity(train):
    weights = {"loss.adversarial": 1, "loss.feature_matching": 0, "loss.circularity": 1}
    history = train({"recipe": "discogan", "loss.curriculum": 2} | weights)[3]
    for metrics, share in zip(history, (0.01, 0.01, 0.5), strict=True):
        matching, returning = (
            metrics[f"mapping/{term}_a"] + metrics[f"mapping/{term}_b"]
            for term in ("adversarial", "circularity")
        )
        expected = (1 - share) * matching + share * returning
        assert metrics["mapping/loss"] == pytest.approx(expected, rel=1e-5)


def test_with_noise_only_items_of_a_must_return(train):
    metrics = train({"network.noise": 2}, steps=1)[3][0]
    assert [name for name in metrics if "circularity" in name] == ["mapping/circularity_a"]


def test_the_rate_decays_to_zero_over_the_last_share():
    settings = {"train.optimizer": "adam", "train.betas": (0, 0), "train.decay_share": 0.5}
    optimizer = game._optimizer(settings | {"train.weight_decay": 0}, 1.0, 4)
    state, changes = optimizer.init(1.0), []
    for _ in range(5):
        change, state = optimizer.update(np.float32(1), state)
        changes.append(-change)
    assert changes == pytest.approx([1, 1, 1, 0.5, 0])
