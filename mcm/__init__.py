"""Minimal complexity mappings between unpaired collections. docs/python.md describes the API."""

import importlib
from typing import TYPE_CHECKING, Any

from mcm.errors import (
    DivergedError,
    InputError,
    McmError,
    NoDepthPassedError,
    RejectedError,
    StorageError,
)

if TYPE_CHECKING:
    from mcm.api import Mapping, export_file, fit, join_hosts, load, report, run, tune_process
    from mcm.config.files import load_config
    from mcm.kinds.tables.matches import Matches, match

__all__ = [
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
    "load": "mcm.kinds.opening",
    "load_config": "mcm.config.files",
    "match": "mcm.kinds.tables.matches",
    "tune_process": "mcm.runtime.process",
}


def __getattr__(name: str) -> Any:
    # JAX and its libraries take seconds to import, which --help and the data readers can skip.
    if name in ("align", "config", "losses", "networks", "recipes", "search", "theory", "training"):
        return importlib.import_module(f"mcm.{name}")
    if name in __all__:
        return getattr(importlib.import_module(_HOMES.get(name, "mcm.api")), name)
    raise AttributeError(f"module 'mcm' has no attribute {name!r}")
