"""Where arrays live: one mesh axis over all devices, along which batches are split."""

import contextlib
from typing import TypeVar

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mcm import files
from mcm.errors import InputError

_T = TypeVar("_T")


def replicated() -> NamedSharding:
    return NamedSharding(_mesh(), PartitionSpec())


def split_by_item() -> NamedSharding:
    return NamedSharding(_mesh(), PartitionSpec("data"))


def replicate(arrays: _T) -> _T:
    """Puts arrays that are equal in every process on all devices."""
    return jax.make_array_from_process_local_data(replicated(), jax.tree.map(np.array, arrays))


def check_batch_size(batch_size: int) -> None:
    if batch_size % (count := jax.device_count()):
        raise InputError(
            f"A batch of {batch_size} does not divide among {count} devices. "
            f"Set --config.train.batch_size to a multiple of {count}."
        )


def cache_compilations() -> None:
    """Keeps compiled programs between runs, unless the user has set JAX's cache up already."""
    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    folder = files.cache_folder() / "compiled"
    with contextlib.suppress(OSError):  # without a home to write to, it only compiles again
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        compilation_cache.reset_cache()  # JAX reads those settings only once


def _mesh() -> Mesh:
    # Not jax.make_mesh, whose explicit axes forbid terms that mix a batch's items.
    return Mesh(sorted(jax.devices(), key=lambda device: device.process_index), ("data",))
