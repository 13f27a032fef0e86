"""The checks on a local rung for images, and on the detail in any network's images."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from mcm.data.domains import Domain, Task
from mcm.evaluation import checks, patches
from mcm.evaluation.checks import FAR, MORE_ITEMS, networks
from mcm.evaluation.patches import PIXELS, ByScale, Estimate, PatchEvaluator, Side
from mcm.evaluation.verdict import Check

LIMIT = 0.05
ASSUMPTIONS = (
    "A and B show like scenes, so that what differs between them is the change to be learnt.",
    "The change is the same all over the frame, and in every image.",
    checks.SIMPLEST,
)
ANCHORS = "Give two or three aligned pairs of images, as --config.data.anchors_a and anchors_b."
CLOSE = 0.4  # of the limit: below that, no higher rung could show a difference that matters

_LIKE_SCENES = f"{ANCHORS} Or else give two collections of like scenes."
_ONE_SCALE = 3 * LIMIT
_LOST = 0.25  # of B's variance
_CROPS, _LEAST_SIDE = 500, 8


def match(
    own: Estimate, lower: Mapping[str, float], *, limit: float, recolours: bool
) -> Iterator[Check]:
    if 2 * own.error > limit and own.value - 2 * own.error <= limit:
        yield Check(
            "check",
            f"Few items: the patch distance is known only to within {2 * own.error:.2f}, so a "
            "wrong rung could pass for a match.",
            MORE_ITEMS,
        )
    if not own.value <= limit:  # also if it is NaN
        yield Check(
            "reject" if own.value > FAR * limit else "check",
            f"Poor match: the chosen rung leaves a patch distance of {own.value:.2f}, over the "
            f"limit of {limit:g}. Either A and B show different things, and then it recolours them "
            "wrongly, or the change is beyond the ladder.",
            _LIKE_SCENES,
        )
    elif recolours and own.value - 2 * own.error > CLOSE * limit:
        yield Check(
            "check",
            f"Loose match: the chosen rung leaves a patch distance of {own.value:.3f} ± "
            f"{own.error:.3f}. Recolouring can come that near even where A and B show different "
            "things, and is then wrong.",
            _LIKE_SCENES,
        )
    else:
        yield Check(
            "trust",
            f"The rung matches on images that it was not fitted to: its patch distance is "
            f"{own.value:z.3f} ± {own.error:.3f}, and the limit {limit:g}."
            + checks.gain(own.value, lower),
        )


def every_scale(by_scale: ByScale, step: str) -> Iterator[Check]:
    """The mean over the scales can hide one that is wrong, as with blotches or a lost texture."""
    sure = {scale: e.value - 2 * e.error for scale, e in by_scale.items() if scale != PIXELS}
    worst = max(sure, key=sure.__getitem__)
    size, value = 4 * worst, by_scale[worst].value
    if sure[worst] > _ONE_SCALE:
        yield Check(
            "check",
            f"Wrong texture: in patches of {size} pixels the outputs are at a distance of "
            f"{value:.2f} from B, over the limit of {_ONE_SCALE:.2f}.",
            step,
        )
    else:
        sizes = f"{4 * min(sure)} to {4 * max(sure)}"
        yield Check("trust", f"Patches of every size from {sizes} pixels look like the target's.")


def copying() -> Check:
    finding = "Copying: no rung matched B clearly better than doing nothing."
    return Check("check", finding, checks.SAME_SIDES)


def inverse(error: float, before: float) -> Check:
    """Of an h that undoes g. Its `error`, and that of doing nothing, are shares of B's variance."""
    finding = f"h undoes g with a squared error of {error:.1%} of B's variance"
    if error <= min(before, _LOST):
        return Check("trust", f"On held-out images, {finding}.")
    return Check(
        "reject" if error > max(before, _LOST) else "check",
        f"Poor inverse: {finding}{', which is no better than doing nothing' * (error > before)}. "
        "A may lack much of what B shows.",
        "If h's loss still falls, raise --config.train.h_steps in a new --workdir. Otherwise check "
        "in the samples that what is left will do.",
    )


def in_detail(task: Task, function: Callable[..., np.ndarray], step: str) -> Iterator[Check]:
    """Judges one of the paper's networks by its patches, beside two one-line methods."""
    if task.b.item_shape[0] < _LEAST_SIDE:
        return
    source, target = _some(task.a), _some(task.b)
    evaluator, inputs = PatchEvaluator(source, target), source.crops[source.held_out]
    by_scale = evaluator.held_out_by_scale(function(inputs))
    if task.a.item_shape == task.b.item_shape:
        shares = np.linspace(0, 1, 257)
        curves = np.stack(
            [np.quantile(s.colours(None), shares, axis=0).T for s in (source, target)], 1
        )
        matched = np.stack(
            [np.interp(inputs[..., c], *curve) for c, curve in enumerate(curves)], -1
        )
        lower = {"doing nothing": inputs, "histogram matching": matched.astype(np.float32)}
        scores = {name: evaluator.held_out(outputs) for name, outputs in lower.items()}
        yield from networks.against_lower_rungs(patches.pooled(by_scale), scores, step)
    yield from every_scale(by_scale, step)


def _some(domain: Domain) -> Side:
    seen = domain.sample(min(_CROPS, domain.sample_limit // 4))
    crops = np.concatenate([seen, domain.held_out()[: len(seen)]])
    return Side(crops, np.arange(len(crops)), slice(len(seen), None))
