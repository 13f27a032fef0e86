import jax
import numpy as np
import pytest

from mcm import losses
from mcm.kinds.sets import ladder
from mcm.networks import families

GENERATOR = np.random.default_rng(0)
SETS, ORDER = GENERATOR.normal(size=(5, 7, 3)).astype(np.float32), GENERATOR.permutation(7)


def _random(architecture):
    network, generator = families.build(architecture), np.random.default_rng(1)
    shapes = jax.eval_shape(network.init, jax.random.key(0), SETS)
    weights = jax.tree.map(lambda like: generator.normal(0, 0.5, like.shape), shapes)
    return jax.jit(lambda x: network.apply(weights, x, np.ones((5, 2))))


@pytest.mark.parametrize("family", ["equivariant", "flat"])
def test_only_the_equivariant_mapping_follows_a_reordering(family):
    mapping = _random({"family": family, "depth": 2, "width": 6, "outputs": 2, "noise": 2})
    follows = np.allclose(mapping(SETS[:, ORDER]), mapping(SETS)[:, ORDER], atol=1e-4)
    assert follows == (family == "equivariant")


def test_whatever_judges_sets_ignores_their_order_but_not_their_rows():
    critic = _random({"family": "invariant_critic", "width": 6})
    judges = (
        lambda x: critic(x)[0],
        lambda x: losses._sorted_slices(jax.random.key(0), x, np.ones((5, 7), bool), 7, 7),
        ladder._features,
    )
    regrouped = np.sort(SETS, axis=1)  # the same values in each column, but in other rows
    for judge in judges:
        np.testing.assert_allclose(judge(SETS[:, ORDER]), judge(SETS), atol=1e-5)
        assert np.abs(judge(regrouped) - judge(SETS)).max() > 0.01
