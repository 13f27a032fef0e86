"""The rungs for tables below the networks: which are tried, and how each is fitted and scored."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from mcm import align
from mcm.data.domains import Task
from mcm.evaluation.distances import DISTINCT
from mcm.evaluation.patches import Estimate
from mcm.kinds.ladder import LowRung, Tried
from mcm.kinds.tables import columns, fitting, names
from mcm.kinds.tables.anchors import KnownPairs
from mcm.kinds.tables.fitting import Fit, Rows
from mcm.kinds.tables.folds import Folds
from mcm.kinds.tables.format import WIDE, column_name
from mcm.runtime.mapping import Mapping

# A rung's parts are its method, for a search its way of scaling, and perhaps `THINNED`.
NOTHING = LowRung("nothing", "doing nothing", ("nothing",))
SHIFT = LowRung("shift", "a shift of each column", ("shift",))
RESCALING = LowRung("rescaling", "a rescaling of each column", ("rescaling",))
PLAIN = NOTHING, SHIFT, RESCALING
CURVES = LowRung("curves", "a rising curve for each column", ("curves",))
TRANSPORT = LowRung("transport", "Gaussian transport", ("transport",))
LANDMARKS = LowRung("landmarks", "a rotation found from landmarks", ("landmarks", "whole"))
ROTATIONS = {
    scaling: LowRung(f"rotation-{scaling}", f"a rotation{words}", ("rotation", scaling))
    for scaling, words in {
        "whole": "",
        "columns": " of standardised columns",
        "unit": " of rows of one length",
    }.items()
}
WIDE_ROTATION = LowRung(
    "rotation-wide", "a rotation, on all axes", LANDMARKS.parts, below=ROTATIONS["whole"]
)
LINEAR = LowRung("linear", "any linear map", ("linear", "columns"))
THINNED = "thinned"

_SEARCHES = ("landmarks", "rotation", "linear")
_MANY = 1000  # rows, from which landmarks are tried
_MOST_AXES = 64  # that a search for any linear map covers
_FOLD_AXES = 512
_EVEN = 0.95  # of the rows: where thinning keeps more, the proportions count as equal
_THINNINGS, _THINNED_ROWS = 3, 10_000
_CLOSED = 1 / 3


class TableLadder:
    """Fits maps between the rows of a task's two sides."""

    uses_lanes = False

    def __init__(self, task: Task, *, seed: int) -> None:
        self.data, self._seed = Folds(task), seed
        self.folds, self._formats = self.data.count, self.data.formats
        self.anchors = KnownPairs(task.anchors, self.data) if task.anchors else None
        is_early = not self._formats[0].checked  # a run that began before 0.2
        self.pairing = names.pair_columns(*self._formats, by_first_word=is_early)
        self.shares_coordinates = columns.share_coordinates(self.data.rows, self.pairing)
        # Whether anything but their places says so.
        self.columns_correspond = self.pairing.by_name or self.shares_coordinates
        self._width = min(form.shape[0] for form in self._formats)
        self._refitted: dict[LowRung, Mapping] = {}

    def tiers(self, tried: Tried) -> Iterator[Iterable[LowRung]]:
        def is_matched() -> bool:
            best = tried.best(lambda rung: True)
            if not best or tried.distance(best) > tried.threshold:
                return False
            first, *others = folds = tried.folds(best)
            gap = np.median([self.gap(best, first, other) for other in others])
            if gap > DISTINCT or self.risk(best, first) > 1:
                return False
            return self.has_shape(best, folds) and self.holds_anchors(folds)

        if self.pairing.source:
            uneven = min(self.data.shared(self.fit(rung, None)) for rung in PLAIN) < _EVEN
            yield [*PLAIN, *(_thinned(rung) for rung in PLAIN if uneven), CURVES]
        waiting = [TRANSPORT] if self.pairing.source else []
        if self.pairing.by_name:  # the names say that the columns should not be mixed up
            yield waiting
            if is_matched():
                return
            waiting = []
        if self._width >= WIDE and min(map(len, self.data.rows)) >= _MANY:
            yield [*waiting, LANDMARKS]
            if is_matched() or (self.shares_coordinates and self._width > _MOST_AXES):
                return
            waiting = []
        rotations = [ROTATIONS[scaling] for scaling in self._scalings()]
        yield [*waiting, *rotations]
        if self._width <= _MOST_AXES:
            best = min(rotations, key=lambda rung: self.in_own_terms(rung, tried.folds(rung)))
            words = best.words.replace("a rotation", "a linear map") + ", near the rotation"
            near = LowRung(f"near-{best.name}", words, ("linear", best.parts[1]), below=best)
            yield [LINEAR, near]
        else:
            yield [WIDE_ROTATION]

    def fit(self, rung: LowRung, fold: int | None, start: Mapping | None = None) -> Mapping:
        """A search only sharpens a `start`, and a reverse rung undoes it."""
        if rung.reverse:
            return self._reverse(rung, start)
        if is_search(rung):
            return self._search(rung, fold, start)[0]
        if THINNED not in rung.parts or rung.parts[0] == "nothing":
            return self._by_column(rung, self.data.seen(fold))
        x, y = (x[:_THINNED_ROWS] for x in self.data.seen(fold))

        def evened(found: Mapping) -> tuple[float, Mapping]:
            for _ in range(_THINNINGS):
                ours, theirs = self.data.common(found, (x, y))
                found = self._by_column(rung, kept := (x[ours], y[theirs]))
            return self.data.distance(found, kept), found

        # Unequal proportions mislead the plain fit, and other units mislead doing nothing.
        starts = (self._by_column(each, (x, y)) for each in (rung, NOTHING))
        return min(map(evened, starts), key=lambda scored: scored[0])[1]

    def refit(self, rung: LowRung, folds: Sequence[Mapping]) -> Mapping:
        if rung not in self._refitted:
            start = self.refit(rung._replace(reverse=False), folds) if rung.reverse else None
            if is_search(rung) and not start:
                start = self.data.consensus(self._scaling(rung), folds)
            self._refitted[rung] = self.fit(rung, None, start)
        return self._refitted[rung]

    def estimate(self, rung: LowRung, folds: Sequence[Mapping]) -> Estimate:
        """The score is the consensus's, so a fold whose search went astray starts again from it."""
        if is_search(rung):
            agreed = self.data.consensus(self._scaling(rung), folds)
            folds = [
                self.fit(rung, fold, agreed) if self.gap(rung, fit, agreed) > DISTINCT else fit
                for fold, fit in enumerate(folds)
            ]
        return self.data.estimate(folds, thinned=THINNED in rung.parts)

    def gap(self, rung: LowRung, first: Mapping, second: Mapping) -> float:
        return self.data.gap(self._scaling(rung), first, second)

    def in_own_terms(self, rung: LowRung, folds: Sequence[Mapping]) -> float:
        """The neighbours' part of the distance, under the rung's own way of scaling."""
        return self.data.in_own_terms(self._scaling(rung), folds)[0]

    def closure(self, rung: LowRung, folds: Sequence[Mapping]) -> float | None:
        return None if THINNED in rung.parts else self.data.closure(self._scaling(rung), folds)

    def has_shape(self, rung: LowRung, folds: Sequence[Mapping]) -> bool:
        """Whether the outputs are more like B than its covariance alone makes them."""
        closure = self.closure(rung, folds)
        return closure is None or closure >= _CLOSED

    def holds_anchors(self, folds: Sequence[Mapping]) -> bool:
        return not self.anchors or self.anchors.are_held(self.anchors.predicted(folds))

    def risk(self, rung: LowRung, fit: Mapping) -> int:
        """How readily it matches B while wrong: 0 by column, 1 by a rule, and 2 in any way.

        Curves match any columns, and Gaussian transport any covariance. That is little evidence
        for them, unless the columns are known to correspond or the transport is a small correction.
        """
        if rung == CURVES:
            return 0 if self.columns_correspond else 2
        if rung == TRANSPORT and not self.pairing.by_name:
            return 1 + (self.gap(rung, fit, self.refit(RESCALING, ())) > DISTINCT)
        return {"transport": 1, "landmarks": 1, "rotation": 1, "linear": 2}.get(rung.parts[0], 0)

    def rivals(self, rung: LowRung) -> list[Mapping]:
        """The maps that a fresh search of all the rows finds best."""
        is_fresh = is_search(rung) and rung != LANDMARKS and not rung.below
        return self._search(rung, None, None) if is_fresh else []

    def invents_lengths(self, rung: LowRung) -> bool:
        """Whether the rung sees only directions, while B's rows vary in length."""
        return "unit" in rung.parts and self._varies_in_length(1)

    def unpaired_columns(self) -> list[str]:
        """Those of B that a rung which keeps the columns apart can only predict from the others."""
        form = self._formats[1]
        places = sorted(set(range(form.shape[0])) - set(self.pairing.target))
        return [column_name(form.columns, at) for at in places]

    def baselines(self) -> dict[str, Mapping]:
        """The one-line methods that apply, by their roles in the report."""
        found = {"rescaling": self.refit(RESCALING, ())} if self.pairing.source else {}
        if ridge := self.anchors and self.anchors.ridge:
            found["ridge_on_anchors"] = self._mapping(self.data.view("columns").fit(ridge[0]))
        return found

    def _scalings(self) -> Iterator[str]:
        """Those that differ from the ones before."""
        yield "whole"
        if any(np.ptp(np.log(form.factors)) > 0.5 for form in self._formats):
            yield "columns"
        if self._width > 2 and any(map(self._varies_in_length, (0, 1))):
            yield "unit"

    def _varies_in_length(self, side: int) -> bool:
        lengths = np.linalg.norm(self._formats[side].decode(self.data.rows[side][:_MANY]), axis=1)
        return bool(lengths.std() > 0.1 * lengths.mean())

    def _scaling(self, rung: LowRung) -> str:
        if is_search(rung):
            return rung.parts[1]
        return "whole" if self._formats[1].row_length else "columns"

    def _by_column(self, rung: LowRung, seen: Rows) -> Mapping:
        return self._mapping(fitting.by_column(rung.parts[0], seen, self._formats, self.pairing))

    def _search(self, rung: LowRung, fold: int | None, start: Mapping | None) -> list[Mapping]:
        view, method, seen = self.data.view(rung.parts[1]), rung.parts[0], self.data.seen(fold)
        both = method == "rotation"
        x, y = view.of(seen, both=both)
        known = view.of(self.anchors.seen(fold), both=both) if self.anchors else None
        options: dict[str, Any] = {"seed": 8 * self._seed + (self.folds if fold is None else fold)}
        options["start"] = start and view.start(start.weights["params"])
        if method == "landmarks":
            axes = _FOLD_AXES * (2 if fold is None else 1)
            found = [align.landmarks(x, y, known, axes=axes, **options)]
        else:
            found = align.rotations(x, y, known, whiten=method == "linear", **options)
        if both:  # rows of one length have another mean than B's own
            centre = view.target(seen[1], as_unit=False).mean(0)
            found = [each._replace(offset=centre - x.mean(0) @ each.matrix) for each in found]
        return [self._mapping(view.fit(each)) for each in found]

    def _reverse(self, rung: LowRung, forward: Mapping | None) -> Mapping:
        assert forward
        x, y = self.data.rows
        if is_search(rung):
            return self._mapping(fitting.inverse(x, forward.map_encoded(x)), reverse=True)
        if THINNED in rung.parts:
            ours, theirs = self.data.common(forward, (x, y))
            x, y = x[ours], y[theirs]
        fit = fitting.by_column(rung.parts[0], (y, x), self._formats[::-1], self.pairing.reversed())
        return self._mapping(fit, reverse=True)

    def _mapping(self, fit: Fit, *, reverse: bool = False) -> Mapping:
        source, target = self._formats[:: -1 if reverse else 1]
        sizes = {"family": "table", "depth": 0, "width": 0, "outputs": target.shape[0]}
        params = jax.tree.map(lambda array: np.asarray(array, np.float32), fit.params)
        return Mapping(sizes | fit.settings, {"params": params}, source, target, 0, self._seed)


def is_search(rung: LowRung) -> bool:
    return rung.parts[0] in _SEARCHES


def _thinned(rung: LowRung) -> LowRung:
    words = f"{rung.words}, keeping A's proportions"
    return LowRung(f"{rung.name}-{THINNED}", words, (*rung.parts, THINNED))
