"""Calls into other libraries: a missing one and a failed one each get a message."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcm.errors import InputError, McmError, MissingExtraError

# For each optional module, what messages call its package, and the extra that installs that.
EXTRAS = {
    "anndata": ("anndata", "formats"),
    "h5py": ("h5py", "formats"),
    "imagecodecs": ("imagecodecs", "codecs"),
    "openpyxl": ("openpyxl", "formats"),
    "pillow_heif": ("pillow-heif", "heic"),
    "sklearn": ("scikit-learn 1.6 or later", "sklearn"),
    "tensorboard": ("tensorboard", "tensorboard"),
}


def optional(module: str, needed_for: str) -> Any:
    """Imports a module that an extra installs. `needed_for` is a plural, as "HEIC files"."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing(module, needed_for) from None


def missing(module: str, needed_for: str) -> MissingExtraError:
    package, extra = EXTRAS[module.partition(".")[0]]
    return MissingExtraError(
        f"{needed_for} need {package}, which is in the extra mcm[{extra}]. In mcm's folder, "
        f"run: pip install '.[{extra}]'"
    )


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
