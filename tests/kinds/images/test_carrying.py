"""What `apply` does not map, it carries through or refuses. Pillow and tifffile are the judges."""

import dataclasses
import io
import struct

import flax.linen as nn
import imagecodecs
import jax
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence, PngImagePlugin

import mcm
from mcm.io import formats, images
from mcm.kinds.images import KIND
from mcm.kinds.images.format import ImageFormat
from mcm.kinds.kind import Mapper
from mcm.networks import families
from mcm.runtime import exports
from mcm.runtime.mapping import Mapping

pillow_heif.register_heif_opener()

GREY, COLOUR = (ImageFormat(16, channels, native=True) for channels in (1, 3))
TWELVE_BITS = dataclasses.replace(GREY, dtype="uint16", white=4095)
HEIGHTS = dataclasses.replace(GREY, dtype="float32", black=-100.0, white=900.0)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">five stars</x:xmpmeta>'
GEO = [(33550, 12, 3, (30.0, 30.0, 0.0), True), (34735, 3, 4, (1, 1, 0, 0), True)]
BLUE = np.outer([0, 0, 257], np.arange(256)).astype(np.uint16)


class Simple(nn.Module):
    action: str
    outputs: int
    reach = 1

    def __call__(self, x):
        if self.action == "darken the top":  # of the upright image
            return x * (np.arange(x.shape[1]) >= 8)[:, None, None]
        if self.action == "blur":
            return nn.avg_pool(jax.numpy.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge"), (3, 3))
        y = 1 - x if self.action == "invert" else x
        return y if self.outputs == x.shape[3] else y[..., :1].repeat(self.outputs, 3)


@pytest.fixture(autouse=True)
def family(monkeypatch):
    monkeypatch.setitem(families.FAMILIES, "simple", Simple)


def mapping(action, source=GREY, target=None):
    target = target or source
    architecture = {"family": "simple", "action": action, "outputs": target.channels}
    return Mapping(architecture, {"params": {}}, source, target, 1, 0)


def doing_nothing(source, target=None):
    """The lowest rung, as a run fits it."""
    levels = np.float32([[0.5] * source.channels, [0.25] * source.channels])
    weights = {"params": {"levels": levels, "gain": np.float32(0.25)}}
    architecture = {"family": "local", "outputs": source.channels}
    return Mapping(architecture, weights, source, target or source, 0, 0)


def apply(mapping, input, output=None):
    """Returns the path of a lone file's output."""
    output = output or input.parent / "out"
    KIND.map_files(Mapper(mapping.map_images, mapping.source, mapping.target), input, output)
    return next(output.iterdir()) if output.is_dir() else output


def noise(*shape, high=256, dtype="u1", seed=0):
    return np.random.default_rng(seed).integers(high, size=shape).astype(dtype)


def smooth(channels, seed=0):
    """Lossy formats keep it, and a palette holds its colours."""
    start = np.random.default_rng(seed).integers(20, 100, channels)
    return (start + 2 * np.add.outer(np.arange(24), np.arange(40))[..., None]).astype("u1")


def exif(orientation=1):
    tags = Image.Exif()
    tags.update({ExifTags.Base.Make: "Maker", ExifTags.Base.Orientation: orientation})
    tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2020:01:02 03:04:05"
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    return tags.tobytes()


def by_pillow(path):
    """Each frame's upright RGBA pixels, and all else that Pillow knows."""
    with Image.open(path) as image:
        tags = image.getexif()
        keys = ("icc_profile", "xmp", "dpi", "comment", "loop", "gamma", "Title")
        facts = {key: image.info[key] for key in keys if image.info.get(key) is not None}
        facts |= {"format": image.format, "make": tags.get(ExifTags.Base.Make)}
        facts |= {code: tags.get_ifd(code) for code in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)}
        frames, facts["durations"] = [], []
        for frame in ImageSequence.Iterator(image):
            frames.append(ImageOps.exif_transpose(frame).convert("RGBA"))
            facts["durations"].append(frame.info.get("duration"))
    return np.array(frames, int), facts


def by_tifffile(path):
    """Each series' pixels, and every tag but those that point into the file."""
    with tifffile.TiffFile(path) as file:
        tags = [
            {
                tag.name: repr(np.asarray(tag.value).tolist())
                for tag in page.aspage().tags
                if not tag.name.startswith(("Strip", "TileOff", "TileByte", "Rows"))
            }
            for page in file.pages
        ]
        facts = [(series.kind, series.axes) for series in file.series], file.is_bigtiff, tags
        return [series.asarray() for series in file.series], facts


