"""A rejected mapping is written, but not used unless it is asked for."""

import json
import shutil

import numpy as np
import pytest

import mcm

pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two tables that a flip leaves unchanged, and the run on them."""
    folder, generator = tmp_path_factory.mktemp("rejected"), np.random.default_rng(0)
    a, other = np.dstack([generator.uniform(-3, 3, (2, 200)), generator.exponential(size=(2, 200))])
    np.save(folder / "a.npy", a)
    np.save(folder / "b.npy", other @ [[0.6, 0.8], [-0.8, 0.6]])
    with pytest.raises(mcm.RejectedError, match=r"(?s)Ambiguous.*report.html.*allow_rejected=True"):
        _fit(folder, workdir=folder / "run")
    return folder


def _fit(folder, **settings):
    return mcm.fit(folder / "a.npy", folder / "b.npy", train={"h_steps": 2}, **settings)


def _summary(run):
    return json.loads((run / "summary.json").read_text())


def test_the_run_and_its_report_are_written(folder):
    mapping = _fit(folder, workdir=folder / "run", allow_rejected=True)
    assert mapping.verdict == "reject"
    assert list(mapping.reasons) == _summary(folder / "run")["reasons"]
    assert "anchors" in mapping.next_step
    page = (folder / "run/report.html").read_text()
    parts = "<strong>reject", "Before and after", "mcm.apply", "The ladder", "Column by", "Details"
    assert sorted(parts, key=page.index) == list(parts)


def test_main_exits_with_3(folder, command):
    flags = "--config.data.a=a.npy", "--config.data.b=b.npy", "--config.train.h_steps=2"
    line = "mcm.main", "--config=alg1", *flags, "--workdir=run"
    done = command(*line, cwd=folder)
    assert (done.returncode, done.stdout[:16]) == (3, "Verdict: reject.")
    assert command(*line, "--allow_rejected", cwd=folder).returncode == 0


@pytest.mark.parametrize("line", [("mcm.apply", "--input=a.npy"), ("mcm.export",)])
@pytest.mark.parametrize("way", ["--reverse", "--noreverse"])
def test_the_commands_refuse_it_with_the_reasons(folder, command, tmp_path, line, way):
    output, reason = tmp_path / "output.npy", _summary(folder / "run")["reasons"][0]
    line = *line, way, "--mapping=run", f"--output={output}"
    refused = command(*line, cwd=folder)
    assert refused.returncode == 3
    assert reason in refused.stderr
    assert "--allow_rejected" in refused.stderr
    assert not output.exists()
    allowed = command(*line, "--allow_rejected", cwd=folder)
    assert (allowed.returncode, output.exists()) == (0, True)
    assert reason in allowed.stderr


@pytest.mark.parametrize("is_of_an_earlier_release", [False, True])
def test_no_path_opens_it(folder, tmp_path, is_of_an_earlier_release):
    run = shutil.copytree(folder / "run", tmp_path / "run")
    final, (g,) = run / _summary(run)["mapping"], run.glob("stages/g-*")
    if is_of_an_earlier_release:  # which marked only the final mapping
        for mark in set(run.rglob("verdict.json")) - {final / "verdict.json"}:
            mark.unlink()
    (tmp_path / "link").symlink_to(g / "reverse_mapping")
    forward = [run, final, final.parent, g / "reverse_mapping", tmp_path / "link"]
    forward += [run / "stages/rung-shift-seed0/fold1", shutil.copytree(final, tmp_path / "copy")]
    if not is_of_an_earlier_release:
        forward.append(shutil.copytree(g / "reverse_mapping", tmp_path / "back"))
    ways = [(path, False) for path in forward] + [(path, True) for path in (run, g, g / "mapping")]
    for path, reverse in ways:
        with pytest.raises(mcm.RejectedError, match="Ambiguous"):
            mcm.load(path, reverse=reverse)
        assert mcm.load(path, reverse=reverse, allow_rejected=True).verdict == "reject"


def test_training_on_from_a_rejected_g_does_not_clear_it(folder, tmp_path):
    with pytest.raises(mcm.RejectedError, match="Rejected g"):
        _fit(folder, workdir=tmp_path, g=str(folder / "run"))


def test_a_repeat_with_anchors_clears_it(folder, tmp_path):
    run, known = shutil.copytree(folder / "run", tmp_path / "run"), np.load(folder / "a.npy")[:10]
    _fit(folder, workdir=run, anchors=(known, known @ [[0.6, 0.8], [-0.8, 0.6]]))
    assert mcm.load(run).verdict == "trust"
    assert mcm.load(run, reverse=True).verdict == "check"
