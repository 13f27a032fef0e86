"""The rungs for tables below the networks: which are tried, and how each is fitted and scored."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import jax
import numpy as np

from mcm import align
from mcm.data.domains import Task
from mcm.evaluation import distances, rows
from mcm.evaluation.patches import Estimate
from mcm.evaluation.rows import RowEvaluator
from mcm.kinds.ladder import LowRung, Tried
from mcm.kinds.tables import anchors, fitting
from mcm.kinds.tables.fitting import Fit, Rows
from mcm.kinds.tables.format import WIDE, TableFormat, column_name
from mcm.runtime.mapping import Mapping

# A rung's parts are its method, for a search its way of scaling, and perhaps `THINNED`.
NOTHING = LowRung("nothing", "doing nothing", ("nothing",))
SHIFT = LowRung("shift", "a shift of each column", ("shift",))
RESCALING = LowRung("rescaling", "a rescaling of each column", ("rescaling",))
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
LINEAR = LowRung("linear", "any linear map", ("linear", "columns"))
THINNED = "thinned"

_SEARCHES = ("landmarks", "rotation", "linear")
_MOST_ROWS, _COMPARED_ROWS = 20_000, 2500
_MANY = 1000  # rows, from which landmarks are tried
_MOST_AXES = 64  # that a search for any linear map covers
_FOLD_AXES = 512
EVEN = 0.95  # of the rows: where thinning keeps more, the proportions count as equal
_THINNINGS = 3
CLOSED = 1 / 3
_SHAPELESS = 0.02  # a null model that comes this near leaves nothing to close
_HELD = 0.05  # the share of B that may be nearer to an anchor's output than its match is
_CLOSE = 0.25  # of the best fold's distance


class TableLadder:
    """Fits maps between the rows of a task's two sides.

    Each fold leaves out a fifth of the rows, and its share of any anchors. Fold 0 leaves out the
    rows that networks are judged on.
    """

    def __init__(self, task: Task, evaluator: RowEvaluator, *, seed: int) -> None:
        self._task, self._evaluator, self._seed = task, evaluator, seed
        self._formats = cast(tuple[TableFormat, TableFormat], (task.a.format, task.b.format))
        self.source = self._formats[0]
        a, b = (np.vstack([side.held_out(), side.sample(_MOST_ROWS)]) for side in (task.a, task.b))
        self.rows: Rows = a, b
        self.folds = 5 if min(map(len, self.rows)) < 3 * rows.MOST_SCORED else 3
        self.pairing = fitting.pair_columns(*self._formats)
        known = task.anchors
        self.anchors: Rows | None = None
        if known:
            self.anchors = task.a.format.encode(known.a), task.b.format.encode(known.b)
        # Whether anything but the columns' places says that they correspond.
        self.shares_coordinates = fitting.share_coordinates(self.rows, self.pairing)
        self.columns_correspond = self.pairing.by_name or self.shares_coordinates
        self._refitted: dict[LowRung, Mapping] = {}
        self._own: dict[tuple[Mapping, ...], tuple[float, float]] = {}
        self._view = functools.cache(lambda name: fitting.View(name, self.rows, self._formats))

    def tiers(self, tried: Tried) -> Iterator[Iterable[LowRung]]:
        def is_matched() -> bool:
            best = tried.best(lambda rung: True)
            if not best or tried.distance(best) > tried.threshold:
                return False
            folds = tried.folds(best)
            return self.closure(best, folds) >= CLOSED and self.holds_anchors(folds)

        if self.pairing.source:
            plain = [NOTHING, SHIFT, RESCALING]
            uneven = min(self.shared(self.fit(rung, None)) for rung in plain) < EVEN
            yield [*plain, *(_thinned(rung) for rung in plain if uneven), CURVES]
        waiting = [TRANSPORT] if self.pairing.source else []
        if self.pairing.by_name:  # the names say that the columns should not be mixed up
            yield waiting
            if is_matched():
                return
            waiting = []
        if min(x.shape[1] for x in self.rows) >= WIDE and min(map(len, self.rows)) >= _MANY:
            yield [*waiting, LANDMARKS]
            if is_matched() or self.shares_coordinates:
                return
            waiting = []
        rotations = [ROTATIONS[scaling] for scaling in self._scalings()]
        yield [*waiting, *rotations]
        best = min(rotations, key=lambda rung: self.in_own_terms(rung, tried.folds(rung))[0])
        if min(x.shape[1] for x in self.rows) <= _MOST_AXES:
            words = best.words.replace("a rotation", "a linear map") + ", near the rotation"
            yield [
                LowRung(f"near-{best.name}", words, ("linear", best.parts[1]), below=best),
                LINEAR,
            ]

    def invents_lengths(self, rung: LowRung) -> bool:
        """Whether the rung sees only directions, while B's rows vary in length."""
        return "unit" in rung.parts and self._varies_in_length(1)

    def _varies_in_length(self, side: int) -> bool:
        lengths = np.linalg.norm(self._formats[side].decode(self.rows[side][:_MANY]), axis=1)
        return bool(lengths.std() > 0.1 * lengths.mean())

    def _scalings(self) -> Iterator[str]:
        """Those that differ from the ones before."""
        yield "whole"
        if any(np.ptp(np.log(form.factors)) > 0.5 for form in self._formats):
            yield "columns"
        if min(x.shape[1] for x in self.rows) > 2 and any(map(self._varies_in_length, (0, 1))):
            yield "unit"

    def fit(self, rung: LowRung, fold: int | None, start: Mapping | None = None) -> Mapping:
        """Without one fold's rows, or on them all. A search only sharpens a `start`."""
        if rung.reverse:
            return self._reverse(rung, start)
        x, y = (x[~self._left_out(side, fold)] for side, x in enumerate(self.rows))
        if is_search(rung):
            return self._search(rung, (x, y), fold, start)[0]
        if THINNED not in rung.parts or rung.parts[0] == "nothing":
            return self._by_column(rung, (x, y))
        x, y = x[: 4 * _COMPARED_ROWS], y[: 4 * _COMPARED_ROWS]

        def evened(found: Mapping) -> tuple[float, Mapping]:
            for _ in range(_THINNINGS):
                ours, theirs = self._evaluator.common(self.outputs(found, x), y)
                found = self._by_column(rung, (u := x[ours], v := y[theirs]))
            parts = self._evaluator.parts(self.outputs(found, u[:_MANY]), v[:_MANY])
            return rows.pooled([parts]).value, found

        # Unequal proportions mislead the plain fit, and other units mislead doing nothing.
        starts = (self._by_column(each, (x, y)) for each in (rung, NOTHING))
        return min(map(evened, starts), key=lambda scored: scored[0])[1]

    def refit(self, rung: LowRung, folds: Sequence[Mapping]) -> Mapping:
        """The folds' consensus, on all the rows."""
        if rung not in self._refitted:
            forward = rung._replace(reverse=False)
            start = self.refit(forward, folds) if rung.reverse else self._consensus(rung, folds)
            self._refitted[rung] = self.fit(rung, None, start)
        return self._refitted[rung]

    def estimate(self, rung: LowRung, folds: Sequence[Mapping]) -> Estimate:
        """Scores each fold's mapping on the rows that it left out."""
        consensus, parts = self._consensus(rung, folds), []
        for fold, mapping in enumerate(folds):
            if is_search(rung) and self.gap(rung, mapping, consensus) > distances.DISTINCT:
                mapping = self.fit(rung, fold, consensus)
            scored, masks = [self._scored(side, fold) for side in (0, 1)], None
            if THINNED in rung.parts:  # more rows than are scored show the populations better
                x, y = (
                    np.vstack([x[ours], np.delete(x, ours, axis=0)[:_COMPARED_ROWS]])
                    for x, ours in zip(self.rows, scored, strict=True)
                )
                found = self._evaluator.common(self.outputs(mapping, x), y)
                masks = [mask[: len(ours)] for mask, ours in zip(found, scored, strict=True)]
            x, y = (x[ours] for x, ours in zip(self.rows, scored, strict=True))
            parts.append(self._evaluator.parts(self.outputs(mapping, x), y, masks))
        return rows.pooled(parts)

    def outputs(self, mapping: Mapping, x: np.ndarray) -> np.ndarray:
        """Encoded, but with all that decoding enforces."""
        return mapping.target.encode(mapping.target.decode(mapping.map_encoded(x)))

    def shared(self, mapping: Mapping) -> float:
        """The share of the rows that is left when the populations' proportions are evened out."""
        x, y = (x[:_COMPARED_ROWS] for x in self.rows)
        return float(self._evaluator.common(self.outputs(mapping, x), y)[0].mean())

    def in_own_terms(self, rung: LowRung, folds: Sequence[Mapping]) -> tuple[float, float]:
        """`rows.beside_chance` under the rung's own way of scaling: the median over folds."""
        if (key := tuple(folds)) in self._own:
            return self._own[key]
        view, found = self._view_of(rung), []
        for fold, mapping in enumerate(folds):
            x, y = (x[self._scored(side, fold)] for side, x in enumerate(self.rows))
            found.append(
                rows.beside_chance(view.target(self.outputs(mapping, x)), view.target(y), view.axes)
            )
        own, chance = np.median(found, 0)
        return self._own.setdefault(key, (float(own), float(chance)))

    def closure(self, rung: LowRung, folds: Sequence[Mapping]) -> float:
        """How much of the way from the null model to a perfect match the rung goes.

        It is 1 where B has no shape beyond its covariance, or the proportions are set aside.
        """
        own, chance = self.in_own_terms(rung, folds)
        scored = len(folds) * min(len(self._scored(side, 0)) for side in (0, 1))
        is_shapeless = chance < _SHAPELESS + 1 / np.sqrt(scored)
        return 1.0 if is_shapeless or THINNED in rung.parts else 1 - own / chance

    def gap(self, rung: LowRung, first: Mapping, second: Mapping) -> float:
        """The root mean squared gap between two mappings' outputs, over that of unrelated rows.

        It is measured along B's leading axes, under the rung's way of scaling.
        """
        view, (x, y) = self._view_of(rung), (x[:_MANY] for x in self.rows)
        u, v, y = (
            view.target(z) @ view.axes for z in (first.map_encoded(x), second.map_encoded(x), y)
        )
        return float(np.sqrt(np.square(u - v).mean() / (2 * y.var(0).mean())))

    def has_rival(self, rung: LowRung, g: Mapping, others: Sequence[Mapping]) -> bool:
        """Whether any of `others`, or of a fresh search's best maps, is unlike g."""
        if is_search(rung) and rung != LANDMARKS and not rung.below:
            others = [*others, *self._search(rung, self.rows, None, None)]
        return any(self.gap(rung, g, each) > distances.DISTINCT for each in others)

    def unpaired_columns(self) -> list[str]:
        """Those of B that a rung which keeps the columns apart can only predict from the others."""
        form = self._formats[1]
        places = sorted(set(range(form.shape[0])) - set(self.pairing.target))
        return [column_name(form.columns, at) for at in places]

    def baselines(self) -> dict[str, Mapping]:
        """The one-line methods that apply, by their roles in the report."""
        found = {"rescaling": self.fit(RESCALING, None)} if self.pairing.source else {}
        if self.anchors and len(self.anchors[0]) >= anchors.FEWEST:
            fit, _ = anchors.ridge(self.anchors, self.source, self.weights)
            found["ridge_on_anchors"] = self._mapping(self._view("columns").fit(fit))
        return found

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """Of the encoded columns' squared errors: the mean of B's own scaling and an even one."""
        own = self._formats[1].factors ** 2 * self.rows[1].var(0)
        return (own / own.sum() + (own > 0) / (own > 0).sum()) / 2

    def predicted_anchors(self, folds: Sequence[Mapping]) -> np.ndarray:
        """Each anchor's output under the fold that left it out."""
        assert self.anchors
        outputs = np.empty_like(self.anchors[1])
        for fold, mapping in enumerate(folds):
            outputs[self._anchors_of(fold)] = self.outputs(
                mapping, self.anchors[0][self._anchors_of(fold)]
            )
        return outputs

    def anchor_errors(self, outputs: np.ndarray) -> np.ndarray:
        assert self.anchors
        against = self.anchors[1], self.weights
        return anchors.errors(anchors.shrunk(outputs, *against), *against)

    def holds_anchors(self, folds: Sequence[Mapping]) -> bool:
        if not self.anchors:
            return True
        # Rows of many columns are far apart, so a right map is nearest even with a large error.
        outputs, others = self.predicted_anchors(folds), self.rows[1][:_MANY]
        own = anchors.errors(outputs, self.anchors[1], self.weights)[:100]
        nearer = [
            anchors.errors(u, others, self.weights) < e for u, e in zip(outputs, own, strict=False)
        ]
        return bool(np.mean(nearer) <= _HELD)

    def _consensus(self, rung: LowRung, folds: Sequence[Mapping]) -> Mapping:
        """Of the fits that match B about as well as the best, the one nearest to the others."""
        gaps = np.array([[self.gap(rung, one, other) for one in folds] for other in folds])
        if gaps.max() <= distances.DISTINCT or not is_search(rung):
            return folds[int(gaps.sum(1).argmin())]
        view, (x, y) = self._view_of(rung), (x[:_MANY] for x in self.rows)
        outputs = (view.target(self.outputs(mapping, x)) for mapping in folds)
        scores = np.array([rows.beside_chance(u, view.target(y), view.axes)[0] for u in outputs])
        is_close = scores <= scores.min() + max(_CLOSE * scores.min(), 0.5 / np.sqrt(len(x)))
        return folds[int(np.where(is_close, gaps.sum(1), np.inf).argmin())]

    def _view_of(self, rung: LowRung) -> fitting.View:
        own = "whole" if self._formats[1].row_length else "columns"
        return self._view(rung.parts[1] if is_search(rung) else own)

    def _by_column(self, rung: LowRung, seen: Rows) -> Mapping:
        return self._mapping(fitting.by_column(rung.parts[0], seen, self._formats, self.pairing))

    def _search(
        self, rung: LowRung, seen: Rows, fold: int | None, start: Mapping | None
    ) -> list[Mapping]:
        view, method, known = self._view_of(rung), rung.parts[0], None
        both = method == "rotation"
        if self.anchors:
            kept = ~self._anchors_of(fold) | (len(self.anchors[0]) < anchors.FEWEST)
            known = view.of((self.anchors[0][kept], self.anchors[1][kept]), both=both)
        arguments = *view.of(seen, both=both), known
        options: dict[str, Any] = {"seed": 8 * self._seed + (self.folds if fold is None else fold)}
        options["start"] = start and view.start(start.weights["params"])
        if method == "landmarks":
            found = [align.landmarks(*arguments, axes=_FOLD_AXES * (1 + (fold is None)), **options)]
        else:
            found = align.rotations(*arguments, whiten=method == "linear", **options)
        if both:  # rows of one length have another mean than B's own
            centres = arguments[0].mean(0), view.target(seen[1], as_unit=False).mean(0)
            found = [f._replace(offset=centres[1] - centres[0] @ f.matrix) for f in found]
        return [self._mapping(view.fit(each)) for each in found]

    def _reverse(self, rung: LowRung, forward: Mapping | None) -> Mapping:
        assert forward
        x, y = self.rows
        outputs = forward.map_encoded(x)
        if is_search(rung):
            return self._mapping(fitting.inverse(x, outputs), reverse=True)
        if THINNED in rung.parts:
            ours, theirs = self._evaluator.common(outputs, y)
            x, y = x[ours], y[theirs]
        fit = fitting.by_column(rung.parts[0], (y, x), self._formats[::-1], self.pairing.reversed())
        return self._mapping(fit, reverse=True)

    def _mapping(self, fit: Fit, *, reverse: bool = False) -> Mapping:
        source, target = self._formats[:: -1 if reverse else 1]
        sizes = {"family": "table", "depth": 0, "width": 0, "outputs": target.shape[0]}
        params = jax.tree.map(lambda array: np.asarray(array, np.float32), fit.params)
        return Mapping(sizes | fit.settings, {"params": params}, source, target, 0, self._seed)

    def _left_out(self, side: int, fold: int | None) -> np.ndarray:
        size = len((self._task.a, self._task.b)[side].validation)
        return np.arange(len(self.rows[side])) // size == fold

    def _anchors_of(self, fold: int | None) -> np.ndarray:
        assert self.anchors
        return np.arange(len(self.anchors[0])) % self.folds == fold

    def _scored(self, side: int, fold: int) -> np.ndarray:
        return np.flatnonzero(self._left_out(side, fold))[: rows.MOST_SCORED]


def is_search(rung: LowRung) -> bool:
    return rung.parts[0] in _SEARCHES


def risk(rung: LowRung) -> int:
    """0 if it keeps the columns apart, 1 if it mixes them, and 2 if it may do so in any way."""
    return {"transport": 1, "landmarks": 1, "rotation": 1, "linear": 2}.get(rung.parts[0], 0)


def _thinned(rung: LowRung) -> LowRung:
    words = f"{rung.words}, with the populations' proportions left as they are"
    return LowRung(f"{rung.name}-{THINNED}", words, (*rung.parts, THINNED))
