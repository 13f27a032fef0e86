"""Algorithm 1 on users' own images: projected critics, a small g, and a U-Net at full size."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path

import huggingface_hub
import jax
import numpy as np
import pytest
from scipy import ndimage

import mcm
from mcm.config import resolution
from mcm.data.builtin import photos
from mcm.experiments import backbones
from mcm.experiments.study import Study
from mcm.kinds import loading
from mcm.kinds.images import climbing, rungs, thumbnails

pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture(scope="module")
def sides():
    """Drawings, and shoes in colour."""
    task, _ = loading.builtin("edges2shoes")
    dyes = np.random.default_rng(0).uniform(0.3, 1, (100, 1, 1, 3))
    return task.a.train[:100], np.uint8(task.b.train[:100] * dyes)


@pytest.fixture(scope="module")
def settings(tiny_backbone):
    return {
        "k1": 2,
        "num_seeds": 1,
        "search_size": 16,
        "network": {"backbone": tiny_backbone, "width": 4, "critic_width": 4},
        "train": {"steps": 4, "batch_size": 4, "checkpoint_every": 2},
    }


@pytest.fixture
def finished(once, sides, settings, tmp_path):
    """Puts a finished run of those settings in `tmp_path`."""
    run = once("projected", lambda to: mcm.fit(*sides, workdir=to, allow_rejected=True, **settings))
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def offline(monkeypatch):
    def unreachable(*arguments):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    backbones._load.cache_clear()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"recipe": "projected_gan", "search_size": 32, "network.h_family": "unet"}),
        ({"start_from_g": True}, {"recipe": "projected_gan", "search_size": 0}),
        ({"compare": True}, {"search_size": 0, "descriptor": "timm/resnet50.a1_in1k"}),
        ({"experiment": "gan_only"}, {"network.critic": "projected", "loss.circularity": 0}),
        ({"experiment": "dpm_search"}, {"recipe": "projected_gan", "network.variety": 0}),
        ({"preset": "paper"}, {"recipe": "discogan", "network.critic": "encoder", "k1": 6}),
        ({"network.critic": "patch"}, {"recipe": "discogan", "network.variety": 0}),
        ({"network.family": "residual"}, {"recipe": "projected_gan", "network.h_family": ""}),
        (
            {"compare": True, "network.backbone": "timm/resnet50.a1_in1k"},
            {"descriptor": "timm/resnet18.a1_in1k"},
        ),
        ({"recipe": "discogan"}, {"network.critic": "encoder", "start_from_g": True}),
    ],
)
def test_the_defaults_for_users_images(given, expected, make_config, tiny_data, tmp_path):
    config = resolution.prepare(make_config(tiny_data, {"ladder": "paper"}, given), tmp_path, {})[0]
    assert {key: config[key] for key in expected} == expected


def test_a_run_keeps_the_recipe_and_the_discrepancy_that_it_began_with(
    make_config, tiny_data, tmp_path
):
    """On the full ladder too, where its networks may not have begun."""
    run = shutil.copytree(
        Path(__file__).parents[1] / "formats/version-1-full-ladder", tmp_path / "x"
    )
    given = make_config({f"data.{side}": run / f"{side}.npy" for side in "ab"})
    recorded = json.loads((run / "run/run.json").read_text())
    recorded["origins"] = dict.fromkeys(recorded["origins"], "default")
    (run / "run/run.json").write_text(json.dumps(recorded))
    squares = loading.load(a=tiny_data["data.a"], b=tiny_data["data.b"])[0]
    for workdir, recipe in {"run": "discogan", "new": "projected_gan"}.items():
        full = resolution.prepare(given, run / workdir, {}).config
        paper = resolution.on_paper_ladder(given, squares, full).config
        assert (paper.recipe, paper.layout_only) == (recipe, workdir == "run")
    given.compare = True
    assert resolution.resolve(given, squares, recorded).config.recipe == "discogan"


def test_by_layout_alone_a_blur_goes_unseen(make_config):
    task, _ = loading.builtin("edges2shoes")
    blurred = ndimage.gaussian_filter(task.b.sample(500), 0.7, axes=(1, 2))
    for layout_only in (False, True):
        config = resolution.resolve(make_config({"layout_only": layout_only}), task).config
        study = Study(config, task, Path())
        score = study.scorer.evaluator(blurred)["relative_discrepancy"]
        assert (score < study.threshold) == layout_only


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"recipe": "wgan", "network.critic": "projected"}, "recipe is 'wgan'. Use projected_gan"),
        ({"recipe": "projected_gan", "network.critic": "patch"}, "critic is 'patch'"),
        ({"recipe": "projected_gan", "data.task": "squares"}, "is for images"),
        ({"search_size": 20}, "a multiple of 8"),
        ({"network.h_family": "u-net"}, "one of: .*unet"),
    ],
)
def test_settings_that_cannot_work(given, message, make_config, tmp_path):
    with pytest.raises(mcm.InputError, match=message):
        mcm.run(make_config(given), tmp_path)


@pytest.mark.parametrize("given", [{}, {"ladder": "paper"}])
def test_without_the_weights_a_run_names_both_ways_on_before_it_trains(
    given, sides, offline, tmp_path
):
    with pytest.raises(mcm.InputError, match=r"network\.backbone=FOLDER.*critic=encoder"):
        mcm.fit(*sides, workdir=tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()


def test_the_way_on_without_weights_keeps_the_local_rungs(make_config, tiny_data, tmp_path):
    given = make_config(tiny_data, {"network.critic": "encoder"})
    config = resolution.prepare(given, tmp_path, {}).config
    assert (config.ladder, config.recipe) == ("full", "discogan")


@pytest.mark.slow
def test_without_the_weights_the_best_local_rung_is_still_reported(
    sides, offline, monkeypatch, tmp_path
):
    # The need for networks then shows only once the local rungs have failed.
    monkeypatch.setattr(thumbnails, "shape_gap", lambda task: 0.0)
    monkeypatch.setattr(climbing.ImageLadder, "tiers", lambda *_: [[rungs.NOTHING]])
    mcm.fit(
        sides[0].repeat(3, 3), sides[1], workdir=tmp_path, train={"steps": 2}, allow_rejected=True
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["mapping"] and summary["verdict"] != "trust"
    assert re.search("not tried.*backbone=FOLDER.*critic=encoder", " ".join(summary["findings"]))


def test_the_default_job_needs_no_download(
    offline, few_shoes, make_config, tiny_settings, tmp_path
):
    settings = {key: value for key, value in tiny_settings.items() if key != "network.critic"}
    assert mcm.run(make_config(settings, {"num_seeds": 1}), tmp_path)["succeeded"]


def test_a_change_of_shape_is_told_from_one_of_colour_or_noise(sides):
    a, b = np.random.default_rng(0).permutation(photos.part("a"))[:160].reshape(2, 80, 64, 64, 3)
    noisy = np.uint8(
        (photos.fade(a) + np.random.default_rng(0).normal(0, 20, a.shape)).clip(0, 255)
    )
    assert thumbnails.shape_gap(loading.load(a=noisy, b=b)[0]) < 0.1
    assert thumbnails.shape_gap(loading.load(a=sides[0], b=sides[1])[0]) > 0.5


@pytest.mark.slow
def test_a_run_resumes_and_its_mapping_gives_each_input_one_output(
    finished, sides, settings, digests, tmp_path
):
    (stage,), unbroken = tmp_path.glob("stages/h-*"), digests(tmp_path)
    g, h = (
        mcm.load(tmp_path / "stages/g-k2-seed0-16px", allow_rejected=True),
        mcm.load(stage, allow_rejected=True),
    )
    assert (g.architecture["size"], h.architecture["family"], h.depth) == (16, "unet", 6)
    assert g(sides[0][:2]).shape == (2, 32, 32, 3)
    assert mcm.load(tmp_path, reverse=True, allow_rejected=True)(sides[1][:2]).shape == (
        2,
        32,
        32,
        1,
    )
    assert "Round trips" in (tmp_path / "report.html").read_text()

    # Another copy of the backbone's weights will do.
    (stage / "result.json").unlink()
    shutil.rmtree(stage / "checkpoints/4")
    copy = shutil.copytree(settings["network"]["backbone"], tmp_path / "copy")
    moved = settings | {"network": settings["network"] | {"backbone": copy}}
    mcm.fit(*sides, workdir=tmp_path, allow_rejected=True, **moved)
    assert digests(tmp_path) == unbroken

    x = sides[0][:6]
    outputs = h(x)
    np.testing.assert_allclose(h(x[::-1])[::-1], outputs, atol=1e-5)
    np.testing.assert_allclose(h(x, full_size=True), outputs, atol=1e-5)
    assert np.abs(h(x, noise=1) - outputs).max((1, 2, 3)).min() > 1e-3
    mcm.export_file(h, tmp_path / "h.bin")
    portable = jax.export.deserialize((tmp_path / "h.bin").read_bytes())
    np.testing.assert_allclose(portable.call(np.float32(x / 255)), outputs, atol=1e-4)

    # Large drawings have blank corners, and must differ in their noise all the same.
    large = list(np.pad(x, [(0, 0), (80, 0), (80, 0), (0, 0)], constant_values=255))
    assert len(np.unique(h.noise_for(h._as_seeds(large), 0), axis=0)) == len(x)


@pytest.mark.slow
def test_local_rungs_that_cannot_draw_b_are_given_up(settings, tmp_path):
    task, _ = loading.builtin("bags2shoes")
    dyes = np.random.default_rng(0).uniform(0.3, 1, (100, 1, 1, 3))
    a, b = task.a.train[:100], np.uint8(255 - task.b.train[:100] * dyes)
    keys = {key: value for key, value in settings.items() if key != "k1"}
    with contextlib.suppress(mcm.NoDepthPassedError):  # which is likely after so few steps
        mcm.fit(a, b, workdir=tmp_path, ladder="full", depths=(2,), **keys)
    stages = {path.name.removesuffix("-seed0") for path in tmp_path.glob("stages/rung-*")}
    boldest = {f"rung-{name}{way}" for name in ("colour", "edges") for way in ("", "-reverse")}
    assert stages == boldest
    assert (tmp_path / "stages/g-k2-seed0-16px/result.json").exists()


@pytest.mark.slow
@pytest.mark.renders_plots
def test_a_comparison_can_follow_in_the_same_directory(finished, sides, settings, tmp_path):
    keys = {key: value for key, value in settings.items() if key != "search_size"}
    sweep = {"k2": (6,), "lam": (0, 3)}
    mcm.fit(
        *sides,
        workdir=tmp_path,
        compare=True,
        sweep=sweep,
        descriptor="pca",
        allow_rejected=True,
        **keys,
    )
    rows = json.loads((tmp_path / "summary.json").read_text())["rows"]
    trained = [(row["role"], row.get("lam")) for row in rows if row["mapping"]]
    assert trained == [("g", None), ("baseline", None), ("h", 0), ("h", 3)]


@pytest.mark.slow
@pytest.mark.trains_long
@pytest.mark.parametrize("recipe", ["discogan", "projected_gan"])
def test_depth_two_does_not_match_facades(recipe, make_config, tmp_path):
    if not (root := Path(os.environ.get("MCM_PIX2PIX", "unset"), "facades")).is_dir():
        pytest.skip("MCM_PIX2PIX names no folder with facades")
    given = {"data.root": root, "data.image_size": 32, "recipe": recipe, "num_seeds": 1}
    brief = {"experiment": "depth_sweep", "depths": (2,), "descriptor": "pca", "train.steps": 1000}
    summary = mcm.run(make_config(given, brief), tmp_path)
    assert summary["rows"][0]["metrics"]["relative_discrepancy"] > summary["threshold"]
