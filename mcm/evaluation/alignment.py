"""Scores against true pairs. They are reported, and never used for a choice."""

import numpy as np
from scipy import optimize

from mcm.theory.discrepancy import squared_distances

_MATCHING_STEPS = 2**34


def score_pairs(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Compares each output with its true target.

    `l1` is the mean absolute error; `top1` is how often an output's nearest target is its own;
    `relative_error` is the squared error over that of a shuffled pairing of the targets.
    """
    outputs, targets = (x.reshape(len(x), -1).astype(np.float64) for x in (outputs, targets))
    centre = targets.mean(0)
    nearest = squared_distances(outputs - centre, targets - centre).argmin(1)
    scores = {
        "l1": float(np.abs(outputs - targets).mean()),
        "top1": float((targets[nearest] == targets).all(1).mean()),  # a duplicate target counts
    }
    if (shuffled := 2 * targets.var(0).mean()) > 0:
        scores["relative_error"] = float(np.square(outputs - targets).mean() / shuffled)
    return scores


def matched_error(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """For N x n x D sets: `relative_error` once each output's rows are put in their best order.

    Matching takes n^3 steps, so it is done for fewer pairs as n grows, and at last for none.
    """
    count = _MATCHING_STEPS // targets.shape[1] ** 3
    if count < 2:
        return {}
    outputs, targets = outputs[:count], targets[:count]
    outputs, targets = (sets - targets.mean((0, 1)) for sets in (outputs, targets))
    reordered = [
        output[optimize.linear_sum_assignment(squared_distances(target, output))[1]]
        for output, target in zip(outputs, targets, strict=True)
    ]
    error = score_pairs(np.array(reordered), targets).get("relative_error")
    return {} if error is None else {"matched_error": error}
