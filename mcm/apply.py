"""Maps an image, a table, a file of sets or a folder of them with a trained mapping.

python -m mcm.apply --mapping=DIR --input=PATH --output=PATH
python -m mcm.apply --mapping=DIR --input=PATH --output=PATH --matches=TABLE --k=5
"""

import functools
import sys
from pathlib import Path
from typing import Any

from absl import flags

import mcm
from mcm import console
from mcm.errors import InputError
from mcm.io import files, journal
from mcm.io.mapping import Listing
from mcm.kinds import KINDS
from mcm.kinds.kind import Kind, Mapper
from mcm.kinds.tables.matches import SCORES
from mcm.runtime import signals

_MAPPING = flags.DEFINE_string("mapping", None, "A run directory, or a stage's.", required=True)
_INPUT = flags.DEFINE_string("input", None, "A file or a folder.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A file or a folder.", required=True)
_REVERSE = flags.DEFINE_bool("reverse", False, "Map from B to A.")
_NOISE = flags.DEFINE_integer("noise", 0, "For a mapping that reads noise, which match to give.")
_FULL_SIZE = flags.DEFINE_bool(
    "full_size", None, "Keep each image's size and depth. On by default."
)
_ALLOW_REJECTED = flags.DEFINE_bool("allow_rejected", False, "Use a rejected mapping.")
_OVERWRITE = flags.DEFINE_bool("overwrite", False, "Replace earlier outputs. Never inputs.")
_FLOAT32 = flags.DEFINE_bool("float32", False, "Write a table in float32, not float64.")
_KEEP = flags.DEFINE_bool("keep_columns", None, "Keep the unmapped columns. On by default.")
_UNCERTAINTY = flags.DEFINE_string("uncertainty", "", "A CSV file for each input's uncertainty.")
_MATCHES = flags.DEFINE_string("matches", "", "A table of B. Write each row's best matches in it.")
_K = flags.DEFINE_integer("k", 5, "With --matches, how many each row gets.")
_SCORE = flags.DEFINE_string("score", "auto", f"With --matches, one of: {', '.join(SCORES)}.")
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


@signals.unwinding()
def _main() -> None:
    console.check_exists(str(_MAPPING.value), console.MAPPING_ADVICE)
    for flag in _INPUT, _OUTPUT, _MATCHES, _UNCERTAINTY:
        if files.is_url(str(flag.value)):
            raise InputError(
                f"--{flag.name} is a URL, which only --mapping can be. Give a local path."
            )
    for path in filter(None, (_INPUT.value, _MATCHES.value)):
        console.check_exists(path)
    mcm.tune_process()
    mapping = mcm.load(_MAPPING.value, reverse=_REVERSE.value, allow_rejected=_ALLOW_REJECTED.value)
    if _FULL_SIZE.value:
        mapping.check_has_sizes("--full_size")
    kind = KINDS[mapping.source.kind]
    _check_table_flags(kind)
    function: Any = mapping.map_images if kind.as_native else mapping
    mapper = Mapper(functools.partial(function, noise=_NOISE.value), mapping.source, mapping.target)
    if kind.mapper_of:
        mapper = kind.mapper_of(mapping, _NOISE.value)
    mapper = mapper._replace(command=_command())
    holders = _OVERWRITE, _FULL_SIZE, _FLOAT32, _KEEP, *_OPTIONS
    given: dict[str, Any] = {flag.name: flag.value for flag in holders if flag.value is not None}
    paths: tuple[Any, Any] = _INPUT.value, _OUTPUT.value
    output = Path(_OUTPUT.value).expanduser()
    if _MATCHES.value and kind.match_files:
        search = {"candidates": _MATCHES.value, "k": _K.value, "score": _SCORE.value}
        options = kind.options_from(given)
        count = kind.match_files(mapper, *paths, options, **search, overwrite=_OVERWRITE.value)
        print(f"Wrote {count:,} match{'' if count == 1 else 'es'} to {output}")
    else:
        if _UNCERTAINTY.value:
            given["listing"] = listing = Listing(_uncertainty_file(), "uncertainty", [])
            mapper = mapper._replace(
                on_inputs=lambda batch: listing.waiting.extend(mapping.uncertainty(batch))
            )
        count = kind.map_files(mapper, *paths, **given)
        print(f"Mapped {count:,} {kind.item}{'' if count == 1 else 's'} to {output}")
    print(mapping.judged.text(brief=True), file=sys.stderr)


def _command() -> str:
    """All that decides the outputs, other than the inputs."""
    from mcm.runtime import records, run_directory  # They import JAX.

    folder = run_directory.to_read(str(_MAPPING.value))
    export = run_directory.find_mapping(folder, reverse=_REVERSE.value)
    # These hold a digest of the weights, and name the fits that give the uncertainty.
    mapping = [path.read_bytes() for path in sorted(export.glob("*.json"))]
    holders = _NOISE, _FULL_SIZE, _FLOAT32, _KEEP, _MATCHES, _K, _SCORE, *_OPTIONS
    settings = [flag.value for flag in holders]
    candidates = _MATCHES.value and journal.stamp(Path(_MATCHES.value).expanduser())
    return repr((records.VERSION, mapping, settings, candidates, bool(_UNCERTAINTY.value)))


def _uncertainty_file() -> Path:
    path = Path(_UNCERTAINTY.value).expanduser()
    source, output = (Path(str(flag.value)).expanduser().resolve() for flag in (_INPUT, _OUTPUT))
    if (
        path.suffix.lower() != ".csv"
        or path.resolve() == output
        or path.resolve().is_relative_to(source)
    ):
        raise InputError(
            f"Cannot write to {path}. Give --uncertainty a .csv file of its own, outside the input."
        )
    return path


def _check_table_flags(kind: Kind) -> None:
    for flag in _MATCHES, _FLOAT32, _KEEP:
        applies = kind.match_files if flag is _MATCHES else flag.name in kind.convert_flags
        if flag.value and not applies:
            raise InputError(
                f"--{flag.name} is for tables, and this mapping takes {kind.name}. Drop it."
            )
    for option in (_FLOAT32, _KEEP, _UNCERTAINTY) if _MATCHES.value else ():
        if option.value:
            raise InputError(
                f"--{option.name} is for mapped rows, not for --matches. Drop one of them."
            )
    if not _MATCHES.value and (_K.value != _K.default or _SCORE.value != _SCORE.default):
        raise InputError("--k and --score go with --matches. Give it a table of B's rows.")


if __name__ == "__main__":
    console.run_command(_main)
