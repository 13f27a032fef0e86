"""Gathers what speaks for and against the rung that was chosen for two tables."""

import dataclasses

import numpy as np

from mcm import progress
from mcm.evaluation import populations
from mcm.evaluation.checks.tables import Facts
from mcm.evaluation.distances import DISTINCT
from mcm.evaluation.rows import AXES, SAMPLE
from mcm.experiments import table_choice
from mcm.experiments.search import Climbed
from mcm.experiments.study import Result
from mcm.kinds.ladder import LowRung
from mcm.kinds.tables import columns, rungs
from mcm.kinds.tables.format import column_name
from mcm.kinds.tables.rungs import TableLadder
from mcm.runtime import hosts
from mcm.runtime.mapping import Mapping

_SMALL_MOVE, _NAMED = 0.25, 5  # deviations, and columns
_AMONG = 0.1  # how much further from B than g leaves them rows may lie, and be among its own


@progress.clock("Checking the mapping")
def gather(low: TableLadder, tried: Climbed, rung: LowRung, g: Result, limit: float) -> Facts:
    return Facts(**hosts.by_leader(lambda: dataclasses.asdict(_facts(low, tried, rung, g, limit))))


def moves(low: TableLadder, mapping: Mapping) -> str:
    """Says which columns a map by column moves most, and by how much, in the user's units."""
    source, target = low.data.formats
    x = low.data.rows[0][:SAMPLE]
    before = source.in_units(x)[:, low.pairing.source]
    after = target.decode(mapping.map_encoded(x))[:, low.pairing.target]
    sizes = np.sqrt(np.square(after - before).mean(0)) / target.spreads[list(low.pairing.target)]
    moved = [at for at in np.argsort(-sizes, kind="stable") if sizes[at] > _SMALL_MOVE]
    if not moved:
        return f"It moves no column by over {_SMALL_MOVE:g} of B's standard deviation."
    headings = [column_name(target.columns, at) for at in low.pairing.target]
    parts = [f"{headings[at]} {_move(before[:, at], after[:, at])}" for at in moved[:_NAMED]]
    parts += [f"and {len(moved) - _NAMED:,} more"] if len(moved) > _NAMED else []
    return f"On average it moves {'; '.join(parts)}."


def _move(before: np.ndarray, after: np.ndarray) -> str:
    shift = f"by {after.mean() - before.mean():+z,.4g}"
    return (
        f"{shift}, with {after.std() / before.std():.3g} times the spread"
        if before.std()
        else shift
    )


def _facts(low: TableLadder, tried: Climbed, rung: LowRung, g: Result, limit: float) -> Facts:
    thinned, gaps = rungs.THINNED in rung.parts, [low.gap(rung, g.mapping, f) for f in g.folds]
    lower = {"doing nothing": tried.get(rungs.NOTHING), "rescaling": tried.get(rungs.RESCALING)}
    worst = low.data.worst_column(g.folds, thinned=thinned)
    return Facts(
        words=g.facts["rung"],
        rows=min(map(len, low.data.rows)),
        columns=min(rows.shape[1] for rows in low.data.rows),
        distance=g.discrepancy,
        error=g.error,
        matches=table_choice.matches(low, rung, g, limit),
        lower={name: result.discrepancy for name, result in lower.items() if result},
        worst_column=column_name(low.data.formats[1].columns, worst),
        closure=low.closure(rung, g.folds),
        disagreement=float(np.mean(gaps)),
        rival=_rival(low, tried, rung, g, limit, gaps),
        searched=rungs.is_search(rung),
        unchanged=rung.parts[0] == "nothing",
        by_name=low.pairing.by_name,
        is_in_order=low.shares_coordinates or _is_in_order(low, rung, g),
        bound=_bound(low, g, gaps) if rung in rungs.PLAIN else None,
        thinned=thinned,
        shared_rows=low.data.shared(g.mapping),
        predicted_columns=low.unpaired_columns(),
        guessed_columns=low.pairing.guessed,
        anchors=len(low.anchors.x) if low.anchors else 0,
        overruled=bool(low.anchors) and _is_overruled(low, tried, rung, g, limit),
        may_be_proportions=_may_be_proportions(low, tried, rung, g),
        mixing=_mixing(low, g) if rung == rungs.TRANSPORT else 0,
    )