def text_chunks():
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Title", "Crème brûlée ☕")
    chunks.add(b"gAMA", struct.pack(">I", 45455))
    return chunks


CAMERA = {"exif": exif(6), "icc_profile": PROFILE, "xmp": XMP}
FILM = {"duration": [40, 100, 250], "loop": 3}
BY_PILLOW = [  # the name, the mode, Pillow's settings, and the error of encoding
    ("a.png", "RGBA", {"exif": exif(8), "icc_profile": PROFILE, "pnginfo": text_chunks()}, 0),
    ("a.png", "LA", {"dpi": (300, 150)}, 0),
    ("a.PNG", "P", {}, 0),
    ("a.png", "RGBA", FILM, 0),
    *[(f"a.{s}", "RGB", CAMERA | {"dpi": (300, 300)}, 4) for s in ("JPG", "jpeg", "jpe", "jfif")],
    ("a.jpg", "L", {"comment": b"caf\xe9"}, 2),
    ("a.webp", "RGBA", CAMERA | {"lossless": True, "exact": True}, 0),
    ("a.webp", "RGB", FILM, 8),
    ("a.avif", "RGB", CAMERA, 6),
    *[(f"a.{s}", "RGB", CAMERA | {"exif": exif()}, 6) for s in ("heic", "heif")],
    ("a.gif", "RGB", FILM | {"comment": b"mine"}, 0),
    ("a.gif", "P", {"transparency": 5}, 0),
    ("a.bmp", "RGB", {"dpi": (200, 200)}, 0),
    ("a.tif", "RGB", {"exif": exif(6), "icc_profile": PROFILE, "dpi": (600, 600)}, 0),
    ("a.tiff", "P", {"dpi": (600, 600)}, 0),
    ("a.tif", "1", {"compression": "group4", "dpi": (204, 196)}, 0),
    ("a.tif", "RGB", {"compression": "jpeg", "dpi": (72, 72)}, 0),
    *[(f"a.{s}", mode, {}, 0) for s, mode in [("pgm", "L"), ("ppm", "RGB"), ("pnm", "RGB")]],
]


def save(path, mode, settings, seed=0):
    frames = [
        Image.fromarray(smooth(4, seed + n)).convert("RGBA" if "A" in mode else "RGB")
        for n in range(len(settings.get("duration", [0])))
    ]
    first, *rest = (frame.quantize() if mode == "P" else frame.convert(mode) for frame in frames)
    if mode == "P":  # in no order, as indexed colour is
        first = first.remap_palette(np.random.default_rng(0).permutation(256).tolist())
    first.save(path, save_all=bool(rest), append_images=rest, **settings)
    return path


def test_every_format_is_tried():
    tried = {formats.suffix(name) for name, *_ in BY_PILLOW}
    assert tried | {".pbm"} == set(formats.suffixes("image"))


@pytest.mark.parametrize(("name", "mode", "settings", "error"), BY_PILLOW)
def test_a_file_keeps_all_but_its_colours(tmp_path, name, mode, settings, error):
    path = save(tmp_path / name, mode, settings)
    form = GREY if mode == "L" else COLOUR
    assert apply(doing_nothing(form), path, tmp_path / "same").read_bytes() == path.read_bytes()
    output = apply(mapping("invert", form), path)
    (before, facts), (after, kept) = by_pillow(path), by_pillow(output)
    assert (output.name, kept) == (name, facts)
    np.testing.assert_array_equal(after[..., 3], before[..., 3], strict=True)
    shown = before[..., 3] > 0
    np.testing.assert_allclose(after[shown, :3], 255 - before[shown, :3], atol=error)


