"""The checks on the paper's networks, for every kind of data."""

from collections.abc import Iterator, Mapping

from mcm.evaluation import appearance, checks
from mcm.evaluation.checks import FAR, MORE_ITEMS, MORE_STEPS, UNRELATED
from mcm.evaluation.patches import Estimate
from mcm.evaluation.verdict import Check

_SMALL_CHANGE, _LARGE_CHANGE, _ALIKE = 0.25, 0.7, 0.5
_NOISY, _BLIND = 0.1, 0.2  # with the latter, even half of a constant map's discrepancy passes
_LEAST_GAIN = 0.01


def sample_size(noise: float) -> Iterator[Check]:
    if noise > _NOISY:
        yield Check(
            "reject" if noise > _BLIND else "check",
            f"Few items: chance alone moves the relative discrepancy by about {noise:.2f}, so a "
            "wrong mapping could pass for a match.",
            MORE_ITEMS,
        )


def match(metrics: Mapping[str, float], before: float | None, *, limit: float) -> Iterator[Check]:
    """`before` is the relative discrepancy of doing nothing."""
    step = f"{MORE_STEPS} If the held-out curve no longer falls, try another --config.k1."
    yield from checks.variety(metrics["diversity"], step)
    if not (after := metrics["relative_discrepancy"]) <= limit:  # also if it is NaN
        finding = (
            f"Poor match: the relative discrepancy is {after:.2f}, over the limit of {limit:.2f}."
        )
        yield Check("reject" if after > FAR * limit else "check", finding, step)
    else:
        yield Check(
            "trust",
            f"The outputs match B on held-out items: their relative discrepancy is {after:z.3f}, "
            f"and the limit {limit:.2f}."
            + checks.gain(after, {} if before is None else {"doing nothing": before}),
        )


def change(
    metrics: Mapping[str, float], of_nothing: Mapping[str, float], *, shared_coordinates: bool
) -> Iterator[Check]:
    """`of_nothing` are the metrics of doing nothing."""
    before, after = of_nothing["relative_discrepancy"], metrics["relative_discrepancy"]
    moved = metrics["change"]
    # A small change is fine, as in removing glasses, if it closes much of the distance to B.
    if moved < _SMALL_CHANGE and before - max(after, 0) <= max(before / 2, _LEAST_GAIN):
        yield Check(
            "check",
            "Copying: the outputs are nearly the inputs, and match B little better than they do.",
            "Check that A and B really differ. If so, raise --config.k1.",
        )
    # A negative, say, matches many sets of photos. Seeds may agree on it, too.
    # Layout says whether the content is alike, however noisy, blurred or tinted A is.
    if shared_coordinates and appearance.layout(of_nothing) <= _ALIKE and moved > _LARGE_CHANGE:
        yield Check(
            "reject",
            f"Rewriting: A already resembles B, yet the outputs differ from their inputs by "
            f"{moved:.0%} {UNRELATED}, so they have probably lost their content.",
            "Try the lower rungs, with --config.ladder=full, or else another --config.seed.",
        )


def against_lower_rungs(own: Estimate, lower: Mapping[str, Estimate], step: str) -> Iterator[Check]:
    """Under the full ladder's distance, which sees more than the networks' own."""
    for name, theirs in sorted(lower.items(), key=lambda item: item[1].value)[:1]:
        excess = Estimate(own.value - theirs.value, own.influence - theirs.influence)
        if excess.value > 2 * excess.error + _LEAST_GAIN:
            yield Check(
                "check",
                f"Beaten: in detail, {name} matches B better than the network does, at "
                f"{theirs.value:z.3f} against {own.value:.3f}.",
                step,
            )
