"""Anchors for images: how they are read, and the affine map that they give."""

import numpy as np
import pytest

import mcm
from mcm.data import streams
from mcm.kinds import loading
from mcm.kinds.images.anchors import AlignedCrops

IMAGES = np.random.default_rng(0).integers(256, size=(103, 16, 16, 3), dtype=np.uint8)
KNOWN = IMAGES[100:]


def load(anchors_a, anchors_b, *, native=True, **others):
    sides = {"a": IMAGES[:50], "b": IMAGES[50:100]}
    return loading.load(**sides, anchors_a=anchors_a, anchors_b=anchors_b, native=native, **others)


@pytest.mark.parametrize("native", [False, True])
def test_folders_are_matched_by_name_and_give_no_true_pairs(native, save, tmp_path):
    for name, image in zip("xyz", KNOWN, strict=True):
        save(tmp_path / "a" / f"{name}.png", image)
        save(tmp_path / "b" / f"{name}.bmp", 255 - image)
    save(tmp_path / "b" / "alone.png", KNOWN[0])
    task, pairs = load(str(tmp_path / "a"), str(tmp_path / "b"), native=native)
    np.testing.assert_array_equal([task.anchors.a, task.anchors.b], [KNOWN, 255 - KNOWN])
    assert pairs is None and "Anchors: 3 known pairs, matched by name" in task.notes[-1]


def test_the_papers_networks_get_anchors_of_their_size_from_a_task_of_crops():
    large = KNOWN.repeat(3, 1).repeat(2, 2)
    task, _ = load(large, large)
    assert task.anchors.a.shape == large.shape
    batch = streams.example(list(streams.of_task(task.reduced()).values()))
    assert batch["anchor_a"].shape == batch["anchor_b"].shape == batch["a"].shape


def test_anchors_among_the_true_pairs_are_pointed_out():
    task, _ = load(KNOWN[:1], KNOWN[:1], pairs_a=KNOWN, pairs_b=KNOWN)
    assert "include 1 of the 3 true pairs" in task.notes[-1]


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (KNOWN, KNOWN[:2], "do not pair up"),
        (KNOWN, KNOWN[:, :12], "has the size of its match"),
        (KNOWN[0], KNOWN[0], "anchors_a: .* looks like one image"),
    ],
)
def test_anchors_that_do_not_align_are_refused(a, b, cause):
    with pytest.raises(mcm.InputError, match=cause):
        load(a, b)


@pytest.mark.parametrize("count", [1, 3])
def test_the_ridge_fit_finds_a_swap_of_channels_and_is_scored_on_other_pixels(count):
    known = KNOWN[:count]
    crops = AlignedCrops(load(known, np.roll(known, 1, 3))[0], reverse=True)
    np.testing.assert_allclose(crops.ridge(None).matrix, np.roll(np.eye(3), 1, 0), atol=1e-3)
    assert crops.ridge_error.value < 1e-4
    assert AlignedCrops(load(known, IMAGES[:count])[0], reverse=False).ridge_error.value > 0.5