def random_tiff(path, seed):
    """Draws a type, an arrangement, a way of storing and tags. Returns the channels' number."""
    draw = np.random.default_rng(seed).choice
    flavour = draw(["imagej", "ome", "shaped", "plain"])
    dtype = draw(["u1", "u2", "f4", *([] if flavour == "imagej" else ["i2", "u4", "f8"])])
    axes = draw(["YX", "ZYX", "TZCYX", "CYX", "YXS", "TYXS", "SYX"])
    if flavour == "plain" or (flavour == "imagej" and "S" in axes):
        axes, dtype = ("TYXS", "u1") if "S" in axes else ("ZYX", dtype)
    lengths = {"T": 2, "Z": 5, "C": 2, "Y": 20, "X": 30, "S": 3}
    values = np.random.default_rng(seed).random([lengths[axis] for axis in axes])
    facts = {
        "imagej": {"spacing": 2.0, "unit": "um", "Info": "µ-scope", "LUTs": [noise(3, 256)]},
        "ome": {"PhysicalSizeX": 0.325, "Name": "Zellen ü", "Channel": {"Name": ["DAPI", "GFP"]}},
    }
    storage = draw([{}, {"compression": "lzw"}, {"compression": "zlib", "tile": (16, 16)}])
    tifffile.imwrite(
        path,
        (values * (1 if "f" in dtype else np.iinfo(dtype).max)).astype(dtype),
        imagej=flavour == "imagej",
        ome=flavour == "ome",
        metadata=None if flavour == "plain" else {"axes": axes, **facts.get(flavour, {})},
        photometric="rgb"
        if "S" in axes
        else draw(["minisblack"] if "i" in dtype else ["minisblack", "miniswhite"]),
        planarconfig="separate" if axes == "SYX" else None,
        byteorder=draw(["<", ">"]),
        bigtiff=flavour != "imagej" and draw([False, True]),
        resolution=(1 / 0.325, 2.5),
        resolutionunit=draw([1, 3]),
        extratags=[*GEO, (274, 3, 1, draw(range(1, 9)), False), (65000, 5, 1, (1, 3), False)],
        **storage,
    )
    return 3 if "S" in axes else 2 if "C" in axes else 1


@pytest.mark.parametrize("seed", range(40))
def test_a_tiff_keeps_all_but_its_values(tmp_path, seed):
    path = tmp_path / "a.tif"
    form = dataclasses.replace(GREY, channels=random_tiff(path, seed))
    assert apply(doing_nothing(form), path, tmp_path / "same").read_bytes() == path.read_bytes()
    ([before], facts), ([after], kept) = map(
        by_tifffile, (path, apply(mapping("invert", form), path))
    )
    assert (after.dtype, kept) == (before.dtype, facts)
    white = 1 if before.dtype.kind == "f" else np.iinfo(before.dtype).max
    np.testing.assert_allclose(after, white - before, atol=3e-7 * white)


@pytest.mark.parametrize("settings", [{"metadata": None}, {}, {"ome": True}])
def test_pages_of_unlike_shapes_are_all_mapped(tmp_path, settings):
    path, pages = tmp_path / "a.tif", [noise(8, 8), noise(32, 32), noise(31, 32), noise(32, 32)]
    with tifffile.TiffWriter(path, ome=settings.get("ome")) as writer:
        for page in pages:
            is_thumbnail = len(page) == 8 and "ome" not in settings
            writer.write(page, subfiletype=int(is_thumbnail), metadata=settings.get("metadata", {}))
    output = apply(mapping("invert"), path)
    assert by_tifffile(output)[1] == by_tifffile(path)[1]
    for number, page in enumerate(pages):
        np.testing.assert_array_equal(tifffile.imread(output, key=number), 255 - page)
    assert images.header(path).height == (8 if "ome" in settings else 32)


def test_a_stack_that_lists_only_its_first_page_stays_whole(tmp_path):
    values = noise(5, 8, 9)
    tifffile.imwrite(tmp_path / "a.tif", values, truncate=True)
    output = apply(mapping("invert"), tmp_path / "a.tif")
    np.testing.assert_array_equal(tifffile.imread(output), 255 - values)


def test_a_stack_is_parsed_a_few_times_however_many_pages_it_has(tmp_path, monkeypatch):
    path, values, opened, start = (
        tmp_path / "a.tif",
        noise(60, 8, 8),
        [],
        tifffile.TiffFile.__init__,
    )
    tifffile.imwrite(path, values)
    monkeypatch.setattr(
        tifffile.TiffFile, "__init__", lambda *given: opened.append(1) or start(*given)
    )
    apply(mapping("invert"), path)
    np.testing.assert_array_equal([images.read(path, n).values[..., 0] for n in range(60)], values)
    assert len(opened) <= 6
    tifffile.imwrite(path, 255 - values)
    np.testing.assert_array_equal(images.read(path, 7).values[..., 0], 255 - values[7])


