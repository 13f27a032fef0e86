"""The pages of the reference, in Markdown, from the source."""

import importlib
import inspect
import math
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree import ElementTree

from mcm.config import descriptions, keys, resolution
from mcm.kinds import KINDS, loading

MODULES = (
    "mcm",
    "mcm.align",
    "mcm.config",
    "mcm.losses",
    "mcm.networks",
    "mcm.networks.sets",
    "mcm.networks.sorting",
    "mcm.recipes",
    "mcm.search",
    "mcm.theory",
    "mcm.theory.bounds",
    "mcm.training",
)
COMMANDS = ("main", "apply", "batches", "export", "tables")
_IN_PROSE = re.compile(r"(?:python -m \S+ )?--[\w.=,]*\w|\bdata\.\w+")  # flags and keys
_TYPICAL_TASKS = {"images": "edges2shoes", "tables": "squares", "sets": "spirals"}

_ABOUT_EXAMPLES = (
    "The examples below take for granted `jax`, `jnp`, `np`, `nn` (Flax's Linen), `optax`, and "
    "mcm's modules by their last names."
)
_ABOUT_KEYS = """\
# Config keys

Set a key as in `--config.train.steps=500`, or `train={"steps": 500}` in Python. To keep settings of
your own, copy a config and edit it.

The defaults are those of Algorithm 1 on the [built-in tasks](tasks.md), with each kind of data's
default recipe. A preset, an experiment or another recipe can change them, in that order of
priority, and so can images that look alike. On your own images, the full ladder and the networks
have defaults of their own. A value that you set always wins.

`--show_config` prints each key's value and where it came from, without training, and a run's
`run.json` records the same. If you set a key of training that none of the run's stages reads, such
as `loss.identity` with the `transport` recipe, the run says that it had no effect.

A key for reading tables applies to both tables and to the true pairs.
"""
_ABOUT_TASKS = """\
# Built-in tasks

`--config=alg1:TASK` chooses one. [The papers](../papers.md#built-in-tasks) says what each is for.
Where the sides differ, a cell gives A's figure and then B's. No item is in two parts of a task.
"""
_ABOUT_THEIR_DATA = """\
The shoes and bags are Fashion-MNIST's, padded to 32x32. An edge drawing is the magnitude of a
photo's Sobel gradient, dark on white. `scripts/cut_fashion_mnist.py` rebuilds the data from the IDX
files.

`faded2photos` is cut at native scale from six public-domain and CC0 photos
([credits](../../mcm/data/colour_photos/CREDITS)). Its fading is a non-linear function of each pixel
that mixes the channels. No pixel is in two parts, and one photo, a cat, is only in the true pairs.
`scripts/cut_photos.py` rebuilds the data from scikit-image's samples.
"""


def pages() -> dict[str, str]:
    """By their files' names."""
    found = {"keys.md": config_keys(), "tasks.md": tasks(), "commands.md": commands()}
    return found | {f"{module}.md": api(module) for module in MODULES}


def api(name: str) -> str:
    """mkdocstrings expands each line that begins with three colons."""
    module = importlib.import_module(name)
    parts = [f"# {name}", f"::: {name}\n    options: {{members: false, show_root_heading: false}}"]
    if name != "mcm":
        parts.append(_ABOUT_EXAMPLES)
    for public in module.__all__:
        if not inspect.ismodule(getattr(module, public)):
            parts.append(f"::: {name}.{public}")
    return "\n\n".join(parts)


def config_keys() -> str:
    table, by_kind = keys.table(), {}
    for kind, name in _TYPICAL_TASKS.items():
        task, _ = loading.builtin(name)
        by_kind[kind] = keys.flatten(resolution.resolve(keys.defaults(), task).config)
    parts = [_ABOUT_KEYS]
    for topic, meanings in descriptions.BY_TOPIC.items():
        rows = []
        for key, meaning in meanings.items():
            defaults = {kind: _value(values[key]) for kind, values in by_kind.items()}
            rows.append([f"`{key}`", _by_kind(defaults), meaning + _limits(table[key])])
        parts += [f"## {topic}", _table(["Key", "Default", "Meaning"], rows)]
    return "\n\n".join(parts)


def tasks() -> str:
    rows = []
    for name in loading.TASKS:
        task, pairs = loading.builtin(name)
        sides = task.a, task.b
        shapes = _by_side("x".join(map(str, side.item_shape)) for side in sides)
        training = _by_side(f"{len(side.train):,}" for side in sides)
        held_out = _by_side(f"{len(side.validation):,}" for side in sides)
        known = f"{len(pairs.inputs):,}" if pairs else "none"
        rows.append([f"`{name}`", KINDS[task.kind].name, shapes, training, held_out, known])
    headings = ["Task", "Kind", "Shape of an item", "Training items", "Held out", "True pairs"]
    return "\n\n".join([_ABOUT_TASKS, _table(headings, rows), _ABOUT_THEIR_DATA])


def commands() -> str:
    parts = ["# Commands"]
    for name in COMMANDS:
        # Each in a process of its own, as absl's flags are global and the commands share names.
        command = [sys.executable, "-m", f"mcm.{name}", "--helpxml"]
        described = ElementTree.fromstring(subprocess.run(command, capture_output=True).stdout)
        rows = [_flag(flag) for flag in described.iter("flag") if flag.findtext("key")]
        usage = map(_paragraph, described.findtext("usage", "").split("\n\n"))
        parts += [f"## mcm.{name}", *usage, _table(["Flag", "Default", "Meaning"], rows)]
    return "\n\n".join(parts)


def _flag(flag: ElementTree.Element) -> list[str]:
    default = flag.findtext("default", "").removeprefix("None")
    meaning = _paragraph(flag.findtext("meaning", "").replace("<", "&lt;"))
    return [f"`--{flag.findtext('name')}`", f"`{default}`" if default else "", meaning]


def _paragraph(text: str) -> str:
    if text.lstrip().startswith("python -m"):
        return f"```\n{textwrap.dedent(text).strip()}\n```"
    return _IN_PROSE.sub(r"`\g<0>`", text)


def _value(value: Any) -> str:
    return "unset" if value in (None, "") else f"`{value}`".replace(" ", "")


def _by_kind(values: dict[str, str]) -> str:
    if len(set(values.values())) == 1:
        return values["images"]
    return "<br>".join(f"{kind}:&nbsp;{value}" for kind, value in values.items())


def _by_side(values: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(values))


def _limits(key: keys.Key) -> str:
    text = ""
    if key.most < math.inf:
        text = f" From {key.least} to {key.most}."
    elif key.least:
        text = f" At least {key.least}."
    if key.only:
        text += f" Only for {' and '.join(f'`{name}`' for name in key.only)}."
    return text


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
