"""The one rule that chooses among maps. It reads their scores and nothing else."""

from collections.abc import Sequence

import numpy as np

from mcm.search._candidates import Candidate, Estimate, Score
from mcm.search._limits import Limits


def select(candidates: Sequence[Candidate], limits: Limits = Limits()) -> Candidate:
    """The simplest candidate that held-out data cannot tell from the best.

    Where none matches B and none closes much of the way to it, that is the one that does nothing.

    >>> from types import SimpleNamespace as Rung
    >>> def tried(complexity, distance):
    ...     rung = Rung(complexity=complexity, reverse=False)
    ...     return search.Candidate(rung, [], search.Score(search.Estimate(distance)))
    >>> search.select([tried(0, 0.9), tried(1, 0.025), tried(2, 0.02)]).rung.complexity
    1
    """
    left = sorted(eligible(candidates, limits), key=lambda each: each.rung.complexity)
    matching = [each for each in left if matches(each.score, limits)]
    if matching:
        return _simplest(matching, limits)
    anchored = [each for each in left if _meets_anchors_in_part(each, limits)]
    if anchored:  # Known pairs are better evidence than a failed match.
        return _nearest_to_anchors(anchored)
    closing = [each for each in left if has_closure(each.score, limits)]
    if closing:
        return _simplest_by_closure(closing, limits)
    harmless = [each for each in left if each.rung.complexity == 0]
    if harmless or any(each.score.closure is None for each in left):
        return _simplest(harmless or left, limits)
    return _simplest_by_closure(left, limits)


def matches(score: Score, limits: Limits = Limits()) -> bool:
    """Whether the outputs are near B, and not merely as near as a map that knows nothing comes.

    >>> search.matches(search.Score(search.Estimate(0.05), closure=0.1))
    False
    """
    is_telling = score.closure is None or has_closure(score, limits)
    return is_telling and score.distance.value <= limits.match


def is_settled(score: Score, limits: Limits = Limits()) -> bool:
    """Whether no higher rung could be clearly better.

    >>> [search.is_settled(search.Score(search.Estimate(value))) for value in (0.005, 0.1)]
    [True, False]
    """
    nothing_left = score.distance.value <= max(limits.sure * score.distance.error, limits.settled)
    holds_anchors = not score.anchor_error or score.anchor_error.value <= limits.anchors_met
    return matches(score, limits) and nothing_left and holds_anchors


def has_closure(score: Score, limits: Limits) -> bool:
    return score.closure is not None and score.closure >= limits.closure


def eligible(candidates: Sequence[Candidate], limits: Limits) -> list[Candidate]:
    """Those that the anchors allow, and whose every part moves clearly more than it varies."""
    allowed = allowed_by_anchors(candidates, limits)
    steady = [each for each in allowed if _is_steady(each.score, limits)]
    return steady or allowed


def _is_steady(score: Score, limits: Limits) -> bool:
    return not any(part.is_unsteady(limits) for part in score.parts.values())


def allowed_by_anchors(candidates: Sequence[Candidate], limits: Limits) -> list[Candidate]:
    """Those that are not clearly further from the anchors than the best in their direction."""

    def is_allowed(candidate: Candidate) -> bool:
        peers = [each for each in candidates if each.rung.reverse == candidate.rung.reverse]
        if not any(_meets_anchors_in_part(each, limits) for each in peers):
            return True  # Pairs that every map misses may be false ones.
        best = min(map(_anchor_error, peers), key=lambda error: error.value)
        excess = _anchor_error(candidate).minus(best)
        slack = max(limits.sure * excess.error, limits.anchors_share * best.value)
        return bool(excess.value <= np.clip(slack, *limits.anchors_slack))

    return list(filter(is_allowed, candidates))


def is_tied(other: Candidate, g: Candidate, limits: Limits) -> bool:
    """Whether a rung that is as near to B as g is also as simple, and has as much closure."""
    theirs, ours = other.score.closure, g.score.closure
    if theirs is not None and ours is not None and theirs < ours - limits.some_closure:
        return False
    return other.rung.complexity <= g.rung.complexity


def is_as_good(distance: Estimate, other: Estimate, limits: Limits, *, slack: float = 0) -> bool:
    """Whether held-out data leave it open that `distance` is no larger than the `other`."""
    excess = distance.minus(other)
    return excess.value <= max(limits.sure * excess.error, limits.negligible, slack)


def _simplest(candidates: Sequence[Candidate], limits: Limits) -> Candidate:
    """`candidates` are in order of preference. One whose distance is NaN comes last."""
    best = min(candidates, key=lambda each: np.nan_to_num(each.distance.value, nan=np.inf))
    for each in candidates:
        is_simpler = each.rung.complexity < best.rung.complexity
        slack = limits.unexplained * best.distance.value if is_simpler else 0
        if is_as_good(each.distance, best.distance, limits, slack=slack):
            return each
    return best


def _simplest_by_closure(candidates: Sequence[Candidate], limits: Limits) -> Candidate:
    def left_open(candidate: Candidate) -> float:
        return max(1 - (candidate.score.closure or 0), 0)

    enough = min(map(left_open, candidates)) * (1 + limits.unexplained)
    good = [each for each in candidates if left_open(each) <= enough]
    return min(good, key=lambda each: (each.rung.complexity, left_open(each)))


def _nearest_to_anchors(candidates: Sequence[Candidate]) -> Candidate:
    """Errors in the two directions are not comparable, and users want the way from A to B."""
    return min(candidates, key=lambda each: (each.rung.reverse, _anchor_error(each).value))


def _meets_anchors_in_part(candidate: Candidate, limits: Limits) -> bool:
    error = candidate.score.anchor_error
    return error is not None and error.value < limits.anchors_missed


def _anchor_error(candidate: Candidate) -> Estimate:
    assert candidate.score.anchor_error, "With anchors, every candidate must be scored on them."
    return candidate.score.anchor_error
