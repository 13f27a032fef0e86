import numpy as np
from PIL import Image

from mcm.data.images import labels

EVERY_ID = np.asarray(labels.draw(Image.fromarray(np.arange(34, dtype=np.uint8)[None])))


def test_label_ids_come_back_as_train_ids():
    expected = np.full(34, labels.IGNORED)
    expected[[7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33]] = range(19)
    np.testing.assert_array_equal(labels.nearest_classes(EVERY_ID)[0], expected)


def test_truth_scores_one_against_itself_and_through_noise():
    noise = np.random.default_rng(0).uniform(-4, 4, EVERY_ID.shape)
    assert labels.pixel_accuracy(EVERY_ID, EVERY_ID) == 1
    assert labels.pixel_accuracy((EVERY_ID + noise) / 255, EVERY_ID) == 1


def test_only_scored_pixels_count():
    all_road = np.broadcast_to(EVERY_ID[0, 7], EVERY_ID.shape)
    assert labels.pixel_accuracy(all_road, EVERY_ID) == 1 / 19
