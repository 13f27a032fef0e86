"""The paper's ladder: networks of rising depth, which end at the first that matches B."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcm import search
from mcm.errors import InputError
from mcm.evaluation import verdict
from mcm.evaluation.verdict import Check
from mcm.experiments import stages
from mcm.experiments.runner import REPEAT, StagedRunner
from mcm.experiments.study import Study
from mcm.kinds.ladder import Account, Plan, StagedRung
from mcm.runtime import hosts, migrations, stopping
from mcm.runtime.mapping import Mapping
from mcm.search import Candidate, Estimate, Fit, Gap, Limits, Part, Score, Solution

_NETWORKS = 10  # the complexity of depth 0, above those of a kind's lowest maps
_POINTS_PER_AXIS = 3
_SMALL_CHANGE = 0.25  # in typical distances


def plan(study: Study, run: StagedRunner, supplied: Path | None) -> Plan:
    """The search allows for sampling noise, as the paper's does. The verdict does not."""
    trusted = study.scorer.narrowed(min(study.config.threshold, study.ladder.measures.limit))
    limits = Limits(match=study.threshold, trusted=trusted)
    ladder = NetworkLadder(study, run, limits, supplied)
    if ladder.lowest:  # A search always fits some of the noise, and that must not pay for it.
        negligible = max(limits.negligible, study.scorer.evaluator.noise / 2)
        limits = dataclasses.replace(limits, negligible=negligible)
    return Plan(None, ladder, NetworkDistance(study), limits, functools.partial(_account, ladder))


def deeper_than(k1: int, depths: Iterable[int]) -> list[int]:
    ordered = sorted(set(depths))
    if ordered[0] <= k1:
        raise InputError(f"k1 came to {k1}, and h must be deeper. Raise or drop k2 = {ordered[0]}.")
    return ordered


class NetworkLadder(search.Ladder):
    def __init__(self, study: Study, run: StagedRunner, limits: Limits, g: Path | None) -> None:
        self.study, self.run, self._limits, self._supplied = study, run, limits, g
        self.is_given = bool(g) or study.config.k1 is not None
        self.has_stage_two = True  # or else an experiment trains its own
        self._refits: dict[search.Rung, Any] = {}  # each rung's way to fit it from another seed
        self.lowest = [] if self.is_given else self._lowest()

    def tiers(self, tried: Sequence[Candidate]) -> Iterator[Sequence[StagedRung]]:
        study, config = self.study, self.study.config
        if self._supplied:
            train = functools.partial(stages.supplied, study, self._supplied)
            yield [StagedRung("g", "the supplied g", _NETWORKS, train, is_required=True)]
            return
        depths = [config.k1] if self.is_given else sorted(set(config.depths))
        first = None
        for depth in depths:
            rung = self._at(depth, first, is_required=depth == depths[-1] and not tried)
            # The distance can miss a small turn, so the lowest maps are tried beside the search.
            yield [*self.lowest, rung] if depth == depths[0] else [rung]
            if tried and tried[-1].rung is rung:
                first = first or tried[-1]
            if any(search.matches(each.score, self._limits) for each in tried):
                return

    def deeper(self, g: Candidate) -> Sequence[StagedRung]:
        """h, and beside it g from the other seeds."""
        if not (self.has_stage_two and self.passes(g)):
            return []
        study, config, guide = self.study, self.study.config, self.run.result(g)
        k1 = guide.mapping.depth
        again = self._refits.get(g.rung) or self._repeater(k1)
        seeds = [seed for seed in study.seeds if seed != guide.mapping.seed][: config.num_seeds - 1]
        if self._supplied and study.ladder.family_of(guide.mapping).solve:
            seeds = []  # A fresh search would say nothing of how that g was found.
        repeats = [StagedRung(REPEAT, "", 0, functools.partial(again, seed)) for seed in seeds]
        if g.rung.complexity < _NETWORKS:
            return repeats
        (k2,) = deeper_than(
            k1, [self._next_depth(guide.mapping) if config.k2 is None else config.k2]
        )
        train = functools.partial(stages.guided, study, guide.export, k2, config.seed, config.lam)
        # g holds h in place, so in the paper h counts as no more complex, and it comes first.
        complexity = g.rung.complexity + (config.ladder == "full")
        return [StagedRung("h", f"h, of depth {k2}", complexity, train, g), *repeats]

    def repeats(self, g: Candidate) -> Sequence[Fit]:
        return [g.best_fit, *(Fit(g.rung, result.mapping) for result in self.run.repeats)]

    def passes(self, g: Candidate) -> bool:
        """Where no depth matches B, the nearest may still guide h, unless the user set the bar."""
        study = self.study
        if self.is_given or study.task.anchors or search.matches(g.score, self._limits):
            return True
        is_users_own = study.record.get("origins", {}).get("threshold") == "given"
        is_near = g.distance.value <= stopping.FAR * study.threshold
        return study.ladder.settles and is_near and not is_users_own

    def _lowest(self) -> list[StagedRung]:
        """Closed forms, where the family's own lowest depth is solved too."""
        study, config, found = self.study, self.study.config, []
        network = stages.network_at(study, min(config.depths))
        is_plain = config.experiment == "alg1" and not (config.compare or config.network.noise)
        if not (network.solve and is_plain) or study.task.anchors or config.k2 is not None:
            return []
        if hosts.by_leader(lambda: migrations.began_at_depth_zero(study.workdir)):
            return []
        for low, solve in study.ladder.lowest(study.task).items():
            fit = functools.partial(stages.solved, study, network._replace(solve=solve), low.name)
            found.append(
                StagedRung("g", low.words, low.complexity, functools.partial(fit, config.seed))
            )
            self._refits[found[-1]] = fit
        return found

    def _at(self, depth: int, first: Candidate | None, *, is_required: bool) -> StagedRung:
        study, network = self.study, stages.network_at(self.study, depth)
        is_chained = bool(network.solve or network.below or study.task.anchors)
        gives_up = not (is_chained or self.is_given)
        train = functools.partial(
            stages.fit, study, network, study.config.seed, is_candidate=gives_up
        )
        label = f"the {study.config.network.family} network of depth {depth}"
        start = first if is_chained else None
        return StagedRung("g", label, _NETWORKS + depth, train, start, is_required=is_required)

    def _repeater(self, depth: int) -> Any:
        return lambda seed: stages.repeated(self.study, stages.network_at(self.study, depth), seed)

    def _next_depth(self, g: Mapping) -> int:
        """Two layers more than g, and two for each halving by which g's images are smaller."""
        size = g.architecture.get("size")
        if not size or self.study.config.start_from_g:
            return g.depth + 2
        return g.depth + 2 + 2 * round(math.log2(self.study.task.a.item_shape[0] / size))


