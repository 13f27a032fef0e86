"""A run belongs to its data and its code, and damage to its records is named."""

import errno
import functools
import json
import re
import shutil
from pathlib import Path

import flax.linen as nn
import numpy as np
import pytest

import mcm
from mcm import networks, recipes, training
from mcm.config import keys
from mcm.experiments import methods
from mcm.io import files
from mcm.networks import families
from mcm.runtime import run_directory

pytestmark = pytest.mark.usefixtures("blank_plots")

RELEASED = Path(__file__).parents[1] / "formats/version-1"
G = "stages/g-k4-seed0"


@pytest.fixture(params=["today", "released"])
def rerun(request, tiny_run, tiny_settings, tiny_data, make_config, tmp_path, monkeypatch):
    """Repeats a finished run's command in `tmp_path / "run"`, with some changes."""
    settings = tiny_settings | tiny_data
    if request.param == "today":
        shutil.copytree(tiny_run[0], tmp_path / "run")
    else:
        shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
        settings = keys.flatten(run_directory.recorded(RELEASED / "run")["config"])
    monkeypatch.chdir(tmp_path)
    return lambda **changes: mcm.run(make_config(settings, changes), "run")


today = pytest.mark.parametrize("rerun", ["today"], indirect=True)


def _edit(path, change):
    Path(path).write_text(json.dumps(change(json.loads(Path(path).read_text()))))


def _without(key):
    return lambda record: {("other" if name == key else name): record[name] for name in record}


def test_other_data_are_refused_whatever_the_seed(rerun, tiny_data):
    before = Path("run/summary.json").read_text()
    with pytest.raises(mcm.InputError, match=r"other settings or data: data\.b \(was"):
        rerun(seed=7, **{"data.b": tiny_data["data.pairs_b"]})
    assert Path("run/summary.json").read_text() == before
    assert not list(Path("run/stages").glob("*seed7*"))


def test_other_preprocessing_is_refused_even_if_the_pixels_are_the_same(rerun):
    with pytest.raises(mcm.InputError, match=r"A's fit \(was resize, now crop\)"):
        rerun(**{"data.fit": "crop"})


def test_a_stage_without_its_fingerprint_is_not_reused(rerun):
    Path("run", G, "stage.json").unlink()
    with pytest.raises(mcm.InputError, match=r"stage\.json is missing"):
        rerun()


def test_a_run_goes_on_under_the_defaults_that_it_began_with(rerun, monkeypatch, capsys):
    changed = keys.KEYS["train.average_decay"]._replace(fallback=0.5)
    monkeypatch.setitem(keys.KEYS, "train.average_decay", changed)
    summary = rerun(**{"train.average_decay": None})
    assert "g-k4-seed0: already finished" in capsys.readouterr().err
    (note,) = (note for note in summary["notes"] if "values that it recorded" in note)
    assert "train.average_decay=0.998." in note


@today
def test_a_setting_that_was_given_is_not_kept_when_it_is_dropped(rerun):
    with pytest.raises(mcm.InputError, match=r"train\.steps \(was 12, now 3000\)"):
        rerun(**{"train.steps": None})


@today
def test_an_edited_recipe_is_refused_by_name(rerun, monkeypatch):
    extra = training.Objective(terms={"mine": training.Term(0.1, lambda x: x.std(), ["fake_b"])})
    edited = functools.wraps(recipes.discogan)(lambda **keys: recipes.discogan(**keys) + extra)
    monkeypatch.setitem(methods.RECIPES, "discogan", edited)
    with pytest.raises(mcm.InputError, match=r"data: objective mine \(was absent, now 0\.1 \* "):
        rerun()


@today
def test_an_edited_network_is_refused_by_name(rerun, monkeypatch):
    class Biased(networks.ImageCritic):
        @nn.compact
        def __call__(self, x):
            return super().__call__(x + self.param("bias", nn.initializers.zeros, ()))

    monkeypatch.setitem(families.FAMILIES, "image_critic", Biased)
    monkeypatch.setattr(families, "_network", families.Network)  # past the cache of the original
    monkeypatch.setattr(methods, "_built", {})
    with pytest.raises(mcm.InputError, match=r"network critic_a weights \(was"):
        rerun()


@today
@pytest.mark.parametrize(
    ("name", "key"),
    [
        (f"{G}/stage.json", "fingerprint"),
        (f"{G}/result.json", "mappings"),
        (f"{G}/result.json", "warnings"),
        ("run.json", "config"),
    ],
)
def test_a_record_with_a_changed_key_is_named(rerun, name, key):
    _edit(f"run/{name}", _without(key))
    with pytest.raises(mcm.InputError, match=f"{name} is damaged"):
        rerun()


@today
@pytest.mark.parametrize("key", ["k1", "rows", "mapping", "succeeded"])
def test_a_summary_with_a_changed_key_is_named(rerun, key):
    _edit("run/summary.json", _without(key))
    with pytest.raises(mcm.InputError, match=r"summary\.json is damaged.*repeat"):
        mcm.load("run")


@today
@pytest.mark.parametrize("name", ["run.json", "report.html"])
def test_a_read_only_run_is_named(rerun, monkeypatch, name):
    def write(path, content, allowed=files.write_bytes):  # permissions would not bind root
        if path.name == name:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        allowed(path, content)

    monkeypatch.setattr(files, "write_bytes", write)
    with pytest.raises(mcm.McmError, match=r"Permission denied\. Make it writable"):
        rerun()


def test_other_files_of_the_same_names_get_a_default_workdir_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED / "run", "runs/alg1-a-b")
    same = run_directory.recorded(Path("runs/alg1-a-b"))["data"]
    other = same | {"data.a": "other"}

    def chosen(data, folder):
        sources = {"a": f"{folder}a.npy", "b": f"{folder}b.npy", "root": ""}
        return run_directory.choose("alg1-a-b", data, sources).name

    assert chosen(same, "moved/") == "alg1-a-b"
    assert chosen(other, "./") == "alg1-a-b"  # edited files, which that run then refuses
    assert re.fullmatch(r"alg1-a-b-\w{8}", chosen(other, "d2/"))


def test_a_setting_with_no_effect_is_reported(tmp_path, capsys):
    rows = np.random.default_rng(0).exponential(size=(2, 40, 1))
    loss = {
        "identity": 1.0,
        "adversarial": 0.5,
        "blur": 0.1,
        "clip": 0.01,
    }  # the last is the default
    mcm.fit(
        *rows,
        workdir=tmp_path,
        k1=0,
        num_seeds=1,
        loss=loss,
        train={"h_steps": 1},
        allow_rejected=True,
    )
    said = "depends on --config.loss.adversarial, --config.loss.identity."
    assert said in capsys.readouterr().err
    assert said in (tmp_path / "report.html").read_text()
