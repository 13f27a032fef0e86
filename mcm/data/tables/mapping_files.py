"""Maps table files to table files, a chunk at a time."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mcm.data.tables.format import TableFormat
from mcm.data.tables.options import TableOptions, UnsettledError
from mcm.data.tables.reading import TABLE_SUFFIXES, open_table
from mcm.data.tables.table import Chunk, Table
from mcm.data.tables.writing import write_table
from mcm.errors import InputError

Function = Callable[[np.ndarray], np.ndarray]


def map_files(
    function: Function,
    *,
    source: TableFormat,
    target: TableFormat,
    input: Path,
    output: Path,
    overwrite: bool = False,
    options: TableOptions | None = None,
) -> int:
    """Maps a table, or each table under a folder, and returns the number of rows.

    `function` maps an N x D batch in the source's units to the target's units. Messages name
    `options` as the flags of `mcm.apply`: `--decimal`, not `--config.data.decimal`.
    """
    options = options or TableOptions()
    try:
        jobs = _plan(input, output)
        _check_outputs(jobs, overwrite=overwrite)
        # Opening them all first reports a wrong layout before anything is written.
        for path in list(jobs)[1:]:
            open_table(path, options=options, expected=source)
        count = 0
        for path, destination in jobs.items():
            table = open_table(path, options=options, expected=source)
            count += write_table(_mapped(table, function, target), destination)
        return count
    except UnsettledError as error:
        raise InputError(str(error).replace(error.FLAG_PREFIX, "--")) from None
    except OSError as error:
        raise InputError(
            f"Cannot map {input} to {output}: {error}. Check the permissions and free space."
        ) from None


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def _plan(input: Path, output: Path) -> dict[Path, Path]:
    """Returns the output file for each input file."""
    if not input.exists():
        raise InputError(f"{input} does not exist. Check the path.")
    is_folder = output.is_dir() or not (output.suffix or output.exists())
    if not input.is_dir():
        if not is_folder and not _is_table(output):
            raise InputError(
                f"Cannot write a table to {output}. Name a folder, or a file that ends in one of: "
                f"{', '.join(TABLE_SUFFIXES)}."
            )
        return {input: output / input.name if is_folder else output}
    if output.is_file() or (_is_table(output) and not is_folder):
        raise InputError(f"{input} is a folder, so the output must be one too, not {output}.")
    if output.resolve().is_relative_to(input.resolve()):
        raise InputError(f"{output} is within the input folder. Choose a folder outside it.")
    names = sorted(path.relative_to(input) for path in input.rglob("*") if path.is_file())
    jobs = {
        input / name: output / name
        for name in names
        if _is_table(name) and not any(part.startswith((".", "~$")) for part in name.parts)
    }
    if not jobs:
        raise InputError(f"{input} holds no tables. Give files of: {', '.join(TABLE_SUFFIXES)}.")
    return jobs


def _check_outputs(jobs: dict[Path, Path], *, overwrite: bool) -> None:
    def identity(path: Path) -> tuple[int, int]:  # The same through symbolic and hard links.
        status = path.stat()
        return status.st_dev, status.st_ino

    inputs = set(map(identity, jobs))
    for path in jobs.values():
        resolved = Path(os.path.realpath(path))  # Also sees through folders yet to be made.
        if resolved.exists() and identity(resolved) in inputs:
            raise InputError(f"{path} is an input, and is never replaced. Choose another output.")
        if (resolved.exists() or path.is_symlink()) and not overwrite:
            raise InputError(f"{path} exists. Choose another output, or pass --overwrite.")


def _mapped(table: Table, function: Function, target: TableFormat) -> Table:
    def chunks() -> Iterator[Chunk]:
        for values, ids in table.chunks:
            yield Chunk(np.asarray(function(values), np.float64), ids)

    return Table(table.source, target.shape[0], chunks(), target.columns, table.id_name)
