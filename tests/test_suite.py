"""The suite's scores, peers and bookkeeping, on data that need no download."""

import json
import sys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import metrics

from benchmarks.suite import __main__ as suite
from benchmarks.suite import devices, outcomes, peers, running, scenes, scores, summary, tasks
from benchmarks.suite.sample import Sample
from mcm.evaluation import scorer

PHOTOS = tasks.TASKS["stain"]


def _run_suite(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["suite", *arguments])
    monkeypatch.setattr(suite.mcm, "tune_process", lambda: None)
    suite.main()


def _recorded(case, verdict, *, own, peer, nothing=20.0):
    """A photo task's outcome, where each method gets one PSNR on all of four scenes."""
    values = {"doing nothing": [[nothing] * 4], running.PEER: [[peer] * 4]}
    (case / running.RIVALS).write_text(json.dumps({"values": values, "scenes": list("abcd")}))
    record = {"verdict": verdict, "values": [[own] * 4], "seconds": 1, "foresight": None}
    (case / running.OWN).write_text(json.dumps(record))
    return outcomes.of_case(PHOTOS, case)


def test_no_task_is_in_two_groups():
    assert len(tasks.TASKS) == sum(map(len, tasks.GROUPS.values()))


def test_no_scene_serves_twice_and_anchors_are_of_a():
    pairs = [
        scenes.Pair(str(scene), np.array([scene, crop, 0]), np.array([scene, crop, 1]))
        for scene in range(20)
        for crop in range(3)
    ]
    sample = scenes.deal(pairs, np.random.default_rng(0), anchors=2)
    a, b, inputs, targets = map(np.array, sample[:4])
    assert sorted([*set(a[:, 0]), *set(b[:, 0]), *set(inputs[:, 0])]) == list(range(20))
    assert (len(a), len(b), len(inputs)) == (24, 24, 12)
    assert (set(a[:, 2]), set(b[:, 2])) == ({0}, {1})
    np.testing.assert_array_equal(targets - inputs, [[0, 0, 1]] * 12)
    assert {image[0] for image in sample.anchors[1]} <= set(a[:, 0])


def test_the_scores_by_item_average_to_those_of_mcm():
    targets, noise = np.random.default_rng(0).normal(size=(2, 50, 4))
    outputs, sample = targets + noise, Sample(noise, noise, noise, targets)
    expected = {
        scores.ERROR: scorer.score_pairs(outputs, targets)["relative_error"],
        scores.FOSCTTM: scorer.foscttm(outputs, targets)["foscttm"],
        scores.TOP1: scorer.cosine_scores(outputs, targets)["cosine_top1"],
    }
    for score, value in expected.items():
        assert score.total(score.by_item(outputs, sample)) == pytest.approx(value)


def test_psnr_is_scikit_images():
    output, target = np.random.default_rng(0).integers(256, size=(2, 8, 9, 3), dtype=np.uint8)
    (found,) = scores.PSNR.by_item([output], Sample([], [], [], [target]))
    assert found == pytest.approx(metrics.peak_signal_noise_ratio(target, output))


def test_cells_are_scored_by_where_their_types_end_up():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(600, 3)), generator.normal(size=(900, 3))
    labels = np.repeat(["shared", "alone"], 300)
    sample = Sample(a, b, a, labels=labels, labels_b=np.repeat("shared", 900))

    def scored(outputs):
        return [
            each.total(each.by_item(outputs, sample)) for each in (scores.MIXING, scores.MERGED)
        ]

    assert scored(a + 50) == [0, 0]
    assert scored(a + 50 * (labels == "alone")[:, None]) == pytest.approx([1, 0], abs=0.05)
    assert scored(a) == pytest.approx([1, 0.95], abs=0.05)


def test_the_peers_undo_what_they_are_made_for():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(2, 2000, 3)) @ generator.normal(size=(3, 20))  # three compounds
    sample = Sample(a, 2 * b + 5, a[:50], anchors=(a[-200:], 2 * a[-200:] + 5))
    for method in (peers.CORAL.settings[0], peers.PIECEWISE.settings[-1]):
        assert np.abs(method(sample) - (2 * a[:50] + 5)).mean() < 0.1 * b.std()


