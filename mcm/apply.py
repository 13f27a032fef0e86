"""Maps an image, a table, a file of sets or a folder of them with a trained mapping.

python -m mcm.apply --mapping=DIR --input=PATH --output=PATH
"""

import functools
from pathlib import Path
from typing import Any

from absl import flags

import mcm
from mcm import console
from mcm.kinds import KINDS
from mcm.kinds.kind import Mapper

_MAPPING = flags.DEFINE_string("mapping", None, "A run directory, or a stage's.", required=True)
_INPUT = flags.DEFINE_string("input", None, "A file or a folder.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A file or a folder.", required=True)
_REVERSE = flags.DEFINE_bool("reverse", False, "Map from B to A.")
_NOISE = flags.DEFINE_integer("noise", 0, "For a mapping that reads noise, which match to give.")
_FULL_SIZE = flags.DEFINE_bool("full_size", False, "Keep each image's size and bit depth.")
_OVERWRITE = flags.DEFINE_bool("overwrite", False, "Replace earlier outputs. Never inputs.")
_DEFINE: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
}
_READING = {key: kind.defaults[key] for kind in KINDS.values() for key in kind.apply_options}
_OPTIONS = [
    _DEFINE.get(type(default), flags.DEFINE_string)(key, default, f"As the key data.{key}.")
    for key, default in _READING.items()
]


def _main() -> None:
    mcm.tune_process()
    mapping = mcm.load(_MAPPING.value, reverse=_REVERSE.value)
    if _FULL_SIZE.value:
        mapping.check_has_sizes("--full_size")
    kind = KINDS[mapping.source.kind]
    function: Any = mapping.map_images if kind.as_native else mapping
    mapper = Mapper(functools.partial(function, noise=_NOISE.value), mapping.source, mapping.target)
    given = {flag.name: flag.value for flag in (_OVERWRITE, _FULL_SIZE, *_OPTIONS)}
    count = kind.map_files(mapper, _INPUT.value, _OUTPUT.value, **given)
    output = Path(_OUTPUT.value).expanduser()
    print(f"Mapped {count:,} {kind.item}{'' if count == 1 else 's'} to {output}")


if __name__ == "__main__":
    console.run_command(_main)
