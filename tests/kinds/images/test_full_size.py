import dataclasses
import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tifffile

import mcm
from mcm.io import images, tiff
from mcm.kinds.images import KIND
from mcm.kinds.images.format import ImageFormat
from mcm.kinds.kind import Mapper
from mcm.kinds.sets.format import SetFormat
from mcm.networks import families
from mcm.runtime import exports
from mcm.runtime.mapping import Mapping

GREY = ImageFormat(16, 1, native=True)
TWELVE_BITS = dataclasses.replace(GREY, dtype="uint16", white=4095)


class Probe(nn.Module):
    """Shows both ends of its reach, and its place on a grid of 16. With no reach, it inverts."""

    reach: int

    def __call__(self, x):
        if not self.reach:
            return 1 - x
        far = 2 * self.reach
        padded = jnp.pad(x, [(0, 0), *[(self.reach, self.reach)] * 2, (0, 0)], "edge")
        grid = np.add.outer(*(np.arange(n) % 16 for n in x.shape[1:3]))[None, ..., None] / 150
        return 0.5 * padded[:, far:, far:] + 0.3 * padded[:, :-far, :-far] + grid


@pytest.fixture(autouse=True)
def family(monkeypatch):
    monkeypatch.setitem(families.FAMILIES, "probe", Probe)


def mapping(reach=0, source=GREY, target=None):
    return Mapping(
        {"family": "probe", "reach": reach}, {"params": {}}, source, target or source, 1, 0
    )


def noise(*shape, high=256, dtype="u1"):
    return np.random.default_rng(0).integers(high, size=shape).astype(dtype)


def apply(mapping, input, output, **flags):
    mapper = Mapper(mapping.map_images, mapping.source, mapping.target)
    return KIND.map_files(mapper, input, output, **flags)


@pytest.mark.parametrize("reach", [3, 8, 18, 70])
def test_tiles_equal_an_untiled_pass(reach):
    batch = [noise(*size, 1) for size in [(1100, 531), (5, 700), (28, 28), (1, 1), (513, 64)]]
    for image, output in zip(batch, mapping(reach)(batch), strict=True):
        expected = Probe(reach).apply({}, np.float32(image[None] / 255))
        np.testing.assert_allclose(output, expected[0], atol=1e-6)
    np.testing.assert_allclose(mapping(reach).map_encoded(image[None] / 255), expected, atol=1e-6)


def test_arrays_stay_arrays_and_small_images_share_calls():
    inverse, batch, calls = mapping(), noise(200, 28, 28), []
    inverse.__dict__["_network"] = lambda x, noise: calls.append(x.shape) or 1 - x
    outputs = inverse(batch)
    assert (outputs.shape, outputs.dtype) == ((200, 28, 28, 1), np.float32)
    np.testing.assert_allclose(outputs[..., 0], 1 - batch / 255, atol=1e-6)
    assert len(calls) <= 4 and len(set(calls)) == 1
    assert inverse(batch[:0]).shape == (0, 28, 28, 1)


def test_without_full_size_it_maps_and_then_shrinks():
    stripes = np.tile([0.0, 1.0], (2, 96, 64))
    np.testing.assert_allclose(
        mapping()(stripes, full_size=False), np.full((2, 16, 16, 1), 0.5), atol=0.05
    )
    small = noise(3, 16, 16, 1)
    np.testing.assert_array_equal(mapping(3)(small), mapping(3)(small, full_size=False))


def test_mistakes_are_explained():
    sets = SetFormat(4, (0.0,), 1.0)
    with pytest.raises(mcm.InputError, match="full_size is for images"):
        mapping(source=sets)(np.zeros((2, 4, 1)), full_size=True)
    with pytest.raises(mcm.InputError, match="5 channels, where 1"):
        mapping()(noise(1, 20, 20, 5))
    with pytest.raises(mcm.InputError, match=r"\[0, 1\]"):
        mapping()([noise(20, 20, dtype="f4")])


@pytest.mark.parametrize(
    ("channels", "dtype", "white"),
    [
        (3, "uint8", 255),
        (1, "uint16", 4095),
        (3, "uint16", 65535),
        (4, "uint8", 255),
        (2, "int16", 1023),
        (3, "float32", 900),
    ],
)
def test_files_keep_their_size_depth_and_units(tmp_path, caplog, channels, dtype, white):
    form = ImageFormat(16, channels, native=True, dtype=dtype, white=white)
    image = noise(70, 45, channels, high=white + 1, dtype=dtype)
    images.write([image], tmp_path / "a.tif")
    assert apply(mapping(source=form), tmp_path / "a.tif", tmp_path / "out") == 1
    values, alpha, _ = images.read(tmp_path / "out/a.tif")
    assert (values.dtype, alpha, caplog.text) == (dtype, False, "")
    np.testing.assert_allclose(values, white - image, atol=1e-3)


