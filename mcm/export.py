"""Writes a trained mapping as one jax.export file, which runs without mcm.

python -m mcm.export --mapping=DIR --output=FILE
"""

import sys

from absl import flags

import mcm
from mcm import console
from mcm.runtime import signals

_MAPPING = flags.DEFINE_string("mapping", None, "A run directory, or a stage's.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The file to write.", required=True)
_REVERSE = flags.DEFINE_bool("reverse", False, "Export the mapping from B to A.")
_ALLOW_REJECTED = flags.DEFINE_bool("allow_rejected", False, "Use a rejected mapping.")
_OVERWRITE = flags.DEFINE_bool("overwrite", False, "Replace an existing file.")


@signals.unwinding()
def _main() -> None:
    console.check_exists(str(_MAPPING.value), console.MAPPING_ADVICE)
    mcm.tune_process()
    mapping = mcm.load(_MAPPING.value, reverse=_REVERSE.value, allow_rejected=_ALLOW_REJECTED.value)
    mcm.export_file(mapping, _OUTPUT.value, overwrite=_OVERWRITE.value)
    print(f"Wrote {mapping} to {_OUTPUT.value}")
    print(mapping.judged.text(brief=True), file=sys.stderr)


if __name__ == "__main__":
    console.run_command(_main)
