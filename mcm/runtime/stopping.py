"""When a stage ends, and which weights it keeps.

The held-out score is looked at at even intervals. A stage is *settled* once it is within the
threshold and has stopped falling. A candidate for g is *hopeless* if it is far from the threshold,
and would stay so if it went on falling at its recent rate. No candidate is given up where the next
depth starts from its weights, or if there are anchors.

A hopeless stage goes on from its checkpoint if a later command wants it. A settled one is kept as
it is, so a command that trains in full has stages of its own, whose names end in "-in-full".

GAN training can collapse late, so a stage keeps the weights of `best_step`. The last weights are
kept with `preset=paper`, with anchors, in the DPM search, and for the full ladder's own rungs.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mcm.runtime import records

SETTLED, HOPELESS = "settled", "hopeless"
WORDS = {
    SETTLED: "its held-out score had stopped improving",
    HOPELESS: "it was not going to reach the threshold",
}

_FILE = "scores.json"
_LOOKS, _PATIENCE = 12, 2
_LEAST_GAIN = 0.02  # of the threshold
FAR = 5  # times the threshold


class Rule(NamedTuple):
    """`noise` is the score's standard deviation between samples. Only a candidate `gives_up`."""

    threshold: float
    noise: float
    gives_up: bool = False

    @property
    def tolerance(self) -> float:
        """A difference between two scores that does not matter, or that chance could make."""
        return max(_LEAST_GAIN * self.threshold, self.noise)

    def reason(self, scores: Sequence[float]) -> str:
        """Why to stop, if at all, after these held-out relative discrepancies, one for a look."""
        if not _PATIENCE < len(scores) < _LOOKS:
            return ""
        latest, best, earlier = scores[-1], min(scores), min(scores[:-_PATIENCE])
        if latest <= self.threshold:
            # A noisy score can stand still while the mapping improves, so it gets twice as long.
            gain = _LEAST_GAIN * self.threshold
            before = scores[: -2 * _PATIENCE if self.noise > gain else -_PATIENCE]
            has_stalled = min(before, default=math.inf) < best + gain
            return SETTLED if has_stalled and latest < best + self.tolerance else ""
        if not (self.gives_up and best > FAR * self.threshold):
            return ""
        expected = best * (best / earlier) ** ((_LOOKS - len(scores)) / _PATIENCE)
        return HOPELESS if expected > FAR * self.threshold else ""


def best_step(scores: dict[int, float], tolerance: float) -> int:
    """The last look that the best does not clearly beat, as training improves what scores miss."""
    limit = min(scores.values(), default=0) + tolerance
    return max((step for step, score in scores.items() if score <= limit), default=0)


def looks(steps: int) -> list[int]:
    """The steps at which the rule looks. They ignore the intervals, which can change."""
    return sorted({math.ceil(steps * look / _LOOKS) for look in range(1, _LOOKS + 1)})


def read(directory: Path, *, up_to: float = math.inf) -> dict[int, float]:
    """A stage's scores by step."""
    if not (directory / _FILE).exists():
        return {}
    with records.reading(directory / _FILE) as record:
        return {int(step): float(score) for step, score in record["scores"] if step <= up_to}


def write(directory: Path, scores: dict[int, float]) -> None:
    """Call it before the checkpoint of the same step, so that a resume finds them all."""
    records.write(directory / _FILE, {"scores": list(scores.items())})


def any_settled(stages: Path) -> bool:
    results = stages.glob(f"*/{records.RESULT_FILE}")
    ruled = (path for path in results if path.with_name(_FILE).exists())
    return any(records.read(path).get("stopped") == SETTLED for path in ruled)
