"""Opens saved mappings of any kind, without importing what only training needs."""

import dataclasses
import os
from pathlib import Path

from mcm.kinds import KINDS
from mcm.runtime import buckets, exports, run_directory, verdicts
from mcm.runtime.mapping import Mapping


@buckets.naming_urls()
def load(path: str | os.PathLike[str], *, reverse: bool = False) -> Mapping:
    """Opens a run directory's final mapping, or one stage's.

    With `reverse`, the mapping goes from B to A. Only g is trained that way, so for a run
    directory that is g's reverse.
    """
    folder = run_directory.to_read(path)
    export = run_directory.find_mapping(folder, reverse=reverse)
    mapping = verdicts.attached(load_mapping(export), export, load_mapping)
    if reverse and (forward := run_directory.recorded_verdict(folder)):
        return dataclasses.replace(mapping, judged=verdicts.of_reverse(forward))
    return mapping


def load_mapping(export: Path) -> Mapping:
    return exports.load(export, *(kind.format for kind in KINDS.values()))
