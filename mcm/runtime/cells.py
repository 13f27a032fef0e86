"""A cell: a piece of work in a directory of its own, done once and by one process at a time."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock

from mcm.errors import InputError
from mcm.runtime import versions

CHECKPOINTS = "checkpoints"
_FINGERPRINT, _RESULT = "stage.json", "result.json"

Record = dict[str, Any]  # JSON values


def complete(directory: Path, fingerprint: Record, work: Callable[[], Record]) -> Record:
    """Returns what `work` returned, now or in an earlier run.

    `fingerprint` holds all that determines the work, by the names that users know.
    """
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"Another process is training {directory}. Wait for it, or use another --workdir."
        ) from None
    with lock:
        _check_fingerprint(directory, fingerprint)
        if (directory / _RESULT).exists():
            print(f"{directory.name}: already finished", file=sys.stderr)
        else:
            versions.write_record(directory / _RESULT, work())
    # Reading even a fresh result back keeps fresh and resumed runs on one path.
    return versions.read_record(directory / _RESULT)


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
