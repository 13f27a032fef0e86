"""What the verdict and the report say of images, which three figures cannot show."""

from collections.abc import Iterator

from mcm.data.domains import Task
from mcm.evaluation import appearance, patches, verdict
from mcm.evaluation.scorer import Scorer, Scores
from mcm.evaluation.verdict import Check
from mcm.kinds.images import pictures, rungs
from mcm.kinds.images.rungs import LocalRungs
from mcm.kinds.images.scoring import ImageDistance
from mcm.kinds.ladder import Account, Baseline, LowRung
from mcm.reporting.report import Section
from mcm.runtime.mapping import Mapping
from mcm.search import Solution

ADVICE = (
    f"If you can take the same scene both ways, give two or three aligned pairs as "
    f"{verdict.ANCHOR_FLAGS}. Otherwise give more images, of like scenes on both sides."
)
_ASSUMPTIONS = (
    "A and B show like scenes, so that what differs between them is the change to be learnt.",
    "The change is the same all over the frame, and in every image.",
    verdict.SIMPLEST,
)
_BASELINES = {
    "histogram_matching": rungs.HISTOGRAM,
    "reinhard": rungs.GAIN,
    "gaussian_blur": rungs.SMOOTHING,
}
_LOST = 0.25  # of B's variance, that an inverse may leave unexplained
_REWRITTEN, _ALIKE = 0.7, 0.5  # a move, and a relative discrepancy in layout


def account(task: Task, low: LocalRungs, distance: ImageDistance, solution: Solution) -> Account:
    g, final = solution.g.best_fit.map, solution.mapping
    checks = []
    if not (distance.has_scenes or solution.judgement.by_anchors):
        finding = (
            f"Few scenes: a side has under {patches.FEWEST_SCENES} images, so what they happen to "
            "show cannot be told from the change."
        )
        checks.append(Check("check", finding, ADVICE))
    if solution.g.rung.reverse and solution.final.rung.name == "h":
        checks += _of_inverse(*low.round_trip(g, final))
    words, drawing = pictures.explain(g, low.inputs(reverse=solution.g.rung.reverse))
    findings = [words]
    if "noise" in final.architecture["parts"]:
        findings.append("Noise cannot be predicted, so the outputs leave it out.")
    classical: dict[str, LowRung] = dict(_BASELINES) if low.same_channels else {}
    classical |= {"ridge_on_anchors": rungs.RIDGE} if low.anchors else {}
    baselines = [Baseline(role, low.fit(rung, None), rung.name) for role, rung in classical.items()]
    sections = [Section("The chosen rung", words, drawing)]
    lead = _whole_images(task, final)
    return Account(checks, _ASSUMPTIONS, findings, baselines, lead=lead, sections=sections)


def of_network(scorer: Scorer, mapping: Mapping, scores: Scores) -> Iterator[Check]:
    """A negative, say, matches many sets of photos, and seeds may agree on it too."""
    if scorer.unchanged is None or scores["change"] <= _REWRITTEN:
        return
    # Layout says whether the content is alike, however noisy, blurred or tinted A is.
    if appearance.layout(scorer.evaluator(scorer.unchanged)) <= _ALIKE:
        yield Check(
            "reject",
            "Rewriting: A already resembles B, yet the outputs differ from their inputs by "
            f"{scores['change']:.0%} of the distance between unrelated images, so they have "
            "probably lost their content.",
            "Try the lower rungs, with --config.ladder=full, or else another --config.seed.",
        )


def _of_inverse(error: float, before: float) -> Iterator[Check]:
    """Of an h that undoes g. Its `error`, and that of doing nothing, are shares of B's variance."""
    if error <= min(before, _LOST):
        return
    beside = ", which is no better than doing nothing" if error > before else ""
    yield Check(
        "reject" if error > max(before, _LOST) else "check",
        f"Poor inverse: h undoes g with a squared error of {error:.1%} of B's variance{beside}. "
        "A may lack much of what B shows.",
        "If h's loss still falls, raise --config.train.h_steps in a new --workdir. Otherwise check "
        "in the samples that what is left will do.",
    )


def _whole_images(task: Task, final: Mapping) -> list[Section]:
    """Crops show blur and noise, but only whole images show what has become of the colours."""
    inputs, others = (side.examples() if side.examples else [] for side in (task.a, task.b))
    if not inputs:
        return []
    outputs = [final.map_encoded(image[None])[0] for image in inputs]
    picture = pictures.draw_wholes({"input": inputs, "output": outputs, "B (unpaired)": others})
    caption = "Whole images of A, their outputs, and other images of B."
    return [Section("Before and after", caption, picture)]
