"""All that lets the runs and exports of earlier releases open, and go on as they began.

The modules that read runs and exports import this one, so it imports none of them.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcm.data.domains import Format, Task
from mcm.errors import InputError
from mcm.io import frames
from mcm.runtime import records
from mcm.runtime.records import Record

Array = Any  # of NumPy or of JAX

NOTE = (
    "This run began by taking its data as stored, and goes on so. To leave out what is no "
    "measurement, such as ids, codes, no-data pixels and missing points, train in a new --workdir."
)
# Data have their digests.
_INCIDENTAL = ("data", "name", "worker", "max_devices", "max_stages", "tensorboard")
_AS_STORED = {"as_stored": True}

_DEEP_CUT = 0.5  # deviations below 0, which no misfit of a column that reaches 0 explains
_FEW_COLUMNS = 32  # below which columns without names are likely to correspond
KEPT = (
    "An earlier release finished this run, so it keeps its choice, scores, verdict and report. To "
    "have the data searched and judged by today's rule, train in a new --workdir."
)


# Choices


def finished_summary(workdir: Path, recorded: Record | None, wanted: Record) -> Record | None:
    """The summary of a whole run of Algorithm 1 that an earlier rule chose and judged.

    None unless `wanted`, which is what run.json would now hold, asks for that same run.
    """
    if not (recorded and (workdir / "summary.json").exists()):
        return None
    summary, stored = (records.read(workdir / name) for name in ("summary.json", "run.json"))
    if "evidence" in summary or not (summary.get("verdict") and summary["mapping"]):
        return None
    was, now = (_deciding(run["config"]) for run in (recorded, wanted))
    if records.changes(was, now) or records.changes(recorded["data"], wanted["data"]):
        return None
    if stored.get("anchors") != wanted.get("anchors"):
        return None
    exports = [workdir / row["mapping"] for row in summary["rows"] if row["mapping"]]
    unfinished = [path for path in workdir.glob("stages/*/stage.json") if not _has_ended(path)]
    if unfinished or not all((export / "mapping.json").exists() for export in exports):
        return None
    return {"format_version": records.FORMAT_VERSION, **summary}


def began_at_depth_zero(workdir: Path) -> bool:
    """Whether a run on sets began before there were rungs below its affine search."""
    return any(workdir.glob("stages/g-k0-*")) and not any(workdir.glob("stages/rung-*"))


def _deciding(config: Record, prefix: str = "") -> Record:
    """The keys that can change a run's choice, by their dotted names."""
    found: Record = {}
    for key, value in config.items():
        if isinstance(value, dict) and key not in _INCIDENTAL:
            found |= _deciding(value, f"{prefix}{key}.")
        elif key not in _INCIDENTAL and not key.endswith("_every"):
            found[prefix + key] = value
    return found


def _has_ended(fingerprint: Path) -> bool:
    return fingerprint.with_name(records.RESULT_FILE).exists()


# Records


def run_record(stored: Record, workdir: Path) -> Record:
    """What the run.json in `workdir` holds, as this release would have written it."""
    config = stored["config"] | {"data": dict(stored["config"]["data"])}
    origins = dict(stored.get("origins", {}))
    data = dict(stored["data"]) if "data" in stored else _identity_from_stages(workdir, config)
    npz_key = config["data"].pop("npz_key", "")
    origin = origins.pop("data.npz_key", "given")
    if npz_key and not config["data"].get("array"):
        config["data"]["array"] = npz_key
        origins["data.array"] = origin
    for side in "AB":
        # `array` may need a second name for a file of another format. The digests still bind.
        if data.pop(f"{side}'s npz_key", ""):
            data.pop(f"{side}'s array", None)
    return stored | {"config": config, "origins": origins, "data": data}


def format_fields(stored: Record) -> Record:
    """One side of a mapping.json, with the fields that its format has in this release."""
    if stored["kind"] != "vectors" or "npz_key" not in stored:
        return stored
    fields = dict(stored)
    first = {name: fields.pop(name) for name in ("npz_key", "array") if name in fields}
    fields["array"] = first.get("array") or first["npz_key"]
    fields["first_written"] = tuple(first.items())
    return fields


def as_first_written(fields: Record) -> Record:
    """Undoes `format_fields`, so that a mapping which is saved again keeps its digest."""
    stored = dict(fields)
    first = dict(stored.pop("first_written", ()))
    if first:
        stored.pop("array", None)
    return stored | first


def _identity_from_stages(workdir: Path, config: Record) -> Record:
    """The first release's run.json has none, but a g that it trained was on the run's own data."""
    found = Record()
    if config["g"]:
        return found
    for stage in filter(records.has_work, workdir.glob(f"stages/g-k*-seed{config['seed']}")):
        fingerprint = stage / records.FINGERPRINT_FILE
        if fingerprint.exists():
            with records.reading(fingerprint) as record:
                found |= {key: record["fingerprint"][key] for key in ("data.a", "data.b")}
        description = stage / "mapping" / "mapping.json"
        if description.exists():
            with records.reading(description) as record:
                found |= records.preparation("a", record["source"])
                found |= records.preparation("b", record["target"])
    return found


