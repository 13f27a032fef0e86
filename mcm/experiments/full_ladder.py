"""Algorithm 1 on the full ladder for images: low rungs both ways, then the paper's networks."""

import dataclasses
import sys
from collections.abc import Iterator
from typing import Any

from mcm.data.domains import Pairs
from mcm.evaluation import checks, distances
from mcm.evaluation.checks import images as image_checks
from mcm.evaluation.verdict import Check
from mcm.experiments import evidence, low_stages, refutation, search, whole_images
from mcm.experiments.anchored_rungs import AnchorCheck
from mcm.experiments.search import Climbed
from mcm.experiments.study import Result, Study
from mcm.kinds.images.rungs import HISTOGRAM, NOTHING, RIDGE, LocalLadder
from mcm.kinds.ladder import LowRung
from mcm.kinds.opening import load_mapping
from mcm.reporting import report
from mcm.reporting.report import Section
from mcm.runtime import run_directory
from mcm.runtime.mapping import BACKWARD

_LOCAL_RUNGS = "The local rungs"
_LEFT = 1 / 3  # of the best rung's gain, which a simpler one may forgo where none matches B
_CONTENT = 10  # times the best rung's distance: a rung that leaves more misses a real change


def run(study: Study, pairs: Pairs | None) -> dict[str, Any]:
    config = study.config
    export = config.g and run_directory.find_mapping(run_directory.to_read(config.g), role="g")
    if export:
        task = study.ladder.adopt(study.task, load_mapping(export), export)
        study = dataclasses.replace(study, task=task)
    is_reshaped = whole_images.begin(study)
    steps = config.train.steps
    low = LocalLadder(study.task, study.scorer.evaluator, steps=steps, seed=config.seed)
    check = AnchorCheck(study, low)
    if export:
        tried, g = Climbed(), low_stages.supplied_rung(study, low, export)
    else:
        print(f"Each rung's patch distance, where {study.threshold:g} is a match:", file=sys.stderr)
        bold = search.fit_low(study, low, low.boldest(), {}) if is_reshaped else {}
        if bold and whole_images.are_beyond(study, bold):
            shown = _ladder(study, bold, chosen="")._replace(heading=_LOCAL_RUNGS)
            return whole_images.write_report(*whole_images.by_networks_alone(study), pairs, shown)
        settled = image_checks.CLOSE * study.threshold
        tried = search.climb_low(
            study,
            low,
            lambda some: search.simplest_rung(check.eligible(some)),
            lambda _, best: search.matches(best, settled),
        )
        g = _refit(study, low, tried, check)
    g = study.add("g", g, **g.facts)
    final = _stage_two(study, low, g, check)
    if low.anchors:
        final = _held_by_anchors(study, low, tried, final, check)
    ladder, rung = _ladder_sections(study, low, tried, g)
    if paper := whole_images.by_networks(study, g, final, check):
        return whole_images.write_report(*paper, pairs, ladder._replace(heading=_LOCAL_RUNGS))
    # Every choice is made before the pairs are first passed on.
    return _write_report(study, low, tried, g, final, ladder, rung, pairs, check)


def choose(tried: Climbed, threshold: float) -> LowRung:
    if matching := {r: result for r, result in tried.items() if search.matches(result, threshold)}:
        return search.simplest_rung(matching)
    # What no rung explains may be a difference in content, which flexible rungs would recolour.
    start, best = (
        next(iter(tried.values())).discrepancy,
        tried[search.simplest_rung(tried)].discrepancy,
    )
    enough = min(best + _LEFT * (start - best), _CONTENT * best)
    return next(rung for rung, result in tried.items() if search.matches(result, enough))


def _refit(study: Study, low: LocalLadder, tried: Climbed, check: AnchorCheck) -> Result:
    """The chosen rung on all the data, and the best the other way, which `reverse` opens."""
    eligible, left = check.eligible(tried), check.plausible(tried)
    rung = choose(eligible, study.threshold)
    others = {r: result for r, result in left.items() if r.reverse != rung.reverse}
    other = rung._replace(reverse=True) if not rung.parts else choose(others, study.threshold)
    g = low_stages.refitted(study, low, {rung: tried[rung], other: tried.get(other, tried[rung])})
    why = "held-out images cannot tell from the best"
    why = why if search.matches(g, study.threshold) else "gains most of what the best does"
    why = f"the simplest of {len(eligible)} rungs that {why}"
    if low.anchors:
        why = why if len(eligible) > 1 else "the only rung that is left"
        study.findings.append(f"The anchors leave {len(eligible)} of the {len(tried)} rungs tried.")
    study.findings += [
        f"g is {g.facts['rung']}: {why}. "
        f"Its patch distance is {g.discrepancy:z.3f} ± {g.error:.3f}, where "
        f"{study.threshold:g} or less counts as a match.",
    ]
    if other.reverse and other in tried and not search.matches(tried[other], study.threshold):
        study.notes.append(
            f"--reverse gives {tried[other].facts['rung']}, which does not match A. For a better "
            "map from B to A, train with the sides swapped."
        )
    return g