@pytest.mark.parametrize(
    ("axes", "shape", "channels", "expected"),
    [("ZYX", (5, 16, 20), 3, (5, 16, 20, 3)), ("ZCYX", (5, 2, 16, 20), 1, (5, 16, 20))],
)
@pytest.mark.parametrize("flavour", ["imagej", "ome", "shaped"])
def test_a_stack_with_other_channels_keeps_its_scale(
    tmp_path, flavour, axes, shape, channels, expected
):
    values, path = noise(*shape), tmp_path / "a.tif"
    facts = {"axes": axes, "PhysicalSizeZ": 2.5, "spacing": 2.5}
    tifffile.imwrite(path, values, metadata=facts, resolution=(4, 4), **{flavour: True})
    source = dataclasses.replace(GREY, channels=2 if "C" in axes else 1)
    target = dataclasses.replace(GREY, channels=channels)
    with tifffile.TiffFile(apply(mapping("invert", source, target), path)) as file:
        series, page = file.series[0], file.pages.first
        assert (series.kind, series.axes[0], series.shape) == (flavour, "Z", expected)
        assert "2.5" in page.description and page.resolution == (4, 4)
        first = series.asarray().reshape(5, 16, 20, -1)[..., 0]
    np.testing.assert_array_equal(first, 255 - values.reshape(5, -1, 16, 20)[:, 0])


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_a_stack_comes_out_in_the_units_of_a_deeper_b(tmp_path, flavour):
    values, path = noise(5, 16, 20), tmp_path / "a.tif"
    facts = {"axes": "ZYX", "PhysicalSizeZ": 2.5, "spacing": 2.5, "max": 255, "Info": "mine"}
    tifffile.imwrite(path, values, metadata=facts, **{flavour: True})
    with tifffile.TiffFile(apply(doing_nothing(GREY, TWELVE_BITS), path)) as file:
        expected = np.rint(values / 255 * 4095).astype("u2")
        np.testing.assert_array_equal(file.asarray(), expected, strict=True)
        text = file.pages.first.description
        assert "2.5" in text and "uint8" not in text and "max=" not in text
        assert flavour == "ome" or file.imagej_metadata["Info"] == "mine"


@pytest.mark.parametrize(("target", "name"), [(TWELVE_BITS, "a.png"), (HEIGHTS, "a.tif")])
def test_a_photo_moves_to_a_format_that_holds_bs_units(tmp_path, target, name):
    path = save(tmp_path / "a.jpg", "L", {"exif": exif(6), "dpi": (300, 300), "xmp": XMP})
    output = apply(doing_nothing(GREY, target), path)
    expected = target.black + images.read(path).values / 255 * (target.white - target.black)
    np.testing.assert_allclose(images.read(output).values, expected, atol=0.5)
    facts, kept = by_pillow(path)[1], by_pillow(output)[1]
    assert (output.name, kept["dpi"]) == (name, pytest.approx((300, 300), abs=0.01))
    for key in ("make", "xmp", ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo):
        assert kept[key] == facts[key]


@pytest.mark.parametrize(
    ("form", "values"),
    [(TWELVE_BITS, np.uint16([0, 4095, 5000, 65535])), (HEIGHTS, np.float32([-500, 1e-3, 0, 7e5]))],
)
def test_values_beyond_those_of_training_are_not_cut_off(tmp_path, form, values):
    tifffile.imwrite(tmp_path / "a.tif", values[None])
    wider = dataclasses.replace(form, black=form.black / 2, white=form.white / 2)
    same = apply(doing_nothing(form), tmp_path / "a.tif", tmp_path / "same.tif")
    np.testing.assert_array_equal(tifffile.imread(same)[0], values, strict=True)
    halved = apply(doing_nothing(form, wider), tmp_path / "a.tif")
    np.testing.assert_allclose(tifffile.imread(halved)[0], values / 2, atol=0.6)


