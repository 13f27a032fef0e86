"""Train states, the transforms that advance them, objectives, and a loop: JAX and optax alone.

docs/tutorial-research.md writes Algorithm 1 from these parts. `batches` and `train` are Python
loops on the host; all that they call is pure, and works under `jit`, `vmap`, `grad` and `jvp`.

A *transform* is a pair of pure functions, `init(params) -> slot` and `update(key, params, slot,
batch) -> (params, slot, metrics)`. Its slot is whatever it keeps between steps, such as an
optimiser's moments. `descend`, `average_weights` and `clip_weights` each make one, and `chain` and
`repeat` combine them. A network that no transform owns is frozen. Transforms never call `jit`, as
`train` compiles the whole step.

An *objective* lists *passes*, each of which applies a network to a named array, and *terms*, each
of which is a weighted loss on such arrays. Every term belongs to a *player*, a group of networks
with one optimiser. `build_method` turns an objective, its Linen or NNX modules and an optimiser
into a transform. `mcm.networks.bind` gives a trained network as a function.

A *batch* is a dict of named arrays. `batches` draws it from *streams*, and reads the arrays of one
stream at the same rows. That is how items come with their masks or their known matches.

Objectives add, so this trains on ten known pairs and a term of its own beside the unpaired loss.

>>> import flax.linen as nn, jax, numpy as np, optax
>>> from mcm import recipes, training
>>> a, b = np.random.default_rng(0).normal(size=(2, 100, 2))
>>> small = training.Term(0.01, lambda y: abs(y).mean(), reads=["fake_b"])
>>> objective = recipes.transport() + recipes.supervised()
>>> objective += training.Objective(terms={"small": small})
>>> method = training.build_method(objective, {"a_to_b": nn.Dense(2)}, optax.adamw(1e-2))
>>> known = {"anchor_a": a[:10], "anchor_b": -a[:10]}
>>> batches = training.batches({"a": a}, {"b": b}, known, size=32)
>>> state = method.init(jax.random.key(0), next(batches))
>>> state, history = training.train(method.transform, state, batches, steps=5)
>>> history["mapping/small"].shape
(5,)
"""

from mcm.data.streams import batches
from mcm.training.loop import train
from mcm.training.objectives import Method, Objective, Pass, Term, build_method
from mcm.training.transforms import (
    Player,
    TrainState,
    Transform,
    average_weights,
    chain,
    clip_weights,
    descend,
    initial_state,
    repeat,
    step,
)

__all__ = [
    "Method",
    "Objective",
    "Pass",
    "Player",
    "Term",
    "TrainState",
    "Transform",
    "average_weights",
    "batches",
    "build_method",
    "chain",
    "clip_weights",
    "descend",
    "initial_state",
    "repeat",
    "step",
    "train",
]
