"""Several processes that train one run. All step together; the leader alone decides and writes."""

import itertools
import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from mcm import errors
from mcm.errors import InputError
from mcm.runtime import process

_T = TypeVar("_T")

_PATIENCE_SECONDS = 10  # by default, a process outlives a lost partner by 95
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def join(
    *, coordinator: str = "", num_processes: int | None = None, process_id: int | None = None
) -> None:
    """Joins the other processes of a run. Call it before anything uses a device.

    `coordinator` is the host:port of process 0. With no arguments, JAX asks Slurm or the TPU
    service for all three.
    """
    options: dict[str, Any] = {}
    if coordinator or num_processes is not None or process_id is not None:
        host, _, port = coordinator.rpartition(":")
        if not (host and port.isdigit() and process_id in range(num_processes or 0)):
            raise InputError(
                "Several processes need --coordinator=HOST:PORT, --num_processes, and a "
                "--process_id from 0 to one less. Give all three, or --distributed alone."
            )
        options = {"cluster_detection_method": "deactivate"}  # it could query a cloud's metadata
        if host in _LOOPBACK:
            options["coordinator_bind_address"] = coordinator
    if os.environ.get("CUDA_VISIBLE_DEVICES", ",").count(",") == 0:
        # JAX would take the GPU whose number is the task's, but a task that sees one calls it 0.
        options["local_device_ids"] = [0]
    process.leave_own_cache()
    # That service would take SIGTERM for itself, and leave the process running.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator or None,
            num_processes,
            process_id,
            heartbeat_timeout_seconds=_PATIENCE_SECONDS,
            shutdown_timeout_seconds=_PATIENCE_SECONDS,
            **options,
        )
    except ValueError as error:
        raise InputError(
            f"No cluster was detected ({error}) Give --coordinator, --num_processes and "
            "--process_id."
        ) from None
    counts = [len(jax.local_devices(process_index=index)) for index in range(jax.process_count())]
    if len(set(counts)) > 1:
        raise InputError(f"The processes have {counts} devices. Give each the same number.")


def is_leader() -> bool:
    return jax.process_index() == 0


def by_leader(decide: Callable[[], _T]) -> _T:
    """Calls `decide` on the leader. Every process gets its result, as JSON holds it, or its error.

    Processes that decided for themselves could differ by a rounding, part ways, and hang.
    """
    if jax.process_count() == 1:
        return decide()
    outcome: list[Any] = []
    if is_leader():
        try:
            outcome = ["", decide()]
        except errors.McmError as error:
            outcome = [type(error).__name__, str(error)]
        except OSError as error:
            outcome = ["StorageError", f"Process 0 cannot use its files: {error}. Check the disk."]
    message = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
    length = int(leaders_copy(np.int32(len(message))))
    failure, result = json.loads(
        leaders_copy(np.resize(message, length)).astype(np.uint8).tobytes()
    )
    if failure:
        raise getattr(errors, failure, errors.McmError)(result)
    return result


def check_alike(facts: dict[str, Any]) -> None:
    """Refuses to go on, in every process, unless all have the same JSON values."""
    if jax.process_count() == 1:
        return
    leaders, own = by_leader(lambda: facts), json.loads(json.dumps(facts))
    keys = list(leaders)
    flags = np.array([leaders[key] != own.get(key) for key in keys], np.int32)
    differs = multihost_utils.process_allgather(flags).any(0)
    if differing := list(itertools.compress(keys, differs)):
        raise InputError(
            f"The processes differ in {', '.join(differing)}. Give them all the same command, the "
            "same data, and a --workdir on a shared file system."
        )


def leaders_copy(arrays: _T) -> _T:
    """Every process passes arrays of the same shapes, and gets the leader's."""
    return arrays if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(arrays)


def largest(value: int) -> int:
    if jax.process_count() == 1:
        return value
    return int(multihost_utils.process_allgather(np.int32(value)).max())