@pytest.mark.parametrize(
    ("form", "values", "expected"),
    [
        (TWELVE_BITS, [100, 5000, 40000], [200, 10000, 65535]),
        (HEIGHTS, [-500, 1, 7000], [-1000, 2, 14000]),
        (GREY, [1, 100, 200], [2, 200, 255]),
    ],
)
def test_a_call_cuts_off_only_what_bs_type_cannot_hold(form, values, expected):
    narrower = dataclasses.replace(form, black=form.black / 2, white=form.white / 2)
    double = doing_nothing(narrower, form)
    batch = np.tile(np.array(values, form.dtype)[:, None, None, None], (1, 20, 20, 1))
    for outputs in (double(batch), double(batch, full_size=False)):
        found = form.black + (form.white - form.black) * outputs[:, 5, 5, 0]
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_an_exported_file_does_not_cut_off_either(tmp_path):
    exports.write_portable(doing_nothing(HEIGHTS), tmp_path / "a.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "a.jax").read_bytes()))
    np.testing.assert_allclose(exported.call(np.full((1, 9, 9, 1), 2900, "f4")), 3, rtol=1e-5)


def test_a_network_for_squares_says_what_it_cuts_off(caplog):
    invert = mapping("invert", dataclasses.replace(TWELVE_BITS, native=False))
    invert(np.full((1, 16, 16), 4095, "u2"))
    assert not caplog.text
    invert(np.full((1, 16, 16), 5000, "u2"))
    assert "256 values lie beyond the 0 to 4095" in caplog.text


def test_a_level_at_which_b_saturates_is_a_bound(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16([[1000, 3000]]))
    source = dataclasses.replace(TWELVE_BITS, white=2047.5)
    target = dataclasses.replace(TWELVE_BITS, known=[[100, 4095]])
    output = apply(doing_nothing(source, target), tmp_path / "a.tif")
    assert tifffile.imread(output).tolist() == [[2000, 4095]]


@pytest.mark.parametrize(
    ("form", "mark", "tag"),
    [
        (TWELVE_BITS, 0, "0"),
        (HEIGHTS, -9999, "-9999"),
        (HEIGHTS, np.nan, None),
        (HEIGHTS, np.inf, None),
    ],
)
def test_no_data_stays_in_place_and_does_not_spread(tmp_path, form, mark, tag):
    values = np.full((2, 20, 30), 700, form.dtype)
    values[0, :, :5] = values[0, 10, 20] = values[1] = mark
    tags = [(42113, "s", 0, tag, True)] if tag else []
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=tags)
    target = dataclasses.replace(form, black=form.black + 50, white=form.white + 50)
    [after], kept = by_tifffile(apply(mapping("blur", form, target), tmp_path / "a.tif"))
    np.testing.assert_allclose(after, np.where(values == 700, 750, values), rtol=1e-6)
    assert kept == by_tifffile(tmp_path / "a.tif")[1]


@pytest.mark.parametrize(("mark", "expected"), [(0, [0, 1, 155]), (255, [254, 255, 155])])
def test_no_measurement_becomes_no_data(tmp_path, mark, expected):
    statistics = '<GDALMetadata><Item name="STATISTICS_MEAN">118</Item></GDALMetadata>'
    tags = [(42113, "s", 0, str(mark)), (42112, "s", 0, statistics)]
    tifffile.imwrite(tmp_path / "a.tif", np.uint8([[0, 255, 100]]), extratags=tags)
    output = apply(mapping("invert"), tmp_path / "a.tif")
    assert tifffile.imread(output).tolist() == [expected]
    assert b"STATISTICS" not in output.read_bytes()


def test_a_call_keeps_nan_and_alpha():
    heights = np.full((1, 20, 30), 400, np.float32)
    heights[0, 5] = np.nan
    np.testing.assert_allclose(mapping("blur", HEIGHTS)(heights)[..., 0], heights / 800, rtol=1e-6)
    photo = noise(1, 20, 30, 4, high=255) + 1
    expected = np.concatenate([255 - photo[..., :3], photo[..., 3:]], axis=3) / 255
    np.testing.assert_allclose(mapping("invert", COLOUR)(photo), expected, atol=1e-6)


def test_a_mapping_of_grey_changes_a_photos_brightness_and_keeps_its_colours(tmp_path, caplog):
    values = noise(20, 30, 3, high=200)
    Image.fromarray(values).save(tmp_path / "a.png")
    brighter = dataclasses.replace(GREY, black=30, white=285)
    output = apply(doing_nothing(GREY, brighter), tmp_path / "a.png")
    np.testing.assert_array_equal(Image.open(output), values + 30)
    assert not caplog.text


def test_hidden_colours_stay_and_do_not_show(tmp_path):
    values = np.full((20, 30, 4), 200, "u1")
    values[:, :10] = (9, 9, 9, 0)
    Image.fromarray(values).save(tmp_path / "a.png")
    target = dataclasses.replace(COLOUR, white=127.5)
    output = apply(mapping("blur", COLOUR, target), tmp_path / "a.png")
    values[:, 10:, :3] = 100
    np.testing.assert_array_equal(Image.open(output), values)


