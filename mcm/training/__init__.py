"""Train states, the transforms that advance them, objectives, and a loop: JAX and optax alone.

docs/library.md writes Algorithm 1 from these parts. `batches` and `train` are Python loops on the
host; all that they call is pure, and works under `jit`, `vmap`, `grad` and `jvp`.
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
