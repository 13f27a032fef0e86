"""The Python entry points, which `mcm` re-exports."""

import contextlib
import errno
import functools
import os
import re
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from mcm import experiments, memory, progress, sweep
from mcm.config import keys, resolution
from mcm.data.domains import as_array
from mcm.errors import InputError, NoDepthPassedError, RejectedError, StorageError
from mcm.evaluation.descriptors import Describe
from mcm.evaluation.verdict import ANCHOR_FLAGS, LABEL_FLAG, PAIR_FLAGS, Verdict
from mcm.experiments import alg1
from mcm.experiments.study import Study, as_worker, meshes_of
from mcm.io import files, objects
from mcm.io.table import plain
from mcm.kinds.opening import load
from mcm.reporting import tables
from mcm.reporting.report import Page
from mcm.runtime import buckets, devices, exports, hosts, migrations, run_directory
from mcm.runtime.hosts import join as join_hosts
from mcm.runtime.mapping import Mapping
from mcm.runtime.process import tune_process

__all__ = ["Mapping", "export_file", "fit", "join_hosts", "load", "report", "run", "tune_process"]

PathLike = str | os.PathLike[str]
Data = Any  # a path, an array or a tensor, a list of them, a frame, a sparse matrix or AnnData


def run(
    config: ConfigDict, workdir: PathLike | None = None, *, descriptor: Describe | None = None
) -> dict[str, Any]:
    """Runs or resumes the config's experiment, by default in `runs/<name>-<task>`.

    Returns what summary.json holds, and the run's directory under "workdir". If no depth passed,
    "k1" and "mapping" are None. `descriptor`, a function from a batch of items to a row of features
    for each, replaces the config's.

    With `config.grid` it runs a sweep, and "grid" lists each cell's settings, folder and outcome.
    A worker that leaves the report to others gets "left_to_others" in place of the summary.

    A script can rely on these fields. Others, and all wording, may change.

    - `format_version`, `experiment`, `succeeded`, `ladder` and `k1`.
    - `rung`, which is g's class of maps in words, and `mapping`, the final mapping's folder.
    - `verdict`, which is None in experiments other than Algorithm 1. Algorithm 1 also has
      `reasons`, `assumptions`, `next_step`, `disagreement` (the mean gap between g's fits), and the
      match, the move and the spread under `evidence`.
    - `findings`, `warnings` and `notes`, which are lists of sentences.
    - `rows`, each with a `role`, `depth`, `seed`, `mapping` and `metrics`.

    A row's role is `g`, `g_repeat`, `h`, `anchored` (a blend with a fit to the anchors),
    `candidate` (a depth that did not pass), `rung` (a lower one that was tried), `do_nothing` or
    `floor` (other items of B). Classical methods have `histogram_matching`, `reinhard`,
    `gaussian_blur`, `rescaling` and `ridge_on_anchors`, and other experiments' networks `baseline`,
    `supervised`, `dpm`, `fit` and `restart`.

    The metrics without pairs include `discrepancy`, `relative_discrepancy`, `classifier`,
    `diversity` and `change` (from input to output, in typical distances), and for whole images
    `layout`, `colour`, `detail` and `frechet`. True pairs add `l1`, `top1` and `relative_error`,
    for images `psnr` and `ssim`, for tables `foscttm`, `cosine` and `cosine_top1`, for sets
    `matched_error`, and for label maps `pixel_accuracy`, `class_accuracy` and `class_iou`. A report
    explains those that it shows. The generalisation study has every seed's scores under `cells`.
    """
    return _run(config, workdir, arrays={}, describe=descriptor)


def fit(
    a: Data,
    b: Data,
    *,
    workdir: PathLike | None = None,
    pairs: tuple[Data, Data] | None = None,
    anchors: tuple[Data, Data] | None = None,
    labels: str | tuple[Data, Data] | None = None,
    allow_rejected: bool = False,
    **settings: Any,
) -> Mapping:
    """Learns a mapping from `a` to `b` by Algorithm 1, and prints the verdict on it.

    Args:
        a, b: Unpaired collections, each an array or a tensor, a frame, a sparse matrix, AnnData,
            a list of n_i x D point clouds, a table's file, or a folder of images or of clouds.
        workdir: Where the run and its report go, so that it can resume. By default, a new
            temporary folder, which is kept. It can be a bucket's URL.
        pairs: Some true pairs, as (items of A, their matches in B). They are only scored.
        anchors: A few known pairs, in the same form, which the search and training may use.
        labels: For tables, a class for each row of A and of B, with None or -1 if unknown, or
            the name of a column that holds them. Like is then matched with like.
        allow_rejected: Return a mapping whose verdict is `reject`, and raise no `RejectedError`.
        **settings: Config keys, as in `k1=4` or `train={"steps": 500}`.

    Raises:
        RejectedError: The verdict is `reject`. The run and its report are written all the same.
        NoDepthPassedError: No depth matched B, so there is no mapping.
    """
    known = {"pairs": pairs, "anchors": anchors, "labels": labels}
    summary = solve(a, b, workdir, known, settings, in_keywords)
    report = f"Report: {summary['workdir']}/{run_directory.REPORT_FILE}"
    outcome = f"{Verdict.from_fields(summary).text()}\n{report}"
    if not summary["succeeded"]:
        raise NoDepthPassedError(outcome)
    if summary["verdict"] == "reject" and not allow_rejected:
        opening = f"mcm.load({summary['workdir']!r}, allow_rejected=True)"
        raise RejectedError(f"{outcome}\nTo use the mapping all the same, call {opening}.")
    print(outcome, file=sys.stderr)
    return load(summary["workdir"], allow_rejected=True)


