"""Whether true pairs refute a final mapping. They can lower its verdict, but choose nothing."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import spatial, stats

from mcm.evaluation.verdict import Check

# Errors are squared, and over those of a shuffled pairing.
_HARM = 0.05  # the least excess over doing nothing that counts
_WORSE = 1.25  # times the error of doing nothing, or of a shuffled pairing
_USELESS = 0.3  # of the other rows, that are nearer than the match. Chance gives a half
_FALSE_ALARMS = 0.01  # among all the columns of a right mapping
_FEWEST = 3
STEP = (
    "Check that those are true pairs. If so, A and B may differ in what they sample, or in a "
    "column's direction. Give about ten other pairs as --config.data.anchors_a and anchors_b."
)


def of_rows(
    outputs: np.ndarray,
    targets: np.ndarray,
    unchanged: Mapping[int, np.ndarray],
    spreads: np.ndarray,
    names: Sequence[str],
) -> Iterator[Check]:
    """`unchanged` holds the inputs' values for those columns of B that A has too."""
    if len(targets) < _FEWEST:
        return
    errors = np.square((outputs - targets) / spreads) / 2
    deviations = np.sqrt(2 * np.log(errors.shape[1] / _FALSE_ALARMS))
    findings = []
    for at, name in enumerate(names):
        own = f"{name} is off by {_size(outputs[:, at] - targets[:, at])}"
        gaps = unchanged.get(at, outputs[:, at]) - targets[:, at]
        harm = errors[:, at] - np.square(gaps / spreads[at]) / 2
        if _least(harm, deviations) > _HARM:
            findings.append(f"{own}, and by {_size(gaps)} if left alone")
        elif _least(errors[:, at], deviations) > _WORSE:
            findings.append(f"{own}, which is more than between unrelated rows")
        elif _run_against(outputs[:, at], targets[:, at], _FALSE_ALARMS / len(names)):
            findings.append(f"{own}, and falls where the truth rises")
    if len(findings) > 3:
        findings[3:] = [f"and likewise {len(findings) - 3:,} more"]
    if not findings and _least(_ranks(outputs / spreads, targets / spreads), 2) > _USELESS:
        findings = ["the outputs are hardly nearer to their matches than to unrelated rows"]
    if findings:
        yield Check("reject", f"Refuted: on the true pairs, {'; '.join(findings)}.", STEP)


def of_scores(own: Mapping[str, float], unchanged: Mapping[str, float]) -> Iterator[Check]:
    """For images and sets, where an input can have many right outputs, and so this is no proof."""
    key = "matched_error" if "matched_error" in own else "relative_error"
    if key in own and key in unchanged and own[key] > _WORSE * unchanged[key] + _HARM:
        finding = (
            f"Refuted: on the true pairs, the error is {own[key]:.2f}, and {unchanged[key]:.2f} "
            "for doing nothing. A shuffled pairing has 1."
        )
        yield Check("check", finding, STEP)


def _run_against(outputs: np.ndarray, targets: np.ndarray, chance: float) -> bool:
    if not (np.ptp(outputs) and np.ptp(targets)):
        return False
    found = stats.pearsonr(outputs, targets, alternative="less")
    return bool(found.pvalue < chance and found.statistic < 1 - _WORSE)


def _ranks(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each output, the share of the other targets that are nearer than its own."""
    gaps = spatial.distance.cdist(outputs, targets)
    return (gaps < gaps.diagonal()[:, None]).sum(1) / (len(gaps) - 1)


def _least(values: np.ndarray, deviations: float) -> float:
    """What the mean of such values surely exceeds."""
    return float(values.mean() - deviations * values.std(ddof=1) / np.sqrt(len(values)))


def _size(gaps: np.ndarray | float) -> str:
    return f"{np.sqrt(np.square(gaps).mean()):.3g}"
