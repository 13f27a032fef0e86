"""The files at the top of a run directory, and finding a mapping in one."""

import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from mcm import files
from mcm.errors import InputError
from mcm.runtime import history, mapping_store, versions
from mcm.runtime.method import BACKWARD, FORWARD
from mcm.runtime.stage import MAPPING_FOLDERS

RUN_FILE, SUMMARY_FILE, REPORT_FILE, STAGES = "run.json", "summary.json", "report.html", "stages"
TABLES = "tables"


def begin(workdir: Path, config: dict[str, Any]) -> None:
    """Records the config of a new run. An existing run's record stays until `finish`."""
    ours = (SUMMARY_FILE, REPORT_FILE, STAGES, TABLES, history.FILE_NAME)
    # In this order, as another worker may begin the run between the two checks.
    taken = [name for name in ours if (workdir / name).exists()]
    if (workdir / RUN_FILE).exists():
        versions.read_record(workdir / RUN_FILE)
        return
    if taken:
        raise InputError(f"{workdir} is not a run but holds {taken[0]}. Give another --workdir.")
    try:
        _record_config(workdir, config)
    except OSError as error:
        raise InputError(f"Cannot write to {workdir}: {error}. Give another --workdir.") from None


def finish(
    workdir: Path, config: dict[str, Any], summary: dict[str, Any], stages: Sequence[Path]
) -> None:
    lines = [
        json.dumps({"stage": stage.name, **record}) + "\n"
        for stage in stages
        for record in history.read(stage)
    ]
    files.write_bytes(workdir / history.FILE_NAME, "".join(lines).encode())
    _record_config(workdir, config)
    versions.write_record(workdir / SUMMARY_FILE, summary)


def find_mapping(path: Path, *, reverse: bool = False, role: str = "") -> Path:
    """Returns the export that `path` stands for: a run's, a stage's, or itself.

    For a run, that is its final mapping unless a `role` is named.
    """
    stage = path
    if (path / SUMMARY_FILE).exists():
        summary = versions.read_record(path / SUMMARY_FILE)
        wanted = ("g" if reverse else role, summary["k1"])
        found = (row["mapping"] for row in summary["rows"] if (row["role"], row["depth"]) == wanted)
        chosen = next(found, summary["mapping"])
        if chosen is None and summary["succeeded"]:
            raise InputError(
                f"The experiment in {path} has no final mapping. Name one of the folders that its "
                f"{SUMMARY_FILE} lists under rows."
            )
        if chosen is None:
            raise InputError(
                f"No depth passed in {path}, so it has no final mapping. Its {REPORT_FILE} says "
                f"what to change; or name one of the folders in {path / STAGES}."
            )
        stage = (path / chosen).parent
    elif (path / mapping_store.DESCRIPTION_FILE).exists():
        if not reverse:
            return path
        stage = path.parent if path.name == MAPPING_FOLDERS[FORWARD] else path
    elif (path / RUN_FILE).exists():
        raise InputError(f"The run in {path} has not finished. Repeat its command to resume it.")
    elif not (path / MAPPING_FOLDERS[FORWARD]).is_dir():
        problem = "holds no run or mapping" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give a run directory, or a finished stage's folder.")
    export = stage / MAPPING_FOLDERS[BACKWARD if reverse else FORWARD]
    if reverse and not export.is_dir():
        raise InputError(
            f"{path} was trained from A to B only. Use the g of a run with "
            "--config.recipe=discogan, or train with A and B swapped."
        )
    return export


def _record_config(workdir: Path, config: dict[str, Any]) -> None:
    libraries = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
    environment = {
        "mcm": versions.VERSION,
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in libraries},
        "devices": [device.device_kind for device in jax.devices()],
        "processes": jax.process_count(),
        "system": platform.system(),
        "machine": platform.machine(),
        "processor": _processor(),
        "cores": os.cpu_count(),
    }
    versions.write_record(workdir / RUN_FILE, {"config": config, "environment": environment})


def _processor() -> str:
    listing = Path("/proc/cpuinfo")  # on Linux, `platform` does not know the model
    models = re.findall(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else []
    return models[0] if models else platform.processor()
