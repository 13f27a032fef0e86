"""The step from the local rungs, which see crops, up to the networks, which see whole images."""

import math
import sys
from typing import Any

import numpy as np

from mcm import progress
from mcm.data.domains import Pairs
from mcm.errors import InputError
from mcm.evaluation import appearance, checks
from mcm.evaluation.checks import images as image_checks
from mcm.evaluation.verdict import Check
from mcm.experiments import alg1, backbones, search
from mcm.experiments.anchored_rungs import AnchorCheck
from mcm.experiments.search import Climbed
from mcm.experiments.study import Result, Study
from mcm.kinds.images import anchors, thumbnails
from mcm.reporting.report import Section
from mcm.runtime import hosts, stopping
from mcm.runtime.mapping import Mapping

_SHARP = 0.1  # of the limit: about what the networks reach where they work
_RESHAPED = 0.25  # in layout: changes of colour, blur and noise leave under half of that
_LARGE = 2**20  # pixels: to shrink every such photo can take longer than all the local rungs
_LEAST_WHOLES = 16  # fewer are held out of a small collection, or fit in memory of large photos
_SHRUNK = Check(
    "check",
    "Shrunk: the networks redraw each image at a small size. That suits drawings and label maps, "
    "but if A and B merely show different things, the outputs have lost their content.",
    "Look at the samples. For larger outputs, raise --config.data.image_size. If they have lost "
    f"their content: {image_checks.ANCHORS}",
)


def begin(study: Study) -> bool:
    """Begins the run, and returns whether its sides differ in shape.

    The networks are then likely to be needed, so a run that cannot get their critics' weights is
    refused. Any other is told so, and goes on.
    """
    is_reshaped = hosts.by_leader(lambda: _is_reshaped(study))
    if missing := _has_networks(study) and _missing_weights(study):
        if is_reshaped:
            raise InputError(missing)
        progress.say(f"This run can try only the local rungs. {missing}")
    study.begin()
    return is_reshaped


def are_beyond(study: Study, boldest: Climbed) -> bool:
    """Whether local rungs are hopeless, as even the boldest stay far from a match."""
    return not search.select(boldest.values(), stopping.FAR * study.threshold)


def by_networks_alone(study: Study) -> tuple[Study, Result | None]:
    """The networks' study and final mapping."""
    assert study.on_paper_ladder
    print("No local rung can draw B. Going on to the networks.", file=sys.stderr)
    paper, g = alg1.find_g(study.on_paper_ladder())
    paper.findings[:0] = [
        "ladder=full: A and B differ in shape, and no local rung came near, so the result is the "
        f"networks', at {paper.task.b.item_shape[0]} pixels."
    ]
    final = g and alg1.train_h(paper, g)
    if final and not _are_whole(study, study.task.wholes() if study.task.wholes else []):
        paper.checks.append(_SHRUNK)
    return paper, final


