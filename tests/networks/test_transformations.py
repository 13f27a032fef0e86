"""The public generators and critics under JAX's transformations, and with masks."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcm import networks
from mcm.errors import InputError
from mcm.networks import families, set_mappings

IMAGES, ROWS, SETS = (3, 8, 8, 2), (5, 3), (16, 4, 3)
NETWORKS = {
    "EncoderDecoder": (networks.EncoderDecoder([3, 4], output_channels=1), IMAGES),
    "ResidualGenerator": (networks.ResidualGenerator(2, blocks=0, output_channels=1), IMAGES),
    "ImageCritic": (networks.ImageCritic(2), (3, 16, 16, 1)),
    "PatchCritic": (networks.PatchCritic(2), (2, 16, 16, 1)),
    "UNet": (networks.UNet(1, 2, output_channels=1), IMAGES),
    "Backbone": (networks.Backbone((1,), width=2), (3, 16, 16, 1)),
    "ProjectedCritic": (networks.ProjectedCritic(2), (1, 3, 8, 8, 2)),  # one view
    "DenseMapping": (networks.DenseMapping(1, 4, 2), ROWS),
    "DenseCritic": (networks.DenseCritic(4), ROWS),
    "EquivariantMapping": (networks.EquivariantMapping(1, 4, 2), SETS),
    "InvariantCritic": (networks.InvariantCritic(4), SETS),
}
MASKED = {name: NETWORKS[name][0] for name in ("EquivariantMapping", "InvariantCritic")}
MASKED["FlatMapping"] = set_mappings.FlatMapping(1, 4, 2)
# Every way to pad four rows, from the empty set to the full one.
MASK = np.array(list(itertools.product([False, True], repeat=4)))


def _inputs(module, shape, seed=0):
    """Weights and a batch, random throughout: branches that start at zero would hide errors."""
    generator, x = np.random.default_rng(seed), np.zeros(shape, np.float32)
    shapes = jax.eval_shape(module.init, jax.random.key(0), x), x
    return jax.tree.map(lambda s: generator.normal(0.1, 0.4, s.shape).astype(s.dtype), shapes)


def _flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


@pytest.mark.parametrize("name", [name for name in networks.__all__ if name[0].isupper()])
def test_jit_vmap_grad_and_jvp_agree_with_each_other_and_with_finite_differences(name):
    module, shape = NETWORKS[name]

    def score(inputs):
        return sum(jnp.sin(y).mean() for y in jax.tree.leaves(module.apply(*inputs)))

    @jax.jit
    def run(point, direction):
        ends = jax.tree.map(lambda p, d: jnp.stack([p - 1e-7 * d, p + 1e-7 * d]), point, direction)
        return jax.vmap(score)(ends), jax.jvp(score, [point], [direction]), jax.grad(score)(point)

    point, direction = (jax.tree.map(np.float64, _inputs(module, shape, seed)) for seed in (0, 1))
    with jax.enable_x64():
        ends, (value, slope), gradient = jax.device_get(run(point, direction))
    assert ends.mean() == pytest.approx(value, abs=1e-5)
    assert slope == pytest.approx(_flat(gradient) @ _flat(direction), rel=1e-4)
    assert slope == pytest.approx((ends[1] - ends[0]) / 2e-7, rel=1e-4)


@pytest.mark.parametrize("name", MASKED)
def test_padding_reaches_neither_outputs_nor_gradients(name):
    def loss(weights, x):
        outputs = MASKED[name].apply(weights, x, mask=MASK)
        return sum(jnp.square(y).sum() for y in jax.tree.leaves(outputs)), outputs

    run = jax.jit(jax.grad(loss, argnums=(0, 1), has_aux=True))
    weights, x = _inputs(MASKED[name], SETS)
    clean, dirty = (run(weights, np.where(MASK[..., None], x, fill)) for fill in (0, np.nan))
    assert np.array_equal(_flat(clean), _flat(dirty))
    (_, gradient), outputs = jax.device_get(dirty)
    assert np.array_equal(gradient.any(2), MASK)
    if name != "InvariantCritic":
        assert np.array_equal(outputs.any(2), MASK)


@pytest.mark.parametrize("name", ["EquivariantMapping", "InvariantCritic"])
def test_a_padded_set_equals_the_set_alone(name):
    weights, x = _inputs(MASKED[name], SETS)
    apply, three = jax.jit(MASKED[name].apply), MASK.sum(1) == 3
    x, mask = x[three], MASK[three]
    padded, alone = apply(weights, x, mask=mask), apply(weights, x[mask].reshape(4, 3, 3))
    padded = np.asarray(padded)[mask] if name == "EquivariantMapping" else padded
    np.testing.assert_allclose(_flat(padded), _flat(alone), atol=1e-5)


def _shapes(name, *shape):
    return jax.eval_shape(NETWORKS[name][0].init, jax.random.key(0), np.ones(shape))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: _shapes("EncoderDecoder", 2, 8, 16, 1), "square images"),
        (lambda: _shapes("ImageCritic", 8, 8, 1), r"x\[None\]"),
        (lambda: _shapes("PatchCritic", 2, 16, 16), "N x H x W x channels"),
        (lambda: _shapes("ResidualGenerator", 2, 10, 10, 1), "cannot be halved"),
        (lambda: _shapes("InvariantCritic", 4, 3), "batch of sets"),
        (lambda: networks.encoder_channels(depth=3, size=16, width=4), "even number"),
        (
            lambda: families.build({"family": "dense_critic", "width": 2}).init(
                jax.random.key(0), np.ones(SETS), mask=MASK
            ),
            "takes no mask",
        ),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()
