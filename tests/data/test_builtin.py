import numpy as np
import pytest

from mcm.data import builtin


def test_the_data_are_small_and_credited():
    assert sum(path.stat().st_size for path in builtin.FOLDER.iterdir()) < 10_000_000
    assert "Zalando" in (builtin.FOLDER / "LICENSE").read_text()


@pytest.mark.parametrize("collection", ["shoes", "bags"])
def test_no_item_is_in_two_parts(collection):
    forward, pairs = builtin.load(f"edges2{collection}")
    backward, _ = builtin.load(f"{collection}2edges")
    parts = [backward.a.train, backward.a.validation, forward.b.train, forward.b.validation]
    photos = np.concatenate([*parts, pairs.targets])
    assert len({photo.tobytes() for photo in photos}) == len(photos)
    np.testing.assert_array_equal(forward.a.train, builtin.draw_edges(backward.a.train))


@pytest.mark.parametrize("name", builtin.TASKS)
def test_test_pairs(name):
    _, pairs = builtin.load(name)
    if name == "bags2shoes":
        assert pairs is None
        return
    sides = pairs.inputs, pairs.targets
    edges, photos = sides if name.startswith("edges") else sides[::-1]
    assert photos.shape == (1000, 32, 32, 1)
    np.testing.assert_array_equal(edges, builtin.draw_edges(photos))


def test_edges_are_dark_on_white():
    step = np.zeros((1, 8, 8, 1), np.uint8)
    step[:, :, 4:] = 255
    assert builtin.draw_edges(step)[0, 4, :7, 0].tolist() == [255, 255, 255, 0, 0, 255, 255]
