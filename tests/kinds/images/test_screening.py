"""Pixels that hold no measurement do not reach the crops, the levels or the colour statistics."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from mcm.errors import InputError
from mcm.evaluation.patches import Side
from mcm.io import no_data
from mcm.kinds import loading
from mcm.kinds.images import screening


def scenes(count=6, side=192, low=500, high=2500, seed=0, channels=1, dtype="u2"):
    """Smooth images, which each run from `low` to `high`."""
    noise = np.random.default_rng(seed).normal(size=(count, side, side, channels))
    smooth = ndimage.gaussian_filter(noise, (0, 2, 2, 0))
    smooth -= smooth.min((1, 2), keepdims=True)
    return (low + (high - low) * smooth / smooth.max((1, 2), keepdims=True)).astype(dtype)


def load(a, b, **options):
    return loading.load(kind="images", a=a, b=b, native=True, **options)[0]


def write(folder, found, declared):
    folder.mkdir()
    for number, image in enumerate(found):
        tag = (no_data.TIFF_TAG, "s", 0, str(declared), True)
        tifffile.imwrite(folder / f"{number}.tif", image[..., 0], extratags=[tag])
    return folder


def extremes(domain):
    parts = domain.train, domain.validation, domain.pixels
    return min(part.min() for part in parts), max(part.max() for part in parts)


def said(task, words):
    return [note for note in task.notes if words in note]


@pytest.mark.parametrize(
    ("dtype", "declared"),
    [("u2", 0), ("u2", 65535), ("i2", -9999), ("f4", np.nan), ("f8", np.finfo("f8").min)],
)
def test_declared_no_data_is_not_fitted(tmp_path, dtype, declared):
    a = scenes(dtype=dtype)
    clean = load(a, scenes(seed=1))
    a[:, :, :40] = declared
    task = load(write(tmp_path / "a", a, declared), scenes(seed=1))
    assert extremes(task.a) == (500, 2500)
    assert (task.a.format.black, task.a.format.white) == (0, clean.a.format.white)
    np.testing.assert_allclose(np.sort(task.a.pixels, None), np.sort(a[:, :, 40:], None), 1e-6)
    assert "46,080 in 6 of the images" in said(task, "no data")[0]


def test_zeros_within_an_image_are_data_unless_declared(tmp_path):
    a = scenes()
    a[:, 50:90, 50:90] = 0
    task = load(write(tmp_path / "a", a, 65535), a)
    assert extremes(task.a) == extremes(task.b) == (0, 2500)
    assert not said(task, "not fitted")


@pytest.mark.parametrize("pattern", ["scattered", "stripes", "one image"])
def test_nan_in_every_crop_keeps_the_colours(pattern):
    clean = scenes(low=0, high=1, channels=3, dtype="f4")
    a = clean.copy()
    if pattern == "scattered":
        a[np.random.default_rng(0).random(a.shape) < 0.03] = np.nan
    elif pattern == "stripes":
        a[:, np.arange(192) % 20 < 4] = np.inf
    else:
        a[2] = np.nan
    side, measured = Side.of(load(a, clean).a), a[np.isfinite(a).all(3)]
    np.testing.assert_allclose(side.colours(None).std(0), measured.std(0), rtol=1e-3)
    np.testing.assert_allclose(side.crops.std((0, 1, 2)), measured.std(0), rtol=0.02)
    assert np.diff(side.crops, axis=2).std() == pytest.approx(np.diff(clean, axis=2).std(), 0.1)


def test_the_filling_of_gaps_is_no_difference_between_the_sides():
    a = scenes(dtype="f4")
    a[:, np.indices((192, 192)).sum(0) % 24 < 5] = np.nan
    task = load(a, scenes(dtype="f4", seed=1))
    roughness = [np.diff(side.train, 2, axis=2).std() for side in (task.a, task.b)]
    assert roughness[0] == pytest.approx(roughness[1], 0.05)


def test_a_small_island_of_data_is_enough():
    a = np.full((1, 1536, 1536, 1), np.nan, "f4")
    a[:, :448, :448] = scenes(1, 448, dtype="f4")
    assert len(np.unique(np.concatenate(load(a, scenes()).a.groups))) >= 30


def test_too_little_data_is_refused_for_that_reason():
    a = scenes(dtype="f4")
    a[:, 20:] = np.nan
    with pytest.raises(InputError, match="Most pixels in Array A hold no data"):
        load(a, scenes())


def test_gaps_get_mirror_images_and_lone_pixels_a_mean():
    values = np.tile(np.uint8([99, 99, 10, 20, 30, 99, 50]), (3, 1))[..., None]
    result = screening.filled(values, values[..., 0] == 99)
    assert result[1, :, 0].tolist() == [30, 20, 10, 20, 30, 40, 50]


def test_anchors_stay_aligned_around_their_gaps():
    x = scenes(2, 64, dtype="f4")
    y = 2 * x
    x[:, :10], y[:, :, 50:] = np.nan, np.nan
    task = load(scenes(dtype="f4"), 2 * scenes(dtype="f4"), anchors_a=x, anchors_b=y)
    np.testing.assert_allclose(task.anchors.b, 2 * task.anchors.a, rtol=1e-5)
    assert task.anchors.a.min() >= 499


@pytest.mark.parametrize(
    ("dtype", "low", "high", "where", "value"),
    [
        ("u2", 500, 2500, np.s_[:, 70, 90], 65535),
        ("u2", 500, 2500, np.s_[1, 60:72, 60:72], 65535),
        ("u2", 500, 2500, np.s_[:, :, 90], 30000),
        ("u2", 500, 2500, np.s_[0, 0, :40:2, 0], np.linspace(6000, 60000, 20)),
        ("u2", 30000, 30400, np.s_[:, 70, 90], 0),
        ("u1", 10, 60, np.s_[:, 70::40, 90], 255),
        ("f4", 0.1, 0.9, np.s_[3, 70, 90], -1e30),
    ],
)
@pytest.mark.parametrize("side", "ab")
def test_wild_pixels_do_no_harm(side, dtype, low, high, where, value):
    clean = scenes(low=low, high=high, dtype=dtype)
    spoilt = clean.copy()
    spoilt[where] = value
    task = load(spoilt, clean) if side == "a" else load(clean, spoilt)
    found, expected = getattr(task, side), getattr(load(clean, clean), side)
    assert found.format == expected.format
    assert extremes(found) == extremes(expected)
    assert found.pixels.std() == pytest.approx(expected.pixels.std(), 2e-3)
    (note,) = said(task, "are wild")
    assert f"{(spoilt != clean).sum():,} in" in note and f"Array {side.upper()}" in note


def test_hot_pixels_on_both_sides_are_wild():
    a, b = scenes(40, 64), scenes(40, 64, seed=1)
    a[:, 5, 5, 0], b[:, 9, 9, 0] = np.random.default_rng(0).integers(9000, 60000, (2, 40))
    task = load(a, b)
    assert extremes(task.a) == extremes(task.b) == (500, 2500)


def test_each_channel_has_its_own_limits():
    a = scenes(channels=2) // np.uint16([1, 10])
    a[0, 50, 50, 1] = 2000
    assert load(a, a).a.pixels.max(0).tolist() == [2500, 250]


def stars(count, width, seed):
    generator, points = np.random.default_rng(seed), np.zeros((6, 192, 192, 1))
    places = generator.integers([6, 192, 192], size=(count, 3)).T
    points[*places, 0] = generator.uniform(0.3, 1, count)
    points = ndimage.gaussian_filter(points, (0, width, width, 0))
    return (generator.normal(200, 10, points.shape) + 20000 * points / points.max()).astype("u2")


@pytest.mark.parametrize(
    ("count", "widths"), [(1, (1, 1)), (6, (0.6, 2)), (60, (0, 0)), (60, (0, 1))]
)
def test_stars_are_data(count, widths):
    a, b = stars(count, widths[0], 0), stars(count, widths[1], 1)
    task = load(a, b)
    assert (task.a.pixels.max(), task.b.pixels.max()) == (a.max(), b.max())
    assert not said(task, "not fitted")


def test_a_hot_pixel_among_stars_is_wild():
    a = stars(30, 1, 0)
    brightest = a.max()
    a[0, 0, 0] = 65535
    assert load(a, stars(30, 1, 1)).a.pixels.max() == brightest


def test_sparse_photons_and_sparse_lines_are_data():
    photons = np.random.default_rng(0).poisson(0.02, (6, 192, 192)).astype("u2")
    lines = np.full((6, 192, 192), 255, "u1")
    lines[:, 50, 20:90] = 0
    task = load(photons, lines)
    assert (extremes(task.a), extremes(task.b)) == ((0, photons.max()), (0, 255))


def photos(count=6, side=192, seed=0):
    return scenes(count, side, 20, 200, seed, 3, "u1")


def with_alpha(images, visible):
    return np.concatenate(
        [images, np.broadcast_to(visible[..., None], images[..., :1].shape) * np.uint8(255)], 3
    )


def disc(side):
    return np.hypot(*(np.indices((side, side)) - side / 2)) < 0.45 * side


@pytest.mark.parametrize("count", [6, 40])
def test_transparent_parts_of_photos_are_not_fitted(count):
    columns = np.indices((192, 192))[1]
    a, b = with_alpha(photos(count), columns > 50), with_alpha(photos(count, seed=1), columns < 170)
    task = load(a, b, alpha=True)
    assert extremes(task.a) == extremes(task.b) == (20, 200)
    assert len(said(task, "fully transparent")) == 2
    assert count == 6 or task.wholes() == []


def test_a_round_field_of_view_has_no_background_if_the_other_side_has_none():
    task = load(with_alpha(photos(40, 64), disc(64)), photos(40, 64), alpha=True)
    assert extremes(task.a) == (20, 200)


@pytest.mark.parametrize("case", ["cut-outs", "on white", "lines", "silhouettes"])
def test_drawings_and_cut_outs_stay_on_their_background(case):
    a, b, visible = photos(40, 64), photos(40, 64, 1), disc(64)
    if case == "cut-outs":
        b = with_alpha(b, visible)
    elif case == "on white":
        b[:, ~visible] = 250
    elif case == "lines":
        visible = np.indices((64, 64))[0] % 8 < 2
    else:
        a[:] = 30
    task = load(with_alpha(a, visible), b, alpha=True)
    assert (task.a.train[:, ~visible] == 255).all()
    assert len(task.wholes()) == 8


@pytest.mark.parametrize(("dtype", "channels", "order"), [("u2", 1, 0), ("u2", 2, 1), ("f4", 5, 1)])
def test_the_border_that_rotation_leaves_is_not_fitted(dtype, channels, order):
    a = ndimage.rotate(scenes(dtype=dtype, channels=channels), 10, (1, 2), order=order)
    np.testing.assert_array_equal(no_data.border(a[0]), a[0] == 0)
    task = load(a, scenes(seed=1, dtype=dtype, channels=channels))
    assert extremes(task.a)[0] >= 500
    assert len(said(task, "border of zeros")) == 1


def test_each_channel_can_have_a_border_of_its_own():
    image = scenes(1, channels=2)[0]
    image[:5, :, 0] = image[:, -7:, 1] = 0
    np.testing.assert_array_equal(no_data.border(image), image == 0)


def test_true_black_and_dark_backgrounds_are_no_border():
    scene = scenes(1, dtype="f4")[0]
    shadows = (scene - 1200).clip(0)
    lights = np.random.default_rng(0).poisson(shadows / 20)
    drawing = np.pad(np.full((150, 150, 1), 60000), [(9, 9), (9, 9), (0, 0)])
    spots = np.where(scene > 1700, scene, 0)
    for image in (shadows, 257 * (shadows // 6), lights, drawing, spots):
        assert not image[0].all()
        assert no_data.border(image.astype("u2")) is None
    assert no_data.border(np.pad(scene // 10, [(9, 9), (9, 9), (0, 0)]).astype("u1")) is None
    assert no_data.border(np.pad(scene - 1000, [(9, 9), (9, 9), (0, 0)])) is None


@pytest.mark.parametrize(("photometric", "channels"), [("minisblack", 3), ("rgb", 1)])
def test_separate_channels_are_not_taken_for_grey(tmp_path, photometric, channels):
    for number, image in enumerate(scenes() + np.uint16([0, 10, 20])):
        path = tmp_path / f"{number}.tif"
        tifffile.imwrite(path, image, photometric=photometric, planarconfig="contig")
    form = load(tmp_path, scenes(seed=1)).a.format
    assert (form.channels, form.separate) == (channels, channels == 3)
