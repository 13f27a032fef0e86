"""Run directories at URLs, through local copies.

A bucket has no locks, no appending and no atomic renaming of folders, which a run relies on. So a
run works on a copy in a temporary folder, and uploads what has changed whenever it has saved work.
For a path that is in no such copy, the functions here do only what a local folder needs.

A kill during an upload costs at most that checkpoint. If a second run begins on a URL, the first
stops before its next upload.
"""

import contextlib
import os
import re
import secrets
import shutil
import threading
import urllib.parse
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from mcm.errors import InputError, McmError, StorageError
from mcm.io import files
from mcm.runtime import hosts
from mcm.runtime.scratch import Scratch

_PACKAGES = {"gs": "gcsfs", "s3": "s3fs", "az": "adlfs", "file": "fsspec"}
_CREDENTIALS = re.compile(r"[^/]*//([^/]*:[^@]*@|.*\?.*=)")  # as user:password@ or ?token=
_WRITER_FILE = ".lock"  # names the run that last began to write
# Work cannot be resumed without the first three, and the last two say that it is complete.
_TURNS = {"run.json": -1, "stage.json": -1, "scores.json": -1, "result.json": 1, "summary.json": 1}

# Stages that run side by side hold it to delete or rename, which an upload must not see half done.
changing = threading.RLock()


class _Copy:
    """Only a copy that `trains` holds the checkpoints, and is uploaded."""

    def __init__(self, url: str, *, trains: bool) -> None:
        self.url, self.trains = url, trains
        self._store, self._root = _open(url)
        self.scratch = Scratch()
        self.folder = self.scratch.folder
        self._remote: dict[str, Any] = {}  # what the store said of each file that was downloaded
        self._local: dict[str, Any] = {}  # and this disk, of each that the store has too
        self._writer = b""  # what this copy put in the writer's file

    def check(self, known: Collection[str]) -> None:
        """Another kind of folder could be a whole bucket of data."""
        with _explained(self.url), contextlib.suppress(FileNotFoundError):
            names = {PurePosixPath(path).name for path in self._store.ls(self._root, detail=False)}
            if (names - {PurePosixPath(self._root).name, _WRITER_FILE}) and names.isdisjoint(known):
                raise InputError(f"{self.url} holds other files than a run's. Give another URL.")

    def download(self) -> None:
        with _explained(self.url):
            listing = self._store.find(self._root, detail=True)
            found = {
                name: facts
                for path, facts in listing.items()
                if self._is_wanted(name := path.removeprefix(f"{self._root}/"))
            }
            for name in self._remote.keys() - found.keys():
                (self.folder / name).unlink(missing_ok=True)
            if names := [name for name in found if found[name] != self._remote.get(name)]:
                self._store.get(*self._both_ends(names))
        self._remote, self._local = found, self._listing()

    def upload(self) -> None:
        now = self._listing()
        changed = [name for name in now if now[name] != self._local.get(name)]
        with _explained(self.url):
            self._claim()
            for turn in (-1, 0, 1):
                if names := [n for n in changed if _TURNS.get(PurePosixPath(n).name, 0) == turn]:
                    _put(self._store, *self._both_ends(names))
            for name in self._local.keys() - now.keys():
                self._store.rm_file(remote := f"{self._root}/{name}")
                if isinstance(self._store, LocalFileSystem):
                    with contextlib.suppress(OSError):  # unless it is empty
                        os.removedirs(Path(remote).parent)
        self._local = now

    def _claim(self) -> None:
        """Of two runs on one URL the earlier stops, as their files would otherwise be mixed."""
        path = f"{self._root}/{_WRITER_FILE}"
        if not self._writer:
            writer = secrets.token_hex().encode()
            self._store.pipe_file(path, writer)
            self._writer = writer
        elif self._store.cat_file(path) != self._writer:
            raise InputError(
                f"Another run has begun to write to {self.url}, so this one stops. Give each run "
                "its own --workdir."
            )

    def _is_wanted(self, name: str) -> bool:
        parts = name.split("/")  # a name that ends in "/" only marks a folder
        if ".partial" in name or not {"", "..", ".lock"}.isdisjoint(parts):
            return False
        return self.trains or {"checkpoints", "best"}.isdisjoint(parts)

    def _listing(self) -> dict[str, Any]:
        return {
            name: ((facts := path.stat()).st_ino, facts.st_size, facts.st_mtime_ns)
            for path in self.folder.rglob("*")
            if path.is_file() and self._is_wanted(name := path.relative_to(self.folder).as_posix())
        }

    def _both_ends(self, names: list[str]) -> tuple[list[str], list[str]]:
        return [f"{self._root}/{name}" for name in names], [f"{self.folder}/{n}" for n in names]