# Settings


def ladder_of(recorded: Record) -> str:
    """A run that names no ladder began when the paper's was the only one."""
    return recorded["config"].get("ladder", "paper")


def binding_settings(recorded: Record, kind: str) -> dict[str, Any]:
    """The values, by dotted key, that a run keeps whatever its experiment.

    A run that trained in full goes on so, and its mapping is judged as when it was chosen. One
    that names neither key trained in full, and judged images by their layout alone.
    """
    config = recorded["config"]
    settings = {}
    if not config.get("train", {}).get("stop_early"):
        settings["train.stop_early"] = False
    if kind == "images":
        settings["layout_only"] = config.get("layout_only", True)
    return settings


# How data were read


class Reading(NamedTuple):
    """`options` replace keys of `data`, and `fields` then replace those of both sides' formats."""

    options: Mapping[str, Any] = {}
    fields: Mapping[str, Any] = {}

    def restored(self, task: Task) -> Task:
        if not self.fields:
            return task
        formats: list[Any] = [task.a.format, task.b.format]
        return _with_formats(task, *(dataclasses.replace(form, **self.fields) for form in formats))


def readings(data: Mapping[str, Any], task: Task | None) -> Iterator[Reading]:
    """How earlier releases may have read `data`. Without a `task`, today's refuses them."""
    if task and task.is_built_in:
        if task.kind == "images":  # The pixels are the same, but the ladder has grown.
            yield Reading(fields=_AS_STORED)
        return
    if task and task.kind == "sets":
        yield Reading({"keep_zeros": True})
    yield Reading(_AS_STORED)
    bare = {key: np.asarray(value) for key, value in data.items() if frames.is_frame(value)}
    if bare:  # The first release dropped a frame's names.
        yield Reading(_AS_STORED | bare)
    if not task:
        yield Reading({"keep_zeros": True})
    if not task and data["decimal"] == "auto":  # 2.137 was once a fraction without a question.
        for mark in ("point", "comma"):
            yield Reading(_AS_STORED | {"decimal": mark}, {"decimal": "auto"})


def resumes(recorded: Record | None, identity: Record | None) -> bool:
    """Whether there is a run, and it began with data that were read as these are."""
    if not (recorded and identity) or _is_as_stored(recorded["data"]) != _is_as_stored(identity):
        return False
    return not records.changes(recorded["data"], identity)


def may_have_read_otherwise(recorded: Record | None) -> bool:
    """Whether there is a run, and it may have read its data otherwise than today's default does."""
    return bool(recorded and _is_as_stored(recorded["data"]))


def with_exported_formats(task: Task, workdir: Path, load: Callable[[Path], Any]) -> Task:
    """Tables' formats as the run first wrote them, for they are part of each mapping's digest.

    A stage that is exported again would otherwise not be the one that later stages began from.
    `load` opens an export.
    """
    if task.kind != "vectors":
        return task
    for export in sorted(workdir.glob("stages/**/mapping")):
        with contextlib.suppress(InputError):  # It may be the one that is damaged.
            mapping = load(export)
            if (mapping.source, mapping.target) == (task.a.format, task.b.format):
                return _with_formats(task, mapping.source, mapping.target)
    return task


def _with_formats(task: Task, source: Format, target: Format) -> Task:
    a, b = dataclasses.replace(task.a, format=source), dataclasses.replace(task.b, format=target)
    return dataclasses.replace(task, a=a, b=b)


def _is_as_stored(identity: Record) -> bool:
    """Releases before 0.2 knew no other way, and recorded nothing of it. Nor do sets."""
    return all(value for key, value in identity.items() if key.endswith("as_stored"))


# Bounds of tables


def cut_cells(source: Any, target: Any, rows: Array, free: Array) -> Array:
    """Where a mapping from a release before 0.2 would enforce an accident of B's rows.

    `free` are the outputs for these `rows`, in B's units and before any bound.
    """
    return _below_unfounded_bound(target, free) | _overwritten(source, target, rows)


def _below_unfounded_bound(target: Any, free: Array) -> Array:
    """Where B never came down to 0, any cut is unfounded. Where it did, a deep one is."""
    limits = np.full(target.shape, -np.inf)
    for at in set(target.non_negative) - set(target.constant) if not target.row_sum else ():
        limits[at] = 0 if target.low[at] > 0 else -_DEEP_CUT * target.spreads[at]
    return free < limits


def _overwritten(source: Any, target: Any, rows: Array) -> Array:
    """Where a column that was constant in B would take the place of the input's own value."""
    origins = np.full(target.shape, -1)
    for at in target.constant:
        if target.columns and target.columns[at] in source.columns:
            origins[at] = source.columns.index(target.columns[at])
        elif source.shape == target.shape and source.shape[0] < _FEW_COLUMNS:
            origins[at] = at
    values = rows[:, origins]
    is_new = (values != np.array(target.mean)) & (values != np.array(source.mean)[origins])
    return is_new & (origins >= 0)
