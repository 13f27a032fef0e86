"""The verdict that a run leaves in its exports, and the fits that it rested on."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from mcm.errors import InputError
from mcm.evaluation.verdict import UNJUDGED, Verdict
from mcm.runtime import buckets, exports, records
from mcm.runtime.mapping import FORWARD, Mapping, Repeats
from mcm.runtime.run_directory import STAGES, SUMMARY_FILE

_FILE = "verdict.json"


def save(export: Path, verdict: Verdict, repeats: Repeats[Path] | None) -> None:
    record = verdict.fields() | {"digest": exports.digest(export)}
    if repeats:
        places = [Path(os.path.relpath(each, export)).as_posix() for each in repeats.fits]
        record["repeats"] = repeats._asdict() | {"fits": places}
    records.write(export / _FILE, record)


def withdraw(stages: Path) -> None:
    """A repeat with other settings or anchors may end in another mapping, and refute this one."""
    for path in stages.rglob(_FILE):
        path.unlink()


def spread_rejection(workdir: Path, summary: records.Record) -> None:
    """Marks every mapping of a rejected run, so that a copy of its folder is refused too."""
    for export in _rejected_exports(workdir, summary):
        save(export, Verdict.from_fields(summary), None)


def attached(mapping: Mapping, export: Path, load: Callable[[Path], Mapping]) -> Mapping:
    """The mapping with its verdict, unless it has been exported again since it was judged."""
    record = _own_record(export)
    if record is None:
        return dataclasses.replace(mapping, judged=rejection(export) or UNJUDGED)
    with records.reading(export / _FILE):
        repeats = Repeats(**record["repeats"]) if "repeats" in record else None
        opener = repeats and functools.partial(_opened, repeats, export.absolute(), load)
        return dataclasses.replace(mapping, judged=Verdict.from_fields(record), open_repeats=opener)


def rejection(export: Path) -> Verdict | None:
    """The verdict on the run that an export belongs to, if that is `reject`.

    Earlier releases marked only the final mapping, so the stage and the run around it are asked.
    """
    export = export.resolve()
    for marked in (export, export.parent / exports.FOLDERS[FORWARD]):
        record = _own_record(marked)
        if record and record["verdict"] == "reject":
            return Verdict.from_fields(record)
    workdir = next((above.parent for above in export.parents if above.name == STAGES), None)
    if workdir is None or not (workdir / SUMMARY_FILE).exists():
        return None
    with records.reading(workdir / SUMMARY_FILE) as summary:
        is_rejected = export in _rejected_exports(workdir, summary)
        return Verdict.from_fields(summary) if is_rejected else None


def _own_record(export: Path) -> records.Record | None:
    if not (export / _FILE).exists():
        return None
    with records.reading(export / _FILE) as record:
        return record if record["digest"] == exports.digest(export) else None


def _rejected_exports(workdir: Path, summary: records.Record) -> list[Path]:
    """The way back from a wrong mapping is wrong too, and so are the stages that lost to it."""
    if summary.get("verdict") != "reject":
        return []
    stages = {Path(row["mapping"]).parts[1] for row in summary["rows"] if row["mapping"]}
    return [
        description.parent
        for stage in sorted(stages)
        for description in (workdir / STAGES / stage).rglob(exports.DESCRIPTION_FILE)
    ]


@buckets.naming_urls()
def _opened(
    repeats: Repeats[str], export: Path, load: Callable[[Path], Mapping]
) -> Repeats[Mapping]:
    folders: Sequence[Path] = [export / place for place in repeats.fits]
    if not all(folder.is_dir() for folder in folders):
        raise InputError(
            f"Uncertainty needs the run's other fits, which are not beside {export}. Give the "
            "whole run directory."
        )
    return Repeats([load(folder) for folder in folders], repeats.units, repeats.reverse)
