"""Writes that a kill cannot leave half done, reads that explain a failure, and where caches go."""

import contextlib
import errno
import json
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcm.errors import InputError, StorageError


@contextlib.contextmanager
def replacing(path: Path, *, tag: str = "") -> Iterator[Path]:
    """Yields a scratch path, which takes the place of `path` if the block succeeds.

    If the process is killed, `remove_scratch` finds that file by `tag`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # A name holds 255 bytes, and a character takes up to four.
    scratch = path.with_name(f".{path.stem[:48]}.{tag}{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch(folder: Path, tag: str) -> None:
    for scratch in folder.glob(f".*.{tag}*.partial*"):
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuses a user's path that does not exist, and explains a failure to read it in the block."""
    try:
        path.stat()
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot read {path}: {reason}. Check its permissions.") from None


def is_url(place: str | os.PathLike[str]) -> bool:
    """Ask before making a `Path` of it, which would turn gs://x into the local folder gs:/x."""
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*://", os.fspath(place)))


def cache_folder(chosen: str = "") -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "mcm")
    return Path(chosen or os.environ.get("MCM_CACHE_DIR") or default).expanduser()


def storage_error(path: Path, cause: Exception) -> StorageError:
    reason = getattr(cause, "strerror", None) or " ".join(str(cause).split(" [")[0].split())[:300]
    fix = "Free some space"
    # How a mounted bucket refuses to rename a folder.
    if getattr(cause, "errno", None) in (errno.EMFILE, errno.ENOSYS, errno.EOPNOTSUPP):
        fix = "If this is a mounted bucket, give its URL as --workdir"
    return StorageError(
        f"Cannot write to {path}: {reason}. What was saved before is kept. {fix}, and repeat the "
        "command to resume."
    )


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())
