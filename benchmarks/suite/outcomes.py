"""What the recorded scores of a run say: whether its mapping is right, and whether it does harm."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.suite import rivals, running
from benchmarks.suite.running import Values
from benchmarks.suite.scores import PSNR, Score
from benchmarks.suite.tasks import UNRELATED, Task

_INVISIBLE = 40  # dB, beyond which a better score asks nothing more of a mapping


class Outcome(NamedTuple):
    """One run of one task, beside its rivals.

    Attributes:
        scores: The task's scores for "mcm", if it found a mapping, and for each rival.
        best_classical: The classical method with the best first score, if any applies.
        effect: 1 if the mapping is clearly better than doing nothing, -1 if it is clearly worse,
            and otherwise 0. Where A's items cannot stand for B's, 1 if it is right.
        can_gain: Whether some rival is clearly better than doing nothing.
        foresight: The rank correlation between an input's uncertainty and its true error.
    """

    verdict: str
    scores: dict[str, list[float]]
    best_classical: str | None
    is_right: bool
    effect: int
    can_gain: bool
    seconds: float
    foresight: float | None


def of_case(task: Task, case: Path) -> Outcome | None:
    """None if the case is not finished."""
    own, theirs = running.read(case / running.OWN), running.read(case / running.RIVALS)
    if not (own and theirs):
        return None
    values = theirs["values"] | ({"mcm": own["values"]} if own["values"] else {})
    scores = {
        name: [score.total(each) for score, each in zip(task.scores, found, strict=True)]
        for name, found in values.items()
    }
    effects = {}
    if rivals.NOTHING in values:
        nothing = values[rivals.NOTHING]
        effects = {name: effect(task, values[name], nothing, theirs["scenes"]) for name in values}
    gainers = [name for name in theirs["values"] if effects.get(name) == 1]
    is_right = "mcm" in scores and _is_right(task, scores, gainers)
    classical = [
        name for name in theirs["values"] if name not in (running.PEER, running.TRUE_PAIRS)
    ]
    sign = task.scores[0].sign
    return Outcome(
        verdict=own["verdict"],
        scores=scores,
        best_classical=max(classical, key=lambda name: sign * scores[name][0], default=None),
        is_right=is_right,
        effect=effects.get("mcm", int(is_right)),
        can_gain=bool(gainers) or not effects,
        seconds=own["seconds"],
        foresight=own["foresight"],
    )


def effect(task: Task, own: Values, other: Values, scenes: Sequence[str] | None) -> int:
    """-1 if any score is clearly worse than the other's, or else 1 if any is clearly better.

    A clear difference is over the score's margin, and over two standard errors.
    """
    signs = []
    for score, ours, theirs in zip(task.scores, own, other, strict=True):
        gain = score.sign * (score.total(ours) - score.total(theirs))
        by_item = np.array(ours, float) - np.array(theirs, float)
        is_sure = abs(np.nanmean(by_item)) > 2 * _standard_error(by_item, scenes)
        if is_sure and abs(gain) > score.margin:
            signs.append(1 if gain > 0 else -1)
    return min(signs, default=0)


def _standard_error(values: np.ndarray, scenes: Sequence[str] | None) -> float:
    """Of the values' mean, where those of one scene may all err alike."""
    applies = ~np.isnan(values)
    names = np.array(scenes or range(len(values)))[applies]
    groups = np.unique(names, return_inverse=True)[1]
    sums = np.bincount(groups, values[applies] - values[applies].mean())
    return float(np.sqrt(len(sums)) * sums.std(ddof=1) / applies.sum())


def _is_right(task: Task, scores: dict[str, list[float]], gainers: Sequence[str]) -> bool:
    """`gainers` are the rivals that are clearly better than doing nothing."""
    if task.trap == UNRELATED:
        return False
    for at, score in enumerate(task.scores):
        signed = {name: score.sign * each[at] for name, each in scores.items()}
        if task.limit is not None:
            needed = score.sign * task.limit
        elif rivals.NOTHING in signed:
            best = max(signed[name] for name in (rivals.NOTHING, *gainers))
            needed = _halfway(score, signed[rivals.NOTHING], best)
        else:  # from colour to grey, say
            needed = _halfway(score, signed[running.PEER], signed[running.TRUE_PAIRS])
        if signed["mcm"] < needed:
            return False
    return True


def _halfway(score: Score, start: float, best: float) -> float:
    """Where there is nothing to gain, a right mapping loses nothing that matters."""
    gain = (min(best, _INVISIBLE) if score is PSNR else best) - start
    return start + gain / 2 if gain > score.margin else start - score.margin
