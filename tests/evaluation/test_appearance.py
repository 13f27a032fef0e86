"""The discrepancy of whole images, on real photos and on damaged copies of them."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from mcm.config import keys, resolution
from mcm.data.builtin import photos
from mcm.evaluation.appearance import PARTS
from mcm.experiments.study import Study
from mcm.kinds import loading
from mcm.kinds.images import checks
from mcm.networks.images import shrink


def _mosaic(images):
    factor = images.shape[1] // 8
    return shrink(images, 8).repeat(factor, 1).repeat(factor, 2)


def _checkerboard(images):
    return images + 0.1 * (-1) ** np.indices(images.shape[1:3]).sum(0)[..., None]


DAMAGE = {
    "grey": (lambda x: x.mean(3, keepdims=True).repeat(3, 3), "colour"),
    "noise": (lambda x: x + np.random.default_rng(0).normal(0, 0.2, x.shape), "detail"),
    "blur": (lambda x: ndimage.gaussian_filter(x, 1, axes=(1, 2)), "detail"),
    "mosaic": (_mosaic, "detail"),
    "checkerboard": (_checkerboard, "detail"),
    "collapse": (lambda x: x[np.arange(len(x)) % 2], "layout"),
}


def _shoes():
    """Fashion-MNIST's photos, each dyed in one colour, on white."""
    grey = loading.builtin("edges2shoes")[0].b.sample(600)
    return 1 - grey * np.random.default_rng(0).uniform(0.4, 1, (len(grey), 1, 1, 3))


def _tiles():
    tiles = np.concatenate([photos.part(name) for name in "ab"]) / 255
    return np.random.default_rng(0).permutation(tiles)


def _pix2pix(name):
    """mcm may not ship these. MCM_PIX2PIX names a folder that holds edges2shoes/ and facades/."""
    if not (root := Path(os.environ.get("MCM_PIX2PIX", "unset"), name)).is_dir():
        pytest.skip(f"MCM_PIX2PIX names no folder with {name}")
    task, pairs = loading.load(root=str(root))
    return task, task.b.format.encode(pairs.targets)


def _split(images):
    others, b = np.split(np.float32(images), [len(images) // 5])
    return loading.load(a=1 - b, b=b)[0], others


SOURCES = {
    "dyed shoes": lambda: _split(_shoes()),
    "tiles of photos": lambda: _split(_tiles()),
    "pix2pix's shoes": lambda: _pix2pix("edges2shoes"),
    "pix2pix's label maps": lambda: _pix2pix("facades"),
}


@pytest.fixture(scope="module", params=SOURCES)
def judged(request):
    """A study of users' images under the default threshold, and images of B that it lacks."""
    task, others = SOURCES[request.param]()
    return Study(resolution.resolve(keys.defaults(), task).config, task, Path()), others


def test_other_real_images_pass(judged):
    study, others = judged
    assert abs(study.scorer.evaluator(others)["relative_discrepancy"]) < study.threshold


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_copy_fails_by_the_part_that_is_damaged(judged, name):
    (study, others), (damage, part) = judged, DAMAGE[name]
    scores = study.scorer.evaluator(np.float32(damage(others).clip(0, 1)))
    assert scores["relative_discrepancy"] >= scores[part] > study.threshold


@pytest.mark.parametrize("name", ["noise", "blur"])
def test_a_negative_is_rejected_though_a_differs_from_b_in_detail(name):
    b, others = np.array_split(np.float32(_tiles()), 2)
    task, _ = loading.load(a=DAMAGE[name][0](others).clip(0, 1), b=b)
    scorer = Study(resolution.resolve(keys.defaults(), task).config, task, Path()).scorer
    (check,) = checks.of_network(scorer, None, scorer(1 - scorer.inputs))
    assert (check.word, check.finding.split(":")[0]) == ("reject", "Rewriting")


def test_the_scale_runs_from_the_floor_to_a_constant_map():
    task, _ = loading.builtin("edges2shoes", size=16)
    evaluate = Study(
        resolution.resolve(keys.defaults(), task).config, task, Path()
    ).scorer.evaluator
    real = task.b.sample(2000)
    constant = evaluate(np.broadcast_to(real.mean(0), real.shape))
    assert constant["relative_discrepancy"] == pytest.approx(1, abs=0.05)
    assert all(abs(evaluate(real)[part]) < 0.02 for part in PARTS)
    assert evaluate.floor.keys() == constant.keys()
