"""Settings of the whole process. The commands ask for them; the library never does."""

import contextlib
import ctypes
import functools
import mmap
import os
import platform

from mcm.io import files

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_MADV_HUGEPAGE = 14  # some builds of Python lack the name
_KEPT_BYTES = 2**31 - 1
_HUGE_PAGE_BYTES = _KEPT_BYTES - 2**26


def tune_process() -> None:
    """Makes this process faster at training, as the commands do. Call it before using JAX.

    It keeps compiled programs in mcm's cache folder, unless JAX has a cache already. On Linux it
    tells glibc to keep freed memory in the process, on huge pages, unless any MALLOC_* environment
    variable is set.
    """
    import jax  # not above, as the benchmark's rivals tune their allocator without it
    from jax.experimental.compilation_cache import compilation_cache

    reuse_freed_memory()
    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    folder = files.cache_folder() / "compiled"
    with contextlib.suppress(OSError):  # without a home to write to, it only compiles again
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        compilation_cache.reset_cache()  # JAX reads those settings only once


@functools.cache
def reuse_freed_memory() -> None:
    """This works fully only before JAX starts its threads.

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
    if reuse_freed_memory.cache_info().currsize and (libc := _libc()):
        libc.malloc_trim(_KEPT_BYTES)


@functools.cache
def _libc() -> ctypes.CDLL | None:
    chosen = any(name.startswith("MALLOC_") for name in os.environ)
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" and not chosen else None
