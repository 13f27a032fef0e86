"""Algorithm 1 on the full ladder for tables: the low rungs, then networks grown from the choice."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from mcm.data.domains import Pairs
from mcm.evaluation import checks
from mcm.evaluation.checks import tables as table_checks
from mcm.evaluation.verdict import Check
from mcm.experiments import (
    alg1,
    evidence,
    low_stages,
    refutation,
    search,
    stages,
    table_choice,
    table_evidence,
)
from mcm.experiments.search import Climbed
from mcm.experiments.study import Result, Study
from mcm.kinds.ladder import LowRung
from mcm.kinds.tables import anchors, folds, rungs
from mcm.kinds.tables.rungs import TableLadder
from mcm.reporting import report
from mcm.runtime import hosts
from mcm.runtime.mapping import BACKWARD, FORWARD, Mapping

_STALLED = 0.85  # of the last depth's distance: a depth that leaves more ends the climb

_Train = Callable[[Study, str], Result]  # takes a label for its stage's name


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    if study.config.g:
        return _from_supplied(study, pairs)
    study.begin()
    low = TableLadder(study.task, seed=study.config.seed)
    print(f"Each rung's distance, where {study.threshold:g} is a match:", file=sys.stderr)

    def is_settled(rung: LowRung, result: Result) -> bool:
        is_telling = low.risk(rung, result.mapping) < 2
        return (
            table_choice.leaves_nothing(result) and is_telling and low.holds_anchors(result.folds)
        )

    chosen = functools.partial(table_choice.choose, low, threshold=study.threshold)
    tried = search.climb_low(study, low, chosen, is_settled)
    rung = chosen(tried)
    both = {rung: tried[rung], rung._replace(reverse=True): tried[rung]}
    g = low_stages.refitted(study, low, both)
    facts = table_evidence.gather(low, tried, rung, g, study.limit)
    why = "held-out rows cannot tell from the best" if facts.matches else "keeps B's shape best"
    study.findings += [
        "The search used ladder=full.",
        f"The simplest of {len(tried)} rungs that {why} is {facts.words}.",
        *["Columns were matched by name."] * (facts.by_name and not facts.searched),
        *["A and B already share coordinates: their columns are correlated in the same way."]
        * low.shares_coordinates,
    ]
    repeats, backward = study.repeats(g.fold_exports), g.mappings[BACKWARD]
    g, final, predicted = _deepened(study, low, rung, g, facts)
    study.checks += table_checks.of_rung(facts, limit=study.limit)
    study.examine(lambda: evidence.of_training(study, final, g))
    study.assumptions += table_checks.assumptions(facts)
    if low.anchors:
        final = _held_by_anchors(study, low, final, predicted, backward)
    if not facts.searched:
        study.findings.append(table_evidence.moves(low, final.mapping))
    # Every choice is made before the pairs are first passed on.
    return _write_report(
        study, low, tried, g, final, pairs, repeats=repeats, disagreement=facts.disagreement
    )


def _deepened(
    study: Study, low: TableLadder, rung: LowRung, g: Result, facts: table_checks.Facts
) -> tuple[Result, Result, np.ndarray | None]:
    """g, the final mapping, and its outputs for any anchors when it has not seen them."""
    config, start, tag = study.config, g, f"-{rung.name}"  # another threshold may choose another
    predicted = low.anchors.predicted(g.folds) if low.anchors else None
    reasons = {
        "g leaves nothing that held-out rows could show": table_choice.leaves_nothing(g),
        "it would change the populations' proportions": rungs.THINNED in rung.parts,
        "it would make up the rows' lengths, which g does not see": low.invents_lengths(rung),
        "B has more columns than a batch has rows": study.task.b.item_shape[0]
        > config.train.batch_size,
    }
    if reason := next(filter(reasons.get, reasons), ""):
        study.findings.append(f"No h was trained, as {reason}.")
        g = study.add("g", g, **g.facts)
        return g, g, predicted

    def wins(deeper: Result, rival: Result, train: _Train) -> bool:
        nonlocal predicted
        results = [low_stages.on_held_out(study, each) for each in (rival, deeper)]
        if results[1].discrepancy + table_choice.LEAST_GAIN > results[0].discrepancy:
            return False
        if search.simplest(results) is results[0] or predicted is None or not low.anchors:
            return search.simplest(results) is results[1]
        theirs, error = _by_halves(study, low.anchors, train), low.anchors.misdirection
        if theirs is None or error(theirs).sum() > error(predicted).sum():
            study.findings.append(f"Depth {deeper.mapping.depth} is further from the anchors.")
            return False
        predicted = theirs
        return True

    # g itself has seen the held-out rows, so its first fold stands for it.
    rival = dataclasses.replace(g, mappings={g.direction: g.folds[0]})
    is_matched = hosts.by_leader(lambda: table_choice.matches(low, rung, g, study.threshold))
    if not is_matched and (network := _shallowest(study, low, rung, g)):
        depth = network.mapping.depth
        if wins(network, rival, lambda half, label: stages.grown(half, start, depth, tag + label)):
            g, rival, is_matched = network, network, True
            g.role, g.facts = "g", {"rung": f"{facts.words}, and {_layers(depth)}"}
            judged = low_stages.on_held_out(study, g)
            facts.distance, facts.error = judged.discrepancy, judged.error
            facts.matches = table_choice.is_near(judged, study.limit)
            facts.bend = low.gap(rung, start.mapping, g.mapping)
            study.findings.append(f"g adds {_layers(depth)}, and matches at {g.discrepancy:z.3f}.")
    g = g if g.role else study.add("g", g, **g.facts)
    if not is_matched:
        study.findings.append("No h was trained, as it would distort the rows to match B.")
        return g, g, predicted

    def guided(study: Study, label: str) -> Result:
        depth = g.mapping.depth + 2
        return stages.guided(study, g.export, depth, config.seed, config.lam, tag + label)

    h = study.attempt(guided, study, "", independent=False)
    h = h and study.add("h", h)
    final = h if h and wins(h, rival, guided) else g
    study.findings.append(search.about_h(final is h))
    return g, final, predicted


def _layers(depth: int) -> str:
    return "one hidden layer" if depth == 1 else f"{depth} hidden layers"


def _shallowest(study: Study, low: TableLadder, rung: LowRung, below: Result) -> Result | None:
    for depth in sorted(set(study.config.depths) - {0}):
        if not (
            found := study.attempt(
                stages.grown, study, below, depth, f"-{rung.name}", independent=False
            )
        ):
            return None
        found = study.add("candidate", found)
        print(f"With {_layers(depth)}: {found.discrepancy:z.3f}", file=sys.stderr)
        judged = dataclasses.replace(low_stages.on_held_out(study, found), folds=[found.mapping])
        if hosts.by_leader(
            functools.partial(table_choice.matches, low, rung, judged, study.threshold)
        ):
            return found
        if found.discrepancy > _STALLED * below.discrepancy:
            break
        below = found
    return None


def _by_halves(study: Study, known: anchors.KnownPairs, train: _Train) -> np.ndarray | None:
    """Each anchor's output from a network that was trained on the other half of them."""
    outputs = np.empty((len(known.x), *study.task.b.item_shape))
    for half in range(min(2, len(outputs))):
        left_out = np.arange(len(outputs)) % 2 == half
        task = dataclasses.replace(study.task, anchors=known.as_given(~left_out))
        other = dataclasses.replace(study, task=task)
        if not (twin := study.attempt(train, other, f"-half{half}", independent=False)):
            return None
        outputs[left_out] = folds.outputs(twin.mapping, known.x[left_out])
    return outputs


