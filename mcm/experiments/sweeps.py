"""What the papers' experiments share: fitting every depth and seed, and counting distinct maps."""

import functools
from collections.abc import Callable, Iterable, Sequence

from mcm import theory
from mcm.experiments import stages
from mcm.experiments.study import Result, Study
from mcm.kinds.ladder import Network
from mcm.reporting.metrics import COUNTS

_CLOSE = 0.25  # of the typical distance between unrelated items of B
CLOSENESS = (
    f"Maps count as one if they differ by at most {_CLOSE:g} of the typical distance between "
    "unrelated items of B."
)


def at_depths(
    study: Study,
    depths: Iterable[int],
    *,
    role: str,
    fit: Callable[[Study, Network, int], Result] = stages.fit,
) -> list[Result]:
    """Fits every seed at each depth from the lowest up, and adds each result to the study."""
    networks = [stages.network_at(study, depth) for depth in sorted(set(depths))]
    jobs = [functools.partial(fit, study, each, seed) for each in networks for seed in study.seeds]
    with study.side_by_side(jobs) as outcomes:
        return [study.add(role, result) for result in map(study.attempt, outcomes) if result]


def distinct_maps(
    study: Study, results: Sequence[Result], *, seeds: int
) -> tuple[list[list[Result]], dict[str, int]]:
    """Groups the results that match B, largest class first, and gives the `COUNTS`."""
    matching = [result for result in results if study.matches(result)]
    outputs, epsilon = study.expected_outputs(matching), _CLOSE * study.scorer.unit
    close = theory.closeness_matrix(outputs, distance=theory.pointwise_distance, epsilon=epsilon)
    number, classes, exact = theory.covering_number(close)
    if not exact:
        study.warnings.append(f"The count of {number} distinct maps is an upper bound.")
    counts = dict(zip(COUNTS, (seeds, len(matching), number), strict=True))
    return [[matching[index] for index in members] for members in classes], counts
