"""All that experiments need to know about a kind of data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcm.data.domains import Format, Task
from mcm.data.readers import Reader
from mcm.evaluation.discrepancy import Distance, Features, flattened
from mcm.networks.families import Architecture
from mcm.reporting.panels import Draw
from mcm.runtime.mapping import Mapping
from mcm.runtime.stage import Start


class Family(NamedTuple):
    """Mappings of one design, at any depth.

    Attributes:
        mapping: A plain network, from the target's format, `depth` and `width`.
        deepen: A network of `depth` that computes the same as a given one, from its weights.
        code_shape: The shape of a mapping's innermost activations.
        search: Where random weights will not do, finds the least depth's weights from a task, a
            seed, and how far items must move. Each deeper network starts from the one before it.
    """

    mapping: Callable[[Format, int, int], Architecture]
    deepen: Callable[[Mapping, int], Architecture]
    code_shape: Callable[[Mapping], tuple[int, ...]]
    search: Callable[[Task, int, float], Start] | None = None


class Kind(NamedTuple):
    """The files, networks, distance and pictures that suit one kind of data.

    Attributes:
        reader: Reads users' files, and writes mapped ones.
        recipe: The default recipe.
        defaults: Values for the config keys that were left unset, given the task and the recipe.
        min_depth, depth_step: The depths that exist.
        families: The choices of `network.family`, by the name that their architectures carry.
        critics: The choices of `network.critic`. Each makes a critic from its `width`.
        distance: What discrepancy is measured with.
        descriptor: The default of the experiments that report similarity and separation.
        draw: Makes a PNG of labelled batches.
        adopt: Fits a task to a mapping that was trained elsewhere.
        features: The rows of numbers by which encoded items are compared with B.
        true_scores: Further scores of outputs against true targets, given B's format.
        aids: Changes to `defaults` that help Algorithm 1, but would confound a test of the paper.
        shared_coordinates: Whether a position means the same in A as in B, as a pixel does. Sides
            that look alike should then be joined by a map that changes little.
    """

    reader: Reader
    recipe: str
    defaults: Callable[[Task, str], dict[str, Any]]
    min_depth: int
    depth_step: int
    families: dict[str, Family]
    critics: dict[str, Callable[[int], Architecture]]
    distance: Distance
    descriptor: str
    draw: Draw
    adopt: Callable[[Task, Mapping], Task] = lambda task, mapping: task
    features: Features = flattened
    true_scores: Callable[[np.ndarray, np.ndarray, Any], dict[str, float]] = lambda *_: {}
    aids: Callable[[Task, str], dict[str, Any]] = lambda task, recipe: {}
    shared_coordinates: bool = False

    def depths(self, start: int, stop: int) -> tuple[int, ...]:
        """A slice of the depths that exist."""
        return tuple(self.min_depth + self.depth_step * index for index in range(start, stop))

    def family_of(self, mapping: Mapping) -> Family:
        return self.families[mapping.architecture["family"]]
