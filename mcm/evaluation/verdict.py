"""What can be said of a mapping without true pairs."""

from collections.abc import Mapping, Sequence

import numpy as np

DISAGREEMENT_LIMIT = 0.4
_DIVERSITY_LIMIT = 0.5
_CHANGE_LIMIT = 0.25
_NOISE_LIMIT = 0.05
_ALIKE_LIMIT = 0.5
_REWRITING_LIMIT = 0.7
_TRAIN_LONGER = "more --config.train.steps in a new --workdir"


def item_gaps(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mean absolute difference between each item of x and the same item of y."""
    return np.abs(x - y).reshape(len(x), -1).mean(1)


def typical_gap(items: np.ndarray) -> float:
    """The gap between two unrelated items: the unit of disagreement and of change."""
    shuffled = np.random.default_rng(0).permutation(items)
    return max(float(item_gaps(shuffled[1:], shuffled[:-1]).mean()), 1e-12)


def disagreement(outputs: Sequence[np.ndarray], *, unit: float) -> np.ndarray:
    """For each input, the mean gap between independently trained mappings' outputs.

    Two mappings that differ by d cannot both be within d / 2 of the truth, so high disagreement
    proves an error. Low disagreement is only evidence: both may err alike.
    """
    return gaps_to_others(outputs).mean(0) / unit


def gaps_to_others(outputs: Sequence[np.ndarray]) -> np.ndarray:
    """For each mapping and input, the mean gap to the other mappings' outputs."""
    return np.sum([[item_gaps(x, y) for y in outputs] for x in outputs], 1) / (len(outputs) - 1)


def distinct(outputs: Sequence[np.ndarray], *, unit: float) -> list[int]:
    """The index of each mapping that disagrees with all the earlier ones listed."""
    kept: list[int] = []
    for index, output in enumerate(outputs):
        if all(item_gaps(output, outputs[k]).mean() > DISAGREEMENT_LIMIT * unit for k in kept):
            kept.append(index)
    return kept


def disagreement_warning(overall: float) -> str | None:
    if overall <= DISAGREEMENT_LIMIT:
        return None
    return (
        f"Seeds disagree: independently trained mappings differ by {overall:.0%} of the gap "
        f"between unrelated items of B (limit {DISAGREEMENT_LIMIT:.0%}). The network may be too "
        "deep or undertrained, or the data may allow several equally simple mappings. Try a "
        f"smaller --config.k1 or {_TRAIN_LONGER}, and check some outputs yourself."
    )


def mismatch_warning(metrics: Mapping[str, float], *, threshold: float) -> str | None:
    if metrics["relative_discrepancy"] <= threshold:
        return None
    return (
        f"Poor match: the relative discrepancy is {metrics['relative_discrepancy']:.2f}, over the "
        f"threshold of {threshold:.3g}. Try another --config.k1, or {_TRAIN_LONGER}."
    )


def noise_warning(noise: float) -> str | None:
    if noise <= _NOISE_LIMIT:
        return None
    return (
        f"Few items: chance alone moves the relative discrepancy by about {noise:.2f}, so the "
        "threshold was widened and what passes it is uncertain. More items would settle that."
    )


def collapse_warning(metrics: Mapping[str, float]) -> str | None:
    if metrics["diversity"] >= _DIVERSITY_LIMIT:
        return None
    return (
        f"Collapse: the outputs vary only {metrics['diversity']:.0%} as much as B does. "
        f"Try a shallower network, another --config.seed, or {_TRAIN_LONGER}."
    )


def copying_warning(metrics: Mapping[str, float], do_nothing: Mapping[str, float]) -> str | None:
    """A small change is fine, as in removing glasses, if it closes much of the gap to B."""
    before, after = do_nothing["relative_discrepancy"], metrics["relative_discrepancy"]
    if metrics["change"] >= _CHANGE_LIMIT or before - max(after, 0) > max(before / 2, 0.01):
        return None
    return (
        "Copying: the outputs are nearly the inputs, and match B little better than they do. "
        "Check that A and B really differ; if so, try a larger --config.k1."
    )


def rewriting_warning(metrics: Mapping[str, float], do_nothing: Mapping[str, float]) -> str | None:
    """A negative, say, matches many sets of photos. Seeds may agree on it, too."""
    if do_nothing["relative_discrepancy"] > _ALIKE_LIMIT or metrics["change"] <= _REWRITING_LIMIT:
        return None
    return (
        "Rewriting: A already resembles B, yet the outputs differ from their inputs by "
        f"{metrics['change']:.0%} of the gap between unrelated items. Check in the samples that "
        "they keep their content; if not, try a larger --config.k1 or another --config.seed."
    )
