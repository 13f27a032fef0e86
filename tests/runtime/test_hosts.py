"""Real processes on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mcm

LOCAL = Path(__file__).parents[2] / "launch/local.sh"

pytestmark = pytest.mark.slow


@pytest.fixture
def port(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")  # processes of one run cannot share a GPU
    # Gloo listens on the address of the host's name, and takes no other.
    try:
        is_loopback = socket.gethostbyname(socket.gethostname()).startswith("127.")
    except OSError:
        is_loopback = False
    if not is_loopback:
        pytest.skip("the host's name does not resolve to loopback")
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_processes_with_other_data_are_refused(port, tiny_settings, tiny_data, start, tmp_path):
    cluster = f"--workdir={tmp_path}", f"--coordinator=127.0.0.1:{port}", "--num_processes=2"
    processes = [
        start(
            tiny_settings | tiny_data | {"data.b": tiny_data[key]}, *cluster, f"--process_id={at}"
        )
        for at, key in enumerate(("data.b", "data.pairs_b"))
    ]
    for process in processes:
        assert "Error: The processes differ in data.b." in process.communicate(timeout=120)[0]
        assert process.returncode == 1


def test_processes_with_unequal_devices_are_refused(port, start, monkeypatch, tmp_path):
    cluster = f"--workdir={tmp_path}", f"--coordinator=127.0.0.1:{port}", "--num_processes=2"
    processes = []
    for index in (0, 1):
        monkeypatch.setenv("JAX_NUM_CPU_DEVICES", str(index + 1))
        processes.append(start({}, *cluster, f"--process_id={index}"))
    for process in processes:
        assert "Error: The processes have [1, 2] devices." in process.communicate(timeout=120)[0]


def test_processes_that_cannot_share_a_batch_give_one_processs_result(
    port, tiny_settings, tiny_data, start, tmp_path
):
    settings = tiny_settings | tiny_data | {"train.batch_size": 3, "num_seeds": 1}
    settings |= {"experiment": "depth_sweep", "depths": (2,), "descriptor": "pca"}
    del settings["k1"]
    cluster = f"--coordinator=127.0.0.1:{port}", "--num_processes=2", f"--workdir={tmp_path}/two"
    processes = [start(settings, *cluster, f"--process_id={index}") for index in (0, 1)]
    for process in (*processes, start(settings, f"--workdir={tmp_path}/one")):
        output = process.communicate(timeout=300)[0]
        assert process.returncode == 0, output
        assert f"Devices: 1 of {1 + (process in processes)} " in output
    one, two = (
        json.loads((tmp_path / name / "metrics.jsonl").read_text().splitlines()[0])
        for name in ("one", "two")
    )
    assert two["mapping/loss"] == pytest.approx(one["mapping/loss"], rel=1e-3)


def test_processes_share_a_bucket_and_no_folder(port, start, tmp_path):
    for side, rows in zip(
        "ab", np.random.default_rng(0).exponential(size=(2, 300, 2)), strict=True
    ):
        np.save(tmp_path / f"{side}.npy", rows + 3 * (side == "b"))
    settings = {f"data.{side}": tmp_path / f"{side}.npy" for side in "ab"}
    settings |= {"train.steps": 2, "train.h_steps": 2}
    url = f"file://{tmp_path}/run"
    cluster = f"--coordinator=127.0.0.1:{port}", "--num_processes=2", f"--workdir={url}"
    for process in [start(settings, *cluster, f"--process_id={index}") for index in (0, 1)]:
        output = process.communicate(timeout=300)[0]
        assert process.returncode == 0, output
    assert (tmp_path / "run/report.html").exists()
    np.testing.assert_allclose(mcm.load(url)(np.ones((1, 2))), 4, atol=0.5)


def test_a_signal_to_one_process_saves_and_stops_both(
    port, tiny_settings, tiny_data, start, wait_for, tmp_path
):
    settings = tiny_settings | tiny_data | {"train.steps": 9999, "train.checkpoint_every": 9999}
    cluster = f"--workdir={tmp_path}", f"--coordinator=127.0.0.1:{port}", "--num_processes=2"
    leader, follower = (start(settings, *cluster, f"--process_id={index}") for index in (0, 1))
    wait_for(leader, tmp_path, "stages/*/samples.png")
    follower.terminate()
    outputs = [process.communicate(timeout=60)[0] for process in (leader, follower)]
    assert (leader.returncode, follower.returncode) == (143, 143), outputs
    (saved,) = tmp_path.glob("stages/*/checkpoints/*")
    assert f"Saved at step {int(saved.name):,}." in outputs[0]


def test_two_workers_at_once_train_each_cell_once_and_report_all(
    tiny_settings, tiny_data, tiny_run, start, digests, tmp_path
):
    sweep = {"experiment": "depth_sweep", "depths": (4,), "descriptor": "pca", "worker": True}
    settings = tiny_settings | tiny_data | sweep
    del settings["k1"]
    workers = [start(settings, f"--workdir={tmp_path}") for _ in range(2)]
    outputs = [worker.communicate(timeout=300)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    for seed in (0, 1):
        assert sum(f"g-k4-seed{seed}: 100%" in output for output in outputs) == 1
    assert len(digests(tmp_path)) == 4
    assert digests(tmp_path).items() <= digests(tiny_run[0]).items()
    rows = json.loads((tmp_path / "summary.json").read_text())["rows"]
    assert [row["seed"] for row in rows if row["role"] == "g"] == [0, 1]


def test_two_processes_survive_a_loss_finish_and_hand_over_to_one(
    port, tiny_settings, tiny_data, tiny_run, make_config, start, wait_for, tmp_path
):
    settings = tiny_settings | tiny_data | {"num_seeds": 1, "depths": (4,), "threshold": 50.0}
    del settings["k1"]
    cluster = f"--workdir={tmp_path}", f"--coordinator=127.0.0.1:{port}", "--num_processes=2"
    for lost, stage in {1: "g", 0: "h"}.items():
        processes = [start(settings, *cluster, f"--process_id={index}") for index in (0, 1)]
        wait_for(processes[0], tmp_path, f"stages/{stage}-*/checkpoints/4")
        processes.pop(lost).kill()
        processes[0].communicate(timeout=60)
        assert processes[0].returncode != 0

    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    done = subprocess.run(
        [LOCAL, "2", "--config=alg1", f"--workdir={tmp_path}", "--allow_rejected", *flags],
        env=os.environ | {"PYTHON": sys.executable, "PORT": str(port)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Report: ") == 1
    assert json.loads((tmp_path / "run.json").read_text())["environment"]["processes"] == 2
    ours, theirs = (
        json.loads((workdir / "metrics.jsonl").read_text().splitlines()[0])
        for workdir in (tmp_path, tiny_run[0])
    )
    assert ours["mapping/loss"] == pytest.approx(theirs["mapping/loss"], rel=1e-3)

    images = np.load(tiny_data["data.pairs_a"])
    by_two = mcm.load(tmp_path / "stages/h-k6-seed0-lam3-from-k4", allow_rejected=True)(images)
    h = tmp_path / "stages/h-k6-seed0-lam3-from-k4"
    (h / "result.json").unlink()
    shutil.rmtree(h / "checkpoints/12")
    mcm.run(make_config(settings), tmp_path)
    np.testing.assert_allclose(mcm.load(h, allow_rejected=True)(images), by_two, atol=1e-3)
