"""Decides where mapped tables and sets are written, and never over an input."""

import os
from collections.abc import Sequence
from pathlib import Path

from mcm.errors import InputError


def plan(
    input: Path, output: Path, *, suffixes: Sequence[str], overwrite: bool
) -> dict[Path, Path]:
    """Returns the output file for each input file."""
    jobs = _outputs(input, output, suffixes)
    _check_outputs(jobs, overwrite=overwrite)
    return jobs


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
