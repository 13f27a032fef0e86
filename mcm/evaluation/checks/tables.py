"""The checks on a table's rung, and on each column of any network's rows."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mcm.data import padding
from mcm.data.domains import Task
from mcm.evaluation import checks, rows
from mcm.evaluation.checks import ANCHORS, FAR, MORE_ANCHORS, MORE_ITEMS, networks
from mcm.evaluation.distances import DISTINCT
from mcm.evaluation.verdict import Check

LIMIT = 0.15

_SOME_SHAPE = 0.25  # of closure
_EVEN = 0.95  # of the rows, that thinning to common proportions keeps
_ROWS_PER_COLUMN = 10  # that a search needs
_SURE_ANCHORS = 3
_NAME_THEM = "If the columns do correspond, give them the same names in both tables."


@dataclasses.dataclass
class Facts:
    """What is known of the mapping that was chosen for two tables, in JSON values.

    Attributes:
        lower: The distances of doing nothing and of rescaling, where those were tried.
        worst_column: The name of the column of B that the outputs miss most.
        closure: How much of B's shape the rung gives beyond the covariance, if B has any.
        disagreement: The mean gap between the rung and its folds' fits.
        rival: If an unlike map matches B too, by how many standard errors it is worse.
        searched: Whether the rung mixes the columns by a search.
        is_in_order: Whether the data confirm which column of B is which of A.
        bound: For a rung by column, the error that its misfit and its own noise could add up to.
        thinned: Whether the rung sets the populations' proportions aside.
        shared_rows: The share of the rows that is left at common proportions.
        predicted_columns: Those of B that no column of A stands for.
        guessed_columns: The names of columns that were paired only by their order.
        overruled: Whether the anchors ruled out an unlike map that matches B.
        may_be_proportions: Whether other proportions of classes could explain what it changes.
        bend: If layers were added, how far they moved the rung's outputs.
        mixing: For Gaussian transport, how far it moves the column that it moves most from where
            a rescaling puts it.
    """

    words: str
    rows: int
    columns: int
    distance: float
    error: float
    matches: bool
    lower: dict[str, float]
    worst_column: str
    closure: float | None
    disagreement: float
    rival: float | None
    searched: bool
    unchanged: bool
    by_name: bool
    is_in_order: bool
    bound: float | None
    thinned: bool
    shared_rows: float
    predicted_columns: Sequence[str]
    guessed_columns: Sequence[Sequence[str]]
    anchors: int
    overruled: bool
    may_be_proportions: bool
    bend: float | None = None
    mixing: float = 0


def assumptions(facts: Facts) -> Iterator[str]:
    if facts.thinned:
        yield (
            "A and B really differ in the proportions of their populations, by "
            f"{1 - facts.shared_rows:.0%} of the rows, so the outputs should keep A's."
        )
    else:
        yield checks.PROPORTIONS
    if not facts.searched:
        twin = "of that name" if facts.by_name else "in its place"
        yield f"Each column of A measures what B's column {twin} does, in the same direction."
    yield checks.SIMPLEST


def of_rung(facts: Facts, *, limit: float) -> Iterator[Check]:
    """What the unpaired rows say. Anchors that the mapping meets can outweigh all of it."""
    step = MORE_ANCHORS if facts.anchors else ANCHORS
    if facts.searched and facts.rows < _ROWS_PER_COLUMN * facts.columns:
        step += " Many more rows may also do."
    yield from (
        _with_few_rows(facts, limit, step)
        if 2 * facts.error > limit
        else _match(facts, limit, step)
    )
    yield checks.agreement("fits to different samples of the rows", facts.disagreement, step)
    if facts.rival is not None:
        is_tie = facts.rival <= 1
        yield Check(
            "reject" if is_tie else "check",
            f"Ambiguous: a quite different map matches B {'' if is_tie else 'nearly '}as well. "
            "The data may be symmetric, or too few to tell the two apart.",
            step,
        )
    if facts.bend is not None:
        yield _bend(facts, step)
    if facts.may_be_proportions:
        yield Check(
            "check",
            "Proportions: A's rows already lay among B's, so the tables may differ only in how "
            "common their classes are. The mapping would then do harm.",
            step,
        )
    if facts.overruled and facts.anchors < _SURE_ANCHORS:
        finding = "Few anchors: they ruled out a simpler map that matches B."
        yield Check("check", finding, checks.TRUE_ANCHORS)
    yield from _columns(facts, step)
    if facts.unchanged and not facts.thinned:
        finding = "Copying: no rung matched B clearly better than doing nothing."
        yield Check("check", finding, checks.SAME_SIDES)


def _with_few_rows(facts: Facts, limit: float, step: str) -> Iterator[Check]:
    """Folds of a few rows say little, but a map by column can also be judged on all the rows."""
    could_match = facts.distance - 2 * facts.error <= limit
    if could_match and facts.is_in_order and facts.bound is not None and facts.bound <= limit:
        yield Check(
            "trust",
            "The rows are few, but so simple a map needs few: its misfit and its sampling noise "
            f"add up to an error of {facts.bound:.2f}, and the limit is {limit:g}."
            + checks.gain(facts.distance + 2 * facts.error, facts.lower),
        )
        return
    yield Check(
        "check",
        f"Few items: the distance is known only to within {2 * facts.error:.2f}, so a wrong rung "
        "could pass for a match.",
        MORE_ITEMS,
    )
    yield from (check for check in _match(facts, limit, step) if check.word != "trust")


def _match(facts: Facts, limit: float, step: str) -> Iterator[Check]:
    has_shape = facts.closure is not None and facts.closure >= _SOME_SHAPE
    if facts.matches and facts.distance <= limit:
        yield Check(
            "trust",
            f"The outputs match B in every column, on rows that were left out: their distance is "
            f"{facts.distance:z.3f} ± {facts.error:.3f}, and the limit {limit:g}."
            + checks.gain(facts.distance, facts.lower),
        )
        if has_shape and facts.bend is None:
            yield Check(
                "trust",
                f"They have B's shape: their closure is {facts.closure:.2f}, where a map with only "
                "B's covariance scores 0 and a perfect one 1.",
            )
        return
    keeps_columns = (facts.by_name or facts.is_in_order) and not facts.searched
    is_partly_right = facts.matches or has_shape or keeps_columns
    finding = (
        f"Poor match: the distance is {facts.distance:.2f}, over the limit of {limit:g}, and "
        f"{facts.worst_column} is missed most."
        if facts.distance > limit
        else "No match: the outputs have B's spread, but little more of its shape than a random "
        "map gives."
    )
    if is_partly_right:
        yield Check("check", f"{finding} B may hold much that A does not, or other classes.", step)
    else:
        yield Check("reject", f"{finding} A and B may not describe like things.", step)


def _bend(facts: Facts, step: str) -> Check:
    assert facts.bend is not None
    if facts.shared_rows < _EVEN:
        return Check(
            "check",
            f"Proportions: the populations differ in size by {1 - facts.shared_rows:.0%} of the "
            "rows, so the added layers may have turned one kind of row into another.",
            step,
        )
    if facts.closure is not None and facts.closure < _SOME_SHAPE:
        return Check(
            "check",
            "Large bend: no simple map has B's shape, and added layers can match B from a wrong "
            "start too.",
            step,
        )
    return checks.nearness(facts.bend, "the rung", step)


def _columns(facts: Facts, step: str) -> Iterator[Check]:
    if facts.by_name and (facts.searched or facts.mixing > DISTINCT):
        yield Check(
            "check",
            "Columns mixed: A and B share the names of columns, but no map that respects them "
            "matched B. A column may be coded the other way round, or the classes may differ.",
            f"Check that the names mean the same in both. If so, {step[0].lower()}{step[1:]}",
        )
    if facts.searched:
        return
    if guessed := facts.guessed_columns:
        pairs = _listed([f"{a!r} with {b!r}" for a, b in guessed])
        if facts.by_name or not facts.is_in_order:
            finding = f"Columns guessed: only their order pairs {pairs}."
            yield Check("check", finding, _NAME_THEM)
    elif not (facts.by_name or facts.is_in_order):
        yield Check(
            "check",
            "Columns guessed: they were paired by their places, and the data do not confirm that.",
            f"{_NAME_THEM} Otherwise, {step[0].lower()}{step[1:]}",
        )
    if facts.is_in_order and facts.columns > 1:
        yield Check(
            "trust", "The columns agree far better as they were paired than in a random order."
        )
    if facts.predicted_columns:
        yield Check(
            "check",
            f"Columns predicted: A has nothing for B's {_listed(facts.predicted_columns)}, so the "
            "outputs there are only a linear prediction from the shared columns.",
            "If A does have them, give them the same names in both tables.",
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + " and others" * (len(names) > 5)


def in_detail(task: Task, function: Callable[..., np.ndarray], step: str) -> Iterator[Check]:
    """Judges one of the paper's networks with every column counting alike, beside a rescaling.

    Of each set one row is taken, as a set's rows are not independent.
    """
    count = rows.MOST_SCORED
    inputs = np.concatenate([task.a.held_out(), task.a.sample(count)])[:count]
    seen, own = task.b.held_out(), task.b.sample(count)
    x, outputs, seen, y = map(_one_row_each, (inputs, function(inputs), seen, own))
    centre, spread = y.mean(0), np.where(y.std(0) > 1e-6 * y.std(), y.std(0), y.std() or 1)
    evaluator = rows.RowEvaluator((seen - centre) / spread, (y - centre) / spread)
    parts = evaluator.parts((outputs - centre) / spread, (y - centre) / spread)
    found = rows.pooled([parts])
    if x.shape[1] == y.shape[1]:
        rescaled = evaluator.held_out((x - x.mean(0)) / (x.std(0) + 1e-12) * y.std(0) / spread)
        yield from networks.against_lower_rungs(found, {"rescaling each column": rescaled}, step)
    if (sure := found.value - 2 * found.error) > LIMIT:
        names, worst = getattr(task.b.format, "columns", ()), int(parts.columns.argmax())
        name = repr(names[worst]) if names else worst + 1
        yield Check(
            "reject" if parts.columns.max() > FAR * LIMIT < sure else "check",
            f"Poor detail: with every column counting alike, the distance is {found.value:.2f}, "
            f"over the limit of {LIMIT:g}. Column {name} is missed most.",
            step,
        )
    else:
        yield Check("trust", "The outputs match B in every column, however small its values.")


def _one_row_each(items: np.ndarray) -> np.ndarray:
    if items.ndim == 2:
        return items
    picks = np.random.default_rng(0).integers(padding.mask(items).sum(1))
    return items[np.arange(len(items)), picks]