class NetworkDistance(search.Distance):
    """The relative discrepancy on held-out items."""

    def __init__(self, study: Study) -> None:
        self._study, self._scorer = study, study.scorer

    def __call__(self, rung: Any, fits: Sequence[Mapping]) -> Score:
        """At the size that the network works at."""
        (mapping,) = fits
        return Score(self._estimate(mapping), parts=self._parts(mapping, rung.start))

    def beside_deeper(self, g: Candidate) -> Score:
        """At the size of the task's items."""
        mapping, distance = g.best_fit.map, g.distance
        if mapping.architecture.get("size"):
            scores = self._scorer.evaluator(self._study.outputs(mapping))
            distance = distance._replace(value=scores["relative_discrepancy"])
        return Score(distance)

    def as_applied(self, candidate: Candidate) -> Score:
        """Training has seen the anchors, but those of sets have too many points to be memorised."""
        score, task = self.beside_deeper(candidate), self._study.task
        if not task.anchors or task.anchors.a.ndim != 3:
            return score
        errors = self._anchor_errors(candidate.best_fit.map)
        if len(errors) < _POINTS_PER_AXIS * task.a.item_shape[-1]:
            return score
        unit = 2 * np.nanvar(self._scorer.reference, (0, 1), float).mean()
        return score._replace(anchor_error=Estimate.of_mean(errors / unit))

    def gap(self, first: Fit, second: Fit | None) -> Gap | None:
        ours = self._study.expected(first.map)
        theirs = self._study.expected(second.map) if second else self._scorer.unchanged
        return None if theirs is None else self._scorer.gap(ours, theirs)

    def _estimate(self, mapping: Mapping) -> Estimate:
        evaluator = self._scorer.evaluator
        if hasattr(evaluator, "held_out"):  # which gives each item's influence
            return evaluator.held_out(self._study.outputs(mapping))
        return Estimate(self._study.discrepancy(mapping), np.array([evaluator.noise]))

    def _parts(self, mapping: Mapping, start: Candidate | None) -> dict[str, Part]:
        """Training has seen the anchors, so added layers must come far nearer to them to count."""
        if not (start and self._study.task.anchors):
            return {}
        before, after = (self._anchor_errors(m).mean() for m in (start.best_fit.map, mapping))
        least = Limits.anchors_slack[0] + Limits.anchors_share * after
        return {"the added layers": Part(before - after, least / Limits.clear)}

    def _anchor_errors(self, mapping: Mapping) -> np.ndarray:
        """The squared error of each row, point or pixel."""
        task = self._study.task
        assert task.anchors
        inputs, targets = task.a.format.encode(task.anchors.a), task.b.format.encode(task.anchors.b)
        errors = np.square(mapping.map_encoded(inputs) - targets).mean(-1, float)
        return errors[~np.isnan(errors)]  # Sets are padded with NaN.


def _account(ladder: NetworkLadder, solution: Solution) -> Account:
    study, scorer, g = ladder.study, ladder.study.scorer, ladder.run.result(solution.g)
    scores = scorer(study.outputs(solution.mapping))
    advice = verdict.MORE_ANCHORS if study.task.anchors else scorer.measures.advice
    # A search that found several maps says so.
    warnings = [text for result in (g, *ladder.run.repeats) for text in result.warnings]
    checks = [Check("reject", text, advice) for text in warnings]
    checks += study.ladder.checks(scorer, solution.mapping, scores)
    if scorer.unchanged is not None and search.Flaw.DOES_NOTHING not in solution.judgement.flaws:
        before = scorer.evaluator(scorer.unchanged)["relative_discrepancy"]
        checks += _of_copying(scores["change"], before, scores["relative_discrepancy"])
    findings = [f"k1 = {g.mapping.depth}."]
    size = g.mapping.architecture.get("size")
    if size:
        findings.append(
            f"g works at {size} pixels, where its relative discrepancy is {g.discrepancy:z.3f}. "
            f"The table scores each depth's outputs enlarged to {study.task.b.item_shape[0]}, "
            "where they are blurred."
        )
    return Account(checks, scorer.measures.assumptions, findings)


def _of_copying(move: float, before: float, after: float) -> Iterator[Check]:
    """A small change is fine, as in removing glasses, if it closes much of the distance to B."""
    if move < _SMALL_CHANGE and before - max(after, 0) <= max(before / 2, Limits.negligible):
        yield Check(
            "check",
            "Copying: the outputs are nearly the inputs, and match B little better than they do.",
            "Check that A and B really differ. If so, raise --config.k1.",
        )
