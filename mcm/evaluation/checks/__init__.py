"""The checks that every ladder makes. Each module adds those of one ladder.

The limits were set on tasks whose true maps are known, and docs/verdict.md lists them.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mcm.evaluation.distances import DISTINCT
from mcm.evaluation.verdict import Check

ANCHORS = "Give about ten known pairs, as --config.data.anchors_a and anchors_b."
SET_ANCHORS = "Give a known pair of sets or two, as --config.data.anchors_a and anchors_b."
MORE_ANCHORS = "Give more anchors, from all over A."
TRUE_ANCHORS = "Check that the anchors are true pairs, and add more."
MORE_ITEMS = "Give more items on each side."
MORE_STEPS = "Raise --config.train.steps in a new --workdir."
LOWER_RATE = "Lower --config.train.learning_rate in a new --workdir."
SAME_SIDES = "Check that A and B are the collections that you meant. If so, they need no mapping."
UNRELATED = "of the distance between unrelated items"
PROPORTIONS = "A and B hold their classes in the same proportions."
SIMPLEST = "The right map is the simplest one that matches B."
TYPICAL_ANCHORS = "The anchors are true pairs, and like the items that you will map."
ASSUMPTIONS = PROPORTIONS, SIMPLEST

LEAST_DIVERSITY = 0.5
FAR = 2  # times the limit of a match: a mapping that is further from B is rejected
_BLOWN_UP = 100  # times the loss at the start


def agreement(repeats: str, disagreement: float, step: str, name: str = "Fits disagree") -> Check:
    """Two mappings that differ by d cannot both be within d / 2 of the truth."""
    gap = f"{disagreement:.0%} {UNRELATED}"
    if not disagreement <= DISTINCT:  # also if it is NaN
        finding = f"{name}: {repeats} differ by {gap}, so the data do not settle the map."
        return Check("reject", finding, step)
    return Check("trust", f"{repeats.capitalize()} agree to within {gap}.")


def variety(diversity: float, step: str) -> Iterator[Check]:
    if diversity < LEAST_DIVERSITY:
        finding = f"Collapse: the outputs vary only {diversity:.0%} as much as B does."
        yield Check("reject", finding, step)


def nearness(moved: float, start: str, step: str) -> Check:
    """Of a network to the simpler map that it grew from, which is all that keeps it aligned."""
    if not moved <= DISTINCT:
        return Check(
            "check",
            f"Large bend: the added layers moved the outputs of {start} by {moved:.0%} "
            f"{UNRELATED}. They can match B from a wrong start too.",
            step,
        )
    return Check(
        "trust", f"The added layers move the outputs of {start} by {moved:.0%} {UNRELATED}."
    )


def stability(stage: str, history: Sequence[Mapping[str, float]]) -> Iterator[Check]:
    """A network that recovers from a blow-up has lost its start, and may match B unaligned."""
    if len(losses := [abs(r["mapping/loss"]) for r in history if "mapping/loss" in r]) < 2:
        return
    start, peak = max(losses[0], float(np.median(losses[: len(losses) // 4 + 1]))), max(losses)
    if peak > _BLOWN_UP * start > 0:
        finding = (
            f"Unstable: the loss of {stage} rose from {start:,.3g} to {peak:,.3g} in training."
        )
        yield Check("reject", finding, LOWER_RATE)


def with_anchors(
    unpaired: Sequence[Check], error: float, *, is_settled: bool, is_missed: bool
) -> list[Check]:
    """Known pairs are direct evidence, so they outweigh what a match of distributions says.

    `error` is on anchors that were left out of the fit.
    """
    passed = [check for check in unpaired if check.word == "trust"]
    finding = (
        f"mapping's squared error on anchors that were left out is {error:.3f}, where always "
        "answering B's mean gives 0.5."
    )
    if is_missed:
        return [Check("reject", f"Anchors missed: the {finding}", TRUE_ANCHORS), *unpaired]
    if is_settled or len(passed) == len(unpaired):
        return [Check("trust", f"The {finding}"), *passed]
    step = "If an error of that size will do, apply the mapping. More anchors may lower it."
    softened = (c._replace(word="check") if c.word == "reject" else c for c in unpaired)
    return [Check("check", f"Anchors met in part: the {finding}", step), *softened]


def gain(distance: float, lower: Mapping[str, float]) -> str:
    """A clause on how far from B some lower rungs leave A."""
    others = " and ".join(
        f"{name} {value:z,.3f}" for name, value in lower.items() if value > distance
    )
    return f" Lower rungs leave more: {others}." if others else ""
