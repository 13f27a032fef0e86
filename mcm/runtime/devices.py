"""Where arrays live: one mesh axis over all devices, along which batches are split."""

import ctypes
import functools
import os
import platform

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mcm.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def replicated() -> NamedSharding:
    return NamedSharding(_mesh(), PartitionSpec())


def split_by_item() -> NamedSharding:
    return NamedSharding(_mesh(), PartitionSpec("data"))


def check_batch_size(batch_size: int) -> None:
    if batch_size % (count := jax.device_count()):
        raise InputError(
            f"A batch of {batch_size} does not divide among {count} devices. "
            f"Set --config.train.batch_size to a multiple of {count}."
        )


@functools.cache
def reuse_freed_memory() -> None:
    """Tells glibc to keep freed memory in the process. Call it before JAX starts its threads.

    XLA allocates a step's scratch space anew on every call. By default glibc hands a block of
    that size back to the kernel each time, and faulting it in again can double a CPU step.
    Setting any MALLOC_* environment variable leaves the allocator alone.
    """
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)  # other arenas unmap their memory regardless
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _mesh() -> Mesh:
    # Not jax.make_mesh, whose explicit axes forbid terms that mix a batch's items.
    return Mesh(jax.devices(), ("data",))
