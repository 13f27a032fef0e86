"""Temporary folders that the next one clears away, if their process was killed."""

import contextlib
import hashlib
import shutil
import socket
import tempfile
from pathlib import Path

import filelock

from mcm.io import locks

_LOCK, _FILES = ".lock", "files"


class Scratch:
    """A new empty `folder`, which lasts until the end of a `with` block or of the process.

    Its process holds a lock beside it, so a lock that is free marks a folder that was abandoned.
    """

    def __init__(self) -> None:
        # Hosts may share TMPDIR and yet not see each other's locks, so each clears only its own.
        host = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
        prefix = f"mcm-scratch-{host}-"
        _remove_abandoned(prefix)
        self._held = contextlib.ExitStack()
        root = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix=prefix)))
        self._held.enter_context(locks.acquire(root / _LOCK))
        self.folder = root / _FILES
        self.folder.mkdir()  # only now, as others look for it before they try the lock

    def __enter__(self) -> Path:
        return self.folder

    def __exit__(self, *error: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)  # before the lock is free
        self._held.close()


def _remove_abandoned(prefix: str) -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{prefix}*/{_FILES}"):
        lock = filelock.FileLock(folder.parent / _LOCK, timeout=0, fallback_to_soft=False)
        with contextlib.suppress(OSError), lock:  # it is in use, or is another user's
            shutil.rmtree(folder.parent)
