"""What the stages of one run share."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from mcm.data.domains import Task
from mcm.errors import DivergedError, InputError
from mcm.evaluation import descriptors, verdict
from mcm.evaluation.discrepancy import Evaluator
from mcm.evaluation.semantics import Judge
from mcm.kinds import KINDS
from mcm.kinds.kind import Kind
from mcm.reporting.panels import Panels
from mcm.runtime import hosts, run_directory
from mcm.runtime.mapping import Mapping
from mcm.runtime.stage import Trained

_LEAST_NARROWING = 0.5  # any less turns down a fair colouring of grey photos


@dataclasses.dataclass(frozen=True)
class Context:
    """A resolved config and unpaired data. It has no true pairs, so no choice can use them."""

    config: ConfigDict
    task: Task
    workdir: Path
    describe: descriptors.Describe | None = None  # in place of the config's descriptor
    ended: dict[str, Trained | DivergedError] = dataclasses.field(default_factory=dict)  # by name

    @property
    def kind(self) -> Kind:
        return KINDS[self.task.kind]

    @functools.cached_property
    def inputs(self) -> np.ndarray:
        """A's held-out items, encoded."""
        return self.task.a.held_out()

    @functools.cached_property
    def reference(self) -> np.ndarray:
        """B's held-out items, encoded."""
        return self.task.b.held_out()

    @functools.cached_property
    def unchanged(self) -> np.ndarray | None:
        """A's held-out items, taken as if they were B's."""
        try:
            return self.task.b.format.encode(self.task.a.format.decode(self.inputs))
        except InputError:  # tables of different widths
            return None

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        kind, count = self.kind, len(self.inputs)
        return Evaluator(self.task.b, distance=kind.distance, count=count, features=kind.features)

    @functools.cached_property
    def judge(self) -> Judge | None:
        source = self.describe or self.config.descriptor
        descriptor = descriptors.choose(source, self.task, self.kind.features) if source else None
        return descriptor and Judge(descriptor, self.task)

    @functools.cached_property
    def gap(self) -> float:
        """The mean absolute difference between unrelated items of B."""
        return verdict.typical_gap(self.reference)

    @functools.cached_property
    def threshold(self) -> float:
        """The config's, narrowed, plus what sampling noise could add to a perfect map's score."""
        return hosts.by_leader(
            lambda: float(self.config.threshold * self._narrowing() + 2 * self.evaluator.noise)
        )

    def _narrowing(self) -> float:
        """Where A starts near B, a low score says less, so ask for a lower one."""
        onto_itself = self.task.a.train is self.task.b.train
        if onto_itself or not self.kind.shared_coordinates or self.unchanged is None:
            return 1.0
        start = self.evaluator(self.unchanged)["relative_discrepancy"]
        return float(np.clip(start, _LEAST_NARROWING, 1))

    def directory(self, stage: str) -> Path:
        return self.workdir / run_directory.STAGES / stage

    def relative_discrepancy(self, mapping: Mapping) -> float:
        return self.evaluator(mapping.map_encoded(self.inputs))["relative_discrepancy"]

    def agreed_discrepancy(self, mapping: Mapping) -> float:
        """The same number in every process, for choices that they must all make."""
        return hosts.by_leader(lambda: self.relative_discrepancy(mapping))

    def draw(self, inputs: np.ndarray, outputs: dict[str, np.ndarray]) -> bytes:
        return self.kind.draw(Panels(inputs, outputs, self.reference, self.task.b.format))