_READ: dict[str, _Copy] = {}  # by URL; kept, as a mapping opens its other fits only when asked to
_WORKING: list[_Copy] = []


def fetched(place: str | os.PathLike[str], *, known: Collection[str]) -> Path:
    """A folder to read. One at a URL must hold some file with a `known` name."""
    if not files.is_url(place):
        return Path(place).expanduser()
    if (url := os.fspath(place).rstrip("/")) not in _READ:
        _READ[url] = _Copy(url, trains=False)
    _READ[url].check(known)
    _READ[url].download()
    return _READ[url].folder


@contextlib.contextmanager
def working_on(url: str, *, known: Collection[str]) -> Iterator[Path]:
    """Yields a new copy of a run's directory. Each process has its own."""
    copy = _Copy(url.rstrip("/"), trains=hosts.is_leader())
    _WORKING.append(copy)
    try:
        with copy.scratch, naming_urls():
            copy.check(known)
            copy.download()
            yield copy.folder
    finally:
        _WORKING.remove(copy)


def upload(path: Path) -> None:
    """Uploads what has changed in the run that holds `path`. Only the leader may call it."""
    if copy := _holding(path):
        with changing:
            copy.upload()


def publish(path: Path, write: Callable[[], object]) -> None:
    """Has the leader `write` to the run that holds `path`, so that every process can read it."""

    def write_and_upload() -> None:
        with changing:
            write()
            upload(path)

    hosts.by_leader(write_and_upload)
    if copy := _holding(path):
        if not copy.trains:
            copy.download()
        hosts.largest(0)  # or the leader could change the bucket, or exit, during that download


def write_file(url: str, write: Callable[[Path], object], *, overwrite: bool) -> None:
    """Uploads the one file that `write` makes at the path that it is given."""
    store, remote = _open(url)
    with Scratch() as folder:
        with _explained(url):
            if store.isdir(remote) or (store.exists(remote) and not overwrite):
                raise InputError(f"{url} exists. Name a new file, or ask to overwrite an old one.")
        write(local := Path(folder, "file"))
        with _explained(url):
            _put(store, [remote], [str(local)])


def shown(text: str | Path) -> str:
    """With each copy's folder replaced by its URL."""
    for copy in (*_WORKING, *_READ.values()):
        text = str(text).replace(str(copy.folder), copy.url)
    return str(text)


@contextlib.contextmanager
def naming_urls() -> Iterator[None]:
    try:
        yield
    except StorageError as error:  # the disk that is full is the copy's, not the bucket's
        if shown(str(error)) != str(error):
            error.args = (f"{error} That folder is the run's local copy, which TMPDIR places.",)
        raise
    except McmError as error:
        error.args = (shown(str(error)),)
        raise


def _holding(path: Path) -> _Copy | None:
    return next((copy for copy in _WORKING if path.is_relative_to(copy.folder)), None)


def _open(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if _CREDENTIALS.match(url):  # the message must not repeat it
        raise InputError(
            "A URL holds a password or a query, which the run's records and report would keep. "
            "Leave that out, and give credentials in the environment, as the store's own tools do."
        )
    if (scheme := url.partition(":")[0]) not in _PACKAGES:
        served = ", ".join(f"{name}://" for name in _PACKAGES)
        raise InputError(f"mcm cannot use {url}. Give a local path, or a URL with one of {served}")
    place, options = url, {}
    if scheme == "file":
        place, options = urllib.parse.unquote(url), {"auto_mkdir": True}
    with _explained(url):
        try:
            # Another process adds files, so no listing can be kept.
            store, root = fsspec.url_to_fs(place, use_listings_cache=False, **options)
        except ImportError:
            package = _PACKAGES[scheme]
            raise InputError(f"{url} needs another package. Run: pip install {package}") from None
    return store, root.rstrip("/")


def _put(store: fsspec.AbstractFileSystem, targets: list[str], sources: list[str]) -> None:
    """Each file arrives whole or not at all, as a bucket sees to by itself."""
    if not isinstance(store, LocalFileSystem):
        store.put(sources, targets)
        return
    for source, target in zip(sources, targets, strict=True):
        with files.replacing(Path(target)) as scratch:
            shutil.copyfile(source, scratch)


@contextlib.contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except McmError:
        raise
    except Exception as error:  # each store's library has errors of its own, with no common base
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        raise StorageError(
            f"Cannot use {url}: {reason}. Check the URL, your credentials, the connection and the "
            "room in TMPDIR. What was uploaded before is kept, and a run resumes when its command "
            "is repeated."
        ) from None
