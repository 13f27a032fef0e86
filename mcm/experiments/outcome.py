"""What an experiment trained and chose, before any scoring against true pairs."""

import dataclasses

from mcm.runtime.stage import Trained


@dataclasses.dataclass
class Outcome:
    """`trained` pairs each stage with its role; `findings` are the choices, with their reasons."""

    trained: list[tuple[str, Trained]] = dataclasses.field(default_factory=list)
    k1: int | None = None
    final: Trained | None = None
    findings: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)

    def add(self, role: str, stage: Trained) -> None:
        self.trained.append((role, stage))

    def with_role(self, *roles: str) -> list[Trained]:
        return [stage for role, stage in self.trained if role in roles]
