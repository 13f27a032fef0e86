"""The networks' squares keep deep images' contrast, and hold only measurements."""

import flax.linen as nn
import numpy as np
import pytest
import tifffile

import mcm
from mcm.errors import InputError
from mcm.io import images, no_data
from mcm.kinds import loading
from mcm.kinds.images import KIND
from mcm.kinds.kind import Mapper
from mcm.networks import families
from mcm.runtime import exports
from mcm.runtime.mapping import Mapping


def ramps(low, high, dtype="u2", side=32):
    """40 images that each run evenly from `low` to `high`, in reading order."""
    return np.tile(np.linspace(low, high, side**2).reshape(side, side), (40, 1, 1)).astype(dtype)


def load(a, b, **options):
    return loading.load(kind="images", a=a, b=b, **options)[0]


def write(folder, found, declared=None):
    folder.mkdir()
    tags = [] if declared is None else [(no_data.TIFF_TAG, "s", 0, str(declared), True)]
    for number, image in enumerate(found):
        tifffile.imwrite(folder / f"{folder.name}{number}.tif", image, extratags=tags)
    return folder


@pytest.mark.parametrize(
    ("dtype", "low", "high", "levels"),
    [
        ("u2", 100, 3400, (0, 4095)),
        ("u2", 30000, 30800, (29900, 30900)),
        ("u2", 0, 65535, (0, 65535)),
        ("f4", 0, 0.05, (0, 1)),
    ],
)
def test_every_level_of_a_deep_side_survives(tmp_path, dtype, low, high, levels):
    b = ramps(low, high, dtype)
    for source in (b, write(tmp_path / "b", b), tmp_path / "b"):  # the last comes from the cache
        side = load(ramps(0, 255, "u1"), source).b
        assert (side.format.black, side.format.white) == levels
        expected = (b[0] - levels[0]) / (levels[1] - levels[0])
        np.testing.assert_allclose(side.held_out()[0, ..., 0], expected, atol=1e-6)


def test_data_that_8_bits_hold_stay_at_8_bits():
    for a, b in [(ramps(0, 1, "f4"), ramps(0, 255, "u1")), (ramps(0, 65535),) * 2]:
        task = load(a, b)
        assert task.a.validation.dtype == task.b.validation.dtype == np.uint8


def test_twelve_bit_colour_is_not_taken_for_grey(tmp_path):
    grey = ramps(500, 3000)[..., None].repeat(3, 3)
    task = load(write(tmp_path / "a", grey + np.uint16([0, 0, 400])), write(tmp_path / "b", grey))
    assert (task.a.format.channels, task.b.format.channels) == (3, 1)


def test_the_networks_above_the_local_rungs_keep_a_dim_sides_levels():
    task = load(ramps(0, 3000), ramps(0, 65535), native=True)
    np.testing.assert_allclose(task.reduced().a.held_out()[0], task.wholes()[0], atol=1e-6)


class Gain(nn.Module):
    @nn.compact
    def __call__(self, x):
        return x * self.param("gain", nn.initializers.ones, ())


def test_a_saved_network_reads_and_writes_deep_files_in_their_units(tmp_path, monkeypatch):
    monkeypatch.setitem(families.FAMILIES, "gain", Gain)
    task = load(ramps(0, 1000), ramps(0, 4000))
    made = Mapping(
        {"family": "gain"}, {"params": {"gain": np.float32(2)}}, task.a.format, task.b.format, 1, 0
    )
    exports.save(tmp_path / "export", made)
    mapping = mcm.load(tmp_path / "export")
    image = np.tile(np.arange(64, dtype="u2") * 10 + 300, (48, 1))
    tifffile.imwrite(tmp_path / "in.tif", image)
    mapper = Mapper(mapping.map_images, mapping.source, mapping.target)
    KIND.map_files(mapper, tmp_path / "in.tif", tmp_path / "out.tif")
    np.testing.assert_allclose(
        tifffile.imread(tmp_path / "out.tif")[:, 4:-4], 2 * image[:, 4:-4], atol=2
    )


@pytest.mark.parametrize(
    ("dtype", "low", "high", "mark"),
    [("u1", 100, 200, 0), ("u2", 1000, 2000, 65535), ("f4", 0.2, 0.8, np.nan)],
)
def test_no_data_is_filled_and_empty_images_are_left_out(tmp_path, dtype, low, high, mark):
    clean = ramps(low, high, dtype)
    a = np.concatenate([clean, np.full_like(clean[:1], mark)])
    a[:, :, :4] = mark
    task, expected = load(write(tmp_path / "a", a, mark), clean), load(clean, clean).a
    assert task.a.format == expected.format
    np.testing.assert_allclose(task.a.held_out(), expected.held_out(), atol=0.008)
    assert any("no data" in note and "6,144 in 41" in note for note in task.notes)
    assert any(note.startswith("Left out 1 ") and "a40.tif" in note for note in task.notes)


def test_a_hot_pixel_does_not_cost_the_contrast():
    clean = ramps(500, 2500)
    b = clean.copy()
    b[7, 9, 9] = 65535
    task = load(clean, b)
    assert task.b.format.white == 4095
    np.testing.assert_allclose(task.b.sample(99), load(clean, clean).b.sample(99), atol=1e-3)
    assert any("are wild" in note for note in task.notes)


def test_anchors_stay_aligned_around_their_gaps():
    clean = ramps(0, 1, "f4")
    x, y = clean[:2].copy(), clean[:2].copy()
    x[:, :5], y[:, 20:] = np.nan, np.nan
    anchors = load(clean, clean, anchors_a=x, anchors_b=y).anchors
    np.testing.assert_array_equal(anchors.a, anchors.b)
    np.testing.assert_array_equal(anchors.a[0, 5:20, :, 0], np.rint(255 * clean[0, 5:20]))


@pytest.mark.parametrize(("dtype", "channels"), [("i2", 1), ("u2", 2), ("u1", 5)])
def test_what_squares_cannot_hold_is_refused(tmp_path, dtype, channels):
    image = ramps(0, 99, dtype)[0][..., None].repeat(channels, 2)
    for number in range(40):
        images.write([image], tmp_path / f"{number}.tif")
    with pytest.raises(InputError, match=rf"{channels}-channel .*--config\.ladder=full"):
        load(ramps(0, 99, "u1"), tmp_path)
