"""The launch scripts, against stand-ins that run their argument here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parent.parent / "launch"
FLAGS = ["--config=alg1", "--config.data.a=it's $(touch hacked) `x`; y", "--config.depths=(2,4)"]
STAND_INS = {
    "python": f"#!{sys.executable}\nimport json, sys; print(json.dumps(sys.argv[1:]))",
    "srun": '#!/bin/sh\nexec "$@"',
    "sbatch": '#!/bin/sh\necho "$@" >&2; exec bash -s',
    "gcloud": '#!/bin/bash\necho "${@:1:$#-1}" >&2; last=${!#}; exec bash -c "${last#--command=}"',
}


@pytest.fixture
def launch(tmp_path):
    for name, text in STAND_INS.items():
        (tmp_path / name).write_text(text + "\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHON": "python"}
    return lambda script, *arguments: subprocess.run(
        [LAUNCH / script, *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("script", "arguments", "added", "scheduler"),
    [
        ("local.sh", ["1"], "--process_id=0", ""),
        ("slurm.sh", ["tasks", "4"], "--distributed", "--ntasks=4"),
        ("slurm.sh", ["workers", "6"], "--config.worker=True", "--array=1-6"),
        ("tpu_pod.sh", ["pod", "here"], "--distributed", "ssh pod --zone=here --worker=all"),
    ],
)
def test_flags_arrive_as_typed(launch, tmp_path, script, arguments, added, scheduler):
    done = launch(script, *arguments, *FLAGS)
    received = json.loads(done.stdout)
    assert (received[:5], received[-1]) == (["-m", "mcm.main", *FLAGS], added)
    assert scheduler in done.stderr
    assert not (tmp_path / "hacked").exists()
    dry = launch(script, "--dry-run", *arguments, *FLAGS)
    assert (dry.returncode, dry.stderr) == (0, "")
    assert added in dry.stdout
    assert '"mcm.main"' not in dry.stdout
    assert launch(script).returncode == 2
