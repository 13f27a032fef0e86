"""What the stages of one run share, what they found, and the report of it."""

import contextlib
import copy
import dataclasses
import functools
import math
import sys
import threading
import time
import weakref
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from mcm import progress
from mcm.data import padding
from mcm.data.domains import Pairs, Task
from mcm.errors import BusyError, DivergedError
from mcm.evaluation import distances
from mcm.evaluation.descriptors import Describe
from mcm.evaluation.scorer import Scorer, Scores
from mcm.evaluation.verdict import Verdict
from mcm.experiments import backbones, own_parts
from mcm.kinds.ladder import Ladder
from mcm.reporting import figures, report, tables
from mcm.reporting.figures import Panels
from mcm.reporting.report import Section
from mcm.reporting.tables import Row, Table
from mcm.runtime import (
    buckets,
    devices,
    exports,
    history,
    hosts,
    lanes,
    records,
    run_directory,
    stopping,
    verdicts,
)
from mcm.runtime.mapping import FORWARD, Mapping, Repeats
from mcm.runtime.records import Record
from mcm.runtime.rows import map_rows
from mcm.search import Score

_WAIT_SECONDS, _VIEWED = 5, 1000
_NOISY = 0.1  # a deviation of the relative discrepancy, from which a sweep warns of few items
_KEPT_OUTPUTS = 3  # as for g, h and g from another seed
_Fit = Callable[..., "Result"]


@dataclasses.dataclass(eq=False)
class Result:
    """A fitted mapping, however it was fitted, as read back from its directory.

    Attributes:
        mappings: By direction. The first is the one that was scored.
        discrepancy: The held-out relative discrepancy, the same in every process.
        stopped: Says if its training ended early, or if it kept earlier weights.
        role, facts, metrics: What its experiment uses it for, and the rest of its row.
        folds, fold_exports: If it was cross-validated, its fit for each fold, and where those are.
        score: What the search made of those fits.
    """

    directory: Path
    mappings: dict[str, Mapping]
    discrepancy: float
    warnings: Sequence[str] = ()
    stopped: str = ""
    role: str = ""
    facts: Record = dataclasses.field(default_factory=dict)
    metrics: Scores = dataclasses.field(default_factory=dict)
    folds: Sequence[Mapping] = ()
    fold_exports: Sequence[Path] = ()
    score: Score | None = None

    @property
    def direction(self) -> str:
        return next(iter(self.mappings))

    @property
    def mapping(self) -> Mapping:
        return self.mappings[self.direction]

    @property
    def export(self) -> Path:
        return self.directory / exports.FOLDERS[self.direction]

    @property
    def label(self) -> str:
        lam = f", lambda {self.facts['lam']:g}" if "lam" in self.facts else ""
        return f"{tables.role_name(self.role)}, depth {self.mapping.depth}{lam}"


def _outputs_on(scorer: Scorer, mapping: Mapping) -> np.ndarray:
    return mapping.map_encoded(scorer.inputs)


class StagesRemainError(Exception):
    """A worker's pass skipped stages that other workers hold."""


