import functools

import jax
import numpy as np
import pytest

from mcm import recipes, validation
from mcm.data import sources
from mcm.experiments.context import Context
from mcm.runtime import loop
from mcm.runtime.method import Part, start_state
from mcm.training.state import step


@pytest.mark.parametrize(
    ("recipe", "trained", "frozen"),
    [
        (recipes.gan_only, {"a_to_b", "critic_b"}, set()),
        (recipes.discogan, {"a_to_b", "b_to_a", "critic_a", "critic_b"}, set()),
        (recipes.transport, {"a_to_b", "b_to_a"}, set()),
        (recipes.guided, {"a_to_b", "critic_b"}, {"g"}),
    ],
)
def test_a_recipe_trains_its_own_networks_and_never_g(make_config, recipe, trained, frozen):
    config = make_config({"recipe": "discogan", "network.width": 4, "network.critic_width": 4})
    rows = np.random.default_rng(0).normal(size=(50, 5))
    task, _ = sources.load(**config.data.to_dict() | {"a": rows[:, :2], "b": rows[:, 2:]})
    context = Context(validation.resolve(config, task), task, None)
    forward, backward = (context.kind.mapping(side.format, 1, 4) for side in (task.b, task.a))
    parts = {"a_to_b": Part(forward, "a"), "g": Part(forward, "a"), "b_to_a": Part(backward, "b")}
    parts |= {f"critic_{side}": Part(context.kind.critic(4), side) for side in "ab"}

    method = recipe(parts, context.config)
    before = after = start_state(method, task, seed=0, given={})
    advance = jax.jit(functools.partial(step, method.transform))
    for index in range(3):
        after, _ = advance(after, loop.draw_batch(task, seed=0, step=index, batch_size=8))

    same = jax.tree.map(np.array_equal, before.params, after.params)
    assert {name for name in same if not any(jax.tree.leaves(same[name]))} == trained
    assert {name for name in same if all(jax.tree.leaves(same[name]))} == frozen
    assert set(method.final_weights(after)) == trained & {"a_to_b", "b_to_a"}
