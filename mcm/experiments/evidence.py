"""Gathers the checks on a run's networks, for its verdict."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcm.evaluation import checks, distances
from mcm.evaluation.checks import networks
from mcm.evaluation.scorer import Scores
from mcm.evaluation.verdict import Check
from mcm.experiments import stages
from mcm.experiments.study import Result, Study
from mcm.kinds import KINDS
from mcm.reporting.tables import Row
from mcm.runtime import history

_LOWER_RUNGS = (
    "Try the lower rungs: set --config.ladder=full, and drop --config.k1, k2 and any other key "
    "that selects the paper's networks."
)


def of_networks(
    study: Study, final: Result | None, seeds: Sequence[Result], rows: Sequence[Row]
) -> np.ndarray | None:
    """Judges a run on the paper's ladder. Returns the disagreement of g's `seeds` on each input."""
    by_item = None
    if len(seeds) > 1:
        by_item = distances.to_others(study.expected_outputs(seeds)).mean(0) / study.scorer.unit
    study.assumptions += study.ladder.measures.assumptions
    if final:
        study.examine(lambda: _of_final(study, final, seeds, rows, by_item))
    return by_item


def of_doing_nothing(rows: Sequence[Row]) -> float | None:
    return without_mapping(rows).get("relative_discrepancy")


def without_mapping(rows: Sequence[Row]) -> Scores:
    """The metrics of doing nothing, which are none where A's items cannot stand for B's."""
    return next((row["metrics"] for row in rows if row["role"] == "do_nothing"), {})


def of_training(study: Study, final: Result, g: Result | None) -> Iterator[Check]:
    """Whether the losses behind the final mapping held, and whether h kept to g."""
    for result in dict.fromkeys(filter(None, (g, final))):
        yield from checks.stability(result.directory.name, history.read(result.directory))
    if g and final.role == "h":
        step = "Raise --config.lam, which holds h near g."
        yield checks.nearness(_gap(study, g, final), "g", step)


def _of_final(
    study: Study,
    final: Result,
    seeds: Sequence[Result],
    rows: Sequence[Row],
    by_item: np.ndarray | None,
) -> Iterator[Check]:
    measures, g = study.ladder.measures, seeds[0]
    rung, anchors = stages.rung_at(study, g.mapping.depth), study.task.anchors
    is_searched, more = (
        rung.solve or rung.below,
        checks.MORE_ANCHORS if anchors else measures.anchors,
    )
    yield from networks.sample_size(study.scorer.evaluator.noise)
    yield from of_training(study, final, g)
    yield from (Check("reject", text, more) for seed in seeds for text in seed.warnings)
    yield from networks.match(final.metrics, of_doing_nothing(rows), limit=study.limit)
    if before := without_mapping(rows):
        yield from networks.change(
            final.metrics, before, shared_coordinates=measures.shared_coordinates
        )
    if by_item is None:
        finding = "Not repeated: only one g was trained, so nothing checks that it is aligned."
        has_no_seeds = study.config.g and study.task.for_full_ladder
        change = "without --config.g" if has_no_seeds else "with --config.num_seeds=2"
        yield Check("check", finding, f"Repeat the command {change}.")
    elif is_searched:
        yield checks.agreement("fits to different samples of the items", by_item.mean(), more)
    else:
        step = more
        if g.mapping.depth > min(study.config.depths):
            step = f"Lower --config.k1, if a shallower network nearly matched. Otherwise: {more}"
        yield checks.agreement(
            "networks from different seeds", by_item.mean(), step, "Seeds disagree"
        )
    if is_searched and not anchors and (below := study.with_role("candidate")):
        yield checks.nearness(_gap(study, below[0], g), "the affine map", more)
    is_untried = study.record["config"]["ladder"] != "full"
    step = _LOWER_RUNGS if is_untried and KINDS[study.task.kind].has_full_ladder else more
    yield from measures.in_detail(study.task, final.mapping.map_encoded, step)


def _gap(study: Study, first: Result, second: Result) -> float:
    return study.scorer.distance(*study.expected_outputs([first, second])) / study.scorer.unit
