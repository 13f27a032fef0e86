"""Which of a table's rungs is chosen."""

import dataclasses

from mcm.experiments import search
from mcm.experiments.search import Climbed
from mcm.experiments.study import Result
from mcm.kinds.ladder import LowRung
from mcm.kinds.tables import anchors, rungs
from mcm.kinds.tables.rungs import TableLadder

LEAST_GAIN = 0.01  # for which a rung may mix the columns, or a network be added
_MORE_ROWS = 0.1  # of all, that another thinned rung keeps
_OWN_TERMS, _AS_GOOD = 1.5, 1.15  # times the best rung's distance, where none matches


def choose(low: TableLadder, tried: Climbed, *, threshold: float) -> LowRung:
    """The simplest rung that matches B as well as any, among those that the anchors allow."""
    if known := low.anchors:
        errors = [known.misdirection(known.predicted(result.folds)) for result in tried.values()]
        tried = {r: tried[r] for r, ok in zip(tried, anchors.plausible(errors), strict=True) if ok}
    return by_distance(low, tried, threshold)


def by_distance(low: TableLadder, tried: Climbed, threshold: float) -> LowRung:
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
    return is_near(result, threshold) and low.has_shape(rung, result.folds)


def is_near(result: Result, threshold: float) -> bool:
    return result.discrepancy <= threshold + min(2 * result.error, threshold)


def leaves_nothing(result: Result) -> bool:
    """Whether no higher rung could be clearly better."""
    return result.discrepancy <= max(2 * result.error, LEAST_GAIN)