def _held_by_anchors(
    study: Study, low: TableLadder, final: Result, predicted: Any, backward: Mapping
) -> Result:
    """Moves the mapping towards the anchors' ridge fit, unless it is clearly better than that."""
    assert low.anchors
    blend = low.anchors.blend(predicted)
    study.findings.append(blend.finding)
    if blend.is_narrow:
        finding = "Narrow anchors: they cover a small part of A, and check the mapping only there."
        study.checks.append(Check("check", finding, checks.MORE_ANCHORS))
    elif blend.error is not None:
        study.checks[:] = checks.with_anchors(
            study.checks, blend.error, is_settled=blend.is_settled, is_missed=blend.is_missed
        )
    if blend.missed_column:
        finding = (
            f"Column missed: on the anchors, {blend.missed_column} is no better than B's mean."
        )
        step = "Check that A holds that column, and that it is coded in the same direction."
        study.checks.append(Check("check", finding, step))
    if blend.is_settled:
        study.assumptions[:] = [checks.TYPICAL_ANCHORS]
    if blend.share == 1:
        return final
    mixed = {FORWARD: blend.applied_to(final.mapping), BACKWARD: low.anchors.blend_back(backward)}
    return study.add("anchored", stages.derived(study, "anchored", final, mixed))


def _from_supplied(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    study, g = alg1.find_g(study)
    assert g
    config = study.config
    settings = g.export, g.mapping.depth + 2, config.seed, config.lam
    h = study.attempt(stages.guided, study, *settings, independent=False)
    results = [low_stages.on_held_out(study, r) for r in (g, h and study.add("h", h)) if r]
    final = study.results[results.index(search.simplest(results))]
    study.findings.append(search.about_h(final is not g))
    return alg1.write_report(study, final, pairs)


def _write_report(
    study: Study,
    low: TableLadder,
    tried: Climbed,
    g: Result,
    final: Result,
    pairs: Pairs | None,
    **fields: Any,
) -> dict[str, Any]:
    baselines = low.baselines()
    rows = study.score(pairs, baselines)
    refutation.examine(study, final, pairs, rows)
    points = {result.facts["rung"]: result for result in tried.values()}
    networks = [result for result in study.results if result.mapping.depth]
    points |= {r.label: low_stages.on_held_out(study, r) for r in networks if r.role != "anchored"}
    top = final if final.role != "anchored" else g
    ladder = report.ladder(
        {name: (result.discrepancy, result.error) for name, result in points.items()},
        top.label if top.mapping.depth else top.facts["rung"],
        study.threshold,
        "distance",
        f"Each rung was fitted {low.folds} times, each time without some of the rows, and scored "
        "on those. A network was scored on the first of those parts.",
    )
    unchanged = low.fit(rungs.NOTHING, None) if low.pairing.source else None
    first, *views = study.before_and_after(final.mapping, pairs, unchanged)
    shown = {"result": final.mapping} | {role.replace("_", " "): m for role, m in baselines.items()}
    sections = [report.results(rows, report.TABLE_ROLES), study.training(networks)]
    if len(shown) > 1 or pairs:
        sections.insert(
            0, study.samples(pairs, shown)._replace(heading="Beside the classical methods")
        )
    fields |= {"succeeded": True, "rung": g.facts["rung"], "lead": [first, ladder, *views]}
    return study.write(
        [*search.rung_rows(study, tried), *rows], [], sections, g=g, final=final, **fields
    )
