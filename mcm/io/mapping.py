"""Maps a file or a folder of them, whatever they hold, and never writes over an input."""

import collections
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from mcm.errors import InputError
from mcm.io import files, formats
from mcm.io.formats import Content
from mcm.io.options import UnsettledError

Suffix = str | Callable[[Path], str]


def map_files(
    convert: Callable[[Path, list[str]], Iterable[tuple[str, Any]]],
    content: Content,
    *,
    input: str | Path,
    output: str | Path,
    suffix: Suffix = "",
    overwrite: bool = False,
    on_written: Callable[[str, int], None] | None = None,
) -> int:
    """Writes an output for a file, or for each file under a folder, and counts their items.

    Each output is written whole or not at all. Messages name the flags of `mcm.apply`:
    `--decimal`, not `--config.data.decimal`.

    Args:
        convert: Takes a folder and the names of files in it, and yields each name with its mapped
            content. It should refuse what it can before it yields, when nothing is yet written.
        content: What the files hold.
        output: A file or a folder. A closing slash makes it a folder, whatever its name.
        suffix: That of the outputs in a folder, or a function from an input to it. By default they
            keep their inputs' names.
        on_written: Takes each input's name and its number of items, once its output is written.
    """
    try:
        folder, jobs = _jobs(Path(input).expanduser(), str(output), content, suffix)
        writers = {name: _writer(path, content) for name, path in jobs.items()}
        _check_outputs(folder, jobs, overwrite=overwrite)
        count = 0
        for name, mapped in convert(folder, list(jobs)):
            with files.replacing(jobs[name]) as scratch:
                count += (items := writers[name](mapped, scratch))
            if on_written:
                on_written(name, items)
        return count
    except UnsettledError as error:
        raise error.for_apply() from None
    except OSError as error:
        raise InputError(
            f"Cannot map {input} to {output}: {error}. Check the permissions and free space."
        ) from None


def _jobs(
    input: Path, given: str, content: Content, suffix: Suffix
) -> tuple[Path, dict[str, Path]]:
    """Returns the inputs' folder, and the output for each name in it."""
    output, known = Path(given).expanduser(), ", ".join(formats.suffixes(content))
    may_be_file = not (output.is_dir() or given.endswith(os.sep))
    if not input.exists():
        raise InputError(f"{input} does not exist. Check the path.")
    if input.is_dir():
        if output.is_file() or (may_be_file and content in formats.codecs(output)):
            raise InputError(f"{input} is a folder, so --output must be one too, not {output}.")
        if output.resolve().is_relative_to(input.resolve()):
            raise InputError(f"{output} is within the input folder. Give an --output outside it.")
        # Office keeps a lock file, ~$NAME, beside a file that it has open.
        folder, names = input, [n for n in formats.find(input, content) if "/~$" not in f"/{n}"]
        if not names:
            raise InputError(f"{input} holds nothing to map. Give files of: {known}.")
    else:
        if formats.codecs(input) and content not in formats.codecs(input):
            raise InputError(
                f"This mapping takes {content} files, and {input} is not one. Give a file or a "
                f"folder of: {known}; for an array, call mcm.load(...)(array) in Python."
            )
        folder, names = input.parent, [input.name]
        # Where the output would keep its input's format, an unknown suffix is likely a slip.
        is_named = formats.codecs(output) or (not suffix and re.match(r"\.[A-Za-z]", output.suffix))
        if output.is_file() or (may_be_file and is_named):
            return folder, {input.name: output}
    outputs = _with_suffix(folder, names, suffix) if suffix else names
    return folder, {name: output / new for name, new in zip(names, outputs, strict=True)}


def _with_suffix(folder: Path, names: list[str], suffix: Suffix) -> list[str]:
    """Replaces each name's suffix, or adds to it where names share a stem."""
    # Compared without case, since many file systems do so.
    stems = collections.Counter(formats.stem(name).casefold() for name in names)
    taken = {stem for stem, count in stems.items() if count == 1}
    outputs = []
    for name in names:
        stem = formats.stem(name)
        if stems[stem.casefold()] > 1:
            stem = name
            while stem.casefold() in taken:
                stem += "_"
            taken.add(stem.casefold())
        outputs.append(stem + (suffix if isinstance(suffix, str) else suffix(folder / name)))
    return outputs


def _writer(path: Path, content: Content) -> Callable[[Any, Path], int]:
    writers = {key: formats.FORMATS[key][content].write for key in formats.suffixes(content)}
    if write := writers.get(path.suffix.lower()):
        return write
    raise InputError(
        f"Cannot write to {path}. Give as --output a folder, with a closing slash, or a file that "
        f"ends in one of: {', '.join(filter(writers.get, writers))}."
    )


def _check_outputs(folder: Path, jobs: Mapping[str, Path], *, overwrite: bool) -> None:
    taken = [path for path in jobs.values() if _identity(path) or path.is_symlink()]
    if not taken:
        return
    inputs = {_identity(folder / name) for name in jobs} - {None}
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
