"""What can be said of a mapping without true pairs."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mcm.evaluation import distances

DIVERSITY_LIMIT = 0.5
_CHANGE_LIMIT = 0.25
_NOISE_LIMIT = 0.05
_ALIKE_LIMIT = 0.5
_LOST_LIMIT = 0.25
_REWRITING_LIMIT = 0.7
_SURE_ANCHORS = 3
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


@dataclasses.dataclass
class TableFacts:
    """What is known of the rung that was chosen for two tables.

    Attributes:
        closure: How much of B's shape it gives beyond the covariance, from 0 to 1, if B has any.
        disagreement: The mean gap between it and its folds' fits.
        has_rival: Whether an unlike map matches B as well.
        searched: Whether it mixes the columns by a search.
        shared_rows: If proportions were set aside, the share of the rows that was left.
        predicted_columns: Those of B that no column of A stands for.
        guessed_columns: The names of columns that were paired only by their order.
        overruled: Whether the anchors ruled out an unlike map that matches B.
        may_be_proportions: Whether other proportions of classes could explain what it changes.
        bend, start_has_shape: If layers were added, how far they moved its outputs, and whether
            those had B's shape before.
    """

    words: str
    distance: float
    error: float
    matches: bool
    closure: float | None
    disagreement: float
    has_rival: bool
    searched: bool
    unchanged: bool
    shared_rows: float | None
    shared_coordinates: bool
    by_name: bool
    predicted_columns: Sequence[str]
    guessed_columns: Sequence[tuple[str, str]]
    anchors: int
    overruled: bool
    may_be_proportions: bool
    bend: float = 0
    start_has_shape: bool = True


def of_table_rung(facts: TableFacts, *, count: int, threshold: float) -> Iterator[str]:
    why = (
        "held-out rows cannot tell from the best" if facts.matches else "keeps B's shape about best"
    )
    yield (
        f"The simplest of {count} rungs that {why} is {facts.words}. Its distance is "
        f"{facts.distance:z.3f} ± {facts.error:.3f}, where {threshold:g} or less counts as a match."
    )
    if facts.closure is not None:
        yield (
            f"Its closure is {facts.closure:z.2f}, where a map with only B's covariance scores 0 "
            "and a perfect one 1."
        )
    if facts.by_name and not facts.searched:
        yield "Columns were matched by name."
    elif not (facts.searched or facts.shared_coordinates):
        yield "This assumes that each column of A measures what B's column in its place does."
    if facts.shared_coordinates:
        yield "A and B already share coordinates: their columns are correlated in the same way."
    if facts.shared_rows is None:
        yield "It assumes that A and B hold their populations in the same proportions."
    else:
        yield (
            f"A and B seem to differ in the proportions of their populations, by "
            f"{1 - facts.shared_rows:.0%} of the rows. The outputs keep A's proportions."
        )


def table_warnings(facts: TableFacts, *, threshold: float) -> Iterator[str]:
    anchors = "About ten known pairs, as --config.data.anchors_a and anchors_b, would settle it."
    anchors = "More anchors would settle it." if facts.anchors else anchors
    if not facts.matches:
        yield (
            f"Poor match: the distance of {facts.distance:.2f} is over the threshold of "
            f"{threshold:g}. B may hold much that A does not, or other populations, and then the "
            f"map may be right in part or not at all. {anchors}"
            if facts.distance > threshold
            else "No match: the outputs have B's spread, but no more of its shape than a random "
            f"map gives. They are probably wrong. Give more rows, of like things. {anchors}"
        )
    if 2 * facts.error > threshold:
        yield (
            f"Few items: the distance is known only to within {2 * facts.error:.2f}, so the choice "
            "of rung is uncertain. More rows would settle that."
        )
    if facts.disagreement > distances.DISTINCT:
        yield (
            f"Ambiguous: fits to different samples of the rows differ by {facts.disagreement:.0%} "
            f"of the distance between unrelated rows, so the data do not settle the map. {anchors}"
        )
    elif facts.has_rival:
        yield (
            "Ambiguous: different maps match B about equally well. The data may be symmetric, or "
            f"too few to tell the maps apart. {anchors}"
        )
    if not facts.anchors and (facts.bend > distances.DISTINCT or not facts.start_has_shape):
        yield (
            f"Large bend: no simple map has B's shape, and the hidden layers moved the outputs by "
            f"{facts.bend:.0%} of the distance between unrelated rows. They can match B from a "
            f"wrong start too. {anchors}"
        )
    if facts.may_be_proportions:
        yield (
            "Proportions: A's rows already lay among B's, so the tables may differ only in how "
            f"common their classes are. The mapping would then do harm. {anchors}"
        )
    if facts.overruled and facts.anchors < _SURE_ANCHORS:
        yield (
            "Few anchors: they ruled out a simpler map that matches B. Check that they are true "
            "pairs, or add more."
        )
    if facts.guessed_columns and not facts.searched:
        pairs = ", ".join(f"{a!r} with {b!r}" for a, b in facts.guessed_columns[:5])
        yield (
            f"Columns guessed: only their order pairs {pairs}"
            f"{' and others' * (len(facts.guessed_columns) > 5)}. Check that, and give columns "
            "that measure the same thing the same name."
        )
    if facts.searched and facts.by_name:
        yield (
            "Columns mixed: A and B share the names of columns, but no map that respects them "
            "matched B. Check that the names mean the same in both, and that the rows are of like "
            "populations."
        )
    if facts.predicted_columns and not facts.searched:
        names, more = ", ".join(facts.predicted_columns[:5]), len(facts.predicted_columns) > 5
        yield (
            f"Columns predicted: A has nothing for B's {names}{' and others' * more}, so the "
            "outputs there are only a linear prediction from the shared columns. If A does have "
            "them, give them the same names."
        )
    if facts.unchanged and facts.shared_rows is None:
        yield (
            "Copying: no rung matched B clearly better than doing nothing, so the mapping leaves "
            "the values as they are. Check that A and B really differ."
        )


def agreement_of_folds(facts: TableFacts, *, warned: bool) -> str:
    finding = (
        f"Fits to different samples of the rows disagree by {facts.disagreement:.2f}, where "
        f"unrelated rows differ by 1 and the limit is {distances.DISTINCT:g}."
    )
    return finding if warned else f"{finding} No warnings; agreement is evidence, not proof."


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