def _mixing(low: TableLadder, g: Result) -> float:
    x, y = (rows[:SAMPLE] for rows in low.data.rows)
    moves = g.mapping.map_encoded(x) - low.refit(rungs.RESCALING, ()).map_encoded(x)
    return float(np.sqrt(np.square(moves).mean(0).max() / (2 * y.var(0).mean())))


def _rival(
    low: TableLadder, tried: Climbed, rung: LowRung, g: Result, limit: float, gaps: list[float]
) -> float | None:
    """By how many standard errors the best unlike map that also matches B is worse than g."""
    risk, ties = low.risk(rung, g.mapping), low.rivals(rung)
    if rung == rungs.TRANSPORT and risk > 1 and not low.anchors:  # any rotation would do as well
        return 0
    if risk and not (low.anchors or low.columns_correspond):  # others may mix the columns as well
        ties += [
            result.mapping
            for other, result in tried.items()
            if result.discrepancy <= g.discrepancy + np.linalg.norm(result.influence - g.influence)
            if other != rung and 0 < low.risk(other, result.mapping) <= risk
            if table_choice.matches(low, other, result, limit)
        ]
    ties = [each for each in ties if low.gap(rung, g.mapping, each) > DISTINCT]
    # A fold may only have gone astray, so it must be another map altogether, and match as well.
    strays = [fold for fold, gap in zip(g.folds, gaps, strict=True) if gap > 2 * DISTINCT]
    strays = [] if low.anchors else strays
    if not (ties or strays):
        return None
    own = low.data.estimate([g.mapping] * low.folds, thinned=False)

    def excess(other: Mapping) -> float:
        theirs = low.data.estimate([other] * low.folds, thinned=False)
        return float((theirs.value - own.value) / np.linalg.norm(theirs.influence - own.influence))

    return min([*map(excess, ties), *(e for e in map(excess, strays) if e < 2)], default=None)


def _is_in_order(low: TableLadder, rung: LowRung, g: Result) -> bool:
    if rungs.is_search(rung):
        return False
    x, y = (rows[:SAMPLE] for rows in low.data.rows)
    if rungs.THINNED in rung.parts:
        ours, theirs = low.data.common(g.mapping, (x, y))
        x, y = x[ours], y[theirs]
    source, target = low.data.formats
    x, y = (x * source.factors)[:, low.pairing.source], (y * target.factors)[:, low.pairing.target]
    return columns.order_is_confirmed(x, y, rung.parts[0])


def _bound(low: TableLadder, g: Result, gaps: list[float]) -> float:
    """Half the squared Wasserstein distance by column, plus the jackknife's variance of the fit."""
    x, y = (rows[:SAMPLE] for rows in low.data.rows)
    shares = (np.arange(count := min(len(x), len(y))) + 0.5) / count
    ours, theirs = (np.quantile(z, shares, axis=0) for z in (g.mapping.map_encoded(x), y))
    return float(np.square(ours - theirs).mean() / 2 + (len(gaps) - 1) * np.square(gaps).mean())


def _is_overruled(low: TableLadder, tried: Climbed, rung: LowRung, g: Result, limit: float) -> bool:
    """Whether the anchors ruled out an unlike rung that matches B."""
    other = table_choice.by_distance(low, tried, limit)
    is_unlike = low.gap(rung, g.mapping, tried[other].mapping) > DISTINCT
    return is_unlike and table_choice.matches(low, other, tried[other], limit)


def _may_be_proportions(low: TableLadder, tried: Climbed, rung: LowRung, g: Result) -> bool:
    """Whether g moves the rows, though they lay about as near to B's own before."""
    if not (nothing := tried.get(rungs.NOTHING)) or rungs.THINNED in rung.parts:
        return False
    change = low.gap(rungs.NOTHING, g.mapping, nothing.mapping)
    before, after = (low.in_own_terms(rungs.NOTHING, each.folds) for each in (nothing, g))
    x, y = (rows[:SAMPLE] for rows in low.data.rows)
    is_near = change > DISTINCT / 3 and before - after < 3 * _AMONG
    if is_near and populations.keep_their_extent(nothing.mapping.map_encoded(x), y):
        return True
    if y.shape[1] >= AXES:  # nearness then goes by direction, and misses a scale
        return False
    return change > DISTINCT / 2 and before - after < min(change**2 / 2, _AMONG)
