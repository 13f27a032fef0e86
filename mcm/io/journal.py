"""The record of finished outputs, by which a repeated command goes on where it stopped.

An output counts as finished only if the mapping, the flags, its input and the output itself are
unchanged. The record is removed after the last output, so a command that has succeeded is not
resumed but refused.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mcm.io import files


class Entry(NamedTuple):
    """An output, and what it was made from.

    Attributes:
        output: Its absolute path.
        written: Its size and modification time, by which a user's later change shows.
        source: The `stamp` that its input had before it was read.
        listed: The numbers that a listing gives its items, with spaces between them, and a mark
            for each that was left out.
    """

    output: str
    written: str
    command: str
    source: str
    items: int
    listed: str


def stamp(path: Path) -> str:
    """Differs after any change to a file, even a copy over it that keeps the modification time."""
    try:
        status = path.stat()
    except OSError:  # Its reader says why.
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Journal:
    """A hidden file in `folder`, with a line for each output, until all of them are written.

    There is one for each input and output path, so that other commands can fill the same folder.
    `command` stands for all else that decides the outputs. If it is empty, none counts as finished.
    """

    def __init__(self, folder: Path, input: Path, output: Path, command: str) -> None:
        self._tag = _digest("\0".join(map(os.path.realpath, (input, output))))[:12]
        self._path = folder / f".mcm-apply-{self._tag}"
        self._command = command and _digest(command)
        self._entries = {entry.output: entry for entry in self._standing()}

    def entry(self, output: Path) -> Entry | None:
        """That of a file which an earlier run of this command wrote, and nobody has changed."""
        found = self._entries.get(str(output.absolute()))
        return found if found and self._command and found.command == self._command else None

    @contextlib.contextmanager
    def keeping(self, outputs: Iterable[Path]) -> Iterator[None]:
        """Clears the scratch files of a kill. The journal stays only if the block fails."""
        for folder in {output.parent for output in outputs}:
            files.remove_scratch(folder, self._tag)
        succeeded = False
        try:
            yield
            succeeded = True
        finally:
            if self._path.exists() and (succeeded or not any(self._standing())):
                self._path.unlink()

    def replacing(self, output: Path) -> contextlib.AbstractContextManager[Path]:
        return files.replacing(output, tag=self._tag)

    def add(
        self, output: Path, scratch: Path, *, source: str = "", items: int = 0, listed: str = ""
    ) -> None:
        """Call it before `scratch` becomes `output`, so that no output is ever without its line."""
        name = str(output.absolute())
        entry = Entry(name, _written(scratch), self._command, source, items, listed)
        with self._path.open("a", encoding="ascii") as file:
            file.write(f"\n{json.dumps(entry)}")  # A kill may have cut the last line short.

    def _standing(self) -> Iterator[Entry]:
        """The entries of any command whose outputs are still as they were written."""
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            for line in file:
                try:
                    entry = Entry(*json.loads(line))
                    if _written(Path(entry.output)) == entry.written:
                        yield entry
                except (ValueError, TypeError, OSError):  # The line was cut, or its file is gone.
                    continue


def _written(path: Path) -> str:
    status = path.lstat()  # Renaming keeps these two, but not the change time.
    return f"{status.st_size} {status.st_mtime_ns}"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
