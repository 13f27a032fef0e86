"""The one search over a ladder of rungs, and the one rule that selects among its results."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mcm import progress, theory
from mcm.experiments import low_stages, stages
from mcm.experiments.study import Result, Study
from mcm.kinds.ladder import LowLadder, LowRung, Rung, Tried
from mcm.reporting.metrics import COUNTS
from mcm.reporting.tables import Row

Climbed = dict[LowRung, Result]

_UNEXPLAINED = 0.5
_CLOSE = 0.25  # of the typical distance between unrelated items of B
CLOSENESS = (
    f"Maps count as one if they differ by at most {_CLOSE:g} of the typical distance between "
    "unrelated items of B."
)


def climb(
    study: Study,
    depths: Iterable[int],
    *,
    role: str,
    seeds: Sequence[int] | None = None,
    fit: Callable[[Study, Rung, int], Result] = stages.fit,
    until: Callable[[Result], bool] | None = None,
) -> list[Result]:
    """Fits the rungs of these depths from the lowest up, and adds each result to the study.

    It ends with the first result that passes `until`. With that test, a worker waits for a rung
    that another holds.
    """
    rungs = [stages.rung_at(study, depth) for depth in sorted(set(depths))]
    seeds, found = study.seeds if seeds is None else seeds, []
    jobs = [functools.partial(fit, study, rung, seed) for rung in rungs for seed in seeds]
    with study.side_by_side(jobs, speculative=bool(until)) as outcomes:
        for outcome in outcomes:
            if result := study.attempt(outcome, independent=not until):
                found.append(study.add(role, result))
                if until and until(found[-1]):
                    break
    return found


def climb_low(
    study: Study,
    low: LowLadder,
    choose: Callable[[Climbed], LowRung],
    settled: Callable[[LowRung, Result], bool],
) -> Climbed:
    """Cross-validates the low rungs a tier at a time, until the choice so far is `settled`."""
    tried = Climbed()

    def chosen(test: Callable[[LowRung], bool]) -> LowRung | None:
        passing = {rung: result for rung, result in tried.items() if test(rung)}
        return choose(passing) if passing else None

    def distance(rung: LowRung | None) -> float:
        return tried[rung].discrepancy if rung else math.inf

    for tier in low.tiers(Tried(chosen, distance, lambda rung: tried[rung].folds, study.threshold)):
        for rungs in [tier] if low.uses_lanes and isinstance(tier, list) else ([r] for r in tier):
            tried.update(fit_low(study, low, rungs, tried))
        if settled(best := choose(tried), tried[best]):
            break
    return tried


def fit_low(study: Study, low: LowLadder, rungs: Sequence[LowRung], lower: Climbed) -> Climbed:
    """Cross-validates independent rungs side by side. Each may start from a `lower` one."""

    def job(rung: LowRung) -> Callable[[], Result]:
        below = rung.below and lower.get(rung.below)
        return functools.partial(low_stages.cross_validated, study, low, rung, below)

    found = Climbed()
    with study.side_by_side(list(map(job, rungs))) as outcomes:
        for rung, outcome in zip(rungs, outcomes, strict=True):
            if result := study.attempt(outcome, independent=False):
                found[rung] = result
                progress.say(f"{result.facts['rung']}: {result.discrepancy:z.3f}")
    return found


def simplest_rung(tried: Climbed) -> LowRung:
    best = simplest(list(tried.values()))
    return next(rung for rung, result in tried.items() if result is best)


def about_h(is_better: bool) -> str:
    if is_better:
        return "The final mapping is h, which adds layers to g and matched B clearly better."
    return "The final mapping is g, as the deeper h did not match B clearly better."


def rung_rows(study: Study, tried: Climbed) -> list[Row]:
    def row(result: Result) -> Row:
        metrics = {"discrepancy": result.discrepancy, "standard_error": result.error}
        return study.row(dataclasses.replace(result, role="rung", metrics=metrics))

    return list(map(row, tried.values()))


def select(candidates: Iterable[Result], limit: float) -> Result | None:
    """The first, in order of preference, whose held-out relative discrepancy is within `limit`."""
    return next((result for result in candidates if result.discrepancy <= limit), None)


def simplest(results: Sequence[Result]) -> Result:
    """The first that held-out data cannot tell from the best.

    Two results on the same items share most of their noise, so the error is their difference's.
    What even the best leaves unexplained may be a difference in content, and a gain that is small
    beside it may come from fitting that content.
    """
    best = min(results, key=lambda result: result.discrepancy)

    def limit(result: Result) -> float:
        noise = float(np.linalg.norm(result.influence - best.influence))
        return best.discrepancy + max(2 * noise, _UNEXPLAINED * best.discrepancy)

    return next(result for result in results if matches(result, limit(result)))


def matches(result: Result, threshold: float) -> bool:
    return bool(select([result], threshold))


def distinct_maps(
    study: Study, results: Sequence[Result], *, seeds: int
) -> tuple[list[list[Result]], dict[str, int]]:
    """Groups the results that match B, largest class first, and gives the `COUNTS`."""
    matching = [result for result in results if matches(result, study.threshold)]
    outputs, epsilon = study.expected_outputs(matching), _CLOSE * study.scorer.unit
    close = theory.closeness_matrix(outputs, distance=theory.pointwise_distance, epsilon=epsilon)
    number, classes, exact = theory.covering_number(close)
    if not exact:
        study.warnings.append(f"The count of {number} distinct maps is an upper bound.")
    counts = dict(zip(COUNTS, (seeds, len(matching), number), strict=True))
    return [[matching[index] for index in members] for members in classes], counts