def by_networks(
    study: Study, g: Result, final: Result, check: AnchorCheck
) -> tuple[Study, Result] | None:
    """Their study and result, if whole images show a change of shape that they map better."""
    task, threshold = study.task, study.threshold
    if not _has_networks(study):
        return None
    assert study.on_paper_ladder and task.wholes
    if task.anchors and check.error(final) <= anchors.CLOSE:  # what still differs is content
        return None
    wholes = task.wholes()
    # Where a crop is a whole image, the patch distance has seen all that there is to see.
    is_whole = _are_whole(study, wholes)
    if is_whole and search.matches(g, image_checks.CLOSE * threshold):
        return None
    if len(wholes) < _LEAST_WHOLES and search.matches(g, threshold):
        return None
    paper = study.on_paper_ladder()
    limit = min(paper.config.threshold, paper.ladder.measures.limit)
    score, noise = hosts.by_leader(lambda: _layout(paper, final.mapping, wholes))
    # Small images lose nothing by being resized, so there the networks are worth trying sooner.
    if score <= limit * (_SHARP if is_whole else 1) + 2 * noise:
        return None
    missing, found = hosts.by_leader(lambda: _missing_weights(study)), None
    if not missing:
        print("Whole images still differ from B's. Trying the networks.", file=sys.stderr)
        paper, found = alg1.find_g(paper)
    if found and _is_better(paper, found, score - 2 * noise) and check.allows(paper, found, final):
        paper.findings[:0] = [
            f"ladder=full: the best local rung, {g.facts['rung']}, left whole images at a relative "
            f"discrepancy of {score:.3f} in layout. The networks did better, so the result "
            f"is theirs, at {paper.task.b.item_shape[0]} pixels."
        ]
        if not is_whole and search.matches(g, threshold):
            step = f"If the samples have lost their content, apply the mapping in {final.export}."
            paper.checks.append(_SHRUNK._replace(step=step))
        elif not is_whole:
            paper.checks.append(_SHRUNK)
        return paper, alg1.train_h(paper, found)
    aims = "both them and the anchors" if task.anchors else "them"
    outcome = f"were not tried. {missing}" if missing else f"did not match {aims} clearly better."
    study.findings.append(
        f"Whole images have a relative discrepancy of {score:.3f} in layout, and the paper's "
        f"networks {outcome}"
    )
    if score > limit + 2 * noise:
        finding = (
            "Poor match: as whole images, the outputs do not look like B, and no network of the "
            "paper's was found to do better. A and B may show different things."
        )
        is_far = score > checks.FAR * limit + 2 * noise
        step = missing or image_checks.ANCHORS
        study.checks.append(Check("reject" if is_far else "check", finding, step))
    return None


def write_report(
    paper: Study, final: Result | None, pairs: Pairs | None, local_rungs: Section
) -> dict[str, Any]:
    squares = pairs.reduced() if pairs and pairs.reduced else None
    return alg1.write_report(paper, final, squares, sections=[local_rungs])


def _has_networks(study: Study) -> bool:
    return bool(study.on_paper_ladder and study.task.wholes and not study.config.g)


def _missing_weights(study: Study) -> str:
    """Why the networks' critics cannot be had, if they cannot."""
    try:
        backbones.check(study.config)
    except InputError as error:
        return str(error)
    return ""


def _is_reshaped(study: Study) -> bool:
    """Never with anchors, which can show that what differs is only the content."""
    task = study.task
    if task.anchors or not (_has_networks(study) and task.reduced and task.wholes):
        return False
    if getattr(task.a.format, "as_stored", False):  # Earlier releases tried every local rung.
        return False
    if any(math.prod(image.shape[:2]) > _LARGE for image in task.wholes()):
        return False
    return thumbnails.shape_gap(task.reduced()) > _RESHAPED


def _are_whole(study: Study, wholes: list[np.ndarray]) -> bool:
    return {image.shape for image in wholes} == {study.task.a.item_shape}


def _is_better(paper: Study, g: Result, layout: float) -> bool:
    """A network must match B to take a local rung's place, unless anchors speak for it."""
    if not (paper.task.anchors or search.matches(g, paper.threshold)):
        return False
    return hosts.by_leader(lambda: appearance.layout(paper.held_out_scores(g.mapping))) < layout


def _layout(paper: Study, mapping: Mapping, wholes: list[np.ndarray]) -> tuple[float, float]:
    """That part of the networks' discrepancy and its noise, for outputs that are then shrunk.

    The patch distance has judged their colours and detail already, at their own scale.
    """
    target: Any = paper.task.b.format
    if len(wholes) < _LEAST_WHOLES:  # the shrunk inputs stand in, to give a rough score
        wholes = list(paper.scorer.inputs)
    outputs = np.stack([target.shrink(mapping.map_encoded(image[None])[0]) for image in wholes])
    evaluator = paper.scorer.evaluator_of(len(outputs))
    return evaluator(outputs)["relative_discrepancy"], evaluator.noise
