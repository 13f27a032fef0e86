import dataclasses
import json

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.io import images
from mcm.kinds.images.format import ImageFormat

FORMAT = ImageFormat(size=16, channels=1)


def test_survives_json():
    format = ImageFormat(16, 3, background=0, fit="crop", thicken_edges=True)
    assert ImageFormat(**json.loads(json.dumps(dataclasses.asdict(format)))) == format


@pytest.mark.parametrize("shape", [(2, 16, 16, 1), (2, 16, 16), (2, 9, 40, 3), (0, 9, 9, 3)])
@pytest.mark.parametrize("value", [np.uint8(51), np.uint16(13107), np.float64(0.2)])
def test_any_type_and_shape_encodes_alike(shape, value):
    encoded = FORMAT.encode(np.full(shape, value))
    assert (encoded.shape, encoded.dtype) == ((shape[0], 16, 16, 1), np.float32)
    np.testing.assert_allclose(encoded, 0.2, atol=1e-6)


def test_prepared_floats_are_not_quantised():
    items = np.random.default_rng(0).random((2, 16, 16, 1), np.float32)
    np.testing.assert_array_equal(FORMAT.encode(items), items)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_arrays_are_converted_as_files_are(tmp_path, save, channels):
    pixels = np.random.default_rng(0).integers(256, size=(30, 50, channels), dtype=np.uint8)
    from_file = FORMAT.prepare(images.decode(save(tmp_path / "a.png", pixels)))
    np.testing.assert_array_equal(FORMAT.encode(pixels[None]), FORMAT.encode(from_file[None]))


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (np.full((1, 16, 16, 1), np.nan), "NaN"),
        (np.full((1, 8, 8, 1), np.nan), "NaN"),
        (np.full((1, 16, 16, 1), 255.0), r"\[0, 1\]"),
        (np.full((1, 8, 8), -1.0), r"\[0, 1\]"),
        (np.zeros((16, 16)), "N x H x W x C"),
        (np.zeros((16, 16, 3)), "one image"),
        (np.zeros((2, 3, 16, 16)), "transpose"),
        (np.zeros((2, 16, 16, 1), int), "astype"),
        ([np.zeros((8, 8)), np.zeros((9, 9))], "differ in shape"),
    ],
)
def test_bad_batches_are_explained(items, message):
    with pytest.raises(InputError, match=message):
        FORMAT.encode(items)


def test_shrinking_is_antialiased_unless_nearest():
    stripes = np.tile([0.0, 1.0], (1, 128, 64))
    np.testing.assert_allclose(FORMAT.encode(stripes), 0.5, atol=0.05)
    assert set(np.unique(ImageFormat(16, 1, nearest=True).encode(stripes))) <= {0, 1}


def test_crop_keeps_the_centre():
    wide = np.zeros((1, 16, 48))
    wide[..., 16:32] = 1
    assert ImageFormat(16, 1, fit="crop").encode(wide).min() == 1
    assert FORMAT.encode(wide).min() == 0


def test_edges_are_thickened_once():
    format = ImageFormat(16, 1, thicken_edges=True)
    line = np.ones((1, 64, 64))
    line[:, 30] = 0
    thick = format.encode(line)
    assert (1 - thick).sum() > 2.5 * (1 - FORMAT.encode(line)).sum()
    np.testing.assert_array_equal(format.encode(np.rint(thick * 255).astype(np.uint8)), thick)
