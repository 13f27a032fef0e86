"""The key `grid`, which makes a config a sweep with one cell for each combination of values."""

import contextlib
import copy
import hashlib
import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from mcm.config import keys
from mcm.errors import InputError
from mcm.reporting import privacy

# They say where and how fast a sweep runs, and change no result.
OF_THE_SWEEP = ("grid", "name", "worker", "max_devices", "max_stages", "tensorboard")
# The shipped config files set these, so a value there does not show that the user chose it.
_SET_BY_FILES = ("experiment", "data.task", "num_seeds")
_NAME_LENGTH = 80


class Cell(NamedTuple):
    """The values of the swept keys, and the config of the ordinary run that they make."""

    settings: dict[str, Any]
    config: ConfigDict

    @property
    def label(self) -> str:
        return _label(self.settings)

    @property
    def folder(self) -> str:
        """Any file system takes the name. Its digest keeps apart values that read alike in it."""
        settings = dict(sorted(self.settings.items()))
        digest = hashlib.sha256(json.dumps(settings, default=repr).encode()).hexdigest()[:8]
        text = _label(settings).lower().replace("e+", "e")  # or 1e+30 would read as 1e-30
        words = re.sub(r"[^a-z0-9_.=-]+", "-", text)
        return f"{words[:_NAME_LENGTH].rstrip('-')}-{digest}"


def cells(given: ConfigDict) -> list[Cell]:
    """Every combination, with the last key changing fastest."""
    base = keys.completed(given)
    axes = [_axis(name, values) for name, values in base.grid.items()]
    _check_swept_keys(base)
    base.grid = None
    found: dict[str, Cell] = {}
    for combination in itertools.product(*axes):
        settings = {key: value for part in combination for key, value in part.items()}
        cell = _cell(base, settings)
        if cell.folder in found:
            raise InputError(f"The grid has the cell {cell.label} twice. Give each value once.")
        found[cell.folder] = cell
    return list(found.values())


def lay_over(config: ConfigDict, settings: Mapping[str, Any], fixed: Collection[str] = ()) -> None:
    """Sets keys over a config file's, whose own value for a key gives way to a sweep of it.

    `fixed` are the keys that the user has set by other means.
    """
    from_file = _swept(config)
    keys.override(config, settings)
    defaults = keys.flatten(keys.defaults())
    for key in _swept(config):
        if key in settings or key in fixed:
            raise _swept_and_set(key)
        if key in defaults and key not in from_file:
            keys.override(config, {key: defaults[key]})


@contextlib.contextmanager
def naming(settings: Mapping[str, Any]) -> Iterator[None]:
    """A refusal within the block says which cell it is about."""
    try:
        yield
    except InputError as error:
        error.args = (f"In the cell {_label(settings)}: {error}",)
        raise


def _label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={privacy.setting(value)}" for key, value in settings.items())


def _swept(config: ConfigDict) -> list[str]:
    return [key.strip() for name in config.grid or () for key in name.split(",")]


def _check_swept_keys(base: ConfigDict) -> None:
    swept, values, defaults = _swept(base), keys.flatten(base), keys.flatten(keys.defaults())
    for key in swept:
        if key.partition(".")[0] in OF_THE_SWEEP:
            raise InputError(f"{key} is for the whole sweep. Take it out of the grid, and set it.")
        if swept.count(key) > 1:
            raise InputError(f"The grid names {key} twice. Give all its values in one list.")
        is_set = key in defaults and values[key] != defaults[key]
        if is_set and key not in _SET_BY_FILES:
            raise _swept_and_set(key)


def _swept_and_set(key: str) -> InputError:
    return InputError(f"{key} is both set and swept. Drop its one value, or drop grid.{key}.")


def _axis(name: str, values: Any) -> list[dict[str, Any]]:
    """The settings at each place. Keys that `name` joins by commas change together."""
    if isinstance(values, np.ndarray | range):
        values = np.asarray(values).tolist()
    if not isinstance(values, list | tuple):
        raise InputError(f"grid.{name} is {values!r}. Give a list of values.")
    if not values:
        raise InputError(f"grid.{name} has no values. Give one or more, or drop it.")
    together = [key.strip() for key in name.split(",")]
    if len(together) == 1:
        return [{together[0]: value} for value in values]
    for value in values:
        if not isinstance(value, list | tuple) or len(value) != len(together):
            raise InputError(f"grid.{name} holds {value!r}. Give tuples with a value for each key.")
    return [dict(zip(together, value, strict=True)) for value in values]


def _cell(base: ConfigDict, settings: dict[str, Any]) -> Cell:
    config = copy.deepcopy(base)
    with naming(settings):
        keys.override(config, settings)
    # Read back, so that 1 and 1.0, or a list and a tuple, are one cell.
    return Cell({key: config[key] for key in settings}, config)
