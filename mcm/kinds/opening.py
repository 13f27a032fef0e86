"""Opens saved mappings of any kind, without importing what only training needs."""

import os
from pathlib import Path

from mcm.errors import RejectedError
from mcm.kinds import KINDS
from mcm.runtime import buckets, exports, run_directory, verdicts
from mcm.runtime.mapping import Mapping


@buckets.naming_urls()
def load(
    path: str | os.PathLike[str], *, reverse: bool = False, allow_rejected: bool = False
) -> Mapping:
    """Opens a run directory's final mapping, or one stage's.

    With `reverse`, the mapping goes from B to A. Only g is trained that way, so for a run
    directory that is g's reverse. Any mapping of a rejected run raises `RejectedError`, unless
    `allow_rejected` is set.
    """
    export = run_directory.find_mapping(run_directory.to_read(path), reverse=reverse)
    mapping = verdicts.attached(load_mapping(export), export, load_mapping)
    if mapping.verdict == "reject" and not allow_rejected:
        raise RejectedError(
            f"The mapping in {path} was rejected.\n{mapping.judged.text(brief=True)}\n"
            "To use it all the same, pass allow_rejected=True."
        )
    return mapping


def load_mapping(export: Path) -> Mapping:
    return exports.load(export, *(kind.format for kind in KINDS.values()))
