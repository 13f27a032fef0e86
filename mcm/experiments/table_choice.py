"""Which of a table's rungs is chosen, and what speaks for and against it."""

import dataclasses

import numpy as np

from mcm.evaluation import verdict
from mcm.evaluation.distances import DISTINCT
from mcm.evaluation.rows import AXES
from mcm.experiments import search
from mcm.experiments.search import Climbed
from mcm.experiments.study import Result
from mcm.kinds.ladder import LowRung
from mcm.kinds.tables import anchors, rungs
from mcm.kinds.tables.rungs import TableLadder

LEAST_GAIN = 0.01  # for which a rung may mix the columns, or a network be added
_AMONG = 0.1  # how much further from B than g leaves them rows may lie, and be among its own
_MORE_ROWS = 0.1  # of all, that another thinned rung keeps
_OWN_TERMS, _AS_GOOD = 1.5, 1.15  # times the best rung's distance, where none matches


def choose(low: TableLadder, tried: Climbed, *, threshold: float) -> LowRung:
    """The simplest rung that matches B as well as any, among those that the anchors allow."""
    if known := low.anchors:
        errors = [known.misdirection(known.predicted(result.folds)) for result in tried.values()]
        tried = {r: tried[r] for r, ok in zip(tried, anchors.plausible(errors), strict=True) if ok}
    return _by_distance(low, tried, threshold)


def _by_distance(low: TableLadder, tried: Climbed, threshold: float) -> LowRung:
    tried = {rung: tried[rung] for rung in tried if not _thins_needlessly(low, tried, rung)}
    risks = {rung: low.risk(rung, result.mapping) for rung, result in tried.items()}
    order = sorted(
        tried, key=lambda rung: (risks[rung], not rungs.is_search(rung) and risks[rung] > 1)
    )
    if matching := [rung for rung in order if matches(low, rung, tried[rung], threshold)]:
        # What mixes columns can trade one right map for a wrong twin, so it must gain more.
        raised = {rung: tried[rung].discrepancy + LEAST_GAIN * risks[rung] for rung in matching}
        return search.simplest_rung(
            {rung: dataclasses.replace(tried[rung], discrepancy=raised[rung]) for rung in matching}
        )
    # Where B holds much that A does not, a flexible rung fills that in with whatever it has.
    # What then tells is how well each keeps the shape, under its own way of scaling.
    order = [rung for rung in order if not (low.columns_correspond and risks[rung])] or order
    own = {rung: tried[rung].discrepancy for rung in order}
    for rung in order:
        if rungs.is_search(rung) or low.shares_coordinates:
            own[rung] = min(own[rung], low.in_own_terms(rung, tried[rung].folds))
    best = min(own.values())

    def will_do(rung: LowRung) -> bool:
        # On few rows a search fits the noise, so a rung by column stays until it surely misses.
        least = best if risks[rung] else max(best, threshold)
        return own[rung] <= max(_OWN_TERMS * best, least + 2 * tried[rung].error)

    first = next(filter(will_do, order))
    # The ways of scaling one method are equally simple.
    peers = [rung for rung in order if rung.parts[0] == first.parts[0]]
    least = min(own[rung] for rung in peers)
    return next(rung for rung in peers if own[rung] <= max(_AS_GOOD * least, least))


def _thins_needlessly(low: TableLadder, tried: Climbed, rung: LowRung) -> bool:
    """Thinning can hide a shift by a whole step, as between ratings from 0 and from 1."""
    if rungs.THINNED not in rung.parts:
        return False
    own = tried[rung]
    return any(
        leaves_nothing(result)
        if other in rungs.PLAIN
        else rungs.THINNED in other.parts
        and result.discrepancy <= own.discrepancy + 2 * own.error
        and low.data.shared(result.mapping) > low.data.shared(own.mapping) + _MORE_ROWS
        for other, result in tried.items()
    )


def matches(low: TableLadder, rung: LowRung, result: Result, threshold: float) -> bool:
    is_near = result.discrepancy <= threshold + min(2 * result.error, threshold)
    return is_near and low.has_shape(rung, result.folds)


def leaves_nothing(result: Result) -> bool:
    """Whether no higher rung could be clearly better."""
    return result.discrepancy <= max(2 * result.error, LEAST_GAIN)


def evidence(
    low: TableLadder, tried: Climbed, rung: LowRung, g: Result, threshold: float
) -> verdict.TableFacts:
    risk, rivals = low.risk(rung, g.mapping), low.rivals(rung)
    if risk and not (low.anchors or low.columns_correspond):  # others may mix the columns as well
        rivals += [
            result.mapping
            for other, result in tried.items()
            if result.discrepancy <= g.discrepancy + np.linalg.norm(result.influence - g.influence)
            if other != rung and 0 < low.risk(other, result.mapping) <= risk
            if matches(low, other, result, threshold)
        ]
    has_rival = any(low.gap(rung, g.mapping, each) > DISTINCT for each in rivals)
    is_arbitrary = rung == rungs.TRANSPORT and risk > 1 and not low.anchors
    return verdict.TableFacts(
        words=g.facts["rung"],
        distance=g.discrepancy,
        error=g.error,
        matches=matches(low, rung, g, threshold),
        closure=low.closure(rung, g.folds),
        disagreement=float(np.mean([low.gap(rung, g.mapping, fold) for fold in g.folds])),
        has_rival=has_rival or is_arbitrary,
        searched=rungs.is_search(rung),
        unchanged=rung.parts[0] == "nothing",
        shared_rows=low.data.shared(g.mapping) if rungs.THINNED in rung.parts else None,
        shared_coordinates=low.shares_coordinates,
        by_name=low.pairing.by_name,
        guessed_columns=low.pairing.guessed,
        anchors=len(low.anchors.x) if low.anchors else 0,
        overruled=bool(low.anchors) and _is_overruled(low, tried, rung, g, threshold),
        may_be_proportions=not low.anchors and _may_be_proportions(low, tried, rung, g),
        predicted_columns=low.unpaired_columns(),
    )


def _is_overruled(
    low: TableLadder, tried: Climbed, rung: LowRung, g: Result, threshold: float
) -> bool:
    """Whether the anchors ruled out an unlike rung that matches B."""
    other = _by_distance(low, tried, threshold)
    is_unlike = low.gap(rung, g.mapping, tried[other].mapping) > DISTINCT
    return is_unlike and matches(low, other, tried[other], threshold)


def _may_be_proportions(low: TableLadder, tried: Climbed, rung: LowRung, g: Result) -> bool:
    """Whether g moves the rows far, though they lay about as near to B's own before."""
    if not (nothing := tried.get(rungs.NOTHING)) or rungs.THINNED in rung.parts:
        return False
    if g.mapping.target.shape[0] >= AXES:  # nearness then goes by direction, and misses a scale
        return False
    before, after = (low.in_own_terms(rungs.NOTHING, each.folds) for each in (nothing, g))
    change = low.gap(rungs.NOTHING, g.mapping, nothing.mapping)
    return change > DISTINCT / 2 and before - after < min(change**2 / 2, _AMONG)
