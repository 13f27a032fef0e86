"""Algorithm 1: find the shallowest network g that matches B, then train a deeper h near it."""

import dataclasses
import functools
import math
import shutil
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from mcm import progress
from mcm.data.domains import Pairs
from mcm.errors import InputError
from mcm.evaluation import checks
from mcm.evaluation.verdict import Check
from mcm.experiments import evidence, refutation, round_trips, search, stages
from mcm.experiments.study import Result, Study
from mcm.kinds.opening import load_mapping
from mcm.reporting import report
from mcm.reporting.report import Section
from mcm.reporting.tables import Row, Table
from mcm.runtime import hosts, records, run_directory, stopping

_CLEARLY_WORSE = 0.01
_CLEARLY_NEARER = 0.8  # of the squared error on the anchors, which training has seen
_NEGLIGIBLE = 1e-3  # of B's variance: a smaller gain may come from bending to the anchors


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    study, g = find_g(study)
    if study.ladder.full:
        study.findings[:0] = ["The search used ladder=paper: the paper's networks alone."]
    final = g and train_h(study, g)
    # Every choice is made before the pairs are first passed on.
    return write_report(study, final, pairs)


def find_g(study: Study) -> tuple[Study, Result | None]:
    """Begins the run with stage one. A supplied g changes how the study's data are scaled."""
    config, supplied = study.config, None
    if config.g:
        supplied = run_directory.find_mapping(run_directory.to_read(config.g), role="g")
        task = study.ladder.adopt(study.task, load_mapping(supplied), supplied)
        study = dataclasses.replace(study, task=task)
    study.begin()
    if supplied:
        g = study.add("g", stages.supplied(study, supplied))
        reason = f"the depth of the g in {config.g}"
    elif config.k1 is not None:
        rung = stages.rung_at(study, config.k1)
        g, reason = study.add("g", stages.fit(study, rung, config.seed)), "as configured"
    elif found := _shallowest(study):
        g, found.role = found, "g"
        reason = (
            f"the first depth with a held-out relative discrepancy within {study.threshold:.3g}"
        )
        if not search.matches(g, study.threshold) and study.task.anchors:
            reason = "as no depth that matches B is clearly nearer to the anchors"
        elif not search.matches(g, study.threshold):
            reason = "the least depth that is about as near to B as any, though none matches it"
    else:
        return study, None
    study.findings.append(f"k1 = {g.mapping.depth}, {reason}.")
    if size := g.mapping.architecture.get("size"):
        study.findings.append(
            f"g works at {size} pixels, where its relative discrepancy is {g.discrepancy:z.3f}. "
            f"The table scores each depth's outputs enlarged to {study.task.b.item_shape[0]}, "
            "where they are blurred."
        )
    return study, g


def train_h(study: Study, g: Result) -> Result:
    """Runs stage two, and repeats g from other seeds. Returns the final mapping."""
    config, k1 = study.config, g.mapping.depth
    (k2,) = deeper(k1, [_next_depth(study, g) if config.k2 is None else config.k2])
    seeds = [seed for seed in study.seeds if seed != g.mapping.seed][: config.num_seeds - 1]
    jobs = [functools.partial(stages.guided, study, g.export, k2, config.seed, config.lam)]
    jobs += [functools.partial(stages.repeated, study, stages.rung_at(study, k1), s) for s in seeds]
    with study.side_by_side(jobs) as (guided, *repeats):
        h = study.attempt(guided, independent=False)
        final = choose_final(study, g, h and study.add("h", h))
        for repeat in repeats:
            if result := study.attempt(repeat, independent=False):
                study.add("g_repeat", result)
    return final


def _next_depth(study: Study, g: Result) -> int:
    """Two layers more than g, and two for each halving by which g's images are smaller."""
    size = g.mapping.architecture.get("size")
    if not size or study.config.start_from_g:
        return g.mapping.depth + 2
    return g.mapping.depth + 2 + 2 * round(math.log2(study.task.a.item_shape[0] / size))


def deeper(k1: int, depths: Iterable[int]) -> list[int]:
    if (ordered := sorted(set(depths)))[0] <= k1:
        raise InputError(f"k1 came to {k1}, and h must be deeper. Raise or drop k2 = {ordered[0]}.")
    return ordered


def choose_final(study: Study, g: Result, h: Result | None) -> Result:
    """It is h, unless that matches B clearly worse than g or loses the match that g had.

    With anchors, h must also be clearly nearer to those.
    """
    if h and study.task.anchors and not _nearer_to_anchors(study, h, g):
        study.findings.append("The final mapping is g, as h is not clearly nearer to the anchors.")
        return g
    of_g = g.discrepancy
    if h and g.mapping.architecture.get("size") != h.mapping.architecture.get("size"):
        of_g = hosts.by_leader(lambda: g.metrics["relative_discrepancy"])  # at h's size
    limit = of_g + _CLEARLY_WORSE
    if of_g <= study.threshold:
        limit = min(limit, study.threshold)
    if h and search.matches(h, limit):
        study.findings.append(f"The final mapping is h, of depth {h.mapping.depth}.")
        return h
    reason = h and (
        f"matched B worse on held-out items: {h.discrepancy:.3f} against {of_g:.3f} in "
        "relative discrepancy"
    )
    study.findings.append(f"The final mapping is g, as h {reason or 'diverged'}.")
    return g


