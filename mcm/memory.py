"""Announces work that needs much memory, and refuses it where the process may not use as much."""

import os
import resource
import sys
from pathlib import Path

from mcm.errors import InputError

_BESIDES = 10**9  # the libraries, compiled programs and held-out items
NOTABLE = 10**9
_CGROUP_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Linux does not enforce the last, but Slurm and `ulimit -m` state a job's allowance in it.
_RLIMITS = (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_RSS)


def limit() -> int:
    """The least of the machine's memory, its container's and the process's own limits, in bytes."""
    texts = [path.read_text().strip() for path in map(Path, _CGROUP_FILES) if path.is_file()]
    found = [
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        *(int(text) for text in texts if text.isdigit()),
        *(resource.getrlimit(each)[0] for each in _RLIMITS),
    ]
    return min(size for size in found if size > 0)


def require(size: float, work: str, fix: str) -> None:
    """`size` is the bytes that `work` adds to the process, and `fix` says how to need fewer."""
    if size < NOTABLE:
        return
    needs = f"{work} needs about {(size + _BESIDES) / 1e9:,.1f} GB of memory"
    if size + _BESIDES > (allowed := limit()):
        raise InputError(f"{needs}, and only {allowed / 1e9:,.1f} GB can be used here. {fix}")
    print(f"{needs}.", file=sys.stderr)
