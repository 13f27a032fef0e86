"""Table 4: g, plain networks at each k2, and Algorithm 1's h at each k2 and lambda."""

import functools
import itertools
from typing import Any

from mcm import search
from mcm.data.domains import Pairs
from mcm.experiments import alg1, conclusion, depth_sweep, networks, round_trips, stages
from mcm.experiments.conclusion import Outcome
from mcm.experiments.study import Result, Study
from mcm.kinds.ladder import StagedRung
from mcm.reporting import figures
from mcm.reporting.metrics import SEMANTICS
from mcm.reporting.report import Section
from mcm.reporting.tables import Row, role_name

_TABLE = ("similarity", "separation", "discrepancy", "distance_to_g", "l1", "top1")


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    outcome = _stage_one(study)
    study, first = outcome.study, outcome.g
    if first is None:
        return conclusion.write(outcome, pairs)
    config, k1 = study.config, first.mapping.depth
    given = config.sweep.k2 or ([] if config.k2 is None else [config.k2])
    depths = networks.deeper_than(k1, given or (k1 + 2, k1 + 4, k1 + 6))
    if config.g:
        guides = dict.fromkeys(study.seeds, first)
    else:
        study.results.clear()  # the table starts at k1, with every seed
        guides = {g.mapping.seed: g for g in depth_sweep.sweep(study, [k1])}
    guided = [
        (plain, guides[plain.mapping.seed])
        for plain in depth_sweep.sweep(study, depths, role="baseline")
        if plain.mapping.seed in guides
    ]
    lams = sorted(set(map(float, config.sweep.lam or [config.lam])))
    cells = list(itertools.product(depths, lams, guides.items()))
    jobs = [
        functools.partial(stages.guided, study, g.export, depth, seed, lam)
        for depth, lam, (seed, g) in cells
    ]
    with study.side_by_side(jobs) as outcomes:
        for (_, lam, (_, g)), trained in zip(cells, outcomes, strict=True):
            if h := study.attempt(trained):
                guided.append((study.add("h", h, lam=lam), g))
    for result, g in guided:
        result.metrics["distance_to_g"] = study.distance(result.mapping, g.mapping)
    study.findings.pop()  # It says that the final mapping is g.
    final = _choose_final(study, first)

    rows = depth_sweep.score(study, pairs)
    by, features = ("role", "depth", "lam"), study.scorer.descriptor_note()
    tables = [
        study.table("comparison", f"The paper's Table 4. {features}", _TABLE, rows, by),
        study.table("semantics", features, SEMANTICS, rows, by),
    ]
    picture = figures.trends(rows, metrics=_TABLE, label=_line)
    sections = [
        Section("Against depth", "The plain line starts at g.", picture),
        study.samples(pairs),
        *round_trips.section(study, study.results),
    ]
    outcome.runner.repeats = [g for g in guides.values() if g.mapping.seed != first.mapping.seed]
    outcome = _ending_in(final, outcome)
    fields = conclusion.judged(outcome, conclusion.accounted(outcome), pairs, rows)
    return study.write_sweep(rows, tables, sections, **fields)


def _stage_one(study: Study) -> Outcome:
    study, plan, runner = alg1.begin(study)
    ladder: Any = plan.ladder
    ladder.has_stage_two = False
    solution = search.solve(None, ladder, plan.distance, limits=plan.limits, run=runner)
    return conclusion.recorded(study, plan, runner, solution)


def _ending_in(final: Result, outcome: Outcome) -> Outcome:
    """The same outcome, judged with that final mapping."""
    plan, solution = outcome.plan, outcome.solution
    chosen = g = solution.g
    if final is not outcome.g:
        rung = StagedRung("h", final.label, g.rung.complexity, lambda: final, g)
        (chosen,) = outcome.runner.attempt(None, [rung], plan.distance)
    evidence = search.weigh(
        chosen, g, solution.tried, plan.ladder, plan.distance, limits=plan.limits
    )
    judgement = search.judge(evidence, plan.limits)
    solution = solution._replace(final=chosen, evidence=evidence, judgement=judgement)
    return outcome._replace(solution=solution, final=final)


def _choose_final(study: Study, g: Result) -> Result:
    """The first seed's shallowest h that matches B, as near to g as lambda can hold it."""
    own = [h for h in study.with_role("h") if h.mapping.seed == study.seeds[0]]
    own.sort(key=lambda h: (h.mapping.depth, -h.facts["lam"]))
    h = next(filter(study.matches, own), None)
    if h:
        study.findings.append(
            f"The final mapping is h of depth {h.mapping.depth} with lambda {h.facts['lam']:g}: "
            "the shallowest h within the threshold, at the largest lambda."
        )
    else:
        study.findings.append("The final mapping is g, as no h was within the threshold.")
    return h or g


def _line(row: Row) -> str:
    return f"h, lambda {row['lam']:g}" if "lam" in row else role_name("baseline")
