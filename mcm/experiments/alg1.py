"""Algorithm 1: find the shallowest network g that matches B, then train a deeper h near it."""

import dataclasses
import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mcm.data.domains import Pairs
from mcm.errors import InputError
from mcm.evaluation import checks
from mcm.evaluation.verdict import Check
from mcm.experiments import evidence, search, stages
from mcm.experiments.study import Result, Study
from mcm.kinds.ladder import load_mapping
from mcm.reporting import report
from mcm.reporting.report import Section
from mcm.reporting.tables import Row, Table
from mcm.runtime import hosts, run_directory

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
            if search.matches(g, study.threshold)
            else "as no depth that matches B is clearly nearer to the anchors"
        )
    else:
        return study, None
    study.findings.append(f"k1 = {g.mapping.depth}, {reason}.")
    return study, g


def train_h(study: Study, g: Result) -> Result:
    """Runs stage two, and repeats g from other seeds. Returns the final mapping."""
    config, k1 = study.config, g.mapping.depth
    (k2,) = deeper(k1, [k1 + 2 if config.k2 is None else config.k2])
    settings = k2, config.seed, config.lam
    h = study.attempt(stages.guided, study, g.export, *settings, independent=False)
    final = choose_final(study, g, h and study.add("h", h))
    seeds = [seed for seed in study.seeds if seed != g.mapping.seed][: config.num_seeds - 1]
    list(search.climb(study, [k1], role="g_repeat", seeds=seeds, fit=stages.repeated, every=False))
    return final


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
    limit = g.discrepancy + _CLEARLY_WORSE
    if g.discrepancy <= study.threshold:
        limit = min(limit, study.threshold)
    if h and search.matches(h, limit):
        study.findings.append(
            f"The final mapping is h, of depth {h.mapping.depth}: its averaged weights at the "
            "last step."
        )
        return h
    reason = h and (
        f"matched B worse on held-out items: {h.discrepancy:.3f} against {g.discrepancy:.3f} in "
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
    lead = study.before_and_after(final.mapping, pairs) if final else []
    shown = [report.results(own), *map(report.of_table, tables), *sections]
    if trained := study.with_role("candidate", "g", "h"):
        lead.append(_ladder(study, trained, final, rows))
        shown.append(study.samples(pairs, {result.label: result.mapping for result in trained}))
        if by_item is not None:
            draw = functools.partial(_draw_seeds, study, seeds)
            shown.append(report.least_certain(study.task.a, by_item, draw))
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
    def announced(results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            outcome = "matches" if search.matches(result, study.threshold) else "does not match"
            if outcome != "matches" and result.metrics["diversity"] < checks.LEAST_DIVERSITY:
                outcome = "collapsed to a few outputs, and so is unlike"
                study.findings.append(f"Depth {result.mapping.depth} {outcome} B.")
            print(f"Depth {result.mapping.depth} {outcome} B.", file=sys.stderr)
            yield result

    depths, seeds = study.config.depths, study.seeds[:1]
    tried = search.climb(study, depths, role="candidate", seeds=seeds, every=False)
    g, lowest = search.select(announced(tried), study.threshold), study.with_role("candidate")[:1]
    # Known pairs outweigh a match of distributions, which may differ in their content.
    if study.task.anchors and lowest and not (g and _nearer_to_anchors(study, g, lowest[0])):
        return lowest[0]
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