def solve(
    a: Data,
    b: Data,
    workdir: PathLike | None,
    known: dict[str, Any],
    settings: dict[str, Any],
    phrase: Callable[[str], str],
    draws: bool = True,
) -> dict[str, Any]:
    """Runs `fit`'s search, and returns the summary. `phrase` and `draws` are those of `Study`."""
    config, arrays = keys.defaults(), dict[str, Any]()
    keys.override(config, keys.flatten(settings))
    if (config.experiment, config.worker) != ("alg1", False):
        raise InputError("fit runs Algorithm 1 alone. For another experiment or a worker, use run.")
    if config.grid:
        raise InputError("fit returns one mapping. To sweep a grid, use mcm.run or mcm.main.")
    sources = {"a": a, "b": b}
    for name in ("pairs", "anchors"):
        given = known.get(name)
        if given is not None and not (isinstance(given, tuple | list) and len(given) in (0, 2)):
            raise InputError(f"Give {name} as two things: (items of A, their matches in B).")
        sources |= zip((f"{name}_a", f"{name}_b"), given or (), strict=False)
    for key, source in sources.items():
        if isinstance(source, str | os.PathLike):
            config.data[key] = os.fspath(source)
        else:
            arrays[key] = _as_source(source, key)
    labels = known.get("labels")
    if isinstance(labels, str):
        config.data.labels = labels
    elif isinstance(labels, tuple | list) and len(labels) == 2:
        arrays["row_labels"] = tuple(labels)
    elif labels is not None:
        raise InputError("Give labels as a column's name, or as (labels of A, labels of B).")
    workdir = workdir or tempfile.mkdtemp(prefix="mcm-")
    return _run(config, workdir, arrays, phrase=phrase, draws=draws)


def report(workdir: PathLike) -> Page:
    """A finished run's report, which a notebook shows inline. Its `path` is the HTML file."""
    path = run_directory.to_read(workdir) / run_directory.REPORT_FILE
    if not path.is_file():
        raise InputError(f"{workdir} holds no report. Give the directory of a finished run.")
    return Page(path)


def export_file(mapping: Mapping, path: PathLike, *, overwrite: bool = False) -> None:
    """Writes a mapping as one `jax.export` file, which runs without mcm.

    The file needs `jax` and `flatbuffers`, and is checked against the mapping before it is written.
    It takes a float32 batch of any length: rows or sets in A's units, or images in [0, 1] that have
    the mapping's channels and, unless it was trained on crops, its size. The values of
    `network.noise` are its second argument.

    It computes in float32, and is refused if that is off by over 2% of a column's spread. Nor can
    it hold ids of over seven digits, so leave those out with `data.ignore_columns`. A JAX that is
    older than the one which wrote it, or over six months newer, may refuse it. Then write it again
    from the run.
    """
    if files.is_url(path):
        write = functools.partial(exports.write_portable, mapping)
        buckets.write_file(os.fspath(path), write, overwrite=overwrite)
        return
    path = Path(path).expanduser()
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(f"{path} exists. Name a new file, or ask to overwrite an old one.")
    try:
        exports.write_portable(mapping, path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}. Choose another path.") from None


@buckets.naming_urls()
def describe_config(config: ConfigDict, workdir: PathLike | None, *, flags: Collection[str]) -> str:
    """The config as a run would use it. `flags` are the keys that the command line set."""
    with run_directory.to_work_in(workdir) as local:
        if keys.completed(config).grid:
            cells, directory = sweep.plan(config, local)
            runs: Iterable[resolution.Run] = (sweep.prepare(cell, directory) for cell in cells)
            swept = set(cells[0].settings)
            places = [f"Sweep directory: {buckets.shown(directory)}"]
            places += [f"Cell {cell.label}: {run_directory.CELLS}/{cell.folder}" for cell in cells]
        else:
            run = resolution.prepare(config, local, {})
            runs, swept, places = [run], set(), [f"Run directory: {buckets.shown(run.workdir)}"]
        table = _values_and_origins(runs, swept, flags)
    return "\n".join([table, *places])


