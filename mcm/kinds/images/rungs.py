"""The local rungs for images: which are tried, how each is fitted and scored, and their h."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mcm import progress, recipes
from mcm.data.domains import Task
from mcm.data.streams import Stream
from mcm.evaluation import patches
from mcm.evaluation.patches import Estimate, PatchEvaluator
from mcm.kinds.images import fitting
from mcm.kinds.images.anchors import AlignedCrops
from mcm.kinds.ladder import LowRung, Tried
from mcm.networks import families, jpeg, local
from mcm.networks.families import Architecture
from mcm.runtime.mapping import Mapping
from mcm.training import Objective, Term

NOTHING = LowRung("nothing", "doing nothing")
GAIN = LowRung("gain", "a gain and an offset for each channel", ("tone",))
TONE = LowRung("tone", "a smooth curve for each channel", ("tone",))
HISTOGRAM = LowRung("histogram", "a free curve for each channel", ("curves",))
# Descent discounts what content alone could explain, which matching histograms does not.
TRAINED_TONE = TONE._replace(name="trained-tone", effort=1)
AFFINE = LowRung("affine", "an affine map of colours", ("affine",))
RIDGE = LowRung("ridge", "an affine map of colours fitted to the anchors", ("affine",))
COLOUR = LowRung("colour", "a colour network", ("affine", "colour"), effort=2)
SMOOTHING = LowRung("smoothing", "a Gaussian blur of one pixel", ("blur",))
NOISE = LowRung("noise", "added noise", ("noise",), effort=1)
BLUR = LowRung("blur", "a round blur and noise", ("blur", "noise"), effort=1)
EDGES = LowRung("edges", "a drawing made by a filter bank", ("constant", "filters"), effort=1)
FILTERS = LowRung("filters", "a filter bank", ("filters",), effort=1)

_BLOCKS, _H_WINDOW = 2, 24


class StageTwo(NamedTuple):
    """How h is trained from a low rung. `trained` is the form of `exported` that training runs."""

    exported: Architecture
    trained: Architecture
    depth: int
    objective: Objective
    stream: Stream
    start: Callable[[], dict[str, Any]]
    # Shares of the config's learning rate and steps, as a good start needs less of both.
    rate: float = 1
    length: float = 1


class LocalLadder:
    """Fits maps between the crops of a task's two sides, in either direction.

    `evaluator` is that of A to B. A rung is trained for `steps` times its effort.
    """

    folds, uses_lanes = 2, True
    baselines = (
        ("histogram_matching", HISTOGRAM),
        ("reinhard", GAIN),
        ("gaussian_blur", SMOOTHING),
    )

    def __init__(self, task: Task, evaluator: PatchEvaluator, *, steps: int, seed: int) -> None:
        self._task, self._steps, self._seed = task, steps, seed
        self._evaluators = {False: evaluator, True: evaluator.reversed()}
        self._quality = functools.cache(lambda reverse: jpeg.quality_of(self._crops(reverse)[1]))
        self.same_channels = task.a.item_shape == task.b.item_shape
        ways = (False, True) if task.anchors else ()
        self.anchors = {reverse: AlignedCrops(task, reverse=reverse) for reverse in ways}

    def boldest(self) -> list[LowRung]:
        """The few rungs that show soonest whether a local map could draw one side as the other."""
        both_ways = [COLOUR, COLOUR._replace(reverse=True), EDGES, EDGES._replace(reverse=True)]
        return [NOTHING, *both_ways] if self.same_channels else both_ways

    def tiers(self, tried: Tried) -> Iterator[Iterable[LowRung]]:
        pointwise = [NOTHING, GAIN, HISTOGRAM, TRAINED_TONE, AFFINE, COLOUR]
        if not self.same_channels:  # no closed form says how to mix the channels
            pointwise = [AFFINE._replace(effort=1), COLOUR]
        if self.anchors:
            pointwise.insert(-1, RIDGE)
        yield [*pointwise, *(r._replace(reverse=True) for r in pointwise if r != NOTHING)]
        # A degraded side hides little from the distance, so it is the more telling target, and a
        # match that way is preferred to one the other way that seems as good.
        left = {w: tried.distance(tried.best(lambda r, w=w: r.reverse == w)) for w in (False, True)}
        ways = sorted(left, key=lambda way: -left[way])
        if self.same_channels:
            yield _blurs(
                tried, ways, with_noise=not getattr(self._task.a.format, "as_stored", False)
            )
        base = TONE if self.same_channels else AFFINE
        drawn = [EDGES._replace(reverse=way) for way in ways]
        yield drawn + [_composed(FILTERS._replace(reverse=way), base) for way in ways]
        if bank := tried.best(lambda rung: "filters" in rung.parts):
            yield [_grown(bank, "texture", "a filter bank", "a small convolutional network")]

    @progress.clock("Fitting")
    def fit(self, rung: LowRung, fold: int | None, start: Mapping | None = None) -> Mapping:
        evaluator = self._evaluators[rung.reverse]
        source, target, straight = evaluator.source, evaluator.target, rung.name == GAIN.name
        params = fitting.closed_form(rung.parts, source, target, fold, straight=straight)
        params |= start.weights["params"] if start else {}
        if rung.name == RIDGE.name:
            params |= fitting.affine(self.anchors[rung.reverse].ridge(fold), params)
        if rung == SMOOTHING:
            params |= local.GAUSSIAN_OF_ONE_PIXEL
        architecture = {"family": "local", "outputs": target.crops.shape[3], "parts": [*rung.parts]}
        if "noise" in rung.parts:
            architecture["quality"] = self._quality(rung.reverse)
        if rung.effort:
            wanted = functools.partial(evaluator.wanted, part=fold)
            steps, seed = rung.effort * self._steps, 3 * self._seed + (2 if fold is None else fold)
            crops = source.crops[source.rows(fold)]
            params = fitting.descend(architecture, params, crops, wanted, steps=steps, seed=seed)
        a, b = (self._task.a.format, self._task.b.format)[:: -1 if rung.reverse else 1]
        depth = len(set(rung.parts) - {"constant", "noise", "shape"})
        return Mapping(architecture, {"params": params}, a, b, depth, self._seed)

    def refit(self, rung: LowRung, folds: Sequence[Mapping]) -> Mapping:
        return self.fit(rung, None, folds[0] if rung.effort else None)

    @progress.clock("Scoring")
    def estimate(self, rung: LowRung, folds: Sequence[Mapping]) -> Estimate:
        """Scores each fold's mapping, with its noise and compression, on the other fold."""
        return self._evaluators[rung.reverse].cross_validated([_with_noise(m) for m in folds])

    @progress.clock("Scoring")
    def by_scale(self, folds: Sequence[Mapping], *, reverse: bool) -> patches.ByScale:
        return self._evaluators[reverse].folds_by_scale([_with_noise(m) for m in folds])

    def anchor_error(self, rung: LowRung, folds: Sequence[Mapping]) -> float:
        """How far a rung is from anchors that it was not fitted to."""
        crops = self.anchors[rung.reverse]
        if rung.name == RIDGE.name:
            return crops.ridge_error
        return float(np.mean([crops.error(mapping) for mapping in folds]))

    def inputs(self, *, reverse: bool) -> np.ndarray:
        """Some crops of the side that a mapping reads."""
        return self._crops(reverse)[0][:256]

    @progress.clock("Scoring")
    def round_trip(self, g: Mapping, h: Mapping) -> tuple[float, float]:
        """The squared errors of h(g(b)) and of g(b) on held-out images, over B's variance."""
        b = self._task.b.held_out()
        made = _with_noise(g)(b)
        error, variance = np.square(h.map_encoded(made) - b).mean(), b.var((0, 1, 2)).mean() + 1e-12
        before = np.square(made - b).mean() if self.same_channels else np.inf
        return float(error / variance), float(before / variance)

    @progress.clock("Preparing h")
    def stage_two(self, g: Mapping, *, reverse: bool, lam: float) -> StageTwo:
        """If g runs from B to A, h learns to undo it. Otherwise h is g with more layers."""
        local_parts = {"blur", "filters"} & set(g.architecture["parts"])
        side = self._task.b if reverse else self._task.a
        crops = side.format.encode(side.train[np.arange(len(side.train))])
        blocks = _BLOCKS if local_parts or not reverse else 0  # colours need none to be undone
        kept = [part for part in g.architecture["parts"] if part != "noise"]
        h = {"family": "local", "outputs": self._task.b.item_shape[2], "blocks": blocks}
        h["parts"] = ["affine", "colour"] if reverse else kept
        reach, size = families.build(h).reach or 0, _H_WINDOW if reverse else 32
        mapped = functools.cache(lambda: (_with_noise(g) if reverse else g.map_encoded)(crops))

        sides = (mapped, lambda: crops) if reverse else (lambda: crops, mapped)
        inputs, targets = (fitting.windows(each, crops.shape[1], reach, size) for each in sides)

        @progress.clock("Preparing h")
        def start() -> fitting.Params:
            if reverse:
                return fitting.regression_start(mapped(), crops)
            return {k: v for k, v in g.weights["params"].items() if not k.startswith("noise")}

        objective = recipes.distillation(lam=1.0 if reverse else lam, cached=True)
        if reverse:
            fitted = objective.terms["distillation"]._replace(loss=_mean_root_squared_error)
            objective = Objective(objective.passes, {"regression": fitted})
        else:
            scales = fitting.trained_scales(crops.shape[1])
            wanted = self._evaluators[False].wanted(scales, patches.TRAINING)
            matching = Term(1.0, _Matching(wanted), ("fake_b", "key"))
            objective += Objective(terms={"patches": matching})
        stream = {"a": inputs, "teacher": dataclasses.replace(targets, trim=reach)}
        depth = (2 if reverse else g.depth) + (blocks and 2 * blocks + 2)
        plan = StageTwo(h, h | {"valid": True}, depth, objective, stream, start)
        return plan if reverse else plan._replace(rate=0.1, length=0.25)

    def _crops(self, reverse: bool) -> tuple[np.ndarray, np.ndarray]:
        return self._evaluators[reverse].source.crops, self._evaluators[reverse].target.crops