def test_a_deep_png_keeps_its_depth_and_its_alpha(tmp_path):
    values = noise(9, 8, 4, high=65535, dtype="u2") + 1
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    output = apply(mapping("invert", COLOUR), tmp_path / "a.png")
    values[..., :3] = 65535 - values[..., :3]
    np.testing.assert_array_equal(imagecodecs.png_decode(output.read_bytes()), values, strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_mapping_sees_a_turned_image_upright(tmp_path, orientation):
    path = save(tmp_path / "a.png", "L", {"exif": exif(orientation)})
    expected = by_pillow(path)[0]
    expected[0, :8, :, :3] = 0
    np.testing.assert_array_equal(by_pillow(apply(mapping("darken the top"), path))[0], expected)


def jpeg(level, size=(160, 120), **settings):
    file = io.BytesIO()
    Image.new("RGB", size, (level,) * 3).save(file, "JPEG", **settings)
    return file.getvalue()


def test_a_jpeg_keeps_its_attachments_and_its_thumbnail_shows_the_output(tmp_path):
    thumbnail, iptc = jpeg(40), b"\xff\xed\0\x0fPhotoshop 3.0"
    second = struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 44, 514, 4, 1, len(thumbnail), 0)
    tags = b"Exif\0\0II*\0" + struct.pack("<IHI", 8, 0, 14) + second + thumbnail
    (tmp_path / "a.jpg").write_bytes(jpeg(40, exif=tags, extra=iptc) + b"a video")
    output = apply(mapping("invert", COLOUR), tmp_path / "a.jpg")
    assert iptc in output.read_bytes() and output.read_bytes().endswith(b"\xff\xd9a video")
    with Image.open(output) as image:
        shown = Image.open(io.BytesIO(image.info["exif"][6 + 44 :]))
        assert len(image.info["exif"]) == len(tags)
    np.testing.assert_allclose(shown, np.full((120, 160, 3), 215), atol=1)


def test_a_phones_gain_map_passes_unchanged(tmp_path):
    photo, gain = Image.fromarray(noise(40, 60, 3)), Image.fromarray(noise(20, 30))
    photo.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[gain])
    output = apply(mapping("invert", COLOUR), tmp_path / "a.jpg")
    with Image.open(output) as after, Image.open(tmp_path / "a.jpg") as before:
        np.testing.assert_allclose(np.mean(after), 255 - np.mean(before), atol=0.5)
    # Anew, as Pillow 11 would decode the gain map into the photo's pixels.
    with Image.open(output) as after, Image.open(tmp_path / "a.jpg") as before:
        before.seek(1)
        after.seek(1)
        np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize("name", ["imagej.tif", "plain.tif", "a.png", "a.bmp"])
