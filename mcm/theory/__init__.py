"""The constructions of the mapping paper, in its numbering. `bounds` has the invariance paper's.

All but `critic_discrepancy` compute in NumPy float64. Depth counts activations here. docs/papers.md
lists the corrections to the paper.

The paper calls two mappings *close* if their layers' values have nearly the same distributions, and
counts mappings by the classes of close ones. Of three exact solutions of its toy, that counts one,
and a pointwise distance three.

>>> import numpy as np
>>> from mcm import theory
>>> f = theory.LeakyNetwork([[[1, 2], [0, 1]], [[1, 0], [-1, 1]], [[2, 1], [1, 1]]])
>>> print(f.depth, f.inverse()(f([1, -2])).round(9))
2 [ 1. -2.]
>>> x = np.stack([np.linspace(0, 1, 200), np.full(200, 0.5)], axis=1)
>>> outputs = [theory.toy_mapping(x), theory.toy_mapping(x, flipped=True), theory.tent_mapping(x)]
>>> layers = [[each] for each in outputs]
>>> close = theory.closeness_matrix(layers, distance=theory.layerwise_distance, epsilon=0.05)
>>> print(theory.covering_number(close))
Cover(number=1, classes=[[0, 1, 2]], exact=True)
>>> close = theory.closeness_matrix(outputs, distance=theory.pointwise_distance, epsilon=0.05)
>>> print(theory.covering_number(close).classes)
[[0], [1], [2]]
"""

import importlib
from typing import TYPE_CHECKING, Any

from mcm.theory.counting import (
    Cover,
    closeness_matrix,
    counting_conditions,
    covering_number,
    layerwise_distance,
    pointwise_distance,
)
from mcm.theory.discrepancy import (
    classifier_discrepancy,
    energy_distance,
    linear_discrepancy,
    mmd,
    sliced_wasserstein,
)
from mcm.theory.leaky import (
    LeakyNetwork,
    ambiguous_pair,
    is_invariant,
    tent_mapping,
    toy_mapping,
    toy_weights,
)

if TYPE_CHECKING:
    from mcm.theory.critics import critic_discrepancy

__all__ = [
    "Cover",
    "LeakyNetwork",
    "ambiguous_pair",
    "classifier_discrepancy",
    "closeness_matrix",
    "counting_conditions",
    "covering_number",
    "critic_discrepancy",
    "energy_distance",
    "is_invariant",
    "layerwise_distance",
    "linear_discrepancy",
    "mmd",
    "pointwise_distance",
    "sliced_wasserstein",
    "tent_mapping",
    "toy_mapping",
    "toy_weights",
]


def __getattr__(name: str) -> Any:
    # Nothing else here needs JAX, which takes seconds to import.
    if name == "critic_discrepancy":
        return importlib.import_module("mcm.theory.critics").critic_discrepancy
    raise AttributeError(f"module 'mcm.theory' has no attribute {name!r}")