def _blurs(tried: Tried, ways: Sequence[bool], *, with_noise: bool) -> Iterator[LowRung]:
    colour = tried.best(lambda rung: rung.name != RIDGE.name)  # descent would lose the anchors
    plain = [BLUR._replace(reverse=way) for way in ways]
    # If B is only noisier, a blur from B to A matches too, and its h would sharpen A's noise.
    if with_noise and plain[0].reverse:
        plain.insert(0, NOISE)
    yield from plain
    if colour and colour != NOTHING:
        yield from (_composed(rung, colour) for rung in plain)
    if blur := tried.best(lambda rung: "blur" in rung.parts):
        yield _grown(blur, "shape", "a round", "any")


def _grown(rung: LowRung, part: str, old_words: str, new_words: str) -> LowRung:
    words, parts = rung.words.replace(old_words, new_words), (*rung.parts, part)
    return LowRung(f"{rung.name}-{part}", words, parts, 1, rung.reverse, below=rung)


def _composed(rung: LowRung, colour: LowRung) -> LowRung:
    """Adds a colour rung's class to another's. Curves become smooth ones, which can be trained."""
    colour = colour if "affine" in colour.parts else TONE
    below = colour._replace(reverse=rung.reverse) if colour.effort else None
    words, parts = f"{rung.words}, with {colour.words}", rung.parts + colour.parts
    return LowRung(f"{rung.name}-{colour.name}", words, parts, 1, rung.reverse, below)


def _with_noise(mapping: Mapping) -> Callable[[np.ndarray], np.ndarray]:
    drawing = {"noise": 1} if "noise" in mapping.architecture["parts"] else {}
    return dataclasses.replace(mapping, architecture=mapping.architecture | drawing).map_encoded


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
