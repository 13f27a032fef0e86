import errno
import fcntl
import os
import re
import socket

import filelock
import pytest

from mcm.io import locks


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def lock(request, monkeypatch, tmp_path):
    """On a file system without locks."""

    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "_LEASE_SECONDS", 2.0)
    return tmp_path / ".lock"


def test_a_live_holder_keeps_a_lease(lock):
    with locks.acquire(lock), pytest.raises(filelock.Timeout):
        locks.acquire(lock, wait=False)


def test_the_lease_of_a_dead_holder_on_another_node_is_taken_over(lock):
    lease = lock.with_name(".lock.lease")
    with locks.acquire(lock):
        left = re.sub(re.escape(socket.gethostname()), "another-node", lease.read_text())
    lease.write_text(left)
    with locks.acquire(lock):
        assert "another-node" in left
        assert "another-node" not in lease.read_text()
