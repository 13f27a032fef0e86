"""Tunes glibc's allocator for XLA on a CPU. Any MALLOC_* environment variable turns this off."""

import ctypes
import functools
import mmap
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_MADV_HUGEPAGE = 14  # some builds of Python lack the name
_KEPT_BYTES = 2**31 - 1
_HUGE_PAGE_BYTES = _KEPT_BYTES - 2**26


@functools.cache
def reuse_freed_memory() -> None:
    """Keeps freed memory in the process, on huge pages. Call it before JAX starts its threads.

    XLA allocates a step's scratch space anew on every call. By default glibc hands a block of
    that size back to the kernel each time, and faulting it in again can double a step.
    """
    if not (libc := _libc()):
        return
    libc.mallopt(_M_ARENA_MAX, 1)  # other arenas unmap their memory regardless
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
    # The advice outlasts the block, and none of it takes memory until it is used.
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(_HUGE_PAGE_BYTES):
        libc.madvise(ctypes.c_void_p(block & -mmap.PAGESIZE), _HUGE_PAGE_BYTES, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))


def release_gaps() -> None:
    """Gives back the pieces that compiling leaves free, which are too small for scratch space."""
    if libc := _libc():
        libc.malloc_trim(_KEPT_BYTES)


@functools.cache
def _libc() -> ctypes.CDLL | None:
    chosen = any(name.startswith("MALLOC_") for name in os.environ)
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" and not chosen else None