def _values_and_origins(
    runs: Iterable[resolution.Run], swept: Collection[str], flags: Collection[str]
) -> str:
    """A key has a line for each value that it takes in some of the runs."""
    lines: dict[str, dict[str, str]] = {}
    for run in runs:
        for key, origin in run.origins.items():
            if origin == "given":
                origin = "command line" if key in flags else "config file"
            lines.setdefault(key, {})[repr(run.config[key])] = "grid" if key in swept else origin
    if swept:
        del lines["grid"]  # A cell has none of its own.
    rows = [[key, value, origin] for key in lines for value, origin in lines[key].items()]
    return tables.as_text([["key", "value", "from"], *rows], numbers=False)


def in_keywords(advice: str) -> str:
    """Advice that names the command's flags, as a caller of `fit` would follow it."""
    advice = advice.replace(ANCHOR_FLAGS, "anchors=(items of A, their matches in B)")
    advice = advice.replace(PAIR_FLAGS, "pairs=(items of A, their matches in B)")
    advice = advice.replace(LABEL_FLAG, "labels=(labels of A, labels of B)")
    value = r"""=(?:'([^']*)'|([\w,]*\w))"""  # as it is quoted for a shell, or bare
    advice = re.sub(rf"--config\.data\.(\w+){value}", r'data={"\1": "\2\3"}', advice)
    advice = advice.replace('"True"}', "True}")
    advice = re.sub(r"--config\.(\w+)\.(\w+)", r'\1={"\2": ...}', advice)
    return (
        advice.replace("--config.", "").replace("--workdir", "workdir").replace("command", "call")
    )


def _as_source(items: Any, name: str) -> Any:
    """Tables of unequal length and one width are sets, and become an array of objects."""
    if objects.is_table(items):
        return items
    items = plain(items)
    with contextlib.suppress(ValueError):  # of nested lists that are no tables
        shapes = {np.shape(each) for each in items} if isinstance(items, list | tuple) else set()
        if len(shapes) > 1 and len({shape[1:] for shape in shapes}) == 1 and len(min(shapes)) == 2:
            return np.fromiter(items, object)
    return as_array(items, name=name)


@buckets.naming_urls()
@memory.explaining_exhaustion("The run")
def _run(
    config: ConfigDict,
    workdir: PathLike | None,
    arrays: dict[str, np.ndarray],
    **for_study: Any,
) -> dict[str, Any]:
    if workdir and files.is_url(workdir) and config.get("worker"):
        raise InputError(
            "Workers lock their stages, which a bucket cannot do. Give a --workdir on a shared "
            "file system, or drop --config.worker."
        )
    with run_directory.to_work_in(workdir) as local:
        if keys.completed(config).grid:
            run_cell = functools.partial(_carry_out, for_study=for_study)
            return sweep.run(config, local, run_cell, for_study.get("describe"))
        return _carry_out(config, resolution.prepare(config, local, arrays), for_study)


def _carry_out(
    config: ConfigDict, run: resolution.Run, for_study: dict[str, Any]
) -> dict[str, Any]:
    experiment, task, directory = experiments.of_config(run.config), run.task, run.workdir
    hint = f" (watch {run_directory.STAGES}/*/samples.png)" if experiment.draws_samples else ""
    hardware = devices.describe(meshes_of(run.config, task))
    opening = (
        *task.notes,
        *run.notes,
        hardware,
        f"Run directory: {buckets.shown(directory)}{hint}",
    )
    progress.say("\n".join(opening))
    record = {"config": run.config.to_dict(), "origins": run.origins, "data": run.identity}
    record |= {"anchors": task.anchors.digest} if task.anchors else {}
    kept = hosts.by_leader(lambda: migrations.finished_summary(directory, run.recorded, record))
    if kept and run.pairs and not any("l1" in row["metrics"] for row in kept["rows"]):
        raise InputError(f"The true pairs cannot be scored here. {migrations.KEPT}")
    if kept:
        print(migrations.KEPT, file=sys.stderr)
        return kept | {"workdir": buckets.shown(directory)}
    shared: dict[str, Any] = {"changed": run.changed, **for_study}
    study = Study(run.config, task, directory, record, notes=run.notes, **shared)

    def on_squares() -> Study:
        assert task.reduced
        paper = resolution.on_paper_ladder(config, task.reduced(), run.config)
        own: dict[str, Any] = {"notes": paper.notes, "read": study.read}
        return Study(paper.config, paper.task, directory, record, **own, **shared)

    # As many pairs as can be held at once.
    pairs = run.pairs and run.pairs.take(slice(min(task.a.sample_limit, task.b.sample_limit)))

    def one_pass(study: Study) -> dict[str, Any]:
        return alg1.run(study, pairs, on_squares) if task.reduced else experiment.run(study, pairs)

    try:
        summary = as_worker(study, one_pass) if run.config.worker else one_pass(study)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise StorageError(
                f"Cannot use {error.filename or directory}: {error.strerror}. Make it writable, "
                "and repeat the command to resume."
            ) from None
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise files.storage_error(directory, error) from None
        raise
    return (summary or {"left_to_others": True}) | {"workdir": buckets.shown(directory)}
