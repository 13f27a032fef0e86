"""The mathematics of both papers. docs/theory.md and docs/bounds.md describe the public names."""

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
