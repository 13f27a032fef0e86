"""Settings of the whole process. The commands ask for them; the library never does."""

import contextlib
import ctypes
import functools
import os
import platform
import re
import warnings
from pathlib import Path
from typing import Any

from mcm.io import files

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4  # from glibc's malloc.h
_KEPT_BYTES, _THREAD_HEAP_BYTES = 2**31 - 1, 2**26
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


def tune_process() -> None:
    """Makes this process faster at training, as the commands do. Call it before using JAX.

    It keeps compiled programs in mcm's cache folder, unless JAX has a cache already or the run has
    several processes. On Linux it tells glibc to keep freed memory in the process, unless any
    MALLOC_* environment variable is set.
    """
    import jax  # not above, as the benchmark's rivals tune their allocator without it
    from jax.experimental.compilation_cache import compilation_cache

    reuse_freed_memory()
    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    if jax.distributed.is_initialized():
        return
    with contextlib.suppress(OSError):  # without a home to write to, it only compiles again
        (folder := _cache()).mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        compilation_cache.reset_cache()  # JAX reads those settings only once
        warnings.showwarning = functools.partial(_deleting_damaged, folder, warnings.showwarning)


def leave_own_cache() -> None:
    """Only process 0 writes a cache. If it alone finds a program there, the others can hang."""
    import jax

    if jax.config.jax_compilation_cache_dir == str(_cache()):  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", None)


def _cache() -> Path:
    return files.cache_folder() / "compiled"


def _deleting_damaged(folder: Path, show: Any, message: Any, *details: Any, **more: Any) -> None:
    """A kill can cut an entry short. JAX then only warns, and never writes over it."""
    if not (found := _UNREADABLE.match(str(message))):
        show(message, *details, **more)
        return
    with contextlib.suppress(OSError):
        for entry in folder.glob(f"{found[1]}-*"):
            entry.unlink()


@functools.cache
def reuse_freed_memory() -> None:
    """XLA allocates a step's scratch space anew on every call.

    By default glibc hands such a block back to the kernel each time, and faulting it in again is
    slow. It still does so above 64 MB, unless all threads share one heap, which costs more.
    """
    if not (libc := _libc()):
        return
    libc.mallopt(_M_TOP_PAD, _THREAD_HEAP_BYTES)  # or a thread unmaps its heap once that is empty
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def release_gaps() -> None:
    """Gives back the pieces that compiling leaves free, which are too small for scratch space."""
    if reuse_freed_memory.cache_info().currsize and (libc := _libc()):
        libc.malloc_trim(0)


@functools.cache
def _libc() -> ctypes.CDLL | None:
    chosen = any(name.startswith("MALLOC_") for name in os.environ)
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" and not chosen else None
