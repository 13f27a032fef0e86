"""The stages of the full ladder: low rungs in folds, their refits, and an h for images."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any

import numpy as np

from mcm import progress
from mcm.experiments.builder import Builder
from mcm.experiments.study import Result, Study
from mcm.kinds.images.rungs import LocalLadder
from mcm.kinds.ladder import LowLadder, LowRung
from mcm.kinds.opening import load_mapping
from mcm.runtime import buckets, exports, hosts, lanes, records
from mcm.runtime.mapping import BACKWARD, FORWARD
from mcm.runtime.stage import Start


def cross_validated(study: Study, low: LowLadder, rung: LowRung, below: Result | None) -> Result:
    """Fits a low rung for each fold, and scores each fit on items that it has not seen."""
    directory, direction = study.directory(_name("rung", study, rung)), _direction(rung)
    folders = [directory / f"fold{fold}" / exports.FOLDERS[direction] for fold in range(low.folds)]

    @progress.clock(f"Fitting {rung.words}")
    def work() -> records.Record:
        starts = below.folds if below else [None] * low.folds
        fits = [functools.partial(low.fit, rung, fold, start) for fold, start in enumerate(starts)]
        folds = lanes.results(fits, study.meshes if low.uses_lanes else ())
        for folder, each in zip(folders, folds, strict=True):
            exports.save(folder, each)
        value, influence = low.estimate(rung, folds)
        return {"discrepancy": value, "influence": influence.tolist()}

    fields = {"discrepancy": float, "influence": list}
    record = records.complete(directory, _rung_fingerprint(study, rung), work, fields=fields)
    folds, influence = list(map(load_mapping, folders)), np.array(record["influence"])
    facts = {"rung": rung.words + ", from B to A" * rung.reverse}
    found = Result(folders[0].parent, {direction: folds[0]}, record["discrepancy"], facts=facts)
    return dataclasses.replace(found, influence=influence, folds=folds, fold_exports=folders)


def refitted(study: Study, low: LowLadder, chosen: dict[LowRung, Result]) -> Result:
    """Fits a low rung for each direction to all the data. The first is g, and keeps its score."""
    rung, result = next(iter(chosen.items()))
    others = "".join(f"-and-{other.name}" for other in list(chosen)[1:] if other.name != rung.name)
    directory = study.directory(_name("g", study, rung) + others)
    folders = {_direction(each): directory / exports.FOLDERS[_direction(each)] for each in chosen}

    @progress.clock("Fitting the chosen rung to all the data")
    def work() -> records.Record:
        for each, tried in chosen.items():
            exports.save(folders[_direction(each)], low.refit(each, tried.folds))
        return {"mappings": list(folders)}

    records.complete(directory, _rung_fingerprint(study, rung), work, fields={"mappings": list})
    mappings = {direction: load_mapping(folder) for direction, folder in folders.items()}
    return dataclasses.replace(result, directory=directory, mappings=mappings)


def supplied_rung(study: Study, low: LowLadder, export: Path) -> Result:
    """Copies a low rung that another run chose, in the direction that suits these data."""
    g, directory = load_mapping(export), study.directory(f"g-supplied-{exports.digest(export)[:8]}")
    sources = {FORWARD: study.task.a.format, BACKWARD: study.task.b.format}
    ways = [way for way, source in sources.items() if source == g.source]
    rungs = {way: LowRung("supplied", "", reverse=way == BACKWARD) for way in ways}
    value, direction = hosts.by_leader(
        lambda: min((low.estimate(rung, [g, g]).value, way) for way, rung in rungs.items())
    )
    buckets.publish(directory, lambda: exports.save(directory / exports.FOLDERS[direction], g))
    facts = {"rung": "the supplied g" + ", from B to A" * (direction == BACKWARD)}
    study.findings.append(f"g is {facts['rung']}. Its patch distance here is {value:z.3f}.")
    return Result(directory, {direction: g}, value, facts=facts, folds=[g])


def from_rung(study: Study, low: LocalLadder, export: Path) -> Result:
    """Trains h from a low rung, which is read from its export."""
    builder, reverse = Builder(study), export.name == exports.FOLDERS[BACKWARD]
    lam = 1.0 if reverse else builder.settings["lam"]
    plan = low.stage_two(load_mapping(export), reverse=reverse, lam=lam)
    builder.settings.read |= {"g": exports.digest(export), "B": study.task.b.digest}
    builder.settings.read["train.learning_rate"] = plan.rate * study.config.train.learning_rate
    builder.settings.read["train.h_steps"] = math.ceil(plan.length * study.config.train.h_steps)
    builder.streams = builder.shapes = {"a": plan.stream}
    builder.build(plan.objective, {FORWARD: plan.trained}, steps="train.h_steps")
    builder.exported = {FORWARD: plan.exported}
    builder.start = lambda: Start({FORWARD: {"params": plan.start()}})
    name = f"h-seed{study.config.seed}{'' if reverse else f'-lam{lam:g}'}-from-{export.parent.name}"
    return builder.run(name, depth=plan.depth, seed=study.config.seed)


def on_held_out(study: Study, result: Result) -> Result:
    """The same result, with the discrepancy of its mapping on the held-out items."""

    def estimate() -> list[Any]:
        value, influence = study.scorer.evaluator.held_out(study.outputs(result.mapping))
        return [value, influence.tolist()]

    value, influence = hosts.by_leader(estimate)
    return dataclasses.replace(result, discrepancy=value, influence=np.array(influence))


def _direction(rung: LowRung) -> str:
    return BACKWARD if rung.reverse else FORWARD


def _name(prefix: str, study: Study, rung: LowRung) -> str:
    return f"{prefix}-{rung.name}{'-reverse' * rung.reverse}-seed{study.config.seed}"


def _rung_fingerprint(study: Study, rung: LowRung) -> records.Record:
    data = {"data.a": study.task.a.digest, "data.b": study.task.b.digest}
    steps = {"train.steps": study.config.train.steps} if rung.effort else {}
    return data | steps | {"seed": study.config.seed, "parts": rung.parts}