def test_a_display_table_is_not_colour(tmp_path, name):
    path, values = tmp_path / name, noise(20, 30)
    if path.suffix == ".tif":
        tifffile.imwrite(path, values, colormap=BLUE, imagej="imagej" in name)
    else:
        image = Image.fromarray(values)
        image.putpalette((BLUE.T // 257).astype("u1").tobytes())
        image.save(path)
    assert images.header(path).channels == 1
    np.testing.assert_array_equal(images.decode(path), values)
    output = apply(mapping("invert"), path)
    np.testing.assert_array_equal(Image.open(output), 255 - values)
    assert Image.open(output).getpalette() == Image.open(path).getpalette()


def pyramid(path, **settings):
    with tifffile.TiffWriter(path) as writer:
        writer.write(noise(64, 64), metadata=None, **settings)
        writer.write(noise(32, 32), metadata=None, subfiletype=1)


def stereo(path):
    view = Image.fromarray(smooth(3))
    view.save(path, "MPO", save_all=True, append_images=[view])


def pointing(path, code, **settings):
    """A tag holds the place of data that follow the pixels."""
    tifffile.imwrite(path, noise(16, 20), extratags=[(code, 4, 1, 8)], **settings)
    with tifffile.TiffFile(path, mode="r+") as file:
        stream = file.filehandle
        stream.seek(file.pages.first.tags[code].offset + 8)
        stream.write(struct.pack("<I", stream.size))
        stream.seek(0, io.SEEK_END)
        stream.write(b"99 microns a pixel")


def masked(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(noise(16, 20), metadata=None)
        writer.write(noise(16, 20) > 9, metadata=None, subfiletype=4, photometric="mask")


def cut_short(path):
    tifffile.imwrite(path, noise(16, 20), metadata=None)
    length = path.stat().st_size
    tifffile.imwrite(path, noise(16, 20), metadata=None, append=True)
    path.write_bytes(path.read_bytes()[:length])


def fluorescence(path):
    tifffile.imwrite(path, noise(3, 16, 20), imagej=True, metadata={"axes": "CYX"})


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("z.tif", pyramid, "a pyramid"),
        ("z.tif", lambda path: pyramid(path, subifds=1), "a pyramid"),
        ("z.tif", lambda path: pointing(path, 33628, ome=True), "UIC1tag points"),
        ("z.tif", lambda path: pointing(path, 33424), "KodakIFD points"),
        ("z.tif", lambda path: pointing(path, 60123), "60123 points.*plain TIFF"),
        ("z.tif", masked, "a separate mask.*gdalwarp"),
        ("z.tif", cut_short, "list of pages breaks off"),
        ("z.tif", lambda path: tifffile.imwrite(path, np.float32([[7, 9]])), "are uint8, so"),
        ("z.tif", fluorescence, "3 channels.*no colours"),
        ("z.tif", lambda path: save(path, "CMYK", {}), "save it as plain RGB"),
        ("z.tif", lambda path: tifffile.imwrite(path, np.float32([[np.nan, 1]])), "marked as nan"),
        ("z.jpg", lambda path: save(path, "CMYK", {}), "CMYK"),
        ("z.jpg", stereo, "several views"),
        ("z.ppm", lambda path: path.write_bytes(b"P6 1 1 65535\n" + bytes(6)), "bit depth"),
        ("z.pgm", lambda path: path.write_bytes(b"P5 1 1 4095\n" + bytes(2)), "bit depth"),
        ("z.gif", lambda path: save(path, "RGB", FILM), "no format holds"),
    ],
)
def test_what_cannot_be_carried_is_refused_before_any_write(tmp_path, folder, name, make, message):
    input = folder("in", 2, grey=True)
    make(input / name)
    with pytest.raises(mcm.InputError, match=f"1 unusable image .*{name} .*{message}"):
        apply(mapping("invert", GREY, TWELVE_BITS), input)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "mode", "settings", "output", "message"),
    [
        ("a.png", "RGBA", {}, "b.jpg", r"transparency.*ends in \.png"),
        ("a.jpg", "RGB", {"exif": b"Exif\0\0junk"}, "b.tif", "damaged EXIF"),
        ("a.gif", "RGB", FILM, "b.tif", r"animation.*ends in \.png"),
        ("a.jpg", "RGB", CAMERA, "b.bmp", "EXIF, XMP, colour profile"),
        ("a.tif", "RGB", {"description": "Scan 7"}, "b.png", r"TIFF tags.*ends in \.tif"),
    ],
)
def test_an_output_must_hold_its_input(tmp_path, name, mode, settings, output, message):
    path = save(tmp_path / name, mode, settings)
    with pytest.raises(mcm.InputError, match=message):
        apply(mapping("invert", COLOUR), path, tmp_path / output)
    assert list(tmp_path.iterdir()) == [path]


def test_a_network_for_squares_keeps_pages_size_and_depth(tmp_path, caplog):
    values = np.stack([np.full((30, 50), 257 * level, "u2") for level in (10, 200)])
    tifffile.imwrite(tmp_path / "a.tif", values, resolution=(4, 4))
    [after], kept = by_tifffile(apply(mapping("invert", ImageFormat(16, 1)), tmp_path / "a.tif"))
    np.testing.assert_array_equal(after, 65535 - values, strict=True)
    assert kept == by_tifffile(tmp_path / "a.tif")[1]
    assert "the 50x30 image is shrunk to the 16x16 square" in caplog.text


