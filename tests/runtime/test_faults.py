"""Signals, kills and a full disk, against real processes."""

import re
import shlex
import signal
import subprocess
import sys

import pytest

import mcm
from mcm.runtime import history
from scripts import kill_test

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_plots")]


@pytest.fixture
def settings(tiny_settings, tiny_data):
    return tiny_settings | tiny_data | {"num_seeds": 1}


def test_signals_save_and_exit_and_the_run_ends_as_an_unbroken_one(
    settings, make_config, start, wait_for, digests, tmp_path
):
    never = dict.fromkeys(
        ("train.checkpoint_every", "train.log_every", "train.evaluate_every"), 999
    )
    settings |= never | {"train.steps": 120, "train.h_steps": 1}
    stage, saved = tmp_path / "run/stages/g-k4-seed0", [0]
    for number, status in {signal.SIGTERM: 143, signal.SIGINT: 130}.items():
        process = start(settings, f"--workdir={tmp_path / 'run'}")
        wait_for(process, stage, history.FILE_NAME)
        if number == signal.SIGTERM:  # as under a launcher, which passes Ctrl-C on as SIGTERM
            process.send_signal(signal.SIGINT)
        process.send_signal(number)
        output = process.communicate(timeout=120)[0]
        assert process.returncode == status, output
        assert "Traceback" not in output
        saved.append(int(re.findall(r"Saved at step (\d+)", output)[0]))
        assert (stage / f"checkpoints/{saved[-1]}").is_dir()
        (stage / history.FILE_NAME).unlink()
    assert saved[0] < saved[1] < saved[2] < 120
    for name in ("run", "unbroken"):
        mcm.run(make_config(settings), tmp_path / name)
    assert digests(tmp_path / "run") == digests(tmp_path / "unbroken")


def test_kills_end_in_the_unbroken_runs_weights(settings, tiny_run, digests, tmp_path):
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    kill_test.run_with_kills(flags, tmp_path, kills=3, seed=0)
    assert len(digests(tmp_path)) == 3
    assert digests(tmp_path).items() <= digests(tiny_run[0]).items()


def test_a_full_disk_keeps_the_last_good_state(settings, make_config, tiny_run, digests, tmp_path):
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run(
        shlex.join([*isolated, "mount -t tmpfs none ."]), shell=True, cwd=tmp_path
    ).returncode:
        pytest.skip("a small disk cannot be mounted here")
    (tmp_path / "disk").mkdir()
    # A save wants a megabyte to spare, so this is room for the first but not for the second.
    stage = tiny_run[0] / "stages/g-k4-seed0"

    def space(*patterns):
        files = [path for each in patterns for path in stage.glob(each) if path.is_file()]
        return sum(-(-path.stat().st_size // 4096) * 4096 for path in files)

    size = 2**20 + space("*", "checkpoints/12/**/*") // 2 + 40_000
    size += 4 * space("*mapping/weights*")  # the best weights of the looks before a save
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    line = shlex.join([sys.executable, "-m", "mcm.main", "--config=alg1", "--workdir=disk", *flags])
    script = (
        f"mount -t tmpfs -o size={size} none disk; {line}; status=$?; cp -r disk kept; exit $status"
    )
    done = subprocess.run(
        [*isolated, script], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 1
    assert re.match("Error: Cannot write.*Free some space", done.stderr.splitlines()[-1])
    assert "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.glob("kept/stages/*/checkpoints/*")] == ["4"]
    mcm.run(make_config(settings), tmp_path / "kept")
    assert digests(tmp_path / "kept").items() <= digests(tiny_run[0]).items()


def test_a_signal_saves_every_stage_that_runs_side_by_side(
    settings, make_config, start, wait_for, digests, tmp_path
):
    settings |= {"num_seeds": 2, "max_stages": 2, "experiment": "depth_sweep", "k1": None}
    settings |= {"depths": (4,), "descriptor": "pca", "train.steps": 120, "train.log_every": 10}
    settings |= dict.fromkeys(("train.checkpoint_every", "train.evaluate_every"), 999)
    process = start({k: v for k, v in settings.items() if v}, f"--workdir={tmp_path / 'run'}")
    for seed in range(2):
        wait_for(process, tmp_path, f"run/stages/g-k4-seed{seed}/{history.FILE_NAME}")
    process.terminate()
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 143, output
    saved = re.findall(r"(\S+): Saved at step (\d+)\.", output)
    assert len(saved) == 2 and "Traceback" not in output
    assert all((tmp_path / f"run/stages/{name}/checkpoints/{n}").is_dir() for name, n in saved)
    for name, most in {"run": 2, "unbroken": 1}.items():
        mcm.run(make_config(settings, {"max_stages": most}), tmp_path / name)
    assert digests(tmp_path / "run") == digests(tmp_path / "unbroken")
