"""Decides where mapped files are written, and never over an input."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from mcm.data.flags import UnsettledError
from mcm.errors import InputError

_Opened = TypeVar("_Opened")


def map_each(
    read: Callable[[Path], _Opened],
    write: Callable[[_Opened, Path], int],
    *,
    input: Path,
    output: Path,
    suffixes: Sequence[str],
    overwrite: bool,
) -> int:
    """Writes one output for a file, or for each file under a folder, and adds up their counts.

    `read` only opens a file and checks its layout; `write` maps it. Messages name the flags of
    `mcm.apply`: `--decimal`, not `--config.data.decimal`.
    """
    try:
        jobs = _outputs(input, output, suffixes)
        check_outputs(jobs, overwrite=overwrite)
        for path in list(jobs)[1:]:  # A wrong layout is reported before anything is written.
            read(path)
        return sum(write(read(path), destination) for path, destination in jobs.items())
    except UnsettledError as error:
        raise error.for_apply() from None
    except OSError as error:
        raise InputError(
            f"Cannot map {input} to {output}: {error}. Check the permissions and free space."
        ) from None


def check_outputs(jobs: Mapping[Path, Path], *, overwrite: bool) -> None:
    """`jobs` gives the output file for each input file."""
    taken = [path for path in jobs.values() if _identity(path) or path.is_symlink()]
    if not taken:
        return
    inputs = set(filter(None, map(_identity, jobs)))
    for path in taken:
        if _identity(path) in inputs:
            raise InputError(f"{path} is an input, and is never replaced. Give another --output.")
    if not overwrite:
        others = f", as one of {len(taken):,} such outputs" if len(taken) > 1 else ""
        raise InputError(f"{taken[0]} exists{others}. Give another --output, or pass --overwrite.")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every path that reaches a file, through links or folders yet to be made."""
    resolved = Path(os.path.realpath(path))
    if not resolved.exists():
        return None
    status = resolved.stat()
    return status.st_dev, status.st_ino


def _outputs(input: Path, output: Path, suffixes: Sequence[str]) -> dict[Path, Path]:
    def is_known(path: Path) -> bool:
        return path.suffix.lower() in suffixes

    if not input.exists():
        raise InputError(f"{input} does not exist. Check the path.")
    is_folder = output.is_dir() or not (output.suffix or output.exists())
    if not input.is_dir():
        if not is_folder and not is_known(output):
            raise InputError(
                f"Cannot write to {output}. Name a folder, or a file that ends in one of: "
                f"{', '.join(suffixes)}."
            )
        return {input: output / input.name if is_folder else output}
    if output.is_file() or (is_known(output) and not is_folder):
        raise InputError(f"{input} is a folder, so the output must be one too, not {output}.")
    if output.resolve().is_relative_to(input.resolve()):
        raise InputError(f"{output} is within the input folder. Choose a folder outside it.")
    names = sorted(path.relative_to(input) for path in input.rglob("*") if path.is_file())
    jobs = {
        input / name: output / name
        for name in names
        if is_known(name) and not any(part.startswith((".", "~$")) for part in name.parts)
    }
    if not jobs:
        raise InputError(f"{input} holds nothing to map. Give files of: {', '.join(suffixes)}.")
    return jobs
