"""A cell: a piece of work in a directory of its own, done once and by one run at a time."""

import contextlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock

from mcm.errors import BusyError, InputError
from mcm.runtime import hosts, versions

CHECKPOINTS = "checkpoints"
_FINGERPRINT, _RESULT = "stage.json", "result.json"

Record = dict[str, Any]  # JSON values


def complete(
    directory: Path, fingerprint: Record, work: Callable[[], Record], *, together: bool = False
) -> Record:
    """Returns what `work` returned, now or in an earlier run.

    `fingerprint` holds all that determines the work, by the names that users know. Of a run's
    processes, only the leader works, unless they must do it `together`.
    """
    with contextlib.ExitStack() as held:
        if hosts.by_leader(lambda: _claim(directory, fingerprint, held)):
            record = work() if together else hosts.by_leader(work)
            hosts.by_leader(lambda: versions.write_record(directory / _RESULT, record))
    # Reading even a fresh result back keeps fresh and resumed runs on one path.
    return hosts.by_leader(lambda: versions.read_record(directory / _RESULT))


def _claim(directory: Path, fingerprint: Record, held: contextlib.ExitStack) -> bool:
    """Says whether the work remains to be done. If so, `held` has the cell's lock."""
    if not (directory / _RESULT).exists():
        directory.mkdir(parents=True, exist_ok=True)
        try:
            # The kernel drops the lock with its process, so a dead one blocks nobody.
            held.enter_context(filelock.FileLock(directory / ".lock").acquire(timeout=0))
        except filelock.Timeout:
            raise BusyError(
                f"Another process is training {directory}. Wait for it, use another --workdir, or "
                "share the work with --config.worker=True."
            ) from None
    _check_fingerprint(directory, fingerprint)
    if finished := (directory / _RESULT).exists():
        print(f"{directory.name}: already finished", file=sys.stderr)
    return not finished


def _check_fingerprint(directory: Path, fingerprint: Record) -> None:
    path = directory / _FINGERPRINT
    # Until something has been saved, a corrected command loses nothing.
    has_work = any(directory.glob(f"{CHECKPOINTS}/*")) or (directory / _RESULT).exists()
    if not (has_work and path.exists()):
        versions.write_record(path, {"fingerprint": fingerprint})
    saved, wanted = versions.read_record(path)["fingerprint"], json.loads(json.dumps(fingerprint))
    changes = [
        f"{key} (was {saved.get(key)!s:.16}, now {wanted.get(key)!s:.16})"
        for key in sorted(saved.keys() | wanted.keys())
        if saved.get(key) != wanted.get(key)
    ]
    if changes:
        raise InputError(
            f"{directory} was trained with other settings or data: {', '.join(changes)}. "
            "Restore them, or give a new --workdir."
        )