@pytest.mark.parametrize("bits", [9, 10, 12, 14])
@pytest.mark.parametrize("form", [COLOUR, dataclasses.replace(COLOUR, dtype="uint16", white=65535)])
def test_packed_bits_have_their_own_white(tmp_path, form, bits):
    white, path = 2**bits - 1, tmp_path / "a.tif"
    values = noise(16, 20, 4, high=white, dtype="u2") + 1
    tifffile.imwrite(path, values, bitspersample=bits, photometric="rgb", extrasamples=[2])
    output = apply(mapping("invert", form), path)
    assert by_tifffile(output)[1] == by_tifffile(path)[1]
    np.testing.assert_allclose(images.decode(path), values / white * 255, atol=0.51)
    values[..., :3] = white - values[..., :3]
    np.testing.assert_array_equal(tifffile.imread(output), values)
    with pytest.raises(mcm.InputError, match=r"bit depth.*ends in \.tif"):
        apply(mapping("invert", form), path, tmp_path / "b.png")


@pytest.mark.parametrize(("gain", "bits"), [(0.5, 12), (2, 16)])
def test_packed_counts_keep_their_units_and_widen_if_they_must(tmp_path, gain, bits):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16([[100, 4000]]), bitspersample=12)
    target = dataclasses.replace(TWELVE_BITS, white=4095 * gain)
    with tifffile.TiffFile(apply(doing_nothing(TWELVE_BITS, target), tmp_path / "a.tif")) as file:
        assert file.asarray().tolist() == [[100 * gain, 4000 * gain]]
        assert file.pages.first.bitspersample == bits


@pytest.mark.parametrize("order", "<>")
def test_a_maker_note_still_finds_its_values(tmp_path, order):
    """Like Canon's, it counts their places from the start of the TIFF structure."""

    def directory(code, kind, count, value):
        return struct.pack(order + "HHHIII", 1, code, kind, count, value, 0)

    note = directory(6, 2, 8, 44 + 18) + b"EOS 40D\0"
    block = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "I", 8)
    block += directory(34665, 4, 1, 26) + directory(37500, 7, len(note), 44) + note
    path = save(tmp_path / "a.jpg", "RGB", {"exif": b"Exif\0\0" + block})
    for name in ("b.tif", "c.tif"):
        path = apply(mapping("invert", COLOUR), path, tmp_path / name)
        with tifffile.TiffFile(path) as file:
            kept = file.pages.first.tags["ExifTag"].value["MakerNote"]
            place = struct.unpack_from(file.byteorder + "I", kept, 10)[0]
        assert (kept, path.read_bytes()[place : place + 7]) == (note, b"EOS 40D")


def test_odd_tags_pass_without_a_word(tmp_path, caplog):
    tags = [(42113, "s", 0, "-9999", True), (60123, 4, 1, 300, True)]
    tifffile.imwrite(tmp_path / "a.tif", noise(16, 20), extratags=tags)
    output = apply(mapping("invert"), tmp_path / "a.tif")
    assert not caplog.text
    assert by_tifffile(output)[1] == by_tifffile(tmp_path / "a.tif")[1]
    assert "GDAL_NODATA" in caplog.text  # Others' use of tifffile is as it was.


def test_grey_does_not_stand_in_for_separate_channels(tmp_path):
    invert = mapping("invert", dataclasses.replace(COLOUR, separate=True))
    fluorescence(tmp_path / "a.tif")
    expected = 255 - tifffile.imread(tmp_path / "a.tif")
    np.testing.assert_array_equal(tifffile.imread(apply(invert, tmp_path / "a.tif")), expected)
    tifffile.imwrite(tmp_path / "b.tif", noise(16, 20))
    with pytest.raises(mcm.InputError, match="1 of the 3 separate channels"):
        apply(invert, tmp_path / "b.tif")
    with pytest.raises(mcm.InputError, match="1 of the 3 separate channels"):
        invert(noise(1, 16, 20))


@pytest.mark.parametrize("form", [TWELVE_BITS, HEIGHTS])
def test_a_border_of_zeros_stays_zero(tmp_path, form):
    values = 300 + noise(40, 50, high=400, dtype=form.dtype)
    values[:6] = values[:, -3:] = 0
    tifffile.imwrite(tmp_path / "a.tif", values)
    target = dataclasses.replace(form, black=form.black + 150, white=form.white + 150)
    expected, brighten = np.where(values, values + 150, 0), doing_nothing(form, target)
    written = tifffile.imread(apply(brighten, tmp_path / "a.tif"))
    np.testing.assert_allclose(written, expected, rtol=1e-5)
    called = target.store(brighten(values[None]), form.dtype)
    np.testing.assert_allclose(called[0, ..., 0], expected, atol=1e-3)