def _stage_two(study: Study, low: LocalLadder, g: Result, check: AnchorCheck) -> Result:
    """Returns the final mapping."""
    if g.direction == BACKWARD:
        inverse = study.add("h", low_stages.from_rung(study, low, g.export))
        error, before = low.round_trip(g.mapping, inverse.mapping)
        study.findings.append(
            "The simple map runs from B to A. The final mapping is h, which learnt to undo it from "
            "the pairs that g makes of B's images."
        )
        study.checks.append(image_checks.inverse(error, before))
        return inverse
    if not search.matches(g, study.threshold):
        study.findings.append(
            "The final mapping is g. No h was trained, as a deeper network would make up for what "
            "g leaves unexplained by changing the content."
        )
        return g
    h = study.attempt(low_stages.from_rung, study, low, g.export, independent=False)
    h = h and study.add("h", h)
    # On the same images, which h was not trained on, their difference has little noise.
    rivals = [low_stages.on_held_out(study, each) for each in (g, h) if each]
    better = (
        h and search.simplest(rivals) is rivals[1] and search.matches(rivals[1], study.threshold)
    )
    if h and better and low.anchors and check.error(h) > check.error(g):
        study.findings.append("The final mapping is g, as h is further from the anchors.")
        return g
    study.findings.append(search.about_h(bool(better)))
    return h if h and better else g


def _held_by_anchors(
    study: Study, low: LocalLadder, tried: Climbed, final: Result, check: AnchorCheck
) -> Result:
    """The search's best rung from A to B takes the place of a mapping that is clearly worse.

    That can be an h that undoes g, or a supplied g, neither of which the search has compared.
    """
    ridge = tried.get(RIDGE) or low_stages.cross_validated(study, low, RIDGE, None)
    forward = check.plausible({r: x for r, x in (tried | {RIDGE: ridge}).items() if not r.reverse})
    rung = choose(forward, study.threshold)
    if check.prefers(forward[rung], final):
        study.findings.append(
            f"That mapping misses the anchors, so the final mapping is {rung.words} instead."
        )
        final = low_stages.refitted(study, low, {rung: forward[rung]})
        final = study.add("anchored", final, **final.facts)
    check.report(final, ridge)
    return final


def _ladder(study: Study, tried: Climbed, *, chosen: str) -> Section:
    points = {r.facts["rung"]: (r.discrepancy, r.error) for r in tried.values()}
    method = "Each rung was fitted to half of the images and scored on the other, both ways round."
    return report.ladder(points, chosen, study.threshold, "patch distance", method)


def _ladder_sections(study: Study, low: LocalLadder, tried: Climbed, g: Result) -> list[Section]:
    words, drawing = study.ladder.explain(g.mapping, low.inputs(reverse=g.direction == BACKWARD))
    return [
        _ladder(study, tried, chosen=g.facts["rung"]),
        Section("The chosen rung", words, drawing),
    ]


def _disagreement(low: LocalLadder, g: Result) -> float | None:
    if len(g.folds) < 2:
        return None
    inputs = low.inputs(reverse=g.direction == BACKWARD)
    unit = distances.typical_distance(g.mapping.map_encoded(inputs))
    return float(distances.to_others([fit.map_encoded(inputs) for fit in g.folds]).mean() / unit)


def _of_rung(
    study: Study, low: LocalLadder, tried: Climbed, g: Result, disagreement: float | None
) -> Iterator[Check]:
    """What the unpaired images say of g."""
    lower = {r.words: tried[r].discrepancy for r in (NOTHING, HISTOGRAM) if r in tried}
    recolours = not {"tone", "curves", "affine"}.isdisjoint(g.mapping.architecture["parts"])
    yield from image_checks.match(g.estimate, lower, limit=study.limit, recolours=recolours)
    if search.matches(g, study.limit):
        by_scale = low.by_scale([*g.folds, *g.folds][:2], reverse=g.direction == BACKWARD)
        yield from image_checks.every_scale(by_scale, image_checks.ANCHORS)
    if disagreement is None:
        finding = "Not repeated: g was supplied, so nothing here checks that it is aligned."
        yield Check("check", finding, "See the verdict of the run that found g.")
    else:
        halves = "fits to two halves of the images"
        yield checks.agreement(halves, disagreement, checks.MORE_ITEMS)


def _write_report(
    study: Study,
    low: LocalLadder,
    tried: Climbed,
    g: Result,
    final: Result,
    ladder: Section,
    rung: Section,
    pairs: Pairs | None,
    check: AnchorCheck,
) -> dict[str, Any]:
    disagreement = _disagreement(low, g)
    study.findings[:0] = ["The search used ladder=full, on crops at the images' own scale."]
    study.findings.append(rung.caption)
    if final is g and "noise" in g.mapping.architecture["parts"]:
        study.findings.append("Noise cannot be predicted, so the outputs leave it out.")
    study.examine(lambda: _of_rung(study, low, tried, g, disagreement))
    study.checks += checks.variety(final.metrics["diversity"], image_checks.ANCHORS)
    study.checks += [] if final.mapping.depth else [image_checks.copying()]
    study.examine(
        lambda: evidence.of_training(study, final, g if g.direction != BACKWARD else None)
    )
    study.assumptions += study.ladder.measures.assumptions
    baselines = {role: low.fit(each, None) for role, each in low.baselines if low.same_channels}
    if low.anchors:
        check.judge(final)
        baselines["ridge_on_anchors"] = low.fit(RIDGE, None)
    rows = study.score(pairs, baselines)
    refutation.examine(study, final, pairs, rows)
    shown = {"result": final.mapping} | {role.replace("_", " "): m for role, m in baselines.items()}
    sections = [
        rung,
        study.samples(pairs, shown)._replace(heading="Beside the classical methods"),
        report.results(rows, report.RUNG_ROLES),
        study.training(study.with_role("h")),
    ]
    return study.write(
        [*search.rung_rows(study, tried), *rows],
        [],
        sections,
        g=g,
        final=final,
        lead=[*study.before_and_after(final.mapping, pairs), ladder],
        repeats=study.repeats(g.fold_exports, reverse=g.direction == BACKWARD),
        succeeded=True,
        disagreement=disagreement,
        rung=g.facts["rung"],
    )
