"""What can be said of a mapping without true pairs."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mcm.evaluation import distances

DIVERSITY_LIMIT = 0.5
_CHANGE_LIMIT = 0.25
_NOISE_LIMIT = 0.05
_ALIKE_LIMIT = 0.5
_REWRITING_LIMIT = 0.7
_TRAIN_LONGER = "more --config.train.steps in a new --workdir"


def disagreement(outputs: Sequence[np.ndarray], *, unit: float) -> np.ndarray:
    """For each input, the mean distance between independently trained mappings' outputs.

    Two mappings that differ by d cannot both be within d / 2 of the truth, so high disagreement
    proves an error. Low disagreement is only evidence: both may err alike.
    """
    return distances.to_others(outputs).mean(0) / unit


def warnings(
    metrics: Mapping[str, float],
    do_nothing: Mapping[str, float] | None,
    *,
    threshold: float,
    noise: float,
    disagreement: float | None,
    shared_coordinates: bool,
) -> Iterator[str]:
    """All that a final mapping's held-out scores give cause for."""
    if (after := metrics["relative_discrepancy"]) > threshold:
        yield (
            f"Poor match: the relative discrepancy is {after:.2f}, over the threshold of "
            f"{threshold:.3g}. Try another --config.k1, or {_TRAIN_LONGER}."
        )
    yield from noise_warnings(noise)
    if metrics["diversity"] < DIVERSITY_LIMIT:
        yield (
            f"Collapse: the outputs vary only {metrics['diversity']:.0%} as much as B does. "
            f"Try a shallower network, another --config.seed, or {_TRAIN_LONGER}."
        )
    if do_nothing:
        before, change = do_nothing["relative_discrepancy"], metrics["change"]
        # A small change is fine, as in removing glasses, if it closes much of the distance to B.
        if change < _CHANGE_LIMIT and before - max(after, 0) <= max(before / 2, 0.01):
            yield (
                "Copying: the outputs are nearly the inputs, and match B little better than they "
                "do. Check that A and B really differ; if so, try a larger --config.k1."
            )
        # A negative, say, matches many sets of photos. Seeds may agree on it, too.
        if shared_coordinates and before <= _ALIKE_LIMIT and change > _REWRITING_LIMIT:
            yield (
                "Rewriting: A already resembles B, yet the outputs differ from their inputs by "
                f"{change:.0%} of the distance between unrelated items. Check in the samples that "
                "they keep their content; if not, try a larger --config.k1 or another "
                "--config.seed."
            )
    if (disagreement or 0) > distances.DISTINCT:
        yield (
            f"Seeds disagree: independently trained mappings differ by {disagreement:.0%} of the "
            f"distance between unrelated items of B (limit {distances.DISTINCT:.0%}). The network "
            "may be too deep or undertrained, or the data may allow several equally simple "
            f"mappings. Try a smaller --config.k1 or {_TRAIN_LONGER}, and check some outputs "
            "yourself."
        )


def noise_warnings(noise: float) -> Iterator[str]:
    if noise > _NOISE_LIMIT:
        yield (
            f"Few items: chance alone moves the relative discrepancy by about {noise:.2f}, so the "
            "threshold was widened and what passes it is uncertain. More items would settle that."
        )


def agreement(overall: float | None, *, warned: bool) -> str:
    if overall is None:
        return "Only one g was trained, so nothing checks its alignment (--config.num_seeds)."
    finding = (
        f"Independently seeded g's disagree by {overall:.2f}, where unrelated items of B differ by "
        f"1 and the limit is {distances.DISTINCT:g}."
    )
    return finding if warned else f"{finding} No warnings; agreement is evidence, not proof."
