"""A verdict's way from a run to its summary, its report, its mapping and `apply`."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import mcm

pytestmark = pytest.mark.usefixtures("blank_plots")

QUICK = {"train": {"steps": 5, "h_steps": 5}}


def _skewed(seed):
    return np.random.default_rng(seed).gamma([1, 3, 0.5], size=(3, 600, 3)) * [4, 1, 1.5]


def _lines(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def trusted(tmp_path_factory):
    workdir, (a, other, _) = tmp_path_factory.mktemp("trusted"), _skewed(0)
    assert mcm.fit(a, 3 * other + 1, workdir=workdir).verdict == "trust"
    return workdir


def test_a_mapping_that_a_repeat_replaces_loses_its_verdict(trusted, tmp_path):
    workdir, (a, other, _) = shutil.copytree(trusted, tmp_path / "run"), _skewed(0)
    first = workdir / json.loads((workdir / "summary.json").read_text())["mapping"]
    mcm.fit(a, 3 * other + 1, workdir=workdir, anchors=(a[:10], 3 * a[:10] + 2), **QUICK)
    assert workdir / json.loads((workdir / "summary.json").read_text())["mapping"] != first
    assert mcm.load(first).verdict == "check"


def test_an_export_carries_its_verdict_and_other_mappings_have_none(trusted, tmp_path):
    export = trusted / json.loads((trusted / "summary.json").read_text())["mapping"]
    moved = mcm.load(shutil.copytree(export, tmp_path / "moved"))
    assert moved.verdict == "trust"
    with pytest.raises(mcm.InputError, match="whole run directory"):
        moved.uncertainty(np.ones((1, 3)))
    other = shutil.copytree(trusted / "stages/rung-nothing-seed0/fold0/mapping", tmp_path / "other")
    shutil.copy(export / "verdict.json", other)
    for mapping in (mcm.load(other), mcm.load(trusted, reverse=True)):
        assert (mapping.verdict, mapping.reasons[0][:10]) == ("check", "Not judged")


def test_uncertainty_is_the_gap_between_the_folds_and_grows_away_from_the_data(trusted):
    inputs = np.array([[4, 3, 0.75], [20, 9, 6], [60, 30, 20]])
    folds = [mcm.load(path)(inputs) for path in trusted.glob("stages/rung-rescaling-*/fold*")]
    b = 3 * _skewed(0)[1]
    gaps = np.abs(np.array(folds)[None] - np.array(folds)[:, None]) / np.abs(b[1:] - b[:-1]).mean(0)
    found = mcm.load(trusted).uncertainty(inputs)
    np.testing.assert_allclose(found, gaps.mean(3).sum((0, 1)) / (5 * 4), rtol=0.2)
    assert found[0] < 0.05 < found[1] < found[2]


def test_apply_lists_each_rows_uncertainty_by_its_file(trusted, command, tmp_path):
    (tmp_path / "new").mkdir()
    tables = {"=1+1.npy": _skewed(1)[0], "b.npy": _skewed(1)[1][:3]}
    for name, rows in tables.items():
        np.save(tmp_path / "new" / name, rows)
    flags = f"--mapping={trusted}", "--input=new", "--output=out"
    assert command("mcm.apply", *flags, "--uncertainty=u.csv", cwd=tmp_path).returncode == 0
    lines = _lines(tmp_path / "u.csv")
    assert [(line["file"], line["item"]) for line in lines[599:601]] == [
        ("'=1+1.npy", "600"),
        ("b.npy", "1"),
    ]
    expected = mcm.load(trusted).uncertainty(np.vstack(list(tables.values())))
    np.testing.assert_allclose([float(line["uncertainty"]) for line in lines], expected, rtol=1e-3)
    for path, fix in {"u.csv": "--overwrite", "new/u.csv": "outside the input"}.items():
        assert fix in command("mcm.apply", *flags, f"--uncertainty={path}", cwd=tmp_path).stderr


def test_apply_gives_an_uncertainty_for_images_of_any_size(tiny_run, command, tmp_path):
    (tmp_path / "new").mkdir()
    generator = np.random.default_rng(0)
    for name, shape in {"a.png": (16, 16), "b.png": (30, 50)}.items():
        Image.fromarray(generator.integers(256, size=shape, dtype=np.uint8)).save(
            tmp_path / "new" / name
        )
    flags = f"--mapping={tiny_run[0]}", "--input=new", "--output=out", "--allow_rejected"
    done = command("mcm.apply", *flags, "--uncertainty=u.csv", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    lines = _lines(tmp_path / "u.csv")
    assert [line["file"] for line in lines] == ["a.png", "b.png"]
    assert all(float(line["uncertainty"]) > 0 for line in lines)


def test_a_search_is_repeated_on_other_rows_and_every_column_is_judged(tmp_path):
    a, other, _ = _skewed(2) * [1000, 1000, 1]
    b = np.column_stack([other[:, :2], 40 + 30 * np.sin(other[:, 2:] * 9)])
    mapping = mcm.fit(a, b, workdir=tmp_path, k1=0, allow_rejected=True, **QUICK)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["disagreement"] > 0
    assert (tmp_path / "stages/g-k0-seed1-resampled").is_dir()
    assert mapping.verdict != "trust"
    assert any("misses column 3 most" in reason for reason in mapping.reasons)


def test_anchors_turn_a_guess_into_trust(tmp_path):
    a, other, known = np.random.default_rng(0).normal(size=(3, 200, 2))
    turn = stats.ortho_group.rvs(2, random_state=0)
    guess = mcm.fit(a, 2 * other @ turn, workdir=tmp_path, allow_rejected=True, **QUICK)
    assert guess.verdict != "trust"
    anchors = known[:10], 2 * known[:10] @ turn
    mapping = mcm.fit(a, 2 * other @ turn, anchors=anchors, workdir=tmp_path, **QUICK)
    assert mapping.verdict == "trust"
    np.testing.assert_allclose(mapping(known), 2 * known @ turn, atol=0.3)
