"""The verdict that a run leaves in its final mapping's export, and the fits that it rested on."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from mcm.errors import InputError
from mcm.evaluation.verdict import UNJUDGED, Verdict
from mcm.runtime import buckets, exports, records
from mcm.runtime.mapping import Mapping, Repeats

_FILE = "verdict.json"


def save(export: Path, verdict: Verdict, repeats: Repeats[Path] | None) -> None:
    record = verdict.fields() | {"digest": exports.digest(export)}
    if repeats:
        places = [Path(os.path.relpath(each, export)).as_posix() for each in repeats.fits]
        record["repeats"] = repeats._asdict() | {"fits": places}
    records.write(export / _FILE, record)


def withdraw(stages: Path) -> None:
    """A repeat with other settings or anchors may end in another mapping, and refute this one."""
    for path in stages.glob(f"*/*/{_FILE}"):
        path.unlink()


def attached(mapping: Mapping, export: Path, load: Callable[[Path], Mapping]) -> Mapping:
    """The mapping with its verdict, unless it has been exported again since it was judged."""
    if not (export / _FILE).exists():
        return mapping
    with records.reading(export / _FILE) as record:
        if record["digest"] != exports.digest(export):
            return mapping
        repeats = Repeats(**record["repeats"]) if "repeats" in record else None
        opener = repeats and functools.partial(_opened, repeats, export.absolute(), load)
        return dataclasses.replace(mapping, judged=Verdict.from_fields(record), open_repeats=opener)


def of_reverse(forward: Verdict) -> Verdict:
    """The way back from a wrong mapping is wrong, but that from a right one may not be right."""
    return forward if forward.word == "reject" else UNJUDGED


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
