"""The version of mcm, and of the format of its runs, checkpoints and exported mappings."""

import json
from pathlib import Path
from typing import Any

from mcm import files
from mcm.errors import InputError

VERSION = "0.1.0"
FORMAT_VERSION = 1


def write_record(path: Path, record: dict[str, Any]) -> None:
    files.write_json(path, {"format_version": FORMAT_VERSION, **record})


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        version = int(record.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path} is damaged or was not written by mcm. Restore it, or use another folder."
        ) from None
    check_version(version, path)
    return record


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this mcm reads up to {FORMAT_VERSION}. "
            "Upgrade mcm."
        )
