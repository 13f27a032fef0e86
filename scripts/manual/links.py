"""Keeps links to the repository's files alive in the site, which then holds copies of them."""

import os
import posixpath
import re
from pathlib import Path

_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")  # a relative path, without any anchor
_COPIED = (".md", ".ipynb", ".png", ".jpg")  # Any other file is shown as text, on a page.


def in_site(path: Path) -> str:
    """Takes a path from the repository's root."""
    if path.is_relative_to("docs"):
        return path.relative_to("docs").as_posix()
    suffix = "" if path.suffix in _COPIED else ".md"
    return f"repository/{path.as_posix()}{suffix}"


def content(path: Path, root: Path) -> bytes:
    stored = (root / path).read_bytes()
    if path.suffix in _COPIED:
        return stored
    language = path.suffix.removeprefix(".") or "text"
    return f"# `{path.as_posix()}`\n\n````{language}\n{stored.decode()}````\n".encode()


def relinked(text: str, page: Path, root: Path) -> tuple[str, list[Path]]:
    """The page with its links as the site needs them, and the files that they lead to."""
    folder, targets = posixpath.dirname(in_site(page)), []

    def moved(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(page.parent / link[0]))
        if not (root / target).is_file():  # MkDocs reports it, unless it is a generated page.
            return link[0]
        targets.append(target)
        return posixpath.relpath(in_site(target), folder or ".")

    return _LINK.sub(moved, text), targets
