"""The Python entry points, which `mcm` re-exports."""

import errno
import functools
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from mcm import files, kinds, presets, validation
from mcm.config import completed, defaults, flatten, override
from mcm.data import sources
from mcm.errors import InputError, NoDepthPassedError
from mcm.evaluation.descriptors import Describe
from mcm.experiments import EXPERIMENTS, workers
from mcm.experiments.context import Context
from mcm.reporting.page import Page
from mcm.runtime import allocator, devices, portable, run_directory
from mcm.runtime.hosts import join as join_hosts
from mcm.runtime.mapping import Mapping

__all__ = ["Mapping", "export_file", "fit", "join_hosts", "load", "report", "run"]

PathLike = str | os.PathLike[str]


def run(
    config: ConfigDict, workdir: PathLike | None = None, *, descriptor: Describe | None = None
) -> dict[str, Any]:
    """Runs or resumes the config's experiment, by default in `runs/<name>-<task>`.

    Returns what summary.json holds, and the run's directory under "workdir". If no depth passed,
    "k1" and "mapping" are None. `descriptor`, a function from a batch of items to a row of features
    for each, replaces the config's.
    """
    return _run(config, workdir, arrays={}, describe=descriptor)


def fit(
    a: PathLike | np.ndarray,
    b: PathLike | np.ndarray,
    *,
    workdir: PathLike | None = None,
    pairs: tuple[PathLike | np.ndarray, PathLike | np.ndarray] | None = None,
    **settings: Any,
) -> Mapping:
    """Learns a mapping from `a` to `b` by Algorithm 1, and prints any warnings about it.

    Args:
        a, b: Unpaired collections, each an array, a folder of images or a table's file.
        workdir: Where the run and its report go, so that it can resume. By default, a new
            temporary folder, which is kept.
        pairs: Some true pairs, as (items of A, their matches in B). They are only scored.
        **settings: Config keys, as in `k1=4` or `train={"steps": 500}`.
    """
    config, arrays = defaults(), {}
    override(config, flatten(settings))
    if (config.experiment, config.worker) != ("alg1", False):
        raise InputError("fit runs Algorithm 1 alone. For another experiment or a worker, use run.")
    given = {"a": a, "b": b} | ({"pairs_a": pairs[0], "pairs_b": pairs[1]} if pairs else {})
    for key, source in given.items():
        if isinstance(source, str | os.PathLike):
            config.data[key] = os.fspath(source)
        else:
            arrays[key] = sources.as_array(source, name=key)
    summary = _run(config, workdir or tempfile.mkdtemp(prefix="mcm-"), arrays)
    report = f"Report: {Path(summary['workdir'], run_directory.REPORT_FILE)}"
    if not summary["succeeded"]:
        raise NoDepthPassedError("\n".join([*summary["warnings"], report]))
    print(*(f"Warning: {text}" for text in summary["warnings"]), report, sep="\n", file=sys.stderr)
    return load(summary["workdir"])


def load(path: PathLike, *, reverse: bool = False) -> Mapping:
    """Opens a run directory's final mapping, or one stage's.

    With `reverse`, the mapping goes from B to A. Only g is trained that way, so for a run
    directory that is g's reverse.
    """
    devices.cache_compilations()
    return kinds.load_mapping(run_directory.find_mapping(Path(path).expanduser(), reverse=reverse))


def report(workdir: PathLike) -> Page:
    """A finished run's report, which a notebook shows inline."""
    path = Path(workdir).expanduser() / run_directory.REPORT_FILE
    if not path.is_file():
        raise InputError(f"{workdir} holds no report. Give the directory of a finished run.")
    return Page(path)


def export_file(mapping: Mapping, path: PathLike, *, overwrite: bool = False) -> None:
    """Writes a mapping as one `jax.export` file, which runs without mcm."""
    path = Path(path).expanduser()
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(f"{path} exists. Name a new file, or ask to overwrite an old one.")
    try:
        portable.write(mapping, path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}. Choose another path.") from None


def _run(
    config: ConfigDict,
    workdir: PathLike | None,
    arrays: dict[str, np.ndarray],
    describe: Describe | None = None,
) -> dict[str, Any]:
    allocator.reuse_freed_memory()
    devices.cache_compilations()
    complete = completed(config)
    validation.check(complete)
    experiment, data = EXPERIMENTS[complete.experiment], complete.data
    presets.shape_data(complete)
    load_task = sources.load if experiment.two_sided else sources.load_one_side
    task, pairs = load_task(kinds.readers(), **data.to_dict() | arrays)
    resolved = validation.resolve(complete, task)
    name = resolved.name or resolved.experiment
    directory = Path(workdir or f"runs/{name}-{task.name}").expanduser()
    hint = f" (watch {run_directory.STAGES}/*/samples.png)" if experiment.draws_samples else ""
    print(*task.notes, f"Run directory: {directory}{hint}", sep="\n", file=sys.stderr)
    context = Context(resolved, task, directory, describe)
    one_pass = functools.partial(experiment.run, context, pairs)
    try:
        summary = workers.work(context, one_pass) if resolved.worker else one_pass()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise files.storage_error(directory, error) from None
    return (summary or {"left_to_others": True}) | {"workdir": str(directory)}
