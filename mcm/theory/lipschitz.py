"""An upper bound on a trained network's Lipschitz constant, from its weights."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mcm.errors import InputError
from mcm.theory import _checks


def lipschitz_bound(
    layers: Sequence[ArrayLike | tuple[ArrayLike, ArrayLike]], *, n: int | None = None
) -> float:
    """The product of the layers' gains in the sup norm, each its largest absolute column sum.

    Biases play no part. What lies between the layers must be 1-Lipschitz: ReLU, tanh, mean or max
    pooling, or sorting each column, but not GELU, sum pooling or normalisation.

    Args:
        layers: In order of application, each a matrix W that acts as `x @ W`, like a Flax kernel,
            or a pair (own, shared) for the Deep Sets layer `X @ own + mean(X) @ shared`.
        n: The most rows that a set can have, which tightens the bound for pairs. By default it
            holds for sets of any size.
    """
    share = 0.0 if n is None else 1 / _checks.integer("n", n)
    reaches = [_reach(f"layers[{index}]", layer, share) for index, layer in enumerate(layers)]
    if not reaches:
        raise InputError("layers is empty. Give the network's weight matrices.")
    for index, (before, after) in enumerate(itertools.pairwise(reaches)):
        # A multiple is what flattening a set's rows gives.
        if after.shape[0] % before.shape[1]:
            raise InputError(
                f"layers[{index}] has {before.shape[1]} outputs, and the next {after.shape[0]} "
                "inputs. Give matrices of inputs x outputs, in order of application."
            )
    return math.prod(float(reach.sum(0).max()) for reach in reaches)


def _reach(name: str, layer: ArrayLike | tuple[ArrayLike, ArrayLike], share: float) -> np.ndarray:
    """The most that a unit change in each input channel can move each output channel."""
    weights = _checks.array(name, layer)
    if weights.size and weights.ndim == 2:
        return np.abs(weights)
    if weights.size and weights.ndim == 3 and len(weights) == 2:
        own, shared = weights
        # A row acts on itself directly and through its share of the mean.
        return np.abs(own + share * shared) + (1 - share) * np.abs(shared)
    raise InputError(
        f"{name} has shape {weights.shape}. Give a matrix or a pair (own, shared), and no biases."
    )
