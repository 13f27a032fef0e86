"""The rungs for tables below the networks, and how each is fitted.

A rotation depends on how the columns are scaled, so each way is a rung of its own: one factor for
the whole table, one for each column, or rows of one length. The last suits counts whose total says
little, such as sequencing depth.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from mcm import align
from mcm.data.domains import Task
from mcm.errors import InputError
from mcm.evaluation.rows import AXES, SAMPLE
from mcm.kinds.ladder import Baseline, LowRung
from mcm.kinds.own_rungs import OWN
from mcm.kinds.tables import columns, fitting, mutual, names
from mcm.kinds.tables.anchors import KnownPairs
from mcm.kinds.tables.classes import KnownClasses
from mcm.kinds.tables.columns import Correspondence
from mcm.kinds.tables.fitting import Fit, Rows
from mcm.kinds.tables.folds import Folds
from mcm.kinds.tables.own import BY_COLUMN, OwnTableRungs
from mcm.kinds.tables.sharing import SharedRows
from mcm.runtime.mapping import Mapping
from mcm.search import Candidate, Limits

THINNED, SHARED = "thinned", "shared"

# A rung's parts are its method, for a search its way of scaling, and perhaps one of those two.
NOTHING = LowRung("nothing", "doing nothing", ("nothing",), 0)
SHIFT = LowRung("shift", "a shift of each column", ("shift",), 1)
RESCALING = LowRung("rescaling", "a rescaling of each column", ("rescaling",), 2)
PLAIN = NOTHING, SHIFT, RESCALING
CURVES = LowRung("curves", "a rising curve for each column", ("curves",), 20)
SHARED_NOTHING, SHARED_SHIFT, LOCAL_SHIFTS, TURN = (
    LowRung(f"{method}-{SHARED}", f"{words}, for what both sides share", (method, SHARED), at)
    for at, (method, words) in enumerate(
        [
            ("nothing", "doing nothing"),
            ("shift", "a shift"),
            ("local", "a shift of each region"),
            ("turn", "a slight turn and local shifts"),
        ],
        start=21,
    )
)
TRANSPORT = LowRung("transport", "Gaussian transport", ("transport",), 30)
LANDMARKS = LowRung("landmarks", "a rotation found from landmarks", ("landmarks", "whole"), 40)
ROTATIONS = {
    scaling: LowRung(f"rotation-{scaling}", f"a rotation{words}", ("rotation", scaling), 40)
    for scaling, words in {
        "whole": "",
        "columns": " of standardised columns",
        "unit": " of rows of one length",
    }.items()
}
GUIDED = LowRung("guided", "a rotation led by what is known", ("guided", "whole", THINNED), 40)
WIDE_ROTATION = LowRung("rotation-wide", "a rotation, on all axes", LANDMARKS.parts, 41)
LINEAR = LowRung("linear", "any linear map", ("linear", "columns"), 50)
CLASS_MEANS = LowRung("classes", "a linear map between the labels' means", ("classes",), 51)

_SEARCHES = ("landmarks", "rotation", "guided", "linear")
_FOLD_AXES, _GUIDED_ROWS = 512, 800
_CLASS_PENALTY = 0.1
_THINNINGS, _THINNED_ROWS = 3, 4000


class TableRungs:
    """Fits maps between the rows of a task's two sides."""

    uses_lanes = False

    def __init__(self, task: Task, *, seed: int, own: Sequence[str] = ()) -> None:
        self.data, self._seed = Folds(task), seed
        self.folds, self._formats = self.data.count, self.data.formats
        self.own = OwnTableRungs(own, self.data, seed)
        self.anchors = KnownPairs(task.anchors, self.data) if task.anchors else None
        self.classes = KnownClasses(self.data) if self.data.labels else None
        # Whether labels leave no population to be matched by nearness alone.
        self.is_labelled = bool(self.classes and self.classes.cover_most_rows)
        self.is_early = not self._formats[0].checked  # a run that began before 0.2
        # Labels even out the classes, whose differences the test of a column would take for noise.
        self._spares = not (self.is_early or self.is_labelled)
        self.pairing = self._pair_columns(task.same_columns)
        self.correspondence = self._correspondence(task.same_columns)
        # Whether anything but their places says so.
        self.columns_correspond = bool(self.correspondence)
        self._refitted: dict[LowRung, Mapping] = {}

    @functools.cached_property
    def shared(self) -> SharedRows:
        return SharedRows(self.data, self.pairing)

    def fit(self, rung: LowRung, fold: int | None, start: Mapping | None = None) -> Mapping:
        """A search only sharpens a `start`, and a reverse rung undoes it."""
        if rung.code:
            return self.own.fit(rung, fold)
        found = self._reverse(rung, start) if rung.reverse else self._unpaired(rung, fold, start)
        if not self.anchors or self.is_early or rung.parts[0] == "nothing":
            return found
        known = self.anchors.swapped() if rung.reverse else self.anchors
        return known.corrected(found, fold, rescales=rung.parts[0] != "shift")

    def _unpaired(self, rung: LowRung, fold: int | None, start: Mapping | None) -> Mapping:
        if SHARED in rung.parts:
            return self._mapping(self.shared.fit(rung.parts[0], fold))
        if rung.parts[0] == "classes":
            return self._mapping(self._between_classes(fold))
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
                start = self.data.consensus(self.scaling(rung), folds)
            self._refitted[rung] = self.fit(rung, None, start)
        return self._refitted[rung]

    def way_back(
        self, g: Candidate, tried: Sequence[Candidate], limits: Limits
    ) -> Candidate | None:
        if low(g).code:  # Nothing says how to undo it.
            return None
        return Candidate(low(g)._replace(reverse=True), g.fits, g.score)

    def known(self, fold: int | None) -> Rows | None:
        """What leads a search: the anchors, or else each label's mean on the two sides."""
        if self.anchors:
            return self.anchors.seen(fold)
        return self.classes.means(fold) if self.classes else None

    @property
    def can_be_guided(self) -> bool:
        """Whether every fold knows two pairs or more, in a table that is not too wide."""
        if min(form.shape[0] for form in self._formats) > AXES:
            return False
        pairs = map(self.known, range(self.folds))
        return not self.is_early and all(each and len(each[0]) > 1 for each in pairs)

    def searched_afresh(self, rung: LowRung) -> list[Mapping]:
        """The maps that a fresh search of all the rows finds best."""
        is_fresh = is_search(rung) and rung != LANDMARKS and not rung.below
        return self._search(rung, None, None) if is_fresh else []

    def baselines(self) -> Iterator[Baseline]:
        if self.pairing.source:
            yield Baseline("rescaling", self.refit(RESCALING, ()), RESCALING.name)
        if self.anchors and self.anchors.ridge:
            ridge = self.data.view("columns").fit(self.anchors.ridge[0])
            yield Baseline("ridge_on_anchors", self._mapping(ridge))

    def scaling(self, rung: LowRung) -> str:
        """The `View` in which the rung's maps are compared."""
        if is_search(rung):
            return rung.parts[1]
        return "whole" if SHARED in rung.parts or self._formats[1].row_length else "columns"

    def _pair_columns(self, same_columns: str) -> names.Pairing:
        if same_columns == "no":
            return names.Pairing()
        pairing = names.pair_columns(*self._formats, as_early=self.is_early)
        if same_columns == "yes" and not pairing.source:
            ours, theirs = (form.shape[0] for form in self._formats)
            raise InputError(
                f"data.same_columns is yes, but A has {ours} columns and B has {theirs}, and they "
                "share no name. Give both tables the same columns, or drop that setting."
            )
        return pairing

    def _correspondence(self, same_columns: str) -> Correspondence | None:
        pairing = self.pairing
        if same_columns == "yes":
            return Correspondence.STATED
        if pairing.by_name:
            return Correspondence.NAMES
        if not pairing.source:
            return None
        if same_columns == "components" and not self.is_early:
            return Correspondence.COMPONENTS
        if columns.share_coordinates(self.data.rows, pairing):
            return Correspondence.CORRELATIONS
        sides = [f.in_units(x[:SAMPLE]) for f, x in zip(self._formats, self.data.rows, strict=True)]
        if self.is_early or columns.are_centred_apart(sides):
            return None
        if self.shared.confirm_the_pairing():
            return Correspondence.NEIGHBOURS
        return None

    def _between_classes(self, fold: int | None, *, reverse: bool = False) -> Fit:
        """Predicts from a row the mean of its class on the other side."""
        order = slice(None, None, -1 if reverse else 1)
        labels = self.data.labels_seen(fold)
        assert labels
        (x, y), (ours, theirs) = self.data.seen(fold)[order], labels[order]
        means = {label: y[theirs == label].mean(0) for label in np.unique(theirs[theirs >= 0])}
        kept = np.isin(ours, list(means))
        wanted = np.array([means[label] for label in ours[kept]])
        return fitting.affine(align.ridge(x[kept], wanted, penalty=_CLASS_PENALTY))

    def _by_column(self, rung: LowRung, seen: Rows) -> Mapping:
        fit = fitting.by_column(
            rung.parts[0], seen, self._formats, self.pairing, sparing=self._spares
        )
        return self._mapping(fit)

    def _search(self, rung: LowRung, fold: int | None, start: Mapping | None) -> list[Mapping]:
        view, method, seen = self.data.view(rung.parts[1]), rung.parts[0], self.data.seen(fold)
        both = method == "rotation"
        x, y = view.of(seen, both=both)
        pairs = self.known(fold)
        known = view.of(pairs, both=both) if pairs else None
        options: dict[str, Any] = {"seed": 8 * self._seed + (self.folds if fold is None else fold)}
        options["start"] = start and view.start(start.weights["params"])
        if method == "landmarks":
            axes = _FOLD_AXES * (2 if fold is None else 1)
            found = [align.landmarks(x, y, known, axes=axes, stretch=rung == LANDMARKS, **options)]
        elif method == "guided":
            assert known
            labels = self.data.labels_seen(fold)
            labels = labels and (labels[0][:_GUIDED_ROWS], labels[1][:_GUIDED_ROWS])
            some = x[:_GUIDED_ROWS], y[:_GUIDED_ROWS]
            found = [mutual.guided(*some, known, labels, options["start"])]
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
        if SHARED in rung.parts:
            return self._mapping(self.shared.swapped().fit(rung.parts[0], None), reverse=True)
        if rung.parts[0] == "classes":
            return self._mapping(self._between_classes(None, reverse=True), reverse=True)
        if THINNED in rung.parts:
            ours, theirs = self.data.common(forward, (x, y))
            x, y = x[ours], y[theirs]
        backward = (y, x), self._formats[::-1], self.pairing.reversed()
        fit = fitting.by_column(rung.parts[0], *backward, sparing=self._spares)
        return self._mapping(fit, reverse=True)

    def _mapping(self, fit: Fit, *, reverse: bool = False) -> Mapping:
        source, target = self._formats[:: -1 if reverse else 1]
        sizes = {"family": "table", "depth": 0, "width": 0, "outputs": target.shape[0]}
        params = jax.tree.map(lambda array: np.asarray(array, np.float32), fit.params)
        return Mapping(sizes | fit.settings, {"params": params}, source, target, 0, self._seed)


def is_search(rung: LowRung) -> bool:
    return rung.parts[0] in _SEARCHES


def ignores_pairing(rung: LowRung) -> bool:
    """Whether it needs no column of A to go with one of B."""
    return is_search(rung) or rung.parts[0] in ("classes", OWN)


def mixes_columns(rung: LowRung) -> bool:
    mixing = is_search(rung) or rung.parts[0] in ("transport", "turn", "classes", OWN)
    return mixing and BY_COLUMN not in rung.parts


def low(candidate: Candidate) -> LowRung:
    """The low rung that a candidate is, or that it grew from."""
    while candidate.start:
        candidate = candidate.start
    assert isinstance(candidate.rung, LowRung)
    return candidate.rung
