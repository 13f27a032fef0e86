"""A kind of data's ways of mapping, from the simplest up."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcm.data.domains import Task
from mcm.errors import InputError
from mcm.evaluation.patches import Estimate
from mcm.evaluation.scorer import Measures
from mcm.networks.families import Architecture
from mcm.reporting.figures import Draw, Panels
from mcm.reporting.report import Section
from mcm.runtime.mapping import Mapping
from mcm.runtime.stage import Start

Shape = tuple[int, ...]  # of one encoded item


class Rung(NamedTuple):
    """One class of maps, with its way of fitting: by default, descent from random weights.

    Attributes:
        architecture: Describes its network, from the shape of the target's items.
        solve: Finds its weights without descent, from a task with any anchors, and the options
            `seed` and `margin`, which is how far items must move.
        below: The rung whose weights its descent starts from.
    """

    depth: int
    architecture: Callable[[Shape], Architecture]
    solve: Callable[..., Start] | None = None
    below: "Rung | None" = None


class LowRung(NamedTuple):
    """A class of maps below the paper's networks, which is tried in both directions.

    Attributes:
        name, words: What its stage's folder, and what users, call it.
        parts: What its maps are composed of.
        effort: How many times `train.steps` it is trained for. With 0, it has a closed form.
        reverse: Whether it maps from B to A.
        below: The rung whose weights it starts from.
    """

    name: str
    words: str
    parts: tuple[str, ...] = ()
    effort: int = 0
    reverse: bool = False
    below: "LowRung | None" = None


class Tried(NamedTuple):
    """What a search knows so far: the choice among the rungs that pass a test, and their scores."""

    best: Callable[[Callable[..., bool]], LowRung | None]
    distance: Callable[[LowRung | None], float]
    folds: Callable[[LowRung], Sequence[Mapping]]
    threshold: float


class LowLadder(Protocol):
    """A kind's low rungs on one task, each of which is cross-validated over `folds` folds.

    It `uses_lanes` if its fits are compiled, as those in NumPy would wait for Python's lock.
    """

    folds: int
    uses_lanes: bool

    def tiers(self, tried: Tried) -> Iterator[Iterable[LowRung]]:
        """Groups of rungs, simplest first. Later ones build on the best of those `tried` so far.

        The rungs of a list are independent, while those of an iterator follow from one another.
        """

    def fit(self, rung: LowRung, fold: int | None, start: Mapping | None = None) -> Mapping:
        """For one fold, or on all the data. `start` is a fit of this or a lower rung."""

    def estimate(self, rung: LowRung, folds: Sequence[Mapping]) -> Estimate:
        """Scores each fold's mapping on items that it was not fitted to."""

    def refit(self, rung: LowRung, folds: Sequence[Mapping]) -> Mapping:
        """On all the data, given the folds' fits."""


class Family(NamedTuple):
    """Networks of one design, which give a rung at each depth.

    Attributes:
        mapping: A plain network, from the target's shape, `depth` and `width`.
        deepen: A network of `depth` that computes the same as a given one, from its weights.
        code_shape: The shape of a mapping's innermost activations.
        solve: The lowest rung's, where random weights will not do.
    """

    mapping: Callable[..., Architecture]
    deepen: Callable[[Mapping, int], Architecture]
    code_shape: Callable[[Mapping], Shape]
    solve: Callable[..., Start] | None = None


class Ladder(NamedTuple):
    """The rungs, defaults, measures and pictures that suit one kind of data.

    Attributes:
        recipe: The default recipe.
        defaults: Values for the config keys that were left unset, given the task and the recipe.
        depths: Those that exist, from the least.
        families: The choices of `network.family`, by the name that their architectures carry.
        critics: The choices of `network.critic`: architectures that lack only their width.
        descriptor: The default of the experiments that report similarity and separation.
        draw: Makes a PNG of labelled batches.
        adopt: Fits a task to a g that was trained elsewhere, or refuses that export.
        aids: Changes to `defaults` that help Algorithm 1, but would confound a test of the paper.
        views: Where a sheet of items would say little, the report's own sections on a mapping. The
            first shows before and after, from the outputs "A", if there are any, and "mapped A".
        shrunk: The same task with items of a smaller side, if they have one.
        settles: Whether Algorithm 1 goes on from the nearest depth if none matches B.
        full: What takes its place under `ladder=full`, if the kind has lower rungs than these.
        explain: In such a ladder, gives a rung in words and a PNG.
    """

    recipe: str
    defaults: Callable[[Task, str], dict[str, Any]]
    depths: tuple[int, ...]
    families: dict[str, Family]
    critics: dict[str, Architecture]
    measures: Measures
    descriptor: str
    draw: Draw
    adopt: Callable[[Task, Mapping, Path], Task]
    aids: Callable[[Task, str], dict[str, Any]] = lambda task, recipe: {}
    views: Callable[[Panels], list[Section]] | None = None
    shrunk: Callable[[Task, int], Task] | None = None
    settles: bool = False
    full: "Ladder | None" = None
    explain: Callable[[Mapping, np.ndarray], tuple[str, bytes]] = lambda mapping, inputs: ("", b"")

    def named(self, name: str) -> "Ladder":
        return self.full if name == "full" and self.full else self

    def rung(self, depth: int, *, family: str, width: int, search: bool) -> Rung:
        """With `search`, a family's lowest rung is solved, and each other grows from the last."""
        chosen, index = self.families[family], self.depths.index(depth)
        rung = Rung(depth, functools.partial(chosen.mapping, depth=depth, width=width))
        if not (search and chosen.solve):
            return rung
        if index == 0:
            return rung._replace(solve=chosen.solve)
        below = self.rung(self.depths[index - 1], family=family, width=width, search=search)
        return rung._replace(below=below)

    def family_of(self, mapping: Mapping) -> Family:
        return self.families[mapping.architecture["family"]]


def check_shapes(task: Task, g: Mapping, export: Path, other_fix: str = "") -> None:
    if (g.source.shape, g.target.shape) != (task.a.format.shape, task.b.format.shape):
        raise InputError(
            f"The g in {export} maps {g.source.shape} to {g.target.shape}, but the data go from "
            f"{task.a.format.shape} to {task.b.format.shape}. Give a g trained on such "
            f"data{other_fix}."
        )
