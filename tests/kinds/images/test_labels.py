import numpy as np
import pytest
from PIL import Image

from mcm.kinds.images import labels

EVERY_ID = np.asarray(labels.draw(Image.fromarray(np.arange(34, dtype=np.uint8)[None])))


def test_label_ids_come_back_as_train_ids():
    expected = np.full(34, labels.IGNORED)
    expected[[7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33]] = range(19)
    np.testing.assert_array_equal(labels.nearest_classes(EVERY_ID)[0], expected)


def test_truth_scores_one_against_itself_and_through_noise():
    noise = np.random.default_rng(0).uniform(-4, 4, EVERY_ID.shape)
    assert set(labels.score((EVERY_ID + noise) / 255, EVERY_ID).values()) == {1}


def test_only_scored_pixels_count():
    all_road = np.broadcast_to(EVERY_ID[0, 7], EVERY_ID.shape)
    assert labels.score(all_road, EVERY_ID)["pixel_accuracy"] == 1 / 19


def test_classes_count_equally_however_large():
    road, car, void = 7, 26, 0
    truth, guesses = EVERY_ID[0, [[road, road, road, car, void], [road, car, void, car, car]]]
    assert labels.score(guesses, truth) == pytest.approx(
        {
            "pixel_accuracy": 2 / 4,
            "class_accuracy": (1 / 3 + 1) / 2,
            "class_iou": (1 / 3 + 1 / 2) / 2,
        }
    )
