"""The local rungs for images: how each is fitted, and their h.

Curves only rise, kernels are kept by a half turn, and each filter is used in all four quarter
turns. That rules out maps which invert, shift or emboss an image, and which match most collections
of photos as well as the right map does.

An h that undoes g predicts only what can be predicted, so its outputs are rightly smoother than B.
Its match is therefore g's, and `round_trip` says how well it undoes g.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np

from mcm import align, progress, recipes, search
from mcm.data.domains import Task
from mcm.evaluation import patches
from mcm.evaluation.patches import PatchEvaluator, Side
from mcm.kinds.images import background, fitting, grain, resolution
from mcm.kinds.images.anchors import AlignedCrops
from mcm.kinds.images.own import OWN_FILTER, OwnImageRungs
from mcm.kinds.ladder import LowRung, StageTwo
from mcm.networks import families, jpeg, local
from mcm.runtime.mapping import Mapping
from mcm.search import Candidate, Limits
from mcm.training import Objective, Term

NOTHING = LowRung("nothing", "doing nothing")
BACKGROUND = LowRung("background", "a match of the background and of what lies on it", ("affine",))
GAIN = LowRung("gain", "a gain and an offset for each channel", ("tone",))
TONE = LowRung("tone", "a smooth curve for each channel", ("tone",))
HISTOGRAM = LowRung("histogram", "a free curve for each channel", ("curves",))
# Descent discounts what content alone could explain, which matching histograms does not.
TRAINED_TONE = TONE._replace(name="trained-tone", effort=1)
HUE = LowRung("hue", "a smooth change of hue that keeps the brightness", ("tone", "hue"), effort=1)
AFFINE = LowRung("affine", "an affine map of colours", ("affine",))
RIDGE = LowRung("ridge", "an affine map of colours fitted to the anchors", ("affine",))
COLOUR = LowRung("colour", "a colour network", ("affine", "colour"), effort=2)
SMOOTHING = LowRung("smoothing", "a Gaussian blur of one pixel", ("blur",))
NOISE = LowRung("noise", "added noise", ("noise",), effort=1)
GRAIN = LowRung("grain", "a sensor's noise", ("noise", "grain"))
COARSE = LowRung("coarse", "a lower resolution and a sensor's noise", ("coarse", *GRAIN.parts))
BLUR = LowRung("blur", "a round blur and noise", ("blur", "noise"), effort=1)
EDGES = LowRung("edges", "a drawing made by a filter bank", ("constant", "filters"), effort=1)
FILTERS = LowRung("filters", "a filter bank", ("filters",), effort=1)

_BLOCKS, _H_WINDOW = 2, 24
# These parts leave the colours alone.
SOFTENING = {"coarse", "blur", "shape", "noise", "grain", OWN_FILTER}


def is_early(task: Task) -> bool:
    """A run that an earlier release began keeps to the rungs, fits and distance of that release."""
    return getattr(task.a.format, "as_stored", False)


def evaluator_of(task: Task) -> PatchEvaluator:
    sides = Side.of(task.a), Side.of(task.b)
    if is_early(task):
        return PatchEvaluator(*sides, sees_detail=False)
    return PatchEvaluator(*background.balanced(*sides))


class LocalRungs:
    """Fits maps between the crops of a task's two sides, in either direction.

    `evaluator` is that of A to B. A rung is trained for `steps` times its effort.
    """

    folds, uses_lanes = 2, True

    def __init__(
        self,
        task: Task,
        evaluator: PatchEvaluator,
        *,
        steps: int,
        seed: int,
        own: Sequence[str] = (),
    ) -> None:
        self._task, self._steps, self._seed = task, steps, seed
        self.evaluators = {False: evaluator, True: evaluator.reversed()}
        self.own = OwnImageRungs(own, task, self.evaluators, seed)
        self._quality = functools.cache(lambda reverse: jpeg.quality_of(self._crops(reverse)[1]))
        self.is_early = is_early(task)
        self._sides = evaluator.source, evaluator.target
        self.backgrounds = None if self.is_early else background.of_both(*self._sides)
        self.same_channels = task.a.item_shape == task.b.item_shape
        ways = (False, True) if task.anchors else ()
        self.anchors = {reverse: AlignedCrops(task, reverse=reverse) for reverse in ways}

    @progress.clock("Fitting")
    def fit(self, rung: LowRung, fold: int | None, start: Mapping | None = None) -> Mapping:
        if rung.code:
            return self.own.fit(rung, fold)
        evaluator = self.evaluators[rung.reverse]
        source, target, straight = evaluator.source, evaluator.target, rung.name == GAIN.name
        params = fitting.closed_form(rung.parts, source, target, fold, straight=straight)
        params |= start.weights["params"] if start else {}
        if rung.name == RIDGE.name:
            params |= fitting.affine(self.anchors[rung.reverse].ridge(fold), params)
        if rung.name == BACKGROUND.name:
            params |= fitting.affine(self._match_backgrounds(rung.reverse, fold), params)
        if rung.name == SMOOTHING.name:
            params |= local.GAUSSIAN_OF_ONE_PIXEL
        architecture = {"family": "local", "outputs": target.crops.shape[3], "parts": [*rung.parts]}
        if "tone" in rung.parts and not self.is_early:
            architecture["rising"] = True
        if "noise" in rung.parts:
            architecture["quality"] = self._quality(rung.reverse)
        if rung.effort:
            wanted = functools.partial(evaluator.wanted, part=fold)
            steps, seed = rung.effort * self._steps, 3 * self._seed + (2 if fold is None else fold)
            crops = source.crops[source.rows(fold)]
            params = fitting.descend(architecture, params, crops, wanted, steps=steps, seed=seed)
        a, b = (self._task.a.format, self._task.b.format)[:: -1 if rung.reverse else 1]
        depth = len(set(rung.parts) - {"constant", "noise", "grain", "shape", "hue"})
        mapping = Mapping(architecture, {"params": params}, a, b, depth, self._seed)
        return _measured(mapping, source, target, fold) if "grain" in rung.parts else mapping

    def refit(self, rung: LowRung, folds: Sequence[Mapping]) -> Mapping:
        if rung.below and not rung.effort:  # It adds a closed form to the rung below.
            assert isinstance(rung.below.rung, LowRung)
            return self.fit(rung, None, self.refit(rung.below.rung, rung.below.fits))
        return self.fit(rung, None, folds[0] if rung.effort else None)

    def way_back(self, g: Candidate, tried: Sequence[Candidate], limits: Limits) -> Candidate:
        """The best rung in the other direction, which may be to do nothing."""
        reverse = not g.rung.reverse
        others = [each for each in tried if each.rung.reverse == reverse and g.rung.complexity]
        for each in tried:
            if reverse and each.rung == NOTHING:  # It is scored only from A to B.
                others.append(dataclasses.replace(each, rung=NOTHING._replace(reverse=True)))
        if not others:  # Beside a supplied g, only the anchors' fit was tried, and only one way.
            return dataclasses.replace(g, rung=RIDGE._replace(reverse=reverse))
        return search.select(others, limits)

    def towards_noise(self) -> bool:
        """The direction, as a rung's `reverse`, whose target has the rougher flat areas."""
        ours, theirs = (grain.Flats.of(side.crops, side.groups()) for side in self._sides)
        return ours.variance > theirs.variance

    def towards_coarse(self) -> list[bool]:
        """The direction, if there is one, whose target has lost most of the other side's detail."""
        ours, theirs = (resolution.Spectra.of(side.crops) for side in self._sides)
        return [True] * ours.is_coarser(theirs) + [False] * theirs.is_coarser(ours)

    def inputs(self, *, reverse: bool) -> np.ndarray:
        """Some crops of the side that a mapping reads."""
        side = self.evaluators[reverse].source
        return side.crops[side.rows(None)[:256]]

    @progress.clock("Scoring")
    def round_trip(self, g: Mapping, h: Mapping) -> tuple[float, float]:
        """The squared errors of h(g(b)) and of g(b) on held-out images, over B's variance."""
        b = self._task.b.held_out()
        made = with_noise(g)(b)
        error, variance = np.square(h.map_encoded(made) - b).mean(), b.var((0, 1, 2)).mean() + 1e-12
        before = np.square(made - b).mean() if self.same_channels else np.inf
        return float(error / variance), float(before / variance)

    @progress.clock("Preparing h")
    def stage_two(self, g: Mapping, *, reverse: bool, lam: float) -> StageTwo:
        """If g runs from B to A, h learns to undo it. Otherwise h is g with more layers."""
        local_parts = {"blur", "filters", "grain"} & set(g.architecture["parts"])
        is_local = local_parts or g.architecture.get("reach")  # which the user's own rungs state
        side = self._task.b if reverse else self._task.a
        crops = side.format.encode(side.train[np.arange(len(side.train))])
        if reverse and "noise" in g.architecture["parts"] and not self.is_early:
            crops = fitting.repeated(crops)
        blocks = _BLOCKS if is_local or not reverse else 0  # colours need none to be undone
        kept = [part for part in g.architecture["parts"] if part not in ("noise", "grain")]
        parts = self._parts_to_undo(g, blocks) if reverse else kept
        h = {"family": "local", "outputs": self._task.b.item_shape[2], "blocks": blocks}
        h["parts"] = parts
        if g.architecture.get("rising") and not reverse:
            h["rising"] = True
        reach, size = families.build(h).reach or 0, _H_WINDOW if reverse else 32
        mapped = functools.cache(lambda: (with_noise(g) if reverse else g.map_encoded)(crops))

        sides = (mapped, lambda: crops) if reverse else (lambda: crops, mapped)
        inputs, targets = (fitting.windows(each, crops.shape[1], reach, size) for each in sides)

        @progress.clock("Preparing h")
        def start() -> fitting.Params:
            if reverse:
                return fitting.regression_start(mapped(), crops)
            params = g.weights["params"]
            return {k: v for k, v in params.items() if not k.startswith(("noise", "grain"))}

        objective = recipes.distillation(lam=1.0 if reverse else lam, cached=True)
        if reverse:
            fitted = objective.terms["distillation"]._replace(loss=_mean_root_squared_error)
            objective = Objective(objective.passes, {"regression": fitted})
        else:
            scales = fitting.trained_scales(crops.shape[1])
            wanted = self.evaluators[False].wanted(scales, patches.TRAINING)
            matching = Term(1.0, _Matching(wanted), ("fake_b", "key"))
            objective += Objective(terms={"patches": matching})
        stream = {"a": inputs, "teacher": dataclasses.replace(targets, trim=reach)}
        depth = (2 * ("colour" in parts) if reverse else g.depth) + (blocks and 2 * blocks + 2)
        plan = StageTwo(h, h | {"valid": True}, depth, objective, stream, start)
        return plan if reverse else plan._replace(rate=0.1, length=0.25)

    def _match_backgrounds(self, reverse: bool, fold: int | None) -> align.Affine:
        """Their shares do not matter to it, so it also sees the crops that were thinned out."""
        assert self.backgrounds
        colours = [
            each.colours(side.crops if fold is None else side.crops[side.groups() % 2 == fold])
            for each, side in zip(self.backgrounds, self._sides, strict=True)
        ]
        return background.matching(*colours[:: -1 if reverse else 1])

    def _parts_to_undo(self, g: Mapping, blocks: int) -> list[str]:
        """Colours that g leaves alone are left alone, as h would bend those that B lacks."""
        if self.is_early or not blocks:
            return ["affine", "colour"]
        recolours = set(g.architecture["parts"]) - SOFTENING
        return ["affine", "colour", "fine"] if recolours else ["fine"]

    def _crops(self, reverse: bool) -> tuple[np.ndarray, np.ndarray]:
        return self.evaluators[reverse].source.crops, self.evaluators[reverse].target.crops


