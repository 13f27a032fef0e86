import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from mcm.io import images
from mcm.io.pixels import BadImageError


def noise(*shape, dtype="u2", high=65536):
    return np.random.default_rng(0).integers(high, size=shape).astype(dtype)


def check(path, expected, *, alpha=False, page=0, pages=1):
    found = images.read(path, page)
    np.testing.assert_array_equal(found.values, np.atleast_3d(expected), strict=True)
    assert found.alpha == alpha
    assert images.header(path) == found.header._replace(pages=pages)


@pytest.fixture
def tiff(tmp_path):
    def tiff(values, **settings):
        tifffile.imwrite(tmp_path / "a.tif", values, **settings)
        return tmp_path / "a.tif"

    return tiff


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "f4"])
@pytest.mark.parametrize(
    "settings", [{}, {"compression": "lzw", "byteorder": ">", "tile": (16, 16)}]
)
def test_tiff_keeps_every_value_and_channel(tiff, dtype, settings):
    grey, five = noise(20, 30, dtype=dtype), noise(20, 30, 5, dtype=dtype)
    check(tiff(grey, **settings), grey)
    settings = settings | {"photometric": "minisblack"}
    check(tiff(five, planarconfig="contig", **settings), five)
    check(tiff(five.transpose(2, 0, 1), planarconfig="separate", **settings), five)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_white_is_zero(tiff, dtype, white):
    path = tiff(np.array([[0, white]], dtype), photometric="miniswhite")
    check(path, np.array([[white, 0]], dtype))
    assert np.asarray(images.decode(path)).tolist() == [[255, 0]]


@pytest.mark.parametrize("extra", ["unspecified", "unassalpha"])
def test_alpha_is_only_what_the_file_calls_so(tiff, extra):
    values, alpha = noise(8, 9, 4, dtype="u1"), extra == "unassalpha"
    path = tiff(values, photometric="rgb", extrasamples=[extra])
    check(path, values, alpha=alpha)
    np.testing.assert_array_equal(images.decode(path), values[..., : 3 + alpha])


def test_pages_are_channels_only_where_the_file_says_so(tiff):
    values = noise(2, 3, 8, 9, dtype="u1")
    path = tiff(values, imagej=True, metadata={"axes": "ZCYX"})
    check(path, values[1].transpose(1, 2, 0), page=1, pages=2)
    np.testing.assert_array_equal(images.decode(path), values[0].transpose(1, 2, 0))
    check(tiff(values, photometric="minisblack"), values[1, 1], page=4, pages=6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("suffix", "mode"), [("tif", "RGB"), ("tif", "P"), ("jpg", "RGB")])
def test_the_header_is_that_of_the_upright_image(tmp_path, suffix, mode, orientation):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(noise(8, 12, 3, dtype="u1")).convert(mode).save(path, exif=exif)
    check(path, np.asarray(images.decode(path)))
    assert images.header(path)[:2] == ((12, 8) if orientation > 4 else (8, 12))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_keeps_16_bits(channels):
    values = noise(8, 9, channels)
    check(imagecodecs.png_encode(values), values, alpha=channels in (2, 4))


def test_deep_colour_tiff_has_the_8_bits_that_pillow_gives(tiff):
    path = tiff(noise(8, 9, 3), photometric="rgb")
    with Image.open(path) as expected:
        np.testing.assert_array_equal(images.decode(path), expected)


def test_junk_exif_is_ignored(tmp_path):
    values, text = noise(8, 9, dtype="u1"), PngImagePlugin.PngInfo()
    text.add_text("Raw profile type exif", "\nexif\n4\nnot hexadecimal")
    for settings in ({"exif": b"junk that is no TIFF"}, {"pnginfo": text}):
        Image.fromarray(values).save(tmp_path / "a.png", **settings)
        check(tmp_path / "a.png", values)
        np.testing.assert_array_equal(images.decode(tmp_path / "a.png"), values)


def test_heic_and_avif(tmp_path):
    image = Image.new("RGB", (48, 32), (200, 60, 20))
    image.save(tmp_path / "a.avif")
    pillow_heif.from_pillow(image).save(tmp_path / "a.heic")
    for name in ("a.avif", "a.heic"):
        np.testing.assert_allclose(images.decode(tmp_path / name), np.asarray(image, int), atol=4)
        assert images.header(tmp_path / name) == (32, 48, 3, "uint8", 1)


def test_a_stack_that_lists_only_its_first_page_is_read_whole(tiff):
    values = noise(5, 2, 8, 9)
    path = tiff(values, imagej=True, truncate=True, byteorder=">", metadata={"axes": "ZCYX"})
    check(path, values[4].transpose(1, 2, 0), page=4, pages=5)


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (noise(8, 9, dtype="c8"), {}, "complex"),
        (noise(5, 16, 16), {"volumetric": True, "tile": (5, 16, 16)}, "a volume"),
        (noise(8, 9, 5), {"metadata": {"axes": "YXC"}}, "a page for each row"),
    ],
)
def test_a_tiff_that_would_be_misread_is_refused(tiff, values, settings, message):
    with pytest.raises(BadImageError, match=message):
        images.read(tiff(values, **settings))


@pytest.mark.parametrize("tag", ["ImageWidth", "StripByteCounts"])
def test_a_damaged_size_is_refused_before_memory_is_taken(tiff, tag):
    path = tiff(noise(8, 9), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags[tag].overwrite(10**7, dtype=4)
    with pytest.raises(BadImageError, match="short"):
        images.read(path)
