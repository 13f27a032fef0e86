"""What earlier releases wrote must open and resume. Never rewrite the files under formats/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mcm
from mcm import search
from mcm.runtime import records, run_directory

pytestmark = pytest.mark.usefixtures("blank_plots")

FORMATS = Path(__file__).parent / "formats"
VERSIONS = [f"version-{number + 1}" for number in range(records.FORMAT_VERSION)]
FULL_LADDERS = [f"{version}-full-ladder" for version in VERSIONS]
TABLE_LADDERS = [f"{v}-{name}" for v in VERSIONS for name in ("table-ladder", "unmeasured")]


def _gives_what_it_gave(folder, tolerance):
    with np.load(folder / "expected.npz") as expected:
        outputs = mcm.load(folder, allow_rejected=True)(expected["inputs"])
        np.testing.assert_allclose(outputs, expected["outputs"], atol=tolerance)


@pytest.mark.parametrize("version", VERSIONS + FULL_LADDERS + TABLE_LADDERS)
def test_runs_and_exports_give_the_outputs_they_gave(version):
    for folder in (FORMATS / version / "run", *(FORMATS / version).glob("exports/*")):
        _gives_what_it_gave(folder, 1e-5)


@pytest.mark.parametrize("version", TABLE_LADDERS)
def test_a_run_on_the_ladder_for_tables_resumes(version, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(FORMATS / version, tmp_path / version))
    (g,) = Path("run/stages").glob("g-*")
    shutil.rmtree(g)
    before = set(g.parent.iterdir())
    mcm.fit("a.npy", "b.npy", workdir="run")
    assert set(g.parent.iterdir()) == before | {g}
    assert "rung-rescaling-seed0: already finished" in capsys.readouterr().err
    _gives_what_it_gave(Path("run"), 1e-5)


def _judged_copy(version, tmp_path, monkeypatch):
    """Enters a copy of the run, with a verdict in its summary as 0.1 wrote one. Returns that."""
    monkeypatch.chdir(shutil.copytree(FORMATS / version, tmp_path / version))
    summary = json.loads(Path("run/summary.json").read_text())
    summary |= {"verdict": "check", "reasons": ["Few items."], "next_step": "", "assumptions": []}
    Path("run/summary.json").write_text(json.dumps(summary))
    return summary


@pytest.mark.parametrize("version", [*VERSIONS, *FULL_LADDERS, "version-1-table-ladder"])
def test_a_run_that_an_earlier_rule_finished_keeps_its_choice(version, tmp_path, monkeypatch):
    before = _judged_copy(version, tmp_path, monkeypatch)
    config = mcm.load_config("alg1", **run_directory.recorded(Path("run"))["config"])
    monkeypatch.setattr(search, "solve", None)
    assert mcm.run(config, "run") == before | {"workdir": "run"}
    _gives_what_it_gave(Path("run"), 1e-5)
    config.threshold *= 2
    with pytest.raises(TypeError, match="not callable"):  # Another threshold asks for a new choice.
        mcm.run(config, "run")


def test_such_a_run_does_not_pass_over_new_true_pairs(tmp_path, monkeypatch):
    _judged_copy("version-1-table-ladder", tmp_path, monkeypatch)
    with pytest.raises(mcm.InputError, match=r"true pairs cannot be scored.*new --workdir"):
        mcm.fit("a.npy", "b.npy", pairs=("a.npy", "b.npy"), workdir="run")


def _resumes_h(version, tmp_path, monkeypatch, capsys):
    """Takes away h's last two steps in a copy of the run. Returns the config and the log."""
    monkeypatch.chdir(shutil.copytree(FORMATS / version, tmp_path / version))
    config = mcm.load_config("alg1", **run_directory.recorded(Path("run"))["config"])
    before = json.loads(Path("run/summary.json").read_text())
    (h,) = Path("run/stages").glob("h-*")
    (h / "result.json").unlink()
    for lost in ("checkpoints/4", "mapping"):
        shutil.rmtree(h / lost)
    after = mcm.run(config, "run")
    log = capsys.readouterr().err
    assert "2/4" in log
    assert " 0/4" not in log
    for old, new in zip(before["rows"], after["rows"], strict=True):
        assert all(old[key] == new[key] for key in ("role", "depth", "seed", "mapping"))
        assert old["metrics"].keys() <= new["metrics"].keys()
    _gives_what_it_gave(Path("run"), 2e-3)
    return config, log


@pytest.mark.slow
@pytest.mark.parametrize("version", FULL_LADDERS)
@pytest.mark.renders_plots
def test_a_run_on_the_full_ladder_resumes(version, tmp_path, monkeypatch, capsys):
    _, log = _resumes_h(version, tmp_path, monkeypatch, capsys)
    assert log.count("already finished") == len(list((FORMATS / version).glob("run/stages/*"))) - 1


@pytest.mark.parametrize("version", VERSIONS)
def test_a_run_resumes_from_its_checkpoints(version, tmp_path, monkeypatch, capsys):
    config, log = _resumes_h(version, tmp_path, monkeypatch, capsys)
    assert "g-k4-seed0: already finished" in log

    # g's checkpoint holds other networks and optimisers than h's.
    g, exported = (
        Path("run/stages/g-k4-seed0"),
        mcm.load("run/stages/g-k4-seed0", allow_rejected=True),
    )
    (g / "result.json").unlink()
    config.k2 = 8
    config.train.h_steps = 1
    mcm.run(config, "run")
    assert not list(Path("run").glob("stages/*/checkpoints/*.damaged"))
    images = np.load("a.npy")[:2]
    np.testing.assert_allclose(
        mcm.load(g, allow_rejected=True)(images), exported(images), atol=1e-5
    )
