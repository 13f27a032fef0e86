import os
import subprocess
import sys
from pathlib import Path

import pytest

import mcm
from mcm.data import builtin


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


def test_help_lists_the_configs_and_tasks_without_importing_jax(command):
    done = command("mcm.main", "--help", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    configs = [path.stem for path in (Path(__file__).parent.parent / "configs").glob("*.py")]
    assert all(name in done.stdout for name in (*configs, *builtin.TASKS, "--workdir"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "absl" in imported
    assert not imported & {"jax", "matplotlib", "tensorflow_datasets"}


def test_the_whole_api_imports_without_touching_a_device():
    script = "import mcm; mcm.run, mcm.load_config; import mcm.networks.sets, mcm.theory"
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
    assert "Discrepancy against depth" in (workdir / "report.html").read_text()
    with pytest.raises(mcm.InputError, match="No depth passed"):
        mcm.load(workdir)
