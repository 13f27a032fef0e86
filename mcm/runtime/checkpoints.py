"""Orbax checkpoints of the train state, verified when they are read.

Every process holds the whole state, so one saves or restores it alone, as arrays on the host. Call
both under `buckets.changing`, as Orbax keeps settings for the whole process.
"""

import contextlib
import errno
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from mcm.data.domains import array_digest
from mcm.errors import InputError
from mcm.io import files
from mcm.runtime import buckets, records
from mcm.training import TrainState

_KEPT = 2
_SPARE_BYTES = 2**20
_log = logging.getLogger(__name__)


def save(directory: Path, state: TrainState) -> None:
    """Returns once the state is on disk. Orbax names a step's folder only when it is complete."""
    state = jax.device_get(state)
    # Orbax restores a flipped bit without complaint, so the digest is ours to keep.
    metadata = {"format_version": records.FORMAT_VERSION, "digest": _digest(state)}
    folder = directory.absolute() / str(int(state.step))
    try:
        _check_space(directory.parent, sum(leaf.nbytes for leaf in jax.tree.leaves(state)))
        directory.mkdir(exist_ok=True)
        with _checkpointer(folder) as (checkpointer, path):
            checkpointer.save(path, state, custom_metadata=metadata)
            checkpointer.wait_until_finished()
    except (OSError, ValueError) as error:  # the second is how TensorStore reports a full disk
        _remove_unfinished(directory)
        raise files.storage_error(folder, error) from None
    _remove_old(directory)
    buckets.upload(directory)


def restore(directory: Path, like: TrainState) -> TrainState | None:
    """Returns the newest sound checkpoint, shaped as `like`, if there is one."""
    _remove_unfinished(directory)
    for folder in _newest_first(directory):
        if (state := _read(folder.absolute(), like)) is not None:
            _remove_old(directory)  # which an interrupted save or upload has left
            return state
        aside = folder.with_suffix(".damaged")
        place = buckets.shown(folder)
        _log.warning("%s is damaged. Moved it to %s; going back a checkpoint.", place, aside.name)
        shutil.rmtree(aside, ignore_errors=True)
        folder.rename(aside)
    return None


def _check_space(directory: Path, size: int) -> None:
    """A save that fails midway leaves Orbax's threads printing tracebacks."""
    if shutil.disk_usage(directory).free < size + _SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _remove_old(directory: Path) -> None:
    for folder in _newest_first(directory)[_KEPT:]:
        shutil.rmtree(folder)


def _remove_unfinished(directory: Path) -> None:
    for unfinished in directory.glob("*.orbax-checkpoint-tmp*"):
        shutil.rmtree(unfinished, ignore_errors=True)


def _read(folder: Path, like: TrainState) -> TrainState | None:
    with _checkpointer(folder) as (checkpointer, path):
        # Orbax reports damage with many exception types, plain Exception among them.
        try:
            metadata = checkpointer.metadata(path)
            version, digest = (metadata.custom_metadata[k] for k in ("format_version", "digest"))
            saved = _shapes(metadata.item_metadata.tree)
        except Exception:
            return None
        records.check_version(version, folder)
        if unlike := saved.items() ^ _shapes(like).items():
            raise InputError(
                f"{folder} holds other arrays than this network and optimiser have, such as "
                f"{min(unlike)[0]}. Restore the code that wrote it, or give a new --workdir."
            )
        try:
            state = checkpointer.restore(path, jax.device_get(like))
        except Exception:
            return None
    return state if _digest(state) == digest else None


def _shapes(tree: Any) -> dict[str, tuple[int, ...]]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): tuple(leaf.shape)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _digest(state: TrainState) -> str:
    return array_digest(*(np.asarray(leaf) for leaf in jax.tree.leaves(state)))


def _newest_first(directory: Path) -> list[Path]:
    steps = [folder for folder in directory.glob("*") if folder.name.isdigit()]
    return sorted(steps, key=lambda folder: -int(folder.name))


@contextlib.contextmanager
def _checkpointer(folder: Path) -> Iterator[tuple[ocp.StandardCheckpointer, Path]]:
    """Also yields a plain name for `folder`, as Orbax misreads brackets and backslashes."""
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    logger = logging.getLogger("absl")
    with contextlib.ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)  # dozens of lines a save would bury the progress bar
        link = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mcm-")), "checkpoints")
        link.symlink_to(folder.parent)
        checkpointer = stack.enter_context(ocp.StandardCheckpointer(multiprocessing_options=alone))
        yield checkpointer, link / folder.name