def with_noise(mapping: Mapping) -> Callable[[np.ndarray], np.ndarray]:
    """Its function of encoded images, with the noise and compression that `apply` leaves out."""
    drawing = {"noise": 1} if "noise" in mapping.architecture["parts"] else {}
    return dataclasses.replace(mapping, architecture=mapping.architecture | drawing).map_encoded


def without(mapping: Mapping, parts: Collection[str], **changes: int) -> Mapping:
    """The same with those parts left out, and any other `changes` to its architecture."""
    kept = [part for part in mapping.architecture["parts"] if part not in parts]
    architecture = mapping.architecture | changes | {"parts": kept}
    return dataclasses.replace(mapping, architecture=architecture)


def _measured(mapping: Mapping, source: Side, target: Side, fold: int | None) -> Mapping:
    """Sets its resolution and then its grain, each by what the outputs so far lack."""
    ours, theirs = source.rows(fold), target.rows(fold)
    inputs, wanted, params = source.crops[ours], target.crops[theirs], mapping.weights["params"]

    def outputs(left_out: Collection[str]) -> np.ndarray:
        so_far = dataclasses.replace(mapping, weights={"params": params})
        so_far = without(so_far, left_out, quality=0, noise=1)  # which draws any aliasing
        return so_far.map_encoded(inputs) if so_far.architecture["parts"] else inputs

    if "coarse" in mapping.architecture["parts"]:
        spectra = map(resolution.Spectra.of, (outputs(SOFTENING), wanted))
        params = params | fitting.as_arrays(resolution.between(*spectra))
    smooth = grain.Flats.of(outputs(GRAIN.parts), source.groups()[ours])
    noisy = grain.Flats.of(wanted, target.groups()[theirs])
    params = params | fitting.as_arrays(grain.between(smooth, noisy))
    return dataclasses.replace(mapping, weights={"params": params})


def _mean_root_squared_error(x: jax.Array, y: jax.Array, mask: None) -> jax.Array:
    """Like the PSNR of each window, it does not let the roughest ones decide."""
    return (((x - y) ** 2 + 1e-8).mean((1, 2, 3)) ** 0.5).mean()


@dataclasses.dataclass(frozen=True, eq=False)
class _Matching:
    target: Any

    def __call__(self, outputs: jax.Array, key: jax.Array) -> jax.Array:
        return patches.loss(
            outputs, jax.device_put(self.target), jax.random.randint(key, (), 0, 64)
        )
