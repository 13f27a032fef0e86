"""When to go on from the local rungs, which see crops, to the networks, which see whole images."""

import functools
import math
from typing import Any

import numpy as np

from mcm.data.domains import Task
from mcm.evaluation import appearance, verdict
from mcm.evaluation.scorer import Scorer
from mcm.evaluation.verdict import Check
from mcm.kinds.images import thumbnails
from mcm.runtime import hosts, stopping
from mcm.runtime.mapping import Mapping
from mcm.search import Candidate, Estimate, Limits, Solution, matches

_SHARP = 0.1  # of the limit: about what the networks reach where they work
_RESHAPED = 0.25  # in layout: changes of colour, blur and noise leave under half of that
_LARGE = 2**20  # pixels: to shrink every such photo can take longer than all the local rungs
_LEAST_WHOLES = 16  # fewer are held out of a small collection, or fit in memory of large photos


class WholeImages:
    """A's held-out images at their full size, which show a change of shape that crops cannot."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.has_networks = bool(task.reduced and task.wholes)

    @functools.cached_property
    def _images(self) -> list[np.ndarray]:
        return self._task.wholes() if self._task.wholes else []

    @property
    def _are_crops(self) -> bool:
        return {image.shape for image in self._images} == {self._task.a.item_shape}

    def differ_in_shape(self) -> bool:
        """Never with anchors, which can show that what differs is only the content."""
        return hosts.by_leader(self._differ_in_shape)

    def are_beyond(self, local: Solution, limits: Limits) -> bool:
        """Whether the sides differ in shape, and every local rung stays far from a match."""
        nearest = min(each.distance.value for each in local.tried)
        return nearest > stopping.FAR * limits.match and self.differ_in_shape()

    def could_show_more(self, local: Solution, limits: Limits) -> bool:
        if local.judgement.by_anchors:  # What still differs is content.
            return False
        if self._are_crops:  # The patch distance has then seen all that there is to see.
            return local.g.distance.value > limits.settled
        return len(self._images) >= _LEAST_WHOLES or not matches(local.g.score, limits)

    def layout(self, small: Scorer, mapping: Mapping) -> Estimate:
        """That part of the networks' discrepancy, for a local mapping's outputs once shrunk."""
        images = self._images
        if len(images) < _LEAST_WHOLES:  # The shrunk inputs stand in, to give a rough score.
            images = list(small.inputs)
        target: Any = small.task.b.format

        def measure() -> tuple[float, float]:
            outputs = [target.shrink(mapping.map_encoded(image[None])[0]) for image in images]
            evaluator = small.evaluator_of(len(outputs))
            return evaluator(np.stack(outputs))["relative_discrepancy"], evaluator.noise

        value, noise = hosts.by_leader(measure)
        return Estimate(value, np.array([noise]))

    def leaves_room(self, layout: Estimate, limit: float) -> bool:
        """Small images lose nothing by being resized, so there the networks are tried sooner."""
        return layout.value - 2 * layout.error > limit * (_SHARP if self._are_crops else 1)

    def prefer(
        self, small: Any, g: Candidate, limits: Limits, local: Mapping, layout: Estimate
    ) -> bool:
        """Whether a network should take the local mapping's place. `small` is its study.

        It must match B or, if there are anchors, be clearly nearer to those.
        """
        network, known = g.best_fit.map, small.task.anchors
        if known:
            inputs, targets = (
                small.task.a.format.encode(known.a),
                small.task.b.format.encode(known.b),
            )
            ours, theirs = (
                np.square(m.map_encoded(inputs) - targets).mean() for m in (network, local)
            )
            is_right = ours * (1 + limits.anchors_share) < theirs
        else:
            is_right = matches(g.score, limits)
        own = appearance.layout(small.held_out_scores(network))
        return bool(is_right and own < layout.value - 2 * layout.error)

    def checks_of_local(self, layout: Estimate, limit: float) -> list[Check]:
        """Where the networks did no better."""
        sure = layout.value - 2 * layout.error
        finding = (
            "Poor match: as whole images, the outputs do not look like B. A and B may show "
            "different things."
        )
        step = verdict.anchors_or_like_items("two or three", "images")
        word: Any = "reject" if sure > Limits.far * limit else "check"
        return [Check(word, finding, step)] if sure > limit else []

    def checks_of_networks(self) -> list[Check]:
        finding = (
            "Shrunk: the networks redraw each image at a small size. That suits drawings and label "
            "maps, but if A and B just show different things, the outputs have lost their content."
        )
        step = (
            "Look at the samples. For larger outputs, raise --config.data.image_size. If they have "
            f"lost their content, give two or three aligned pairs as {verdict.ANCHOR_FLAGS}."
        )
        return [] if self._are_crops else [Check("check", finding, step)]

    def _differ_in_shape(self) -> bool:
        task = self._task
        if task.anchors or not (task.reduced and task.wholes):
            return False
        if getattr(task.a.format, "as_stored", False):  # Earlier releases tried every local rung.
            return False
        if any(math.prod(image.shape[:2]) > _LARGE for image in self._images):
            return False
        return thumbnails.shape_gap(task.reduced()) > _RESHAPED