def test_each_file_keeps_its_own_depth_and_a_stack_its_pages(tmp_path, save):
    stack = noise(5, 20, 30, high=4096, dtype="u2")
    save(tmp_path / "in/plain.png", 55)
    tifffile.imwrite(tmp_path / "in/stack.tif", stack)
    assert apply(mapping(source=TWELVE_BITS), tmp_path / "in", tmp_path / "out") == 6
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/stack.tif"), 4095 - stack)
    assert (images.read(tmp_path / "out/plain.png").values == 200).all()
    with pytest.raises(mcm.InputError, match=r"\.jpg file cannot hold.*\.tif"):
        apply(mapping(source=TWELVE_BITS), tmp_path / "in/stack.tif", tmp_path / "o.jpg")


@pytest.mark.parametrize(("size", "lines"), [((16, 16), 0), ((40, 30), 1)])
def test_shrinking_is_announced_once(tmp_path, folder, caplog, size, lines):
    apply(mapping(), folder("in", 3, size=size, grey=True), tmp_path / "out", full_size=False)
    assert caplog.text.count("Shrinking outputs to 16x16") == lines
    np.testing.assert_array_equal(
        images.read(tmp_path / "out/in2.png")[0], np.full((16, 16, 1), 253)
    )


def test_a_bad_file_stops_it_before_any_write_unless_skipped(tmp_path, folder):
    input = folder("in", 2, grey=True)
    images.write([noise(16, 16, 5)], input / "z.tif")
    with pytest.raises(mcm.InputError, match=r"(?s)z\.tif \(5 channels.*--skip_bad_files"):
        apply(mapping(), input, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert apply(mapping(), input, tmp_path / "out", skip_bad_files=True) == 2


def test_exports_record_the_new_fields_only_if_native(tmp_path):
    exports.save(tmp_path, mapping(source=TWELVE_BITS, target=ImageFormat(16, 1)))
    released = {
        "kind",
        "size",
        "channels",
        "background",
        "fit",
        "thicken_edges",
        "nearest",
        "palette",
    }
    assert json.loads((tmp_path / "mapping.json").read_text())["target"].keys() == released
    assert exports.load(tmp_path, ImageFormat).source == TWELVE_BITS


def test_one_file_takes_any_size_in_the_users_units(tmp_path):
    wide = mapping(3, dataclasses.replace(GREY, dtype="float32", black=-100.0, white=900.0))
    mcm.export_file(wide, tmp_path / "m.jax")
    batch = noise(2, 150, 270, 1, high=900, dtype="f4")
    exported = jax.export.deserialize(bytearray((tmp_path / "m.jax").read_bytes()))
    np.testing.assert_allclose(exported.call(batch), wide(batch), atol=1e-5)


def test_values_that_training_never_saw_are_named_once(tmp_path, caplog):
    source = dataclasses.replace(TWELVE_BITS, known=[[0, 1000]])
    weights = {"params": {"unused": np.zeros(1)}}
    exports.save(tmp_path / "saved", dataclasses.replace(mapping(source=source), weights=weights))
    loaded = mcm.load(tmp_path / "saved")
    usual, bright = (noise(20, 20, 1, high=high, dtype="u2") for high in (1000, 4000))
    loaded(usual[None])
    assert "Unfamiliar" not in caplog.text
    loaded([usual, bright, bright])
    assert caplog.text.count("Unfamiliar values: in image") == caplog.text.count("image 1 ") == 1
    (tmp_path / "in").mkdir()
    for name, image in {"a": usual, "b": bright, "c": bright}.items():
        images.write([image], tmp_path / f"in/{name}.tif")
    assert apply(loaded, tmp_path / "in", tmp_path / "out") == 3
    assert caplog.text.count("Unfamiliar values in 2 of the files. In b.tif") == 1


@pytest.mark.parametrize(
    ("axes", "shape", "settings"),
    [
        ("CYX", (3, 16, 20), {"imagej": True}),
        ("TZCYX", (2, 4, 3, 16, 20), {"imagej": True}),
        ("TYXS", (2, 16, 20, 3), {"imagej": True}),
        ("CZYX", (3, 5, 16, 20), {"ome": True}),
        ("SYX", (3, 16, 20), {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_a_tiff_keeps_the_order_of_its_axes(tmp_path, axes, shape, settings):
    tifffile.imwrite(tmp_path / "a.tif", noise(*shape), metadata={"axes": axes}, **settings)
    apply(mapping(source=ImageFormat(16, 3, native=True)), tmp_path / "a.tif", tmp_path / "out")
    with tifffile.TiffFile(tmp_path / "out/a.tif") as file:
        kinds = file.series[0].axes, file.is_imagej, file.is_ome
        assert kinds == (axes, "imagej" in settings, "ome" in settings)
        np.testing.assert_array_equal(file.asarray(), 255 - noise(*shape), strict=True)


@pytest.mark.parametrize(("shape", "axes"), [((5, 16, 20), "ZYX"), ((5, 2, 16, 20), "ZCYX")])
def test_a_stack_gains_or_loses_its_axis_of_channels(tmp_path, shape, axes):
    was = tiff.Layout((("Z", 5),) if "C" in axes else (("Z", 5), ("C", 3)), False, "imagej")
    values = noise(*shape)
    tiff.write(list(values.reshape(5, -1, 16, 20).transpose(0, 2, 3, 1)), tmp_path / "a.tif", was)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.series[0].axes == axes
        np.testing.assert_array_equal(file.asarray(), values)
