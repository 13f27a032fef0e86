"""Finds the config file that a command line names, and checks the keys that it overrides."""

import re
from pathlib import Path

from mcm import config
from mcm.errors import InputError

# A wheel ships the configs inside the package; a checkout has them beside it.
_FOLDERS = (Path(__file__).parent / "configs", Path(__file__).parent.parent / "configs")


def find(name: str) -> Path:
    """Takes a path, or `alg1` or `configs/alg1.py` for the copy that ships with mcm."""
    path = Path(name).expanduser()
    if path.is_file() and path.suffix == ".py":
        return path
    folder = next(folder for folder in _FOLDERS if folder.is_dir())
    shipped = {file.stem: file for file in sorted(folder.glob("*.py"))}
    if path.parent in (Path(), Path("configs")) and path.stem in shipped:
        return shipped[path.stem]
    raise InputError(
        f"There is no config {name}. Give a .py file, or one of: {', '.join(shipped)}."
    )


def checked_arguments(arguments: list[str]) -> list[str]:
    """Returns the command line with its config located.

    ml-collections would report a missing file late, and an unknown key with a traceback.
    """
    checked, remaining = [], iter(arguments)
    for argument in remaining:
        argument = re.sub(r"^-(?=(no)?config\b)", "--", argument)
        if argument == "--config":
            argument = f"--config={next(remaining, '')}"
        if argument.startswith("--config="):
            name, colon, task = argument.removeprefix("--config=").partition(":")
            argument = f"--config={find(name)}{colon}{task}"
        elif override := re.match(r"--(?:no)?config\.([^=]*)", argument):
            config.check_key(override[1])
        checked.append(argument)
    # An override is a flag only once the config that it belongs to has been read.
    return checked[:1] + sorted(checked[1:], key=lambda given: not given.startswith("--config="))
