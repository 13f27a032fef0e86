"""Keeps the user's folders out of reports and tables, which get passed on."""

import hashlib
import os
import re
from pathlib import Path, PurePath

from mcm.io import files

# From a slash that begins a word or a flag's value, to the last slash before any other such.
_FOLDERS = re.compile(r"""(?<![^\s='"(])(?:file://)?(/(?:(?![\s='"(]/).)*/)""")


def without_folders(text: str) -> str:
    """Shortens each absolute path of this machine to its last part, as in `.../scans`."""

    def shortened(match: re.Match[str]) -> str:
        # Names may hold spaces, so only the file system can tell where a path ends.
        found = match[1]
        for slash in reversed(list(re.finditer("/", found))[1:]):
            if os.path.isdir(found[: slash.end()]):  # noqa: PTH112, as it never raises
                return f".../{found[slash.end() :]}"
        return match[0]

    return _FOLDERS.sub(shortened, text)


def setting(value: object) -> str:
    """A config value as a label. A digest stands for a path's folders, and keeps labels apart."""
    text = str(value)
    if not (PurePath(text).is_absolute() or files.is_url(text)):
        return text
    digest = hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
    return f"{digest}/{PurePath(text).name}"


def run_place(workdir: str) -> str:
    """A bucket's URL, or the path from the current folder. Empty if the run lies elsewhere."""
    if files.is_url(workdir):
        return "" if workdir.startswith("file:") else workdir
    here = Path.cwd()
    if here in Path.home().parents or not Path(workdir).is_relative_to(here):
        return ""
    return str(Path(workdir).relative_to(here))