def test_a_phone_photo_is_laid_on_the_slrs(tmp_path):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(600, 840)), 9)
    slr = 0.5 + texture / texture.std() / 8
    phone = ndimage.affine_transform(slr, [[1.01, 0.01], [-0.01, 1]], [-8, 5], mode="nearest")
    for camera, image in {"NikonD5500": slr, "iPhoneX": phone}.items():
        folder = tmp_path / f"CameraSR/City100/City100_{camera}"
        folder.mkdir(parents=True)
        Image.fromarray(scenes.to_bytes(image)).save(folder / "001H.PNG")
    (pair,) = devices.phone_to_slr(tmp_path)
    assert np.abs(pair.a / 1 - pair.b).mean() < 1 < 255 * np.abs(phone - slr).mean() / 5


def test_crops_of_one_scene_are_one_piece_of_evidence():
    own, nothing = [[23.0] * 30 + [19.0] * 30], [[20.0] * 60]
    assert outcomes.effect(PHOTOS, own, nothing, None) == 1
    assert outcomes.effect(PHOTOS, own, nothing, ["x"] * 30 + ["y"] * 30) == 0


def test_mixing_does_not_make_up_for_wrong_labels():
    task = tasks.TASKS["lines_jurkat_half"]
    nothing = [[1.0] * 100, [0.0] * 100]
    assert outcomes.effect(task, [[1.0] * 100, [0.9] * 100], nothing, None) == 1
    assert outcomes.effect(task, [[1.0, 0.0] * 50, [0.9] * 100], nothing, None) == -1


@pytest.mark.parametrize(
    ("verdict", "own", "peer", "is_right", "counts"),
    [
        ("trust", 26, 30, True, [0, 0, 0]),
        ("trust", 24, 30, False, [0, 0, 0]),
        ("trust", 20.1, 30, False, [1, 0, 0]),
        ("trust", 20, 15, True, [0, 0, 0]),
        ("trust", 12, 30, False, [1, 1, 0]),
        ("check", 12, 15, False, [0, 1, 0]),
        ("reject", 12, 30, False, [0, 0, 0]),
        ("reject", 26, 30, True, [0, 0, 1]),
    ],
)
def test_a_verdict_is_measured_against_doing_nothing(
    tmp_path, verdict, own, peer, is_right, counts
):
    found = _recorded(tmp_path, verdict, own=own, peer=peer)
    assert found.is_right == is_right
    lines = summary.faults({"stain": [found]}).splitlines()[2:]
    assert [line.split("|")[2].strip() for line in lines] == [f"{n} of 1" for n in counts]


def test_a_run_is_scored_beside_its_rivals_and_is_not_repeated(tmp_path, monkeypatch, capsys):
    _run_suite(monkeypatch, "units", f"--workdir={tmp_path}")
    case = tmp_path / "units-0"
    found = outcomes.of_case(tasks.TASKS["units"], case)
    assert (found.is_right, found.effect) == (True, 1)
    assert found.scores["true pairs"] < found.scores["mcm"] < [0.1] < found.scores["doing nothing"]
    rows = json.loads((case / "run/summary.json").read_text())["rows"]
    assert not any("relative_error" in row["metrics"] for row in rows)  # it saw no true pairs

    own = json.loads((case / running.OWN).read_text())
    spoilt = own | {"verdict": "trust", "values": [[0.5] * len(own["values"][0])]}
    (case / running.OWN).write_text(json.dumps(spoilt))
    capsys.readouterr()
    _run_suite(monkeypatch, "units", f"--workdir={tmp_path}")
    assert "trust (wrong)" in capsys.readouterr().out


def test_tasks_that_lack_their_files_are_named(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="lack of their files: gas_3_2, stain, usps_mnist"):
        _run_suite(
            monkeypatch,
            *("stain", "gas_3_2", "usps_mnist"),
            *(f"--workdir={tmp_path}", f"--data={tmp_path}"),
        )
