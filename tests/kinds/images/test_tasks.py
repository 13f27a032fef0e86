import numpy as np
import pytest

from mcm.data.builtin import fashion, photos
from mcm.kinds import loading
from mcm.kinds.images import labels, tasks


def test_the_data_are_small_and_credited():
    assert sum(path.stat().st_size for path in fashion.FOLDER.iterdir()) < 10_000_000
    assert "Zalando" in (fashion.FOLDER / "LICENSE").read_text()


@pytest.mark.parametrize("collection", ["shoes", "bags"])
def test_no_item_is_in_two_parts(collection):
    forward, pairs = loading.builtin(f"edges2{collection}")
    backward, _ = loading.builtin(f"{collection}2edges")
    parts = [backward.a.train, backward.a.validation, forward.b.train, forward.b.validation]
    items = np.concatenate([*parts, pairs.targets])
    assert len({item.tobytes() for item in items}) == len(items)
    np.testing.assert_array_equal(forward.a.train, fashion.draw_edges(backward.a.train))


@pytest.mark.parametrize("name", tasks.FASHION)
def test_test_pairs(name):
    _, pairs = loading.builtin(name)
    if name in ("bags2shoes", "negated_shoes"):
        assert pairs is None
        return
    sides = pairs.inputs, pairs.targets
    edges, items = sides if name.startswith("edges") else sides[::-1]
    assert items.shape == (1000, 32, 32, 1)
    np.testing.assert_array_equal(edges, fashion.draw_edges(items))


def test_edges_are_dark_on_white():
    step = np.zeros((1, 8, 8, 1), np.uint8)
    step[:, :, 4:] = 255
    assert fashion.draw_edges(step)[0, 4, :7, 0].tolist() == [255, 255, 255, 0, 0, 255, 255]


def test_the_control_trains_on_pairs_that_are_not_the_test_pairs():
    task, test = loading.builtin("edges2bags")
    training = test.take(slice(5)).for_control()
    np.testing.assert_array_equal(training.a, task.a.train)
    np.testing.assert_array_equal(training.a, fashion.draw_edges(training.b))
    assert not {x.tobytes() for x in training.b} & {x.tobytes() for x in test.targets}


def test_a_scenes_labels_are_its_own():
    task, pairs = loading.builtin("scenes2labels", size=16)
    classes = labels.nearest_classes(pairs.targets)
    assert len(np.unique(classes)) == 6
    sky, road = (list(labels.CLASSES).index(name) for name in ("sky", "road"))
    assert pairs.inputs[classes == road].max() < pairs.inputs[classes == sky].min() + 10
    unpaired = labels.nearest_classes(task.b.train)
    assert task.a.train[unpaired == road].max() > 200


def test_the_colour_photos_are_small_and_credited():
    assert sum(path.stat().st_size for path in photos.FOLDER.iterdir()) < 700_000
    lines = (photos.FOLDER / "CREDITS").read_text(encoding="utf-8").splitlines()
    for path in photos.FOLDER.glob("*.jpg"):
        (credit,) = (line for line in lines if line.startswith(f"{path.name}: "))
        assert "CC0" in credit or "Public domain" in credit
    assert photos.CREDIT in loading.builtin("faded2photos")[0].notes


def test_every_pixel_of_the_colour_photos_is_in_one_part():
    tiles = np.concatenate([photos.part(name) for name in photos.PARTS])
    assert len({tile.tobytes() for tile in tiles}) == len(tiles)
    assert tiles.size == sum(photos.photo(name).size for name in photos.NAMES)


def test_only_a_is_faded_and_tiles_keep_their_scale():
    task, pairs = loading.builtin("faded2photos")
    assert task.name in tasks.NATIVE
    for side in (task.a, task.b):
        assert side.format.shape == (64, 64, 3)
        assert len(side.train) + len(side.validation) >= 200
    np.testing.assert_array_equal(task.a.validation, photos.fade(photos.part("a_held_out")))
    np.testing.assert_array_equal(task.b.train, photos.part("b"))
    np.testing.assert_array_equal(pairs.targets, photos.part("test"))
    np.testing.assert_array_equal(pairs.inputs, photos.fade(pairs.targets))
    np.testing.assert_array_equal(task.a.train, photos.fade(pairs.for_control().b))
    corner = photos.photo(photos.TEST_ONLY)[:64, :64]
    assert any(np.array_equal(tile, corner) for tile in pairs.targets)


def test_fading_bends_and_mixes_the_channels():
    greys = np.array([[0] * 3, [127] * 3, [254] * 3], np.uint8)
    black, grey, white = photos.fade(greys).astype(int)
    assert (black > 20).all() and (np.abs(grey - (black + white) / 2) > 10).all()
    greener = photos.fade(np.array([127, 255, 127], np.uint8))
    assert (greener > grey + 5).all()


@pytest.mark.parametrize(("size", "channels"), [(32, 0), (0, 1)])
def test_faded_photos_take_a_size_and_channels(size, channels):
    task, pairs = loading.builtin("faded2photos", size=size, channels=channels)
    for items in (task.a.train, task.b.validation, pairs.inputs, pairs.targets):
        assert items.shape[1:] == (size or 64, size or 64, channels or 3)
