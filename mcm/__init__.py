"""Minimal complexity mappings between unpaired collections. docs/runs.md introduces the API."""

import importlib
from typing import TYPE_CHECKING, Any, NoReturn

from mcm.errors import (
    DivergedError,
    InputError,
    McmError,
    NoDepthPassedError,
    RejectedError,
    StorageError,
)
from mcm.io import libraries

if TYPE_CHECKING:
    from mcm.aligner import Aligner
    from mcm.api import Mapping, export_file, fit, join_hosts, load, report, run, tune_process
    from mcm.config.files import load_config
    from mcm.integration import integrate
    from mcm.kinds.tables.matches import Matches, match

__all__ = [
    "Aligner",
    "DivergedError",
    "InputError",
    "Mapping",
    "Matches",
    "McmError",
    "NoDepthPassedError",
    "RejectedError",
    "StorageError",
    "export_file",
    "fit",
    "integrate",
    "join_hosts",
    "load",
    "load_config",
    "match",
    "report",
    "run",
    "tune_process",
]
_HOMES = {
    "Mapping": "mcm.runtime.mapping",
    "Matches": "mcm.kinds.tables.matches",
    "integrate": "mcm.integration",
    "load": "mcm.kinds.opening",
    "load_config": "mcm.config.files",
    "match": "mcm.kinds.tables.matches",
    "tune_process": "mcm.runtime.process",
}


def __getattr__(name: str) -> Any:
    # JAX and its libraries take seconds to import, which --help and the data readers can skip.
    if name in ("align", "config", "losses", "networks", "recipes", "search", "theory", "training"):
        return importlib.import_module(f"mcm.{name}")
    if name == "Aligner":
        return _aligner()
    if name in __all__:
        return getattr(importlib.import_module(_HOMES.get(name, "mcm.api")), name)
    raise AttributeError(f"module 'mcm' has no attribute {name!r}")


def _aligner() -> Any:
    """Without scikit-learn only a call fails, so that `from mcm import *` and `help` still work."""
    try:
        return importlib.import_module("mcm.aligner").Aligner
    except ImportError as error:
        if not (error.name or "").startswith("sklearn"):
            raise

    def refuse(*arguments: Any, **settings: Any) -> NoReturn:
        raise libraries.missing("sklearn", "Aligners")

    return refuse
