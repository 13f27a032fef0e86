"""Calls into the libraries that read files: a missing one and a failed one each get a message."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcm.errors import InputError, McmError


def optional(module: str, needed_for: str) -> Any:
    """Imports a module of the extra mcm[formats]."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{needed_for} need {module}, which is in the extra mcm[formats]. In mcm's folder, "
            "run: pip install '.[formats]'"
        ) from None


@contextlib.contextmanager
def explained(path: Path, kind: str, advice: str = "Save it again") -> Iterator[None]:
    """Each library raises errors of its own for a damaged file, and many kinds of them."""
    try:
        yield
    except (McmError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path} cannot be read as {kind} ({cause}). {advice}.") from None
