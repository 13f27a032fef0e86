"""How anchors bear on the choices of the full ladder for images."""

import numpy as np

from mcm.evaluation import checks
from mcm.experiments.search import Climbed
from mcm.experiments.study import Result, Study
from mcm.kinds.images import anchors
from mcm.kinds.images.rungs import RIDGE, LocalLadder
from mcm.kinds.ladder import LowRung
from mcm.runtime import hosts


class AnchorCheck:
    """Compares results with a task's anchors. Where there are none, it rules nothing out."""

    def __init__(self, study: Study, low: LocalLadder) -> None:
        self._study, self._low = study, low
        self._errors: dict[LowRung, float] = {}

    def plausible(self, tried: Climbed) -> Climbed:
        """The rungs that are not clearly further from the anchors than the best their way."""
        if not self._low.anchors:
            return tried
        errors = {rung: self._of_rung(rung, result) for rung, result in tried.items()}
        # Unlike anchors predict each other badly, which must not let a useless rung beat their fit.
        fitted = {rung.reverse for rung in tried if rung.name == RIDGE.name}
        errors = {
            rung: error
            for rung, error in errors.items()
            if error <= anchors.USELESS or rung.name == RIDGE.name or rung.reverse not in fitted
        }

        def least(reverse: bool) -> float:
            return min(error for rung, error in errors.items() if rung.reverse == reverse)

        return {
            rung: tried[rung]
            for rung, error in errors.items()
            if not anchors.clearly_further(error, least(rung.reverse))
        }

    def eligible(self, tried: Climbed) -> Climbed:
        """Those that may be g. Undoing a ridge fit from B to A gains nothing on the direct one."""
        left, backward = self.plausible(tried), RIDGE._replace(reverse=True)
        return {rung: result for rung, result in left.items() if rung != backward} or left

    def error(self, result: Result) -> float:
        """That of a result from A to B, on anchors that it was not fitted to."""
        crops, is_ridge = self._low.anchors[False], result.facts.get("rung") == RIDGE.words
        return hosts.by_leader(
            lambda: crops.ridge_error if is_ridge else crops.error(result.mapping)
        )

    def prefers(self, rung: Result, final: Result) -> bool:
        """Whether a plausible rung should take the final mapping's place."""
        error, is_other = self.error(final), final.facts.get("rung") != rung.facts["rung"]
        is_useless = error > anchors.USELESS
        return is_other and (is_useless or anchors.clearly_further(error, self.error(rung)))

    def allows(self, paper: Study, network: Result, local: Result) -> bool:
        """Whether one of the paper's networks is nearer than a local mapping to small anchors."""
        if not (known := paper.task.anchors):
            return True
        inputs, targets = paper.task.a.format.encode(known.a), paper.task.b.format.encode(known.b)

        def error(result: Result) -> float:
            return float(np.square(result.mapping.map_encoded(inputs) - targets).mean())

        return hosts.by_leader(lambda: anchors.clearly_further(error(local), error(network)))

    def report(self, final: Result, ridge: Result) -> None:
        error = self.error(final)
        self._study.findings.append(
            f"The mapping's error on the anchors is {error:.4f}, and that of an affine map of "
            f"colours fitted to them alone {self.error(ridge):.4f}, each on anchors that it was "
            "not fitted to. Pixels paired at random have 1."
        )

    def judge(self, final: Result) -> None:
        """Adds the anchors' evidence, which outweighs that of the unpaired images."""
        error, study = self.error(final), self._study
        assert study.task.anchors
        is_settled = error <= anchors.CLOSE and len(study.task.anchors.a) > 1
        study.checks[:] = checks.with_anchors(
            study.checks, error, is_settled=is_settled, is_missed=error > anchors.USELESS
        )
        if is_settled:
            study.assumptions[:] = [checks.TYPICAL_ANCHORS]

    def _of_rung(self, rung: LowRung, result: Result) -> float:
        if rung not in self._errors:
            self._errors[rung] = hosts.by_leader(lambda: self._low.anchor_error(rung, result.folds))
        return self._errors[rung]
