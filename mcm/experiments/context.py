"""What the stages of one run share."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from mcm.data.domains import Task
from mcm.evaluation.discrepancy import Evaluator
from mcm.kinds import KINDS
from mcm.kinds.kind import Kind
from mcm.reporting.panels import Panels
from mcm.runtime.mapping import Mapping
from mcm.runtime.stage import Trained


@dataclasses.dataclass(frozen=True)
class Context:
    """A resolved config and unpaired data. It has no true pairs, so no choice can use them."""

    config: ConfigDict
    task: Task
    workdir: Path
    finished: dict[str, Trained] = dataclasses.field(default_factory=dict)  # by stage name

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
    def evaluator(self) -> Evaluator:
        return Evaluator(self.task.b, distance=self.kind.distance, count=len(self.inputs))

    @property
    def threshold(self) -> float:
        """The config's, plus what sampling noise could add to a perfect mapping's score."""
        return float(self.config.threshold + 2 * self.evaluator.noise)

    def relative_discrepancy(self, mapping: Mapping) -> float:
        return self.evaluator(mapping.map_encoded(self.inputs))["relative_discrepancy"]

    def draw(self, inputs: np.ndarray, outputs: dict[str, np.ndarray]) -> bytes:
        return self.kind.draw(Panels(inputs, outputs, self.reference, self.task.b.format))
