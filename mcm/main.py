"""Runs or resumes an experiment.

    python -m mcm.main --config=configs/alg1.py[:TASK] [--workdir=DIR] [--config.KEY=VALUE ...]

For your own data, add --config.data.a=PATH and --config.data.b=PATH: two folders of images, two
tables or two NumPy files. --show_config lists every key with its value.
To sweep any key, add --config.grid.KEY=VALUE,VALUE,...
For one file with a column of batches, see python -m mcm.batches --help.
"""

import os
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from absl import app, flags
from ml_collections import config_flags

import mcm
from mcm import console
from mcm.config import files as config_files
from mcm.config import grid, open_flags
from mcm.evaluation.verdict import Verdict
from mcm.io import files
from mcm.kinds.loading import PRESETS, TASKS
from mcm.reporting import tables

_MAX_LINES = 30
_WORKDIR = flags.DEFINE_string(
    "workdir", None, "Run directory or URL. Default: runs/<config>-<task>."
)
_SHOW_CONFIG = flags.DEFINE_bool(
    "show_config", False, "Prints each key's value and where it came from, and trains nothing."
)
_ALLOW_REJECTED = flags.DEFINE_bool(
    "allow_rejected", False, "Exits with 0, not 3, if the mapping is rejected."
)
_COORDINATOR = flags.DEFINE_string(
    "coordinator", "", "For a run over several processes, HOST:PORT of the first."
)
_NUM_PROCESSES = flags.DEFINE_integer("num_processes", None, "How many processes there are.")
_PROCESS_ID = flags.DEFINE_integer("process_id", None, "Which process this is, from 0.")
_DISTRIBUTED = flags.DEFINE_bool(
    "distributed", False, "Asks Slurm or the TPU service about the processes."
)

_taken_flags: dict[str, Any] = {}


def _help() -> str:
    def listed(names: Iterable[str]) -> str:
        return textwrap.indent(textwrap.fill(", ".join(names), 96), "  ")

    configs = (f"  {name:16}{text}" for name, text in config_files.descriptions().items())
    own = flags.FLAGS.get_flags_for_module(sys.argv[0])
    parts = (
        *(__doc__, "Configs:", *configs, ""),
        *("Built-in tasks:", listed(TASKS), ""),
        *("Tasks for CelebA, whose folder is --config.data.root:", listed(PRESETS), ""),
        *("Flags:", *(f"  --{flag.name:16}{flag.help}" for flag in own)),
    )
    return "\n".join(parts)


def _parse(arguments: list[str]) -> list[str]:
    arguments, taken = open_flags.split(arguments)
    _taken_flags.update(taken)
    arguments = config_files.checked_arguments(arguments)
    config_flags.DEFINE_config_file(
        "config", None, "Config file, or a shipped one's name.", sys_argv=arguments
    )
    return app.parse_flags_with_usage(arguments)


def _main() -> None:
    config = flags.FLAGS.config
    if config is None:
        raise mcm.InputError(
            "No config was given. Start with --config=configs/alg1.py, or see --help."
        )
    config_file, _, task = config_flags.get_config_filename(flags.FLAGS["config"]).partition(":")
    config = config_files.named_after(Path(config_file), config)
    given = config_flags.get_override_values(flags.FLAGS["config"])
    grid.lay_over(config, _taken_flags, fixed=[*given, "data.task"] if task else given)
    from mcm import api  # only now, as --help need not import JAX
    from mcm.runtime import hosts

    if _SHOW_CONFIG.value:
        print(api.describe_config(config, _WORKDIR.value, flags=[*given, *_taken_flags]))
        return
    mcm.tune_process()
    if config.worker:  # or the first worker on a GPU would reserve three quarters of it
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    cluster: dict[str, Any] = {
        flag.name: flag.value for flag in (_COORDINATOR, _NUM_PROCESSES, _PROCESS_ID)
    }
    if _DISTRIBUTED.value or any(value not in (None, "") for value in cluster.values()):
        mcm.join_hosts(**cluster)
    summary = mcm.run(config, _WORKDIR.value)
    if summary.get("left_to_others"):
        print("Other workers hold the last cells, and the last to finish will write the report.")
        return
    if hosts.is_leader():
        _show(summary)
    if not summary["succeeded"]:
        sys.exit(1)
    if summary["verdict"] == "reject" and not _ALLOW_REJECTED.value:
        sys.exit(console.REJECTED)


def _show(summary: dict[str, Any]) -> None:
    if summary["verdict"]:
        print(Verdict.from_fields(summary).text())
    if "disagreement" in summary:  # Algorithm 1
        rows = [row for row in summary["rows"] if row["role"] not in ("restart", "rung")]
        print("", tables.as_text(tables.result_cells(rows, brief=True)), sep="\n")
    for table in summary["tables"]:
        long = len(table["cells"]) > _MAX_LINES
        text = f"See tables/{table['name']}.md." if long else tables.as_text(table["cells"])
        print("", table["caption"], text, sep="\n")
    print("", *summary["findings"], sep="\n")
    for warning in summary["warnings"]:
        if warning not in summary.get("reasons", ()):  # Earlier releases repeated those.
            print(f"Warning: {warning}")
    workdir = summary["workdir"]
    print(f"Report: {workdir if files.is_url(workdir) else Path(workdir).absolute()}/report.html")


if __name__ == "__main__":
    console.run_command(_main, _parse, lambda: print(_help()))
