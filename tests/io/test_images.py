import struct
import subprocess
import sys
import threading
import zlib

import numpy as np
import pytest
from PIL import Image

from mcm.io import formats, images
from mcm.kinds.images.format import ImageFormat

COLOUR = (200, 60, 20)


def read(file, channels=3, size=16, **settings):
    format = ImageFormat(size, channels, **settings)
    return format.prepare(images.decode(file, min_side=format.min_side)).astype(int)


@pytest.fixture
def save():
    def save(path, pixels, **options):
        if not isinstance(pixels, np.ndarray):
            pixels = np.full((16, 16), pixels, np.uint8)
        Image.fromarray(pixels).save(path, **options)
        return path

    return save


def png(width, height, depth, colour_type, row, transparent=b""):
    """Builds the PNGs that Pillow cannot write."""
    chunks = [(b"IHDR", struct.pack(">IIBB3x", width, height, depth, colour_type))]
    if transparent:
        chunks.append((b"tRNS", transparent))
    chunks += [(b"IDAT", zlib.compress((b"\0" + row) * min(height, 16))), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {}),
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.jpg", "CMYK", {}),
        ("a.png", "RGBA", {}),
        ("a.png", "P", {}),
        ("a.webp", "RGB", {}),
        ("a.bmp", "RGB", {}),
        ("a.gif", "P", {}),
        ("a.ppm", "RGB", {}),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}),
        ("a.tif", "CMYK", {}),
    ],
)
def test_ordinary_files_give_their_colour(tmp_path, name, mode, options):
    image = Image.new("RGB", (37, 21), COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / name, **options)
    assert np.abs(read(tmp_path / name) - COLOUR).max() <= 3
    assert np.abs(read(tmp_path / name, channels=1) - 97).max() <= 3


@pytest.mark.parametrize(
    ("depth", "colour_type", "row", "expected"),
    [
        (1, 0, b"\xff", 255),
        (2, 0, b"\x55", 85),
        (4, 0, b"\x33", 51),
        (16, 0, b"\x40\x40", 64),
        (16, 0, b"\x00\xff", 1),
        (16, 2, b"\x40\x40" * 3, 64),
        (16, 4, b"\x40\x40\xff\xff", 64),
    ],
)
def test_png_is_scaled_by_bit_depth(depth, colour_type, row, expected):
    assert (read(png(1, 1, depth, colour_type, row)) == expected).all()


@pytest.mark.parametrize(("value", "dtype"), [(0x4040, "<u2"), (0x4040, ">u2"), (0.25, "f4")])
def test_deep_tiff_is_scaled(tmp_path, save, value, dtype):
    assert (read(save(tmp_path / "a.tiff", np.full((4, 4), value, dtype))) == 64).all()


@pytest.mark.parametrize(
    "file",
    [
        png(1, 1, 4, 0, b"\x33", transparent=b"\0\3"),
        png(1, 1, 16, 0, b"\x40\x40", transparent=b"\x40\x40"),
        png(1, 1, 8, 2, b"\1\2\3", transparent=b"\0\1\0\2\0\3"),
        png(1, 1, 8, 4, b"\x10\0"),
        png(1, 1, 8, 6, b"\1\2\3\0"),
    ],
    ids=["4-bit key", "16-bit key", "colour key", "grey alpha", "colour alpha"],
)
def test_the_background_shows_through_transparency(file):
    assert (read(file) == 255).all()
    assert (read(file, channels=1, background=7) == 7).all()


def test_half_transparent_palette_is_blended(tmp_path):
    image = Image.new("P", (4, 4))
    image.putpalette([0, 0, 0])
    image.save(tmp_path / "a.png", transparency=b"\x80")
    assert (read(tmp_path / "a.png") == 127).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, save, suffix, orientation):
    upright = np.kron([[0, 80], [160, 240]], np.ones((16, 24))).astype(np.uint8)
    flips = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored = (flips + [flip.T for flip in flips])[orientation - 1]
    exif = Image.Exif()
    exif[0x0112] = orientation
    pixels = read(save(tmp_path / f"a.{suffix}", stored, exif=exif), channels=1)[..., 0]
    np.testing.assert_allclose(pixels[3::9, 3::9], [[0, 80], [160, 240]], atol=4)


def test_a_mistyped_exif_tag_does_not_stop_the_rotation(tmp_path, save):
    # An orientation, and a resolution given as text, which Pillow reads but cannot write again.
    tags = struct.pack("<HHHII", 2, 0x0112, 3, 1, 6) + struct.pack(
        "<HHI4sI", 0x011A, 2, 3, b"72", 0
    )
    exif = b"Exif\0\0II*\0\x08\0\0\0" + tags
    path = save(tmp_path / "a.jpg", np.zeros((8, 24), np.uint8), exif=exif)
    assert images.decode(path).size == (8, 24)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "tif"])
def test_truncated_files_are_bad(tmp_path, save, suffix):
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    content = save(tmp_path / f"a.{suffix}", noise).read_bytes()
    for length in (0, len(content) // 2):
        with pytest.raises(images.BadImageError):
            images.decode(content[:length])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [20_000, 100_000])
def test_huge_images_are_refused_from_their_header(side):
    with pytest.raises(images.BadImageError, match="300 megapixels"):
        images.decode(png(side, side, 8, 0, b""))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", [Image.MAX_IMAGE_PIXELS, 1000, None])
def test_a_200_megapixel_jpeg_is_read_at_a_reduced_scale(tmp_path, save, monkeypatch, limit):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    # A decoder fills in what is missing before the end marker, so only the header need be large.
    content = save(tmp_path / "a.jpg", 128).read_bytes()
    at = content.index(b"\xff\xc0") + 5
    content = content[:at] + struct.pack(">HH", 12240, 16320) + content[at + 4 :]
    assert images.decode(content, min_side=512).size == (2040, 1530)
    with pytest.raises(images.BadImageError):
        images.decode(content[:100])
    assert limit == Image.MAX_IMAGE_PIXELS


def test_the_pixel_limit_stays_raised_until_the_last_thread_leaves():
    before, inside, leave = Image.MAX_IMAGE_PIXELS, threading.Event(), threading.Event()

    def later():
        with images.raised_limit():
            inside.set()
            leave.wait()

    thread = threading.Thread(target=later)
    with images.raised_limit():
        thread.start()
        inside.wait()
    meanwhile = Image.MAX_IMAGE_PIXELS
    leave.set()
    thread.join()
    assert meanwhile > 200_000_000 > Image.MAX_IMAGE_PIXELS == before


def test_importing_the_readers_changes_nothing_and_loads_nothing_large():
    script = """
import sys, warnings, numpy, tqdm, filelock
from PIL import Image
before = Image.MAX_IMAGE_PIXELS, list(warnings.filters)
import mcm.apply, mcm.kinds.loading
assert (Image.MAX_IMAGE_PIXELS, warnings.filters) == before
assert not {"jax", "matplotlib", "tensorflow_datasets"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_listing_finds_images_and_ignores_clutter(tmp_path):
    wanted = ["A.JPG", "b.Png", "deep/er/c.tiff", "my café.webp"]
    clutter = [".DS_Store", "._A.JPG", "Thumbs.db", "notes.txt", "__MACOSX/b.png", ".git/d.png"]
    for name in wanted + clutter:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert formats.find(tmp_path, "image") == wanted
