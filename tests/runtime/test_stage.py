"""Resuming, skipping and refusing, seen through whole runs."""

import json
import shutil

import filelock
import pytest

import mcm
from mcm.data import streams
from mcm.runtime import checkpoints

pytestmark = pytest.mark.usefixtures("blank_plots")


def _losses(workdir):
    records = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [(record["stage"], record["step"], record["mapping/loss"]) for record in records]


@pytest.fixture
def rerun(tiny_run, tmp_path, make_config, tiny_settings, tiny_data):
    shutil.copytree(tiny_run[0], tmp_path, dirs_exist_ok=True)
    return lambda **changes: mcm.run(make_config(tiny_settings, tiny_data, changes), tmp_path)


@pytest.mark.slow
def test_killed_and_resumed_equals_unbroken(
    tiny_run, tiny_settings, tiny_data, make_config, start, wait_for, digests, tmp_path
):
    process = start(tiny_settings | tiny_data, f"--workdir={tmp_path}")
    wait_for(process, tmp_path, "stages/g-k4-seed0/checkpoints/8*")  # in the middle of a save
    process.kill()
    assert process.wait() == -9
    with pytest.raises(mcm.InputError, match="has not finished"):
        mcm.load(tmp_path)
    mcm.run(make_config(tiny_settings, tiny_data), tmp_path)  # the dead one's lock is no obstacle
    assert len(digests(tmp_path)) == 5
    assert digests(tmp_path) == digests(tiny_run[0])
    assert _losses(tmp_path) == _losses(tiny_run[0])


@pytest.mark.parametrize(("lost", "steps"), [([], []), (["12"], [8, 9, 10, 11])])
def test_resuming_replays_nothing(rerun, tiny_run, tmp_path, monkeypatch, digests, lost, steps):
    stage = tmp_path / "stages/g-k4-seed0"
    for path in ("result.json", "mapping/mapping.json"):
        (stage / path).unlink()
    for step in lost:
        shutil.rmtree(stage / "checkpoints" / step)
    drawn, draw = [], streams.rows
    monkeypatch.setattr(streams, "rows", lambda *a, **k: drawn.append(k["step"]) or draw(*a, **k))
    rerun()
    assert drawn == steps
    assert digests(tmp_path) == digests(tiny_run[0])


def test_a_finished_run_says_so_even_with_new_intervals(rerun, tiny_run, monkeypatch, capsys):
    monkeypatch.setattr(checkpoints, "restore", None)
    assert rerun(**{"train.log_every": 5})["rows"] == tiny_run[1]["rows"]
    assert capsys.readouterr().err.count("already finished") == 3


def test_a_new_lambda_reuses_g(rerun, digests, tiny_run, tmp_path, capsys):
    summary = rerun(lam=0.5)
    assert "g-k4-seed0: already finished" in capsys.readouterr().err
    assert summary["rows"][1]["mapping"] == "stages/h-k6-seed0-lam0.5-from-k4/mapping"
    assert len(set(digests(tmp_path).values())) == len(digests(tiny_run[0])) + 1


@pytest.mark.parametrize("key", ["train.steps", "train.learning_rate", "data.b"])
def test_a_changed_setting_is_refused_by_name(rerun, tiny_run, tiny_data, tmp_path, key):
    value = {"train.steps": 13, "train.learning_rate": 0.5, "data.b": tiny_data["data.pairs_b"]}
    with pytest.raises(mcm.InputError, match=rf"data: {key} \(was [^)]*\)\. "):
        rerun(**{key: value[key]})
    for name in ("run.json", "summary.json"):
        assert (tmp_path / name).read_text() == (tiny_run[0] / name).read_text()


def test_a_stage_with_nothing_saved_takes_corrected_settings(rerun, tmp_path):
    stage = tmp_path / "stages/h-k6-seed0-lam3-from-k4"
    shutil.rmtree(stage / "checkpoints")
    (stage / "result.json").unlink()
    rerun(**{"train.h_steps": 2})
    assert [path.name for path in stage.glob("checkpoints/*")] == ["2"]


def test_a_stage_in_use_is_refused(rerun, tmp_path):
    (tmp_path / "stages/g-k4-seed0/result.json").unlink()
    lock = filelock.FileLock(tmp_path / "stages/g-k4-seed0/.lock")
    with lock, pytest.raises(mcm.InputError, match="Another process"):
        rerun()


def test_a_folder_of_other_files_is_not_overwritten(
    make_config, tiny_settings, tiny_data, tmp_path
):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(mcm.InputError, match="not a run"):
        mcm.run(make_config(tiny_settings, tiny_data), tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
