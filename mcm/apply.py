"""Maps an image, a table, a file of sets or a folder of them with a trained mapping.

python -m mcm.apply --mapping=DIR --input=PATH --output=PATH
"""

import functools
from pathlib import Path

from absl import flags

import mcm
from mcm import console
from mcm.data.tables.options import TableOptions
from mcm.runtime import allocator

_MAPPING = flags.DEFINE_string("mapping", None, "A run directory, or a stage's.", required=True)
_INPUT = flags.DEFINE_string("input", None, "A file or a folder.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A file or a folder.", required=True)
_REVERSE = flags.DEFINE_bool("reverse", False, "Map from B to A.")
_NOISE = flags.DEFINE_integer("noise", 0, "For a mapping that reads noise, which match to give.")
_OVERWRITE = flags.DEFINE_bool("overwrite", False, "Replace earlier outputs. Never inputs.")
_READING = [
    flags.DEFINE_bool("skip_bad_files", False, "Leave out unreadable images."),
    *(
        flags.DEFINE_string(key, getattr(TableOptions, key), f"For tables, as the key data.{key}.")
        for key in ("header", "decimal", "id_column", "ignore_columns", "npz_key")
    ),
]


def _main() -> None:
    from mcm.kinds import KINDS  # only now, as --help need not import JAX

    allocator.reuse_freed_memory()
    mapping = mcm.load(_MAPPING.value, reverse=_REVERSE.value)
    reader, output = KINDS[mapping.source.kind].reader, Path(_OUTPUT.value).expanduser()
    count = reader.map_files(
        functools.partial(mapping, noise=_NOISE.value),
        {flag.name: flag.value for flag in _READING},
        source=mapping.source,
        target=mapping.target,
        input=Path(_INPUT.value).expanduser(),
        output=output,
        overwrite=_OVERWRITE.value,
    )
    print(f"Mapped {count:,} {reader.item}{'' if count == 1 else 's'} to {output}")


if __name__ == "__main__":
    console.run_command(_main)