def write_report(
    study: Study,
    final: Result | None,
    pairs: Pairs | None,
    tables: Sequence[Table] = (),
    sections: Sequence[Section] = (),
    rows: list[Row] | None = None,
) -> dict[str, Any]:
    """Gives the verdict. Another experiment may add to it, if it has scored the `rows` itself."""
    rows = rows or study.score(pairs)
    own, seeds = [row for row in rows if row["role"] != "restart"], study.with_role("g", "g_repeat")
    by_item = evidence.of_networks(study, final, seeds, rows)
    if final:
        refutation.examine(study, final, pairs, rows)
    lead = study.before_and_after(final.mapping, pairs) if final else []
    shown = [report.results(own), *map(report.of_table, tables), *sections]
    if trained := study.with_role("candidate", "g", "h"):
        lead.append(_ladder(study, trained, final, rows))
        shown.append(study.samples(pairs, {result.label: result.mapping for result in trained}))
        if by_item is not None:
            draw = functools.partial(_draw_seeds, study, seeds)
            shown.append(report.least_certain(study.task.a, by_item, draw))
        shown += round_trips.section(study, seeds)
        shown.append(study.training([*trained, *seeds]))
    return study.write(
        rows,
        tables,
        shown,
        g=next(iter(seeds), None),
        final=final,
        lead=lead,
        repeats=study.repeats([seed.export for seed in seeds]),
        succeeded=bool(final),
        disagreement=None if by_item is None else float(by_item.mean()),
    )


def _ladder(study: Study, trained: list[Result], final: Result | None, rows: list[Row]) -> Section:
    before = evidence.of_doing_nothing(rows)
    values = {} if before is None else {"doing nothing": before}
    values |= {result.label: result.discrepancy for result in trained}
    points = {name: (value, study.scorer.evaluator.noise) for name, value in values.items()}
    method = "Each network was scored on held-out items, and the search stops at the first match."
    chosen = final.label if final else ""
    return report.ladder(points, chosen, study.threshold, "relative discrepancy", method)


def _shallowest(study: Study) -> Result | None:
    def passes(result: Result) -> bool:
        outcome = "matches" if search.matches(result, study.threshold) else "does not match"
        if outcome != "matches" and result.metrics["diversity"] < checks.LEAST_DIVERSITY:
            outcome = "collapsed to a few outputs, and so is unlike"
            study.findings.append(f"Depth {result.mapping.depth} {outcome} B.")
        progress.say(f"Depth {result.mapping.depth} {outcome} B.")
        return outcome == "matches"

    depths, g = study.config.depths, None
    waiting = sorted(set(depths))
    while waiting and not g:
        g, waiting = _try_next(study, waiting, passes)
    lowest = study.with_role("candidate")[:1]
    # Known pairs outweigh a match of distributions, which may differ in their content.
    if study.task.anchors and lowest and not (g and _nearer_to_anchors(study, g, lowest[0])):
        return lowest[0]
    g = g or _nearest(study)
    if not g:
        finding = (
            f"No depth passed: none of {list(depths)} reached a relative discrepancy of "
            f"{study.threshold:.3g}."
        )
        step = (
            "If the training curves still fall, raise --config.train.steps in a new --workdir; if "
            "the ladder's does, add --config.depths. To go on with one of these, set --config.k1 "
            "or raise --config.threshold."
        )
        study.checks.append(Check("reject", finding, step))
    return g


def _nearest(study: Study) -> Result | None:
    """Where no depth matches B, the simplest that is about as near as any may still guide h.

    A threshold that the user gave is kept to.
    """
    is_given = study.record.get("origins", {}).get("threshold") == "given"
    limit = stopping.FAR * study.threshold
    near = [each for each in study.with_role("candidate") if search.matches(each, limit)]
    if is_given or not (near and study.ladder.settles):
        return None
    g = search.simplest(near)
    finding = (
        f"No depth matched: g has a relative discrepancy of {g.discrepancy:.2f}, over the "
        f"threshold of {study.threshold:.2f}, so it is less sure to be the right map."
    )
    study.checks.append(Check("check", finding, checks.MORE_STEPS))
    return g


def _try_next(
    study: Study, depths: list[int], passes: Callable[[Result], bool]
) -> tuple[Result | None, list[int]]:
    """Returns any match, and the depths left. Spare lanes begin deeper ones, in case they count."""
    seed, rung = study.config.seed, stages.rung_at(study, depths[0])
    is_chained = rung.solve or rung.below  # the next depth then starts from this one's weights
    names = [stages.g_name(study, depth, seed) for depth in depths[: len(study.meshes)]]
    if is_chained or (study.directory(names[0]) / records.RESULT_FILE).exists():
        del names[1:]
    new = [name for name in names[1:] if not study.directory(name).exists()]
    fit = functools.partial(stages.fit, is_candidate=not (is_chained or study.task.anchors))
    some, left = depths[: len(names)], depths[len(names) :]
    tried = search.climb(study, some, role="candidate", seeds=[seed], fit=fit, until=passes)
    if g := search.select(tried, study.threshold):
        for name in set(new).intersection(names[some.index(g.mapping.depth) + 1 :]):
            study.ended.pop(name, None)
            shutil.rmtree(study.directory(name), ignore_errors=True)
    return g, left


def _nearer_to_anchors(study: Study, deeper: Result, than: Result) -> bool:
    task = study.task
    assert task.anchors
    inputs, targets = task.a.format.encode(task.anchors.a), task.b.format.encode(task.anchors.b)

    def error(result: Result) -> float:  # sets may be padded with NaN
        return float(np.nanmean(np.square(result.mapping.map_encoded(inputs) - targets)))

    return hosts.by_leader(lambda: error(deeper) < _CLEARLY_NEARER * error(than) - _NEGLIGIBLE)


def _draw_seeds(study: Study, seeds: Sequence[Result], rows: np.ndarray) -> bytes:
    inputs = study.scorer.inputs[rows]
    outputs = {f"g, seed {g.mapping.seed}": g.mapping.map_encoded(inputs) for g in seeds}
    return study.draw(inputs, outputs)
