"""What the experiments that fill a table share: their cells, their rows and their report."""

from collections.abc import Callable, Sequence
from typing import Any

from mcm.data.domains import Pairs
from mcm.errors import BusyError, DivergedError
from mcm.evaluation import verdict
from mcm.experiments import figures, publishing, scoring
from mcm.experiments.context import Context
from mcm.experiments.workers import CellsRemainError
from mcm.reporting import summaries
from mcm.reporting.report import Section
from mcm.reporting.tables import Row, role_name
from mcm.runtime.stage import Trained

LABELS = ("pixel_accuracy", "class_accuracy", "class_iou")
TRUTH = ("l1", "top1", "relative_error", "matched_error", *LABELS)
SEMANTICS = (
    *("similarity", "chance_similarity", "separation"),
    *("descriptor_frechet", "descriptor_kernel"),
)


class Study:
    """Collects trained cells. One that diverges becomes a warning, and the rest go on."""

    def __init__(self, context: Context, pairs: Pairs | None) -> None:
        self.context, self.pairs = context, scoring.limited(context, pairs)
        self.scored: list[tuple[Row, Trained]] = []
        self.findings: list[str] = []
        self.warnings: list[str] = []
        self._skipped = False
        _ = context.threshold  # here, every process of a run asks for it at the same point

    @property
    def seeds(self) -> range:
        config = self.context.config
        return range(config.seed, config.seed + config.num_seeds)

    @property
    def rows(self) -> list[Row]:
        return [row for row, _ in self.scored]

    def attempt(self, train: Callable[..., Trained], *args: Any, **kwargs: Any) -> Trained | None:
        try:
            return train(*args, **kwargs)
        except DivergedError as error:
            self.warnings.append(f"Failed: {error}")
        except BusyError:
            if not self.context.config.worker:
                raise
            self._skipped = True
        return None

    def score(self, role: str, stage: Trained, **facts: Any) -> Row:
        row = scoring.trained_row(self.context, role, stage, self.pairs) | facts
        self.scored.append((row, stage))
        self.warnings += stage.warnings
        return row

    def require_all(self) -> None:
        """Ends a worker's pass if it left cells to others."""
        if self._skipped:
            raise CellsRemainError

    def features_note(self) -> str:
        if judge := self.context.judge:
            return f"Descriptor: {judge.name}."
        return "No descriptor was used."

    def table(
        self,
        name: str,
        caption: str,
        metrics: Sequence[str],
        *,
        rows: Sequence[Row],
        by: Sequence[str] = ("role", "depth"),
        seeds: bool = True,
    ) -> summaries.Table:
        """Unless `seeds` is false, the caption says that each line sums up several."""
        caption, count = f"{caption} Task: {self.context.task.name}.", len(self.seeds)
        if seeds:
            caption += (
                f" Mean ± standard deviation of {count} seeds." if count > 1 else " One seed."
            )
        return summaries.over_seeds(rows, name=name, caption=caption, by=by, metrics=metrics)

    def samples(self) -> list[Section]:
        """The first seed's outputs, for each cell."""
        mappings = {label(row): stage.mapping for row, stage in reversed(self.scored)}
        in_order = {name: mappings[name] for name in map(label, self.rows)}
        return [figures.samples(self.context, in_order, self.pairs)] if in_order else []

    def publish(
        self,
        rows: list[Row],
        tables: Sequence[summaries.Table],
        sections: Sequence[Section],
        **fields: Any,
    ) -> dict[str, Any]:
        stages = [stage for _, stage in self.scored]
        first_seeds = [stage for stage in stages if stage.mapping.seed == self.seeds[0]]
        config, kind = self.context.config, self.context.kind
        if noisy := verdict.noise_warning(self.context.evaluator.noise):
            self.warnings.append(noisy)
        grown = config.search and kind.families[config.network.family].search
        if grown and config.experiment != "toy" and max(config.depths) > kind.min_depth:
            self.findings.append(
                "Each depth started from the one before it, so deeper networks inherit the "
                "searched map. To start them at random, set --config.search=False."
            )
        summary = {
            "succeeded": any(row["mapping"] for row in rows),
            "threshold": self.context.threshold,
            "findings": self.findings,
            "warnings": list(dict.fromkeys(self.warnings)),
            "notes": scoring.notes(self.context, self.pairs),
            "rows": rows,
        }
        return publishing.write(
            self.context,
            summary | fields,
            tables=tables,
            sections=[
                *map(publishing.table_section, tables),
                *sections,
                *figures.training(first_seeds),
            ],
            stages=stages,
        )


def label(row: Row) -> str:
    lam = f", lambda {row['lam']:g}" if "lam" in row else ""
    return f"{role_name(row['role'])}, depth {row['depth']}{lam}"
