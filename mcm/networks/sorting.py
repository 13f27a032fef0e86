"""Sorting as a network, and the fundamental domain of sets. Everything sorts in descending order.

Definitions and propositions are those of "Improved Generalization Bound of Permutation Invariant
Deep Neural Networks". docs/sorting.md says where mcm departs from it.
"""

from mcm.networks._batcher import comparators
from mcm.networks._domain import extend, in_domain, restrict
from mcm.networks._relu_sort import jth_largest, relu_max, relu_min, relu_weights
from mcm.networks._sort import sort, sort_rows

__all__ = [
    "comparators",
    "extend",
    "in_domain",
    "jth_largest",
    "relu_max",
    "relu_min",
    "relu_weights",
    "restrict",
    "sort",
    "sort_rows",
]
