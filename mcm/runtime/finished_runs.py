"""Reads finished runs for the tables that join them, and writes those tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mcm import progress
from mcm.errors import InputError
from mcm.io import files
from mcm.reporting import joined, tables
from mcm.reporting.sweep import CellResult
from mcm.reporting.tables import Row, Table
from mcm.runtime import migrations, records, run_directory
from mcm.runtime.records import Record
from mcm.runtime.run_directory import CELL_FILE, CELLS, RUN_FILE, STAGES, SUMMARY_FILE, SWEEP_FILE

# Runs that differ only in these config keys pool. Any other key keeps them apart.
_POOLED_KEYS = {
    # They choose which rows a run has.
    *("experiment", "compare", "seed", "num_seeds", "depths", "threshold", "k1", "k2", "lam"),
    *("sweep.k2", "sweep.lam", "sweep.supervised"),
    # They change no score.
    *("name", "worker", "max_devices", "max_stages", "tensorboard"),
    *("train.log_every", "train.evaluate_every", "train.checkpoint_every"),
    # What they come to is compared instead: the descriptor's name, and the data's digests.
    *("descriptor", "data.task", "data.a", "data.b", "data.root"),
    *("data.anchors_a", "data.anchors_b", "data.cache_dir", "data.tfds_dir"),
}
_DESCRIPTOR = "Descriptor: "
_DIGEST_LENGTH = 8


def runs_in(place: str) -> list[str]:
    """A run itself, or those cells of a sweep's report that have results."""
    folder = run_directory.to_read(place)
    with files.reading(folder):
        if not (folder / SWEEP_FILE).is_file():
            return [place]
        if not (folder / SUMMARY_FILE).is_file():
            raise InputError(
                f"The sweep in {place} has not finished. Repeat its command to resume it."
            )
        with records.reading(folder / SUMMARY_FILE) as summary:
            cells = {f"{place.rstrip('/')}/{cell['folder']}": cell for cell in summary["grid"]}
            failed = [path for path, cell in cells.items() if not cell["succeeded"]]
    if len(failed) == len(cells):
        raise InputError(f"No cell in {place} has results. See its report.html for what to change.")
    for path in failed:
        progress.say(f"Leaving out {path}, which has no results.")
    return [path for path in cells if path not in failed]


def read_cell(folder: Path, settings: dict[str, Any]) -> CellResult:
    """How a sweep's cell last ended."""
    place = f"{CELLS}/{folder.name}"
    with records.reading(folder / CELL_FILE) as ending:
        if ending["error"]:  # Any summary in the folder is then that of an earlier command.
            return CellResult(settings, place, {}, "", ending["error"], ending["diverged"])
    with records.reading(folder / SUMMARY_FILE) as summary:
        return CellResult(settings, place, summary, _descriptor(summary))


def read(place: str) -> joined.Run:
    """`place` is a run directory, or its URL."""
    folder = run_directory.to_read(place)
    with files.reading(folder):
        if not (folder / RUN_FILE).is_file():
            raise InputError(f"{place} is not a run. Give the folder that holds its {RUN_FILE}.")
        if not (folder / SUMMARY_FILE).is_file():
            raise InputError(
                f"The run in {place} has not finished. Repeat its command to resume it."
            )

        with records.reading(folder / SUMMARY_FILE) as summary:
            experiment, task, k1 = summary["experiment"], summary["task"], summary["k1"]
            rows = [_checked(row) for row in summary["rows"] if row["mapping"]]
            descriptor = _descriptor(summary)

        with records.reading(folder / RUN_FILE) as stored:
            run = migrations.run_record(stored, folder)
            config = _flatten(run["config"])
            settings = {key: value for key, value in config.items() if key not in _POOLED_KEYS}
            settings |= _digests(run, sides="a" if experiment == "dpm_search" else "ab")
            # Read from the rows, as a run of an earlier release has no such key.
            settings["layout_only"] = not any("layout" in row["metrics"] for row in rows)
            given = [key for key in config if run["origins"].get(key) == "given"]
            if config["compare"]:
                experiment = joined.COMPARISON
                settings["k1"] = k1  # an h depends on its g, whose depth its row does not state
    given = [key for key in given if key not in _POOLED_KEYS]
    return joined.Run(place, experiment, task, rows, descriptor, settings, given)


def write(own: Sequence[Table], output: str, *, overwrite: bool = False) -> list[Path]:
    """Writes each table in every format, and returns the paths. A refusal writes nothing."""
    if files.is_url(output):
        raise InputError(f"{output} is a URL. Give a local folder as --output.")
    folder = Path(output).expanduser()
    texts = {
        folder / f"{table.name}.{suffix}": render(table)
        for table in own
        for suffix, (_, render) in tables.FORMATS.items()
    }
    try:
        _check_outside_runs(folder)
        for path in texts:
            if path.exists() and not overwrite:
                raise InputError(f"{path} exists. Add --overwrite, or give another --output.")
        for path, text in texts.items():
            files.write_bytes(path, text.encode(errors="replace"))
    except OSError as error:
        raise InputError(
            f"Cannot write to {output}: {error.strerror}. Give a writable folder as --output."
        ) from None
    return list(texts)


def _check_outside_runs(folder: Path) -> None:
    resolved = folder.resolve()
    for above in (resolved, *resolved.parents):
        has_results = (above / STAGES).exists() or (above / SUMMARY_FILE).exists()
        if (has_results and (above / RUN_FILE).exists()) or (above / SWEEP_FILE).exists():
            raise InputError(f"{folder} belongs to the run in {above}. Give another --output.")


def _checked(row: Row) -> Row:
    """Converts what the tables use, so that a damaged value fails while its file is being read."""
    numbers = {"depth": int(row["depth"]), "seed": int(row["seed"])}
    metrics = {name: float(value) for name, value in row["metrics"].items()}
    return row | numbers | {"role": str(row["role"]), "metrics": metrics}


def _descriptor(summary: Record) -> str:
    """The notes say which was used. The config does not, as the default may be out of reach."""
    for note in summary["notes"]:
        if note.startswith(_DESCRIPTOR):
            name = note.removeprefix(_DESCRIPTOR).removesuffix(".")
            return name.partition(", as ")[0]  # what follows is why it stood in for the default
    return ""


def _digests(run: Record, *, sides: str) -> dict[str, str]:
    """A task's name comes from its files' names, so only digests show that the data are equal."""
    data = run["data"]
    digests = {f"data.{side}": data[f"data.{side}"] for side in sides if f"data.{side}" in data}
    digests["anchors"] = run.get("anchors") or "none"
    return {key: digest[:_DIGEST_LENGTH] for key, digest in digests.items()}


def _flatten(config: Record) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in _flatten(value).items()}
        else:
            flat[key] = value
    return flat
