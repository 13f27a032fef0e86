import numpy as np
import pytest

from mcm.data.builtin import fashion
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
    photos = np.concatenate([*parts, pairs.targets])
    assert len({photo.tobytes() for photo in photos}) == len(photos)
    np.testing.assert_array_equal(forward.a.train, fashion.draw_edges(backward.a.train))


@pytest.mark.parametrize("name", tasks.FASHION)
def test_test_pairs(name):
    _, pairs = loading.builtin(name)
    if name in ("bags2shoes", "negated_shoes"):
        assert pairs is None
        return
    sides = pairs.inputs, pairs.targets
    edges, photos = sides if name.startswith("edges") else sides[::-1]
    assert photos.shape == (1000, 32, 32, 1)
    np.testing.assert_array_equal(edges, fashion.draw_edges(photos))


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
