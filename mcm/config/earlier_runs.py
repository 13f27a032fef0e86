"""Lets a stored run go on with its data as it read them when it began."""

import contextlib
import dataclasses
import glob
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcm.data.domains import Format, Task
from mcm.errors import InputError
from mcm.io import frames
from mcm.kinds.opening import load_mapping
from mcm.runtime import exports, records, run_directory
from mcm.runtime.mapping import FORWARD
from mcm.runtime.records import Record

NOTE = (
    "This run began by taking its data as stored, and goes on so. To leave out what is no "
    "measurement, such as ids, codes, no-data pixels and missing points, train in a new --workdir."
)
_AS_STORED = {"as_stored": True}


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


def with_exported_formats(task: Task, workdir: Path) -> Task:
    """Tables' formats as the run first wrote them, for they are part of each mapping's digest.

    A stage that is exported again would otherwise not be the one that later stages began from.
    """
    exported = workdir.glob(f"{run_directory.STAGES}/**/{exports.FOLDERS[FORWARD]}")
    for export in sorted(exported) if task.kind == "vectors" else ():
        with contextlib.suppress(InputError):  # It may be the one that is damaged.
            mapping = load_mapping(export)
            if (mapping.source, mapping.target) == (task.a.format, task.b.format):
                return _with_formats(task, mapping.source, mapping.target)
    return task


def may_be_in(workdir: Path) -> bool:
    """Whether it holds a run that may have read its data otherwise than today's default does."""
    recorded = run_directory.recorded(workdir)
    return bool(recorded and _is_as_stored(recorded["data"]))


def may_be_among_defaults(prefix: str) -> bool:
    """The same of the default workdirs whose names begin so."""
    for workdir in Path("runs").glob(f"{glob.escape(prefix)}*"):
        with contextlib.suppress(InputError, OSError):  # Another run's damage does not matter.
            if may_be_in(workdir):
                return True
    return False


def _with_formats(task: Task, source: Format, target: Format) -> Task:
    a, b = dataclasses.replace(task.a, format=source), dataclasses.replace(task.b, format=target)
    return dataclasses.replace(task, a=a, b=b)


def _is_as_stored(identity: Record) -> bool:
    """Releases before 0.2 knew no other way, and recorded nothing of it. Nor do sets."""
    return all(value for key, value in identity.items() if key.endswith("as_stored"))
