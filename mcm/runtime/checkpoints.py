"""Orbax checkpoints of the train state, verified when they are read."""

import contextlib
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from mcm.data.domains import array_digest
from mcm.runtime import versions
from mcm.training.state import TrainState

_KEPT = 2
_log = logging.getLogger(__name__)


def save(directory: Path, state: TrainState) -> None:
    """Returns once the state is on disk. Orbax names a step's folder only when it is complete."""
    # Orbax restores a flipped bit without complaint, so the digest is ours to keep.
    metadata = {"format_version": versions.FORMAT_VERSION, "digest": _digest(state)}
    with _checkpointer() as checkpointer:
        checkpointer.save(
            directory.absolute() / str(int(state.step)), state, custom_metadata=metadata
        )
        checkpointer.wait_until_finished()
    for folder in _newest_first(directory)[_KEPT:]:
        shutil.rmtree(folder)


def restore(directory: Path, like: TrainState) -> TrainState | None:
    """Returns the newest sound checkpoint, shaped and placed as `like`, if there is one."""
    for unfinished in directory.glob("*.orbax-checkpoint-tmp*"):
        shutil.rmtree(unfinished)
    for folder in _newest_first(directory):
        if (state := _read(folder.absolute(), like)) is not None:
            return state
        aside = folder.with_suffix(".damaged")
        _log.warning("%s is damaged. Moved it to %s; going back a checkpoint.", folder, aside.name)
        shutil.rmtree(aside, ignore_errors=True)
        folder.rename(aside)
    return None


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
            state = checkpointer.restore(
                folder, jax.tree.map(ocp.utils.to_shape_dtype_struct, like)
            )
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
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            yield checkpointer
    finally:
        logger.setLevel(level)