@dataclasses.dataclass
class Study:
    """A resolved config, unpaired data, and the results so far. It holds no true pairs.

    Every process of a run must make its studies and results at the same points, as each takes its
    threshold or its scores from the leader. `dataclasses.replace` gives a study of other data or
    settings that adds to the same lists.

    Attributes:
        record: What run.json holds of the run.
        changed: The keys of training that the user set to other than their defaults.
        describe: Takes the place of the config's descriptor.
        phrase: Rewrites advice, which names flags, in the caller's own terms.
        draws: Whether Algorithm 1's report has its figures and details, or only the verdict.
        read: The keys that some stage depends on.
        ended: How each stage ended, by name.
        running: Each stage's lock, as jobs that run side by side may ask for the same one.
        skipped: Why stages were left to other workers.
    """

    config: ConfigDict
    task: Task
    workdir: Path
    record: Record = dataclasses.field(default_factory=dict)
    changed: Collection[str] = ()
    describe: Describe | None = None
    phrase: Callable[[str], str] = str
    draws: bool = True
    results: list[Result] = dataclasses.field(default_factory=list)
    findings: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    read: set[str] = dataclasses.field(default_factory=set)
    ended: dict[str, Result | DivergedError] = dataclasses.field(default_factory=dict)
    running: dict[str, threading.Lock] = dataclasses.field(default_factory=dict)
    skipped: list[BusyError] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self.ladder: Ladder = own_parts.ladder_of(self.config, self.task)
        self.seeds = range(self.config.seed, self.config.seed + self.config.num_seeds)
        self.scorer = scorer_of(self.config, self.task, self.describe)
        self.threshold = hosts.by_leader(lambda: self.scorer.threshold(self.config.threshold))
        self.scorer_at = functools.cache(self._scorer_at)
        # A mapping is scored, drawn and compared in turn, so the latest few are run only once.
        self._outputs = functools.lru_cache(_KEPT_OUTPUTS)(_outputs_on)
        self._discrepancies = weakref.WeakKeyDictionary[Mapping, float]()
        self.meshes = meshes_of(self.config, self.task)
        stages = self.workdir / run_directory.STAGES
        may_clash = self.config.ladder == "paper" and not self.config.train.stop_early
        self._beside_settled = hosts.by_leader(lambda: may_clash and stopping.any_settled(stages))

    def _scorer_at(self, size: int) -> Scorer:
        """For a network that works on images shrunk to that size. With 0, the task's own."""
        if not (size and self.ladder.shrunk):
            return self.scorer
        return Scorer(self.ladder.shrunk(self.task, size), self.scorer.measures)

    @property
    def search_size(self) -> int:
        """The side to which stage one shrinks the images, or 0 if they are small enough."""
        size = self.config.search_size
        return size if size < self.task.a.item_shape[0] else 0

    def matches(self, result: Result) -> bool:
        return result.discrepancy <= self.threshold

    def begin(self) -> None:
        """Makes the run's directory, or checks that it belongs to these data."""
        check_features(self.config, self.scorer)
        buckets.publish(self.workdir, lambda: run_directory.begin(self.workdir, self.record))
        settings = {key: value for key, value in self.record["config"].items() if key != "data"}
        shared = (self.workdir / run_directory.RUN_FILE).exists()
        hosts.check_alike(settings | self.record["data"] | {"workdir": shared})

    def directory(self, stage: str) -> Path:
        # Other anchors, like another seed, give a run new stages beside its old ones.
        anchors = self.record.get("anchors")
        name = f"{stage}-anchors{anchors[:8]}" if anchors else stage
        return self.workdir / run_directory.STAGES / (name + "-in-full" * self._beside_settled)

    def side_by_side(
        self, jobs: Sequence[Callable[[], Result]]
    ) -> contextlib.AbstractContextManager[Sequence[Callable[[], Result]]]:
        """A job must only fit: `attempt` and `add` its outcome in order, as one lane would."""
        return lanes.side_by_side(jobs, self.meshes)

    def result(
        self,
        directory: Path,
        mappings: dict[str, Mapping],
        warnings: Sequence[str] = (),
        stopped: str = "",
    ) -> Result:
        agreed = hosts.by_leader(lambda: self.discrepancy(mappings[FORWARD]))
        return Result(directory, mappings, agreed, warnings, stopped)

    def discrepancy(self, mapping: Mapping) -> float:
        if mapping not in self._discrepancies:
            self._discrepancies[mapping] = self.held_out_scores(mapping)["relative_discrepancy"]
        return self._discrepancies[mapping]

    def held_out_scores(self, mapping: Mapping) -> Scores:
        """At the size that the mapping works at, where the report's rows are at the task's."""
        scorer = self.scorer_at(mapping.architecture.get("size", 0))
        outputs = self._outputs(scorer, mapping)
        real = outputs[padding.mask(scorer.inputs)] if padding.is_padded(scorer.inputs) else outputs
        if not np.isfinite(real).all():  # Finite weights can be large enough to overflow.
            raise DivergedError("The mapping's outputs stopped being finite.")
        return scorer.evaluator(outputs)

    def attempt(self, fit: _Fit, *arguments: Any, independent: bool = True) -> Result | None:
        """A stage that diverges becomes a warning. A worker skips an `independent` one in use."""
        try:
            return fit(*arguments)
        except DivergedError as error:
            self.warnings.append(f"Failed: {error}")
        except BusyError as error:
            if not (independent and self.config.worker):
                raise
            self.skipped.append(error)
        return None

    def add(self, role: str, result: Result, **facts: Any) -> Result:
        """Gives a result a row in the report."""
        metrics = self.scorer(self.outputs(result.mapping)) if result.direction == FORWARD else {}
        self.results.append(dataclasses.replace(result, role=role, facts=facts, metrics=metrics))
        return self.results[-1]

    def with_role(self, *roles: str) -> list[Result]:
        return [result for result in self.results if result.role in roles]

    def outputs(self, mapping: Mapping) -> np.ndarray:
        return self._outputs(self.scorer, mapping).copy()  # A user's descriptor may change it.

    def expected_outputs(self, results: Sequence[Result]) -> list[np.ndarray]:
        return [self.expected(result.mapping) for result in results]

    def expected(self, mapping: Mapping) -> np.ndarray:
        if not mapping.noise_size:
            return self.outputs(mapping)
        return self.scorer.expected(mapping.map_encoded, mapping.noise_size)

    def distance(self, first: Mapping, second: Mapping) -> float:
        """R[h, g] on held-out inputs."""
        return self.scorer.distance(self.outputs(first), self.outputs(second))

    def draw(self, inputs: np.ndarray, outputs: dict[str, np.ndarray]) -> bytes:
        panels = Panels(inputs, outputs, self.scorer.reference, self.task.b.format)
        with figures.drawing:
            return self.ladder.draw(panels)

    def row(self, result: Result) -> Row:
        mapping = result.mapping
        return {
            "role": result.role,
            "depth": mapping.depth,
            "seed": mapping.seed,
            "mapping": result.export.relative_to(self.workdir).as_posix(),
            "parameters": sum(leaf.size for leaf in jax.tree.leaves(mapping.weights["params"])),
            "code": list(self.ladder.family_of(mapping).code_shape(mapping)),
            "metrics": result.metrics,
            **result.facts,
        }

    @progress.clock("Scoring")
    def score(self, pairs: Pairs | None, baselines: dict[str, Mapping] | None = None) -> list[Row]:
        """Ends the choices. Scores every result on true pairs, and returns the report's rows."""
        if self.skipped:
            raise StagesRemainError

        def against_truth(mapping: Mapping) -> Scores:
            if self.task.kind == "vectors" and not mapping.noise_size:  # no bound may stop this
                on_rows = functools.partial(map_rows, mapping, mapping.map_encoded)
                return self.scorer.against_truth(on_rows, pairs)
            call = functools.partial(mapping, full_size=mapping.is_tiled)
            return self.scorer.against_truth(call, pairs)

        for result in self.results:
            result.metrics |= against_truth(result.mapping) if result.direction == FORWARD else {}
        self.notes[:0] = self.scorer.notes(pairs)
        others = {
            r: self.scorer(self.outputs(m)) | against_truth(m) for r, m in (baselines or {}).items()
        }
        return [*map(self.row, self.results)] + [
            {"role": role, "depth": None, "seed": None, "mapping": None, "metrics": metrics}
            for role, metrics in (others | self.scorer.references(pairs)).items()
        ]

    def table(
        self,
        name: str,
        caption: str,
        metrics: Sequence[str],
        rows: Sequence[Row],
        by: Sequence[str] = ("role", "depth"),
    ) -> Table:
        count = len(self.seeds)
        seeds = f"{tables.SPREAD} of {count} seeds." if count > 1 else "One seed."
        caption = f"{caption} Task: {self.task.name}. {seeds}"
        return tables.over_seeds(name, caption, metrics, rows, by)

    def samples(self, pairs: Pairs | None, shown: dict[str, Mapping] | None = None) -> Section:
        """By default, of the first seed of each role, depth and lambda."""
        if shown is None:
            shown = {}
            for result in self.results:
                shown.setdefault(result.label, result.mapping)
        inputs = self.scorer.inputs if pairs is None else self.task.a.format.encode(pairs.inputs)
        outputs = {label: m.map_encoded(inputs, m.own_noise(inputs)) for label, m in shown.items()}
        if pairs is not None:
            outputs["truth"] = self.task.b.format.encode(pairs.targets)
        caption = f"The first {'held-out' if pairs is None else 'test'} inputs, under each mapping."
        return Section("Samples", caption, self.draw(inputs, outputs) if shown else b"")

    @progress.clock("Drawing")
    def before_and_after(
        self, final: Mapping, pairs: Pairs | None, unchanged: Mapping | None = None
    ) -> list[Section]:
        """`unchanged` does nothing, where A's columns are not simply B's."""
        if not self.ladder.views:
            section = self.samples(pairs, {"output": final})
            caption = (
                "Inputs that the mapping was not trained on, its outputs, and other items of B."
            )
            return [section._replace(heading="Before and after", caption=caption)]
        a, b = self.task.a, self.task.b
        x, y = (np.concatenate([s.held_out(), s.sample(_VIEWED)])[:_VIEWED] for s in (a, b))
        outputs = {"mapped A": b.format.encode(b.format.decode(final.map_encoded(x)))}
        if unchanged:
            outputs["A"] = unchanged.map_encoded(x)
        elif self.scorer.unchanged is not None:
            outputs["A"] = b.format.encode(a.format.decode(x))
        return self.ladder.views(Panels(x, outputs, y, b.format))

    def repeats(self, exports: Sequence[Path], *, reverse: bool = False) -> Repeats[Path] | None:
        side = self.task.a if reverse else self.task.b
        units = distances.typical_by_column(side.format.decode(side.held_out()))
        return Repeats(exports, units.tolist(), reverse) if len(exports) > 1 else None

    def training(self, results: Sequence[Result]) -> Section:
        return report.training({r.directory.name: history.read(r.directory) for r in results})

    def write_sweep(
        self, rows: list[Row], own: Sequence[Table], sections: Sequence[Section], **fields: Any
    ) -> Record:
        """The report of an experiment that fills tables, with every result's warnings."""
        noise = self.scorer.evaluator.noise
        if "judged" not in fields:  # A verdict has said all this already.
            self.warnings += [warning for result in self.results for warning in result.warnings]
        if "judged" not in fields and noise > _NOISY:
            self.warnings.append(
                f"Few items: chance alone moves the relative discrepancy by about {noise:.2f}, so "
                "a wrong mapping could pass for a match. Give more items on each side."
            )
        if "shallower network" in self.read:
            self.findings.append(
                "Each depth started from the one before it, so deeper networks inherit the "
                "searched map. To start them at random, set --config.search=False."
            )
        first_seeds = [result for result in self.results if result.mapping.seed == self.seeds[0]]
        sections = [*map(report.of_table, own), *sections, self.training(first_seeds)]
        succeeded = any(row["mapping"] for row in rows)
        return self.write(rows, own, sections, succeeded=succeeded, **fields)

    def write(
        self,
        rows: list[Row],
        own: Sequence[Table],
        sections: Sequence[Section],
        *,
        g: Result | None = None,
        final: Result | None = None,
        lead: Sequence[Section] = (),
        repeats: Repeats[Path] | None = None,
        judged: Verdict | None = None,
        search_record: Record | None = None,
        **fields: Any,
    ) -> Record:
        """Writes the experiment's `own` tables, the report and the summary, which it returns.

        The sections of `lead` follow the verdict, if the final mapping was `judged`.
        """
        judged = judged and judged._replace(next_step=self.phrase(judged.next_step))
        own = [table for table in own if table.lines]
        if idle := ", ".join(f"--config.{key}" for key in self.changed if key not in self.read):
            is_full, recipe = self.config.ladder == "full", self.config.recipe
            how = "on the full ladder" if is_full else f"with the recipe {recipe}"
            self.notes.append(
                f"No effect: nothing that this run trained, {how}, depends on {idle}."
            )
            print(self.notes[-1], file=sys.stderr)
        if stopped := dict.fromkeys(result.stopped for result in self.results if result.stopped):
            advice = ["--config.train.stop_early=False trains in full."]
            self.notes.append(
                " ".join([*stopped, *(advice if self.config.train.stop_early else [])])
            )
        summary = {
            "format_version": records.FORMAT_VERSION,
            "experiment": self.config.experiment,
            "task": self.task.name,
            "ladder": self.record["config"]["ladder"],
            "k1": g and g.mapping.depth,
            "rung": None,
            "mapping": final and final.export.relative_to(self.workdir).as_posix(),
            "threshold": self.threshold,
            **(judged.fields() if judged else {"verdict": None}),
            "findings": self.findings,
            "warnings": list(dict.fromkeys(self.warnings)),
            "notes": [*self.task.notes, *self.notes],
            "rows": rows,
            **fields,
            "tables": [
                {"name": t.name, "caption": t.caption, "cells": tables.cells(t)} for t in own
            ],
        }

        def write_files() -> None:
            for table in own:
                tables.save(table, self.workdir / run_directory.TABLES)
            place = buckets.shown(self.workdir.absolute())
            command = report.apply_command(place) if final else ""
            path = self.workdir / run_directory.REPORT_FILE
            report.write(path, summary=summary, sections=sections, lead=lead, command=command)
            if search_record:
                records.write(self.workdir / run_directory.SEARCH_FILE, search_record)
            verdicts.withdraw(self.workdir / run_directory.STAGES)
            verdicts.spread_rejection(self.workdir, summary)
            if judged and final:
                verdicts.save(final.export, judged, repeats)
            stages = list(dict.fromkeys(result.directory for result in self.results))
            run_directory.finish(self.workdir, self.record, summary, stages)

        buckets.publish(self.workdir, write_files)
        return summary


