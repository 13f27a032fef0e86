"""Orbax checkpoints of the train state, verified when they are read.

Every process holds the whole state, so one saves or restores it alone, as arrays on the host.
"""

import contextlib
import errno
import logging
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from mcm import files
from mcm.data.domains import array_digest
from mcm.runtime import versions
from mcm.training.state import TrainState

_KEPT = 2
_SPARE_BYTES = 2**20
_log = logging.getLogger(__name__)


def save(directory: Path, state: TrainState) -> None:
    """Returns once the state is on disk. Orbax names a step's folder only when it is complete."""
    state = jax.device_get(state)
    # Orbax restores a flipped bit without complaint, so the digest is ours to keep.
    metadata = {"format_version": versions.FORMAT_VERSION, "digest": _digest(state)}
    folder = directory.absolute() / str(int(state.step))
    try:
        _check_space(directory.parent, sum(leaf.nbytes for leaf in jax.tree.leaves(state)))
        with _checkpointer() as checkpointer:
            checkpointer.save(folder, state, custom_metadata=metadata)
            checkpointer.wait_until_finished()
    except (OSError, ValueError) as error:  # the second is how TensorStore reports a full disk
        _remove_unfinished(directory)
        raise files.storage_error(folder, error) from None
    for folder in _newest_first(directory)[_KEPT:]:
        shutil.rmtree(folder)


def restore(directory: Path, like: TrainState) -> TrainState | None:
    """Returns the newest sound checkpoint, shaped as `like`, if there is one."""
    _remove_unfinished(directory)
    for folder in _newest_first(directory):
        if (state := _read(folder.absolute(), like)) is not None:
            return state
        aside = folder.with_suffix(".damaged")
        _log.warning("%s is damaged. Moved it to %s; going back a checkpoint.", folder, aside.name)
        shutil.rmtree(aside, ignore_errors=True)
        folder.rename(aside)
    return None


def _check_space(directory: Path, size: int) -> None:
    """A save that fails midway leaves Orbax's threads printing tracebacks."""
    if shutil.disk_usage(directory).free < size + _SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _remove_unfinished(directory: Path) -> None:
    for unfinished in directory.glob("*.orbax-checkpoint-tmp*"):
        shutil.rmtree(unfinished, ignore_errors=True)


def _read(folder: Path, like: TrainState) -> TrainState | None:
    with _checkpointer() as checkpointer:
        # Orbax reports damage with many exception types, plain Exception among them.
        try:
            metadata = checkpointer.metadata(folder).custom_metadata
            version, digest = metadata["format_version"], metadata["digest"]
        except Exception:
            return None
        versions.check_version(version, folder)
        try:
            state = checkpointer.restore(folder, jax.device_get(like))
        except Exception:
            return None
    return state if _digest(state) == digest else None


def _digest(state: TrainState) -> str:
    return array_digest(*(np.asarray(leaf) for leaf in jax.tree.leaves(state)))


def _newest_first(directory: Path) -> list[Path]:
    steps = [folder for folder in directory.glob("*") if folder.name.isdigit()]
    return sorted(steps, key=lambda folder: -int(folder.name))


@contextlib.contextmanager
def _checkpointer() -> Iterator[ocp.StandardCheckpointer]:
    """Orbax logs dozens of lines a save, which would bury the progress bar."""
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with ocp.StandardCheckpointer(multiprocessing_options=alone) as checkpointer:
            yield checkpointer
    finally:
        logger.setLevel(level)
