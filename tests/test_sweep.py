"""Sweeps over a grid, on real runs of a few steps."""

import csv
import json
import shutil
import threading
from concurrent import futures

import filelock
import numpy as np
import pytest

import mcm
from mcm import api
from mcm.config import grid
from mcm.errors import BusyError, DivergedError, StorageError

pytestmark = pytest.mark.usefixtures("blank_plots")

# The cheapest experiment that trains: one small network.
ROWS = {
    **{"experiment": "gan_only", "depths": (1,), "search": False},
    **{"num_seeds": 1, "train.steps": 4, "train.batch_size": 32, "network.width": 8},
    "max_stages": 1,
}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """With files of a few rows, on which scoring takes no time."""
    folder = tmp_path_factory.mktemp("rows")
    a, b, inputs = np.random.default_rng(0).exponential(size=(3, 200, 1))
    arrays = {"a": a, "b": 2 * b, "pairs_a": inputs, "pairs_b": 2 * inputs}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return ROWS | {f"data.{name}": str(folder / f"{name}.npy") for name in arrays}


@pytest.fixture(scope="module")
def config(make_config, settings):
    return lambda seeds, **changes: make_config(settings, {"grid.seed": seeds}, changes)


@pytest.fixture(scope="module")
def finished(config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("sweep")
    return workdir, mcm.run(config([0, 1]), workdir)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


def _folders(config, workdir):
    return [workdir / "cells" / cell.folder for cell in grid.cells(config)]


def _outcomes(summary):
    return [cell["outcome"] for cell in summary["grid"]]


def _before_each_cell(monkeypatch, act):
    carry_out = api._carry_out

    def acting(config, run, for_study):
        act(config)
        return carry_out(config, run, for_study)

    monkeypatch.setattr(api, "_carry_out", acting)


def test_a_cell_is_the_run_that_its_settings_give_alone(
    finished, make_config, settings, digests, tmp_path
):
    workdir, summary = finished
    alone = mcm.run(make_config(settings, {"seed": 1}), tmp_path)
    cell = summary["grid"][1]
    assert cell["settings"] == {"seed": 1}
    assert digests(workdir / cell["folder"]) == digests(tmp_path) != {}
    assert cell["rows"] == [row for row in alone["rows"] if row["mapping"]]
    with (workdir / "tables/sweep.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert [line["grid.seed"] for line in lines] == ["0", "1", ""]  # The last is doing nothing.
    assert float(lines[1]["l1"]) == alone["rows"][0]["metrics"]["l1"]
    page = mcm.report(workdir).path.read_text()
    assert (page.count("<table>"), page.count("<img")) == (1, 1)
    assert f'href="{cell["folder"]}/report.html"' in page
    assert json.loads((workdir / "summary.json").read_text())["grid"] == summary["grid"]


def test_a_repeat_trains_only_the_values_that_were_added(finished, copy, config, capsys):
    summary = mcm.run(config([2, 0, 1]), copy)
    assert capsys.readouterr().err.count("already finished") == 2
    assert summary["grid"][1:] == finished[1]["grid"]
    assert _outcomes(summary) == ["finished"] * 3


@pytest.mark.parametrize("how", [{"max_stages": 3}, {"worker": True}])
def test_a_changed_setting_is_refused_before_a_new_cell_trains(copy, config, how):
    report = (copy / "report.html").read_bytes()
    changed = config([2, 0, 1], **how, **{"train.learning_rate": 0.1})
    with pytest.raises(mcm.InputError, match=r"In the cell seed=0: .* train\.learning_rate"):
        mcm.run(changed, copy)
    assert not _folders(changed, copy)[0].exists()
    assert (copy / "report.html").read_bytes() == report


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"grid.lam": [1, -1]}, "In the cell lam=-1.0: --config.lam is"),
        ({"grid.network.family": ["dense", "residual"]}, "network.family=residual: .* one of"),
        ({"grid.data.task": ["ramps", "rampz"]}, "In the cell data.task=rampz"),
        ({"grid.descriptor": ["pca", "numpy:pi"]}, "descriptor=numpy:pi: .*no function"),
    ],
)
def test_every_cell_is_checked_before_any_runs(make_config, tmp_path, axes, message):
    with pytest.raises(mcm.InputError, match=message):
        mcm.run(make_config(ROWS, {"data.task": "ramps"}, axes), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_sweep_and_a_run_do_not_take_each_others_folder(
    finished, copy, config, make_config, settings
):
    with pytest.raises(mcm.InputError, match="holds a sweep"):
        mcm.run(make_config(settings), copy)
    with pytest.raises(mcm.InputError, match="is not a sweep"):
        mcm.run(config([0]), copy / finished[1]["grid"][0]["folder"])
    with pytest.raises(mcm.InputError, match="Name one of the runs"):
        mcm.load(copy)


@pytest.mark.parametrize("worker", [False, True])
@pytest.mark.renders_plots
def test_a_failed_cell_is_a_row_and_a_repeat_tries_it_again(copy, config, monkeypatch, worker):
    errors = {2: DivergedError("No finite loss."), 3: mcm.InputError("Too wide."), 0: KeyError("w")}

    def fail(cell):
        if cell.seed in errors:
            raise errors[cell.seed]

    _before_each_cell(monkeypatch, fail)
    summary = mcm.run(config([2, 3, 0, 1], worker=worker), copy)
    assert _outcomes(summary) == ["diverged", "failed", "failed", "finished"]
    assert summary["warnings"][1:] == ["seed=3: Too wide.", "seed=0: KeyError: 'w'"]
    assert len(summary["tables"][0]["cells"]) == 6
    errors.clear()
    assert _outcomes(mcm.run(config([0, 1], worker=worker), copy)) == ["finished"] * 2


def test_a_full_disk_ends_the_sweep(config, monkeypatch, tmp_path):
    def fail(cell):
        raise StorageError("The disk is full.")

    _before_each_cell(monkeypatch, fail)
    with pytest.raises(StorageError, match="full"):
        mcm.run(config([0, 1]), tmp_path)
    assert not list(tmp_path.glob("cells/*/cell.json"))


def test_cells_in_lanes_run_at_once_and_give_the_same(finished, config, monkeypatch, tmp_path):
    both = threading.Barrier(2, timeout=60)
    _before_each_cell(monkeypatch, lambda cell: both.wait())
    assert mcm.run(config([0, 1], max_stages=2), tmp_path)["grid"] == finished[1]["grid"]


def test_a_second_command_is_refused_a_cell_in_use(copy, config):
    held = filelock.FileLock(_folders(config([0]), copy)[0] / ".lock")
    with held, pytest.raises(BusyError, match=r"worker=True"):
        mcm.run(config([0, 1]), copy)


def test_workers_take_a_cell_each_and_the_last_writes_the_report(
    finished, config, monkeypatch, tmp_path
):
    both = threading.Barrier(2, timeout=60)
    begun = set()

    def meet(cell):
        if cell.seed not in begun:
            begun.add(cell.seed)
            both.wait()

    _before_each_cell(monkeypatch, meet)
    with futures.ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(mcm.run, config([0, 1], worker=True), tmp_path) for _ in range(2)]
    grids = [worker.result()["grid"] for worker in workers if "grid" in worker.result()]
    assert grids[0] == grids[-1] == finished[1]["grid"]


