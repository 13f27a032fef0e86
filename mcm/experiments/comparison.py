"""Table 4: g, plain networks at each k2, and Algorithm 1's h at each k2 and lambda."""

import functools
import itertools
from typing import Any

from mcm.data.domains import Pairs
from mcm.experiments import alg1, depth_sweep, evidence, round_trips, search, stages
from mcm.experiments.study import Result, Study
from mcm.reporting import figures
from mcm.reporting.metrics import SEMANTICS
from mcm.reporting.report import Section
from mcm.reporting.tables import Row, role_name

_TABLE = ("similarity", "separation", "discrepancy", "distance_to_g", "l1", "top1")


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    study, first = alg1.find_g(study)
    if first is None:
        return alg1.write_report(study, None, pairs)
    config, k1 = study.config, first.mapping.depth
    given = config.sweep.k2 or ([] if config.k2 is None else [config.k2])
    depths = alg1.deeper(k1, given or (k1 + 2, k1 + 4, k1 + 6))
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
        for (_, lam, (_, g)), outcome in zip(cells, outcomes, strict=True):
            if h := study.attempt(outcome):
                guided.append((study.add("h", h, lam=lam), g))
    for result, g in guided:
        result.metrics["distance_to_g"] = study.distance(result.mapping, g.mapping)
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
    seeds = list(dict.fromkeys(guides.values()))
    evidence.of_networks(study, final, seeds, rows)
    lead, repeats = (
        study.before_and_after(final.mapping, pairs),
        study.repeats([g.export for g in seeds]),
    )
    return study.write_sweep(
        rows, tables, sections, g=first, final=final, lead=lead, repeats=repeats
    )


def _choose_final(study: Study, g: Result) -> Result:
    """The first seed's shallowest h that matches B, as near to g as lambda can hold it."""
    own = [h for h in study.with_role("h") if h.mapping.seed == study.seeds[0]]
    own.sort(key=lambda h: (h.mapping.depth, -h.facts["lam"]))
    if h := search.select(own, study.threshold):
        study.findings.append(
            f"The final mapping is h of depth {h.mapping.depth} with lambda {h.facts['lam']:g}: "
            "the shallowest h within the threshold, at the largest lambda."
        )
    else:
        study.findings.append("The final mapping is g, as no h was within the threshold.")
    return h or g


def _line(row: Row) -> str:
    return f"h, lambda {row['lam']:g}" if "lam" in row else role_name("baseline")
