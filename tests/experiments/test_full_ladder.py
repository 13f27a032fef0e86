"""Algorithm 1 on the full ladder: its decisions on given scores, and whole runs on real photos."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import mcm
from mcm.config import resolution
from mcm.data.builtin import photos
from mcm.evaluation.scorer import image_scores
from mcm.experiments import networks
from mcm.kinds.images import climbing, crops, ladder, rungs, wholes
from mcm.kinds.images.scoring import ImageDistance
from tests.verdicts import doubts

pytestmark = pytest.mark.usefixtures("blank_plots")

CAT = photos.photo("chelsea")[None]
BRIEF = {"train.steps": 100, "train.h_steps": 8}


def tiles(name, size=16):
    whole, count = photos.part(name), photos.TILE // size
    return whole.reshape(-1, count, size, count, size, 3).swapaxes(2, 3).reshape(-1, size, size, 3)


def halves(count=800):
    """Two disjoint samples of the same photos."""
    return np.random.default_rng(0).permutation(tiles("a"))[: 2 * count].reshape(2, -1, 16, 16, 3)


def psnr(outputs):
    return image_scores(outputs, CAT / 255)["psnr"]


def summary_of(workdir):
    summary = json.loads((workdir / "summary.json").read_text())
    return summary | {"kinds": set(doubts(summary))}


def _scenes(count, seed, gain=1.0):
    """Textures that each have a colour of their own, as photos of unlike subjects do."""
    generator = np.random.default_rng(seed)
    colours = generator.uniform(60, 190, (count, 1, 1, 3))
    textures = ndimage.gaussian_filter(
        generator.normal(0, 60, (count, 192, 192, 3)), 2, axes=(1, 2)
    )
    return list(np.uint8(gain * (colours + textures).clip(0, 255)))


@pytest.mark.parametrize(("gain", "is_kept"), [(1.0, False), (0.4, True)])
def test_a_change_of_colour_must_stand_out_from_what_whole_scenes_vary_by(gain, is_kept):
    task = crops.task("scenes", _scenes(8, 0, gain), _scenes(8, 1))
    evaluator = ladder.LADDER.full.measures.evaluator(task)
    assert evaluator.source.regions.max() > evaluator.source.groups().max() == 7
    low = rungs.LocalRungs(task, evaluator, steps=1, seed=0)
    rung = rungs.GAIN._replace(complexity=1)
    score = ImageDistance(low)(rung, [low.fit(rung, fold) for fold in range(2)])
    (colour,) = score.parts.values()
    assert colour.move > 0.03
    assert (colour.move > 2 * colour.spread) == is_kept


def test_the_rung_for_hue_keeps_each_pixels_brightness():
    warm = [np.uint8(image * [1, 0.85, 0.6]) for image in _scenes(8, 1)]
    task = crops.task("scenes", _scenes(8, 0), warm)
    low = rungs.LocalRungs(task, ladder.LADDER.full.measures.evaluator(task), steps=2, seed=0)
    inputs = task.a.held_out()
    changes = low.fit(rungs.HUE, None).map_encoded(inputs) - inputs
    np.testing.assert_allclose(changes.mean(3), 0, atol=1e-5)
    assert changes[..., 0].mean() > 0.02 > -0.02 > changes[..., 2].mean()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "full"),
        ({"lam": 2.0, "train.steps": 5}, "full"),
        ({"ladder": "paper"}, "paper"),
        ({"k1": 4}, "paper"),
        ({"recipe": "wgan"}, "paper"),
        ({"recipe": "wgan", "ladder": "full"}, "full"),
        ({"experiment": "depth_sweep"}, "paper"),
    ],
)
def test_users_images_get_the_full_ladder_unless_a_key_is_the_papers(
    settings, expected, make_config, tiny_data, tmp_path
):
    run = resolution.prepare(make_config(tiny_data, settings), tmp_path, {})
    assert run.config.ladder == expected


def test_the_papers_tasks_and_runs_that_began_with_its_networks_keep_them(
    make_config, tiny_data, tiny_run, tmp_path
):
    assert resolution.prepare(make_config(), tmp_path, {}).config.ladder == "paper"
    assert resolution.prepare(make_config(tiny_data), tiny_run[0], {}).config.ladder == "paper"


def test_images_too_small_to_crop_get_the_papers_networks(make_config, tmp_path):
    arrays = dict(zip("ab", halves(50)[:, :, :8, :8], strict=True))
    assert resolution.prepare(make_config(), tmp_path, arrays).config.ladder == "paper"
    with pytest.raises(mcm.InputError, match="crops need 16"):
        resolution.prepare(make_config({"ladder": "full"}), tmp_path, arrays)


def test_a_key_of_the_papers_is_refused_with_the_full_ladder(make_config, tmp_path):
    with pytest.raises(mcm.InputError, match=r"config\.k1 is for the paper's networks"):
        mcm.run(make_config({"ladder": "full", "k1": 4}), tmp_path)


@pytest.mark.slow
@pytest.mark.trains_long
def test_a_change_of_colour_is_undone_at_full_size_and_the_run_resumes(tmp_path, capsys):
    a, b = halves()
    sides, pairs = (photos.fade(a), b), (photos.fade(tiles("test")[:20]), tiles("test")[:20])
    mapping = mcm.fit(*sides, pairs=pairs, workdir=tmp_path, **BRIEF)
    summary = summary_of(tmp_path)
    assert (summary["ladder"], summary["kinds"]) == ("full", set())
    assert summary["rung"] == "a colour network"
    assert psnr(mapping(photos.fade(CAT), full_size=True)) > 27 > 20 > psnr(photos.fade(CAT) / 255)
    back = mcm.load(tmp_path, reverse=True)(CAT, full_size=True)
    faded = photos.fade(CAT) / 255
    assert np.abs(back - faded).mean() < np.abs(CAT / 255 - faded).mean() / 4
    scores = {row["role"]: row["metrics"].get("psnr") for row in summary["rows"]}
    assert scores["g"] > max(scores["reinhard"], scores["histogram_matching"])
    (mean_a, spread_a), (mean_b, spread_b) = ((x.mean((0, 1, 2)), x.std((0, 1, 2))) for x in sides)
    reinhard = ((pairs[0] - mean_a) * spread_b / spread_a + mean_b).clip(0, 255)
    expected = image_scores(reinhard / 255, pairs[1] / 255)["psnr"]
    assert scores["reinhard"] == pytest.approx(expected, abs=0.5)
    assert scores["reinhard"] > max(scores["do_nothing"], scores["gaussian_blur"])

    capsys.readouterr()
    again = mcm.fit(*sides, workdir=tmp_path, **BRIEF)  # without the pairs, which steered nothing
    log = capsys.readouterr().err
    assert log.count("already finished") == len(list(tmp_path.glob("stages/*")))
    np.testing.assert_array_equal(again(a[:2]), mapping(a[:2]))
    with pytest.raises(mcm.InputError, match="A's fit"):
        mcm.fit(*sides, workdir=tmp_path, data={"fit": "crop"}, **BRIEF)
    with pytest.raises(mcm.InputError, match="is a rung of the full ladder"):
        mcm.fit(*sides, workdir=tmp_path / "other", g=str(tmp_path), k2=4)


@pytest.mark.slow
def test_a_supplied_g_keeps_its_levels_and_finds_its_direction(monkeypatch, tmp_path):
    gains = rungs.GAIN, rungs.GAIN._replace(reverse=True)
    monkeypatch.setattr(climbing.ImageLadder, "_in_order", lambda self: [[rungs.NOTHING, *gains]])
    a, b = halves().astype(np.float32)
    a, b, keys = 4 * a - 500, 8 * b - 1000, BRIEF | {"threshold": 1.0}
    mcm.fit(a, b, workdir=tmp_path / "first", **keys)
    scores = {
        r.get("rung", r["role"]): r["metrics"] for r in summary_of(tmp_path / "first")["rows"]
    }
    nothing = scores["doing nothing"]["discrepancy"]
    assert scores["do_nothing"]["discrepancy"] == pytest.approx(nothing, rel=0.5)
    mcm.fit(0.99 * b, a, workdir=tmp_path / "swapped", g=str(tmp_path / "first"), **keys)
    summary = summary_of(tmp_path / "swapped")
    assert summary["rung"] == "the supplied g, from B to A" and "Poor match" not in summary["kinds"]


@pytest.mark.slow
@pytest.mark.renders_plots
def test_the_papers_networks_take_over_where_they_match_whole_images_better(
    tiny_data, tiny_settings, make_config, monkeypatch, tmp_path
):
    monkeypatch.setattr(climbing.ImageLadder, "tiers", lambda *_: [[rungs.NOTHING]])
    keys = {key: value for key, value in tiny_settings.items() if key != "k1"}
    # Their search is given its depth, and counts as better, so that a few steps do.
    monkeypatch.setattr(
        networks.NetworkLadder, "tiers", lambda self, _: [[self._at(4, None, is_required=True)]]
    )
    monkeypatch.setattr(networks.NetworkLadder, "passes", lambda *_: True)
    monkeypatch.setattr(wholes.WholeImages, "prefer", lambda *_: True)
    summary = mcm.run(make_config(keys, tiny_data, {"num_seeds": 1}), tmp_path)
    assert summary["ladder"] == "full"
    assert summary["rung"] == "the encoder_decoder network of depth 4"
    assert not mcm.load(tmp_path, allow_rejected=True).is_tiled
    assert all("top1" in row["metrics"] for row in summary["rows"] if row["mapping"])


@pytest.mark.slow
@pytest.mark.trains_long
@pytest.mark.renders_plots
def test_noise_is_found_from_b_to_a_and_undone_also_from_a_supplied_g(tmp_path):
    def noisy(images):
        noise = np.random.default_rng(0).normal(0, 20, images.shape)
        return np.uint8(np.rint(images + noise).clip(0, 255))

    a, b = halves()
    keys = {"train.steps": 100, "train.h_steps": 300}
    mapping = mcm.fit(noisy(a), b, workdir=tmp_path / "first", **keys)
    summary = summary_of(tmp_path / "first")
    assert summary["rung"].endswith("noise, from B to A") and not summary["kinds"]
    outputs = mapping(noisy(CAT), full_size=True)
    assert psnr(outputs) > psnr(noisy(CAT) / 255) + 5

    # A finished h is reused only if the supplied g gives it the same fingerprint.
    (h,) = tmp_path.glob("first/stages/h-*")
    digest = json.loads((h / "stage.json").read_text())["fingerprint"]["g"]
    name = f"h-seed0-from-g-supplied-{digest[:8]}"
    shutil.copytree(
        tmp_path / "first", tmp_path / "second", ignore=shutil.ignore_patterns("stages")
    )
    shutil.copytree(h, tmp_path / "second/stages" / name)
    second = mcm.fit(noisy(a), b, workdir=tmp_path / "second", g=str(tmp_path / "first"), **keys)
    assert [path.name for path in tmp_path.glob("second/stages/h-*")] == [name]
    assert not list(tmp_path.glob("second/stages/rung-*"))
    np.testing.assert_allclose(second(noisy(CAT), full_size=True), outputs, atol=1e-4)
    shutil.rmtree(tmp_path / "first")
    assert "noise" in mcm.load(tmp_path / "second", reverse=True).architecture["parts"]


@pytest.mark.slow
@pytest.mark.parametrize("supplied", [False, True])
def test_anchors_overrule_a_rung_that_matches_b_and_is_wrong(supplied, monkeypatch, tmp_path):
    """The sides look alike, but the anchors show that red and blue are swapped."""
    lowest = [rungs.NOTHING, rungs.GAIN._replace(reverse=True)]
    higher = [rungs.RIDGE, rungs.RIDGE._replace(reverse=True)]
    monkeypatch.setattr(
        climbing.ImageLadder, "_in_order", lambda self: [lowest, higher * bool(self._low.anchors)]
    )
    (a, b), known, keys = halves(200), tiles("test")[::200], BRIEF | {"threshold": 1.0}
    if supplied:
        assert psnr(mcm.fit(a, b, workdir=tmp_path / "g", **keys)(CAT, full_size=True)) > 25
        keys["g"] = str(tmp_path / "g")
    mapping = mcm.fit(a, b, anchors=(known[..., ::-1], known), workdir=tmp_path / "run", **keys)
    assert psnr(mapping(CAT[..., ::-1], full_size=True)) > 35


@pytest.mark.slow
@pytest.mark.renders_plots
def test_sides_with_other_content_warn_and_train_no_h(tmp_path):
    for side, name in {"a": "astronaut", "b": "hubble_deep_field"}.items():
        (tmp_path / side).mkdir()
        Image.fromarray(photos.photo(name)).save(tmp_path / side / f"{name}.png")
    mcm.fit(
        tmp_path / "a",
        tmp_path / "b",
        workdir=tmp_path / "run",
        train={"steps": 10},
        allow_rejected=True,
    )
    assert {"Poor match", "Few scenes"} <= summary_of(tmp_path / "run")["kinds"]
    assert "Whole images of A" in (tmp_path / "run/report.html").read_text()
    assert not list(tmp_path.glob("run/stages/h-*"))