def test_a_spare_worker_takes_stages_of_a_cell_that_another_holds(config, tmp_path):
    shared = config([0], worker=True, num_seeds=2)
    (cell,) = _folders(shared, tmp_path)
    (tmp_path / "sweep.json").write_text('{"format_version": 1}')
    (cell / "stages/g-k1-seed0").mkdir(parents=True)
    (cell / "run.json").write_text('{"format_version": 1}')
    with filelock.FileLock(cell / ".lock"), filelock.FileLock(cell / "stages/g-k1-seed0/.lock"):
        assert mcm.run(shared, tmp_path)["left_to_others"]
    assert [path.parent.name for path in cell.glob("stages/*/result.json")] == ["g-k1-seed1"]
    assert not (tmp_path / "report.html").exists()
    assert len(mcm.run(shared, tmp_path)["grid"][0]["rows"]) == 2


def test_a_sweep_resumes_in_a_bucket(finished, copy, config, capsys):
    summary = mcm.run(config([0, 2]), copy.as_uri())
    assert capsys.readouterr().err.count("already finished") == 1
    assert summary["workdir"] == copy.as_uri()
    assert (copy / summary["grid"][1]["folder"] / "report.html").exists()
    assert json.loads((copy / "summary.json").read_text())["grid"] == summary["grid"]


def test_the_command_sweeps_data_that_then_join(command, settings, tmp_path):
    shutil.copy(settings["data.b"], tmp_path / "north.npy")
    shutil.copy(settings["data.a"], tmp_path / "south.npy")
    flags = [f"--config.{key}={value}" for key, value in settings.items() if key != "data.b"]
    flags += ["--config=gan_only", "--config.grid.data.b=north.npy,south.npy"]
    done = command("mcm.main", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("runs/gan_only-by-data.b/report.html\n")
    joined = command("mcm.tables", "runs/gan_only-by-data.b", cwd=tmp_path).stdout
    assert 0 < joined.index("north") < joined.index("south")


@pytest.mark.renders_plots
def test_the_command_fails_if_every_cell_diverges(command, settings, tmp_path):
    flags = [f"--config.{key}={value}" for key, value in settings.items() if key != "experiment"]
    flags += ["--config=alg1", "--config.grid.train.learning_rate=1e30"]
    done = command("mcm.main", *flags, cwd=tmp_path)
    assert done.returncode == 1
    assert ["1e+30", "diverged"] in [line.split() for line in done.stdout.splitlines()]
    (workdir,) = tmp_path.glob("runs/alg1-*-by-train.learning_rate")
    assert "No cell" in command("mcm.tables", workdir).stderr


def test_algorithm_1s_line_is_its_final_mapping(
    make_config, tiny_settings, tiny_data, tiny_run, tmp_path
):
    config = make_config(tiny_settings, tiny_data, {"grid.seed": [0]})
    (cell,) = _folders(config, tmp_path)
    shutil.copytree(tiny_run[0], cell)
    (tmp_path / "sweep.json").write_text('{"format_version": 1}')
    (found,) = mcm.run(config, tmp_path)["grid"]
    assert found["outcome"] == tiny_run[1]["verdict"]
    assert [row["mapping"] for row in found["rows"]] == [tiny_run[1]["mapping"]]
    assert mcm.load(cell, allow_rejected=True).depth == found["rows"][0]["depth"]
