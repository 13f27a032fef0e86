"""Locks between processes, which a dead holder does not keep, on any file system.

Where the file system has none, as on some Lustre and NFS mounts, the holder renews a *lease* file
instead, and another process takes over once that lapses. So a process that is suspended for long
can lose its stage.
"""

import errno
from pathlib import Path

import filelock

_LEASE_SECONDS = 30.0


def acquire(path: Path, *, wait: bool = True) -> filelock.AcquireReturnProxy:
    """Returns a context that holds the lock. Without `wait`, raises `filelock.Timeout` if taken."""
    try:
        return filelock.FileLock(path, fallback_to_soft=False).acquire(None if wait else 0)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    # Clusters often mount Lustre or NFS without locks. There a holder on another node shows that
    # it lives by renewing a lease, and only waiting out the lease shows that it does not.
    lease = filelock.SoftFileLease(
        path.with_name(f"{path.name}.lease"), lease_duration=_LEASE_SECONDS
    )
    return lease.acquire(None if wait else 1.2 * _LEASE_SECONDS)