def scorer_of(config: ConfigDict, task: Task, describe: Describe | None) -> Scorer:
    measures = own_parts.ladder_of(config, task).measures
    if config.layout_only and config.ladder == "paper":
        measures = measures._replace(evaluator=None)
    return Scorer(task, measures, describe or config.descriptor)


def check_features(config: ConfigDict, scorer: Scorer) -> None:
    """Refuses a descriptor or a backbone that cannot be used, before any training."""
    _ = scorer.judge
    if config.ladder == "paper":
        backbones.check(config)


def meshes_of(config: ConfigDict, task: Task) -> list[jax.sharding.Mesh]:
    """One for each lane. Workers are processes that run side by side already."""
    mesh = devices.mesh(config.train.batch_size, config.max_devices, math.prod(task.a.item_shape))
    most = 1 if config.worker else config.max_stages
    return lanes.plan(mesh, max_devices=config.max_devices, max_stages=most)


def as_worker(study: Study, one_pass: Callable[[Study], Record]) -> Record | None:
    """Takes whichever stages no other worker holds. None if the report is left to the others.

    Whoever ends a stage makes another pass, so the last to finish finds nothing missing.
    """
    while True:
        ended_before, fresh = len(study.ended), copy.copy(study)
        fresh.results, fresh.findings, fresh.warnings, fresh.skipped = [], [], [], []
        fresh.notes = list(study.notes)
        try:
            return one_pass(fresh)
        except BusyError:  # a stage that all the rest depend on
            print("Waiting for another worker...", file=sys.stderr)
            time.sleep(_WAIT_SECONDS)
        except StagesRemainError:
            if len(study.ended) == ended_before:
                return None
