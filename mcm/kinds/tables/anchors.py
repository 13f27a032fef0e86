"""What a few known pairs say of a mapping: which rungs they rule out, and how far to trust it."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcm import align
from mcm.kinds.tables.fitting import Rows
from mcm.kinds.tables.format import TableFormat
from mcm.runtime.mapping import Mapping

FEWEST = 3  # that can be left out in turn
_PENALTIES = np.logspace(-6, 2, 17)
_LEAST_EXCESS, _MOST_EXCESS = 0.02, 0.1  # in errors, of which a shuffled pairing's is 1
_USELESS = 0.45  # B's mean scores 0.5


def errors(outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each anchor's squared error over a shuffled pairing's. `weights` are the columns'."""
    return np.square(outputs - targets) @ weights / 2


def shrunk(outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The outputs drawn towards B's mean as far as that helps, so that only their direction counts.

    Where A says little of B, a right map that keeps B's spread has a larger error than that mean.
    """
    along, size = ((outputs * each).sum(0) @ weights for each in (targets, outputs))
    return outputs * np.clip(along / max(size, 1e-12), 0, 1)


def plausible(by_rung: Sequence[np.ndarray]) -> np.ndarray:
    """Which of some rungs' `errors` are not clearly above the lowest."""
    excess = np.array(by_rung) - min(by_rung, key=np.mean)
    return excess.mean(1) <= np.clip(2 * _standard_error(excess), _LEAST_EXCESS, _MOST_EXCESS)


def ridge(
    anchors: Rows, source: TableFormat, weights: np.ndarray
) -> tuple[align.Affine, np.ndarray]:
    """The best ridge fit to the anchors, and its output for each when that one is left out.

    Those outputs choose the penalty, and whether A's columns are standardised.
    """
    (x, y), least = (rows.astype(float) for rows in anchors), np.inf
    for scales in (np.ones(source.shape), source.factors / source.factors.max()):
        left, values, _ = np.linalg.svd((x - x.mean(0)) * scales, full_matrices=False)
        along, typical = left.T @ (y - y.mean(0)), np.square(values).sum() / x.shape[1] or 1
        for penalty in _PENALTIES:
            kept = values**2 / (values**2 + penalty * typical)
            free = np.maximum(1 - 1 / len(x) - np.square(left) @ kept, 1e-12)
            outputs = y - (y - y.mean(0) - left * kept @ along) / free[:, None]
            if (error := errors(outputs, y, weights).mean()) < least:
                least, best = error, (penalty, scales, outputs)
    penalty, scales, outputs = best
    matrix, offset = align.ridge(x * scales, y, penalty=penalty)
    return align.Affine(scales[:, None] * matrix, offset), outputs


class Blend(NamedTuple):
    """`share` of a mapping, and the rest from the `ridge` fit."""

    share: float
    ridge: align.Affine | None
    finding: str
    warnings: tuple[str, ...] = ()

    def applied_to(self, mapping: Mapping) -> Mapping:
        assert self.ridge
        kernel, bias = (((1 - self.share) * each).astype(np.float32) for each in self.ridge)
        added = {
            "share": np.array([self.share], np.float32),
            "anchored": {"kernel": kernel, "bias": bias},
        }
        return dataclasses.replace(
            mapping,
            architecture=mapping.architecture | {"anchored": True},
            weights={"params": mapping.weights["params"] | added},
        )


def blend(anchors: Rows, outputs: np.ndarray, source: TableFormat, weights: np.ndarray) -> Blend:
    """The mixture that is nearest to anchors left out. `outputs` are a mapping's for those."""
    targets = anchors[1]
    own = errors(outputs, targets, weights)
    finding = f"The mapping's error on the anchors is {own.mean():.3f}"
    if len(own) < FEWEST:
        return Blend(1, None, f"{finding}, but they are too few to leave any out.")
    fit, theirs = ridge(anchors, source, weights)
    rival = errors(theirs, targets, weights)
    finding += (
        f", and that of a ridge fit to them alone {rival.mean():.3f}, each when they are left out. "
        "A shuffled pairing has 1."
    )
    share, gaps = 1.0, outputs - theirs
    if (own - rival).mean() + 2 * _standard_error(own - rival) > 0:
        along, size = ((gaps * each).sum(0) @ weights for each in (targets - theirs, gaps))
        share = float(np.clip(along / max(size, 1e-12), 0, 1))
    left = errors(theirs + share * gaps, targets, weights).mean()
    if share < 1:
        finding += (
            f" The final mapping takes {1 - share:.0%} of its outputs from that fit, which gives "
            f"{left:.3f}. Its outputs may vary less than B's rows do."
        )
    warning = (
        f"Anchors missed: on anchors that were left out, the error is {left:.2f}, where always "
        "answering B's mean gives 0.5. Check that they are true pairs, and add more."
    )
    return Blend(share, fit, finding, (warning,) if left > _USELESS else ())


def _standard_error(values: np.ndarray) -> np.ndarray:
    return values.std(-1) / np.sqrt(max(values.shape[-1] - 1, 1))
