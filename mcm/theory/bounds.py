"""Generalisation bounds for functions of sets of n points in [0, 1]^d. See docs/bounds.md."""

from mcm.theory.cells import exact_covering_number, log_covering_number
from mcm.theory.gap import best_resolution, gap_bound, log_samples_needed
from mcm.theory.lipschitz import lipschitz_bound
from mcm.theory.printed import printed_lemma1, printed_theorem2, printed_theorem3, printed_theorem4

__all__ = [
    "best_resolution",
    "exact_covering_number",
    "gap_bound",
    "lipschitz_bound",
    "log_covering_number",
    "log_samples_needed",
    "printed_lemma1",
    "printed_theorem2",
    "printed_theorem3",
    "printed_theorem4",
]
