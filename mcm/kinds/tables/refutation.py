"""Whether true pairs of rows refute a final mapping, in any one column or as a whole."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import spatial, stats

from mcm.data.domains import Pairs
from mcm.evaluation.refutation import HARM, STEP, WORSE
from mcm.evaluation.verdict import Check
from mcm.kinds.tables import names
from mcm.kinds.tables.format import column_name
from mcm.runtime.rows import map_rows

_USELESS = 0.3  # of the other rows, that are nearer than the match. Chance gives a half
_FALSE_ALARMS = 0.01  # among all the columns of a right mapping
_FEWEST = 3


def of_mapping(mapping: Any, pairs: Pairs, *scores: Mapping[str, float]) -> Iterator[Check]:
    source, target = mapping.source, mapping.target
    pairing = names.pair_columns(source, target)
    unchanged: dict[int, np.ndarray] = {}
    if pairing.by_name or {"gain", "curves"} & set(mapping.architecture.get("parts", ())):
        unchanged = dict(zip(pairing.target, pairs.inputs.T[list(pairing.source)], strict=True))
    outputs = map_rows(mapping, mapping.map_encoded, pairs.inputs)
    spreads = target.spreads.copy()
    for at, _ in target.codes:
        spreads[at] = pairs.targets[:, at].std() or 1
    # A value that only one side of a pair lacks says nothing of the mapping.
    is_missing = target.is_unmeasured(pairs.targets) != target.is_unmeasured(outputs)
    outputs = np.where(is_missing, pairs.targets, outputs)
    headings = [column_name(target.columns, at) for at in range(target.shape[0])]
    return of_rows(outputs, pairs.targets, unchanged, spreads, headings)


def of_rows(
    outputs: np.ndarray,
    targets: np.ndarray,
    unchanged: Mapping[int, np.ndarray],
    spreads: np.ndarray,
    headings: Sequence[str],
) -> Iterator[Check]:
    """`unchanged` holds the inputs' values for those columns of B that A has too."""
    if len(targets) < _FEWEST:
        return
    errors = np.square((outputs - targets) / spreads) / 2
    deviations = np.sqrt(2 * np.log(errors.shape[1] / _FALSE_ALARMS))
    findings = []
    for at, name in enumerate(headings):
        own = f"{name} is off by {_size(outputs[:, at] - targets[:, at])}"
        gaps = unchanged.get(at, outputs[:, at]) - targets[:, at]
        harm = errors[:, at] - np.square(gaps / spreads[at]) / 2
        if _least(harm, deviations) > HARM:
            findings.append(f"{own}, and by {_size(gaps)} if left alone")
        elif _least(errors[:, at], deviations) > WORSE:
            findings.append(f"{own}, which is more than between unrelated rows")
        elif _run_against(outputs[:, at], targets[:, at], _FALSE_ALARMS / len(headings)):
            findings.append(f"{own}, and falls where the truth rises")
    if len(findings) > 3:
        findings[3:] = [f"and likewise {len(findings) - 3:,} more"]
    if not findings and _least(_ranks(outputs / spreads, targets / spreads), 2) > _USELESS:
        findings = ["the outputs are hardly nearer to their matches than to unrelated rows"]
    if findings:
        yield Check("reject", f"Refuted: on the true pairs, {'; '.join(findings)}.", STEP)


def _run_against(outputs: np.ndarray, targets: np.ndarray, chance: float) -> bool:
    if not (np.ptp(outputs) and np.ptp(targets)):
        return False
    found = stats.pearsonr(outputs, targets, alternative="less")
    return bool(found.pvalue < chance and found.statistic < 1 - WORSE)


def _ranks(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each output, the share of the other targets that are nearer than its own."""
    gaps = spatial.distance.cdist(outputs, targets)
    return (gaps < gaps.diagonal()[:, None]).sum(1) / (len(gaps) - 1)


def _least(values: np.ndarray, deviations: float) -> float:
    """What the mean of such values surely exceeds."""
    return float(values.mean() - deviations * values.std(ddof=1) / np.sqrt(len(values)))


def _size(gaps: np.ndarray | float) -> str:
    return f"{np.sqrt(np.square(gaps).mean()):.3g}"
