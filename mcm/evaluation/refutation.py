"""Whether true pairs refute a final mapping. They can lower its verdict, but choose nothing."""

from collections.abc import Iterator, Mapping
from typing import Any

from mcm.evaluation.verdict import ANCHOR_FLAGS, Check

# Errors are squared, and over those of a shuffled pairing.
HARM = 0.05  # the least excess over doing nothing that counts
WORSE = 1.25  # times the error of doing nothing, or of a shuffled pairing
STEP = (
    "Check that those are true pairs. If so, A and B may differ in what they sample, or in a "
    f"column's direction. Give about ten other pairs as {ANCHOR_FLAGS}."
)


def of_scores(
    mapping: Any, pairs: Any, own: Mapping[str, float], unchanged: Mapping[str, float]
) -> Iterator[Check]:
    """For images and sets, where an input can have many right outputs, and so this is no proof."""
    key = "matched_error" if "matched_error" in own else "relative_error"
    if key in own and key in unchanged and own[key] > WORSE * unchanged[key] + HARM:
        finding = (
            f"Refuted: on the true pairs, the error is {own[key]:.2f}, and {unchanged[key]:.2f} "
            "for doing nothing. A shuffled pairing has 1."
        )
        yield Check("check", finding, STEP)
