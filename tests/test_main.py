import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import mcm
from mcm.config import keys
from mcm.kinds import loading
from mcm.runtime import process


@pytest.fixture
def flags(tiny_settings, tiny_data):
    settings = tiny_settings | tiny_data
    return [f"--config.{key}={value}" for key, value in settings.items() if key != "k1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No config"),
        (["--config=configs/nothing.py"], "one of: alg1"),
        (["--config=alg1", "--config.train.stepz=3"], "Did you mean train.steps?"),
        (["--config=alg1", "--config.train.steps=many"], "many"),
        (["--config=alg1", "--config.depths=(2,"], "depths"),
        (["-config=alg1:edges2hats"], "edges2shoes"),
        (["--config=alg1", "--num_processes=2"], "--coordinator=HOST:PORT"),
        (["--config=alg1", "photos/"], "Unexpected argument"),
    ],
)
def test_a_mistake_ends_in_a_line_or_two(command, tmp_path, arguments, message):
    done = command("mcm.main", *arguments, cwd=tmp_path)
    assert done.returncode != 0
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_importing_mcm_gives_the_config_and_leaves_jax_alone():
    script = "import sys, mcm; print(mcm.config.defaults().seed, 'jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0 False\n"


def test_help_lists_the_configs_and_tasks_without_importing_jax(fresh_command):
    done = fresh_command("mcm.main", "--help", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    configs = [path.stem for path in (Path(__file__).parent.parent / "configs").glob("*.py")]
    assert all(name in done.stdout for name in (*configs, *loading.TASKS, "--workdir"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "absl" in imported
    assert not imported & {"jax", "matplotlib", "tensorflow_datasets"}


def test_importing_the_whole_api_touches_no_device_and_changes_nothing():
    script = (
        "import jax, PIL.Image, mcm; before = PIL.Image.MAX_IMAGE_PIXELS, dict(jax.config.values);"
        "mcm.run, mcm.load_config, mcm.config, mcm.align, mcm.losses, mcm.recipes, mcm.training;"
        "import mcm.networks.sets, mcm.theory;"
        "assert PIL.Image.MAX_IMAGE_PIXELS == before[0];"
        "assert before[1].items() <= jax.config.values.items()"
    )
    environment = os.environ | {"JAX_PLATFORMS": "none_such"}  # any use of a device would fail
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


def test_no_depth_passes(command, flags, tmp_path):
    search = ["--config.depths=4", "--config.threshold=0"]
    done = command("mcm.main", *search, "--config", "configs/alg1.py", *flags, cwd=tmp_path)
    workdir = tmp_path / "runs/alg1-a-b"
    assert done.returncode == 1
    assert "No depth passed" in done.stdout
    assert "--config.threshold" in done.stdout
    assert done.stdout.endswith(f"Report: {workdir}/report.html\n")
    assert "The ladder" in (workdir / "report.html").read_text()
    with pytest.raises(mcm.InputError, match="No depth passed"):
        mcm.load(workdir)


def test_only_the_commands_tune_the_process(command, tiny_run, tmp_path, monkeypatch):
    tuned = []
    monkeypatch.setattr(
        process, "reuse_freed_memory", mock.Mock(side_effect=lambda: tuned.append(1))
    )
    monkeypatch.setattr(jax.config, "update", lambda *setting: tuned.append(setting))
    monkeypatch.setattr(process, "release_gaps", lambda: None)
    mcm.load(tiny_run[0], allow_rejected=True)
    rows = np.random.default_rng(0).exponential(size=(40, 1))
    with pytest.raises(mcm.InputError, match="k1"):
        mcm.fit(rows, rows, workdir=tmp_path, k1=-1)
    assert not tuned
    command("mcm.export", f"--mapping={tmp_path}", "--output=none")
    assert tuned


def test_show_config_gives_each_values_origin_and_trains_nothing(command, tmp_path):
    for arguments, expected in {
        ("--config=alg1:ramps", "--config.train.steps=9"): {
            "train.steps": ["9", "command line"],
            "train.h_steps": ["1000", "default for tables"],
            "data.task": ["'ramps'", "config file"],
            "loss.blur": ["0.02", "default"],
        },
        ("--config=toy",): {"threshold": ["0.01", "default of toy"]},
    }.items():
        done = command("mcm.main", *arguments, "--show_config", cwd=tmp_path)
        lines = {
            key: rest for key, *rest in (re.split(" {2,}", x) for x in done.stdout.splitlines())
        }
        assert lines.keys() >= keys.table().keys()
        assert {key: lines[key] for key in expected} == expected
    assert not (tmp_path / "runs").exists()
