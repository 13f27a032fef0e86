"""What can be said of a mapping without true pairs."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mcm.evaluation import distances

DIVERSITY_LIMIT = 0.5
_CHANGE_LIMIT = 0.25
_NOISE_LIMIT = 0.05
_ALIKE_LIMIT = 0.5
_LOST_LIMIT = 0.25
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
    yield from _collapse(metrics["diversity"], "a shallower network, another --config.seed, or ")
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


def rung_warnings(
    distance: float,
    error: float,
    *,
    threshold: float,
    disagreement: float | None,
    unchanged: bool,
    without_noise: float,
    diversity: float,
) -> Iterator[str]:
    """The same for a low rung. `without_noise` is its distance once its noise is left out."""
    if distance > threshold:
        yield (
            f"Poor match: the chosen rung leaves a patch distance of {distance:.2f}, over the "
            f"threshold of {threshold:g}. Either the content of A and B differs, and then a map "
            "can recolour it wrongly, or the change is beyond the ladder. Give two collections of "
            "like scenes if you can, and check the samples."
        )
    elif 2 * error > threshold:
        yield (
            f"Few items: the patch distance is known only to within {2 * error:.2f}, so the choice "
            "of rung is uncertain. More images would settle that."
        )
    yield from _collapse(diversity, "")
    if unchanged:
        yield (
            "Copying: no rung matched B clearly better than doing nothing, so the mapping leaves "
            "images as they are. Check that A and B really differ."
        )
    if without_noise > max(threshold, 2 * distance):
        yield (
            "Noise left out: B has noise or compression that A lacks. That cannot be predicted, so "
            "the outputs are smoother than B's images. The report gives the noise's level."
        )
    if (disagreement or 0) > distances.DISTINCT:
        yield (
            f"Halves disagree: fits to two halves of the images differ by {disagreement:.0%} of "
            "the distance between unrelated items, so the data do not settle the map. Add images."
        )


def inverse_warnings(error: float, before: float) -> Iterator[str]:
    """Of an h that undoes g. Its `error`, and that of doing nothing, are shares of B's variance."""
    if error > min(before, _LOST_LIMIT):
        yield (
            f"Poor inverse: h undoes g with a squared error of {error:.1%} of B's variance"
            + (", which is no better than doing nothing" if error > before else "")
            + ". A may lack much of what B shows. If h's loss is still falling, raise "
            "--config.train.h_steps in a new --workdir."
        )


def _collapse(diversity: float, other_fixes: str) -> Iterator[str]:
    if diversity < DIVERSITY_LIMIT:
        yield (
            f"Collapse: the outputs vary only {diversity:.0%} as much as B does. "
            f"Try {other_fixes}{_TRAIN_LONGER}."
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


def agreement_of_halves(overall: float | None, *, warned: bool) -> str:
    if overall is None:
        return "g was supplied, so nothing checks its alignment."
    finding = (
        f"Fits to two halves of the images disagree by {overall:.2f}, where unrelated items differ "
        f"by 1 and the limit is {distances.DISTINCT:g}."
    )
    return finding if warned else f"{finding} No warnings; agreement is evidence, not proof."
