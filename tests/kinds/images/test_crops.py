import dataclasses

import numpy as np
import pytest
import tifffile

from mcm.data import splits
from mcm.errors import InputError
from mcm.io import images
from mcm.kinds import loading
from mcm.kinds.images import crops, sampling


def load(a, b, **options):
    return loading.load(kind="images", a=a, b=b, native=True, **options)


def noise(*shape, dtype=np.uint8, low=0, high=256, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def places(height, width, number=0):
    """An image whose every pixel holds its row, its column and the image's number."""
    return np.dstack([*np.mgrid[:height, :width], np.full((height, width), number)]).astype("u2")


def coverage(items, shape, number=0):
    counts = np.zeros(shape, int)
    for crop in items[items[:, 0, 0, 2] == number]:
        counts[crop[..., 0], crop[..., 1]] += 1
    return counts


def write(folder, found):
    folder.mkdir(parents=True, exist_ok=True)
    for name, image in found.items() if isinstance(found, dict) else enumerate(found):
        images.write([image], folder / f"{name}.tif")
    return folder


def test_one_large_image_is_split_into_regions_that_cover_it():
    image = places(700, 900)
    task, _ = load(image[None], image[None])
    a = task.a
    top, left = a.train[0, 0, 0, :2]
    np.testing.assert_array_equal(a.train[0], image[top : top + 64, left : left + 64])
    train, held_out = (coverage(part, (700, 900)) for part in (a.train, a.validation))
    assert not (train * held_out).any()
    both = train + held_out
    assert 0.6 < both.mean() <= 1.5
    assert np.concatenate([both[0], both[-1], both[:, 0], both[:, -1]]).mean() > 0.4
    assert [len(group) for group in a.groups] == [len(a.train), len(a.validation)]
    assert set(a.groups[0]).isdisjoint(a.groups[1])
    assert len({*a.groups[0], *a.groups[1]}) >= 60
    assert (task.reduced, task.wholes) == (None, None)


def test_many_images_of_mixed_sizes_are_held_out_whole(tmp_path):
    found = {f"{n:02}": places(70 + n, 130 - n, n).astype(np.uint8) for n in range(49)}
    a = write(tmp_path / "a", found | {"49": noise(20, 90, 3)})
    task, _ = load(a, noise(40, 64, 64))
    _, held_out = splits.split_rows(50, source="", side="a")
    assert set(task.a.validation[:, 0, 0, 2]) == set(held_out) - {49}
    for part, groups in zip((task.a.train, task.a.validation), task.a.groups, strict=True):
        np.testing.assert_array_equal(part[:, 0, 0, 2], groups)
    assert (task.b.train.shape, task.b.validation.shape) == ((32, 64, 64, 1), (8, 64, 64, 1))
    assert any("Left out 1" in note and "49.tif" in note for note in task.notes)
    for whole, row in zip(task.wholes(), held_out[held_out != 49], strict=True):
        np.testing.assert_allclose(whole, found[f"{row:02}"] / 255, atol=1e-7)
    reduced, plain = task.reduced(), loading.load(a=a, b=noise(40, 64, 64))[0]
    assert (reduced.a.digest, reduced.a.format) == (plain.a.digest, plain.a.format)
    assert task.name == plain.name
    assert task.a.format == dataclasses.replace(plain.a.format, native=True)


def test_small_images_are_their_own_crops():
    a = noise(50, 28, 28)
    task, _ = load(a, a)
    assert task.a.format.shape == (32, 32, 1)
    held_out = a[task.a.groups[1], ..., None]
    np.testing.assert_allclose(task.a.held_out(), held_out / 255, atol=1e-7)


def test_memory_is_bounded_by_a_sample_of_the_files(monkeypatch):
    monkeypatch.setattr(sampling, "_PIXELS", 40 * 64 * 64)
    task, _ = load(noise(100, 64, 64), noise(1, 900, 900))
    assert [(len(s.train), len(s.validation)) for s in (task.a, task.b)] == [(40, 10)] * 2
    assert "a random sample of its 100" in task.notes[0]


def test_few_paired_images_share_no_pixel(tmp_path):
    found = {"liver": places(500, 400), "kidney": places(300, 640, 1)}
    task, _ = load(write(tmp_path / "a", found), write(tmp_path / "b", found))
    assert "disjoint halves" in task.notes[0]
    for number, image in enumerate(found.values()):
        a, b = (
            coverage(np.concatenate([side.train, side.validation]), image.shape[:2], number)
            for side in (task.a, task.b)
        )
        assert a.any() and b.any() and not (a * b).any()


@pytest.mark.parametrize(
    ("dtype", "low", "high", "levels"),
    [
        ("u1", 10, 20, (0, 255)),
        ("u2", 0, 65536, (0, 65535)),
        ("u2", 0, 4000, (0, 4095)),
        ("u2", 100, 351, (0, 511)),
        ("u2", 30000, 30081, (29990, 30090)),
        ("i2", -800, 801, (-1000, 1000)),
        ("f8", 0, 2, (0, 1)),
        ("f4", 0, 801, (0, 900)),
    ],
)
def test_every_level_survives(dtype, low, high, levels):
    a = noise(40, 32, 32, dtype=dtype, low=low, high=high)
    task, _ = load(a, a)
    form, encoded = task.a.format, task.a.held_out()
    assert (form.black, form.white) == levels
    assert encoded.min() >= 0 and encoded.max() <= 1
    stored = form.store(encoded, form.dtype)
    np.testing.assert_allclose(stored[..., 0], a[task.a.groups[1]], atol=1e-4)
    assert (task.reduced is not None) == (levels in ((0, 1), (0, 255), (0, 65535)))


def test_sides_of_one_type_share_their_levels():
    dim, bright = (noise(40, 16, 16, dtype="u2", high=high) for high in (300, 4000))
    assert load(dim, bright)[0].a.format.white == 4095
    assert load(dim, noise(40, 16, 16))[0].a.format.white == 511


def test_a_fourth_channel_is_data_unless_called_alpha():
    a = noise(40, 16, 16, 4)
    a[:, 0, 0] = 9, 9, 9, 0
    task, _ = load(a, noise(40, 16, 16, 5))
    assert (task.a.train[0, 0, 0].tolist(), task.b.format.channels) == ([9, 9, 9, 0], 5)
    assert "--config.data.alpha" in task.notes[0]
    assert task.reduced is None
    a[:, 0, 0, 3] = 51
    a[..., 3] |= 1
    assert load(a, a, alpha=True)[0].a.train[0, 0, 0].tolist() == [206] * 3


def test_a_stacks_pages_are_images(tmp_path):
    (tmp_path / "a").mkdir()
    stack = noise(40, 16, 16)
    tifffile.imwrite(tmp_path / "a/stack.tif", stack)
    task, _ = load(tmp_path / "a", stack)
    np.testing.assert_array_equal(task.a.train[..., 0], stack[task.a.groups[0]])
    assert "page of a stack" in task.notes[0]


def test_files_of_mixed_depths_and_channels_share_one_form(tmp_path):
    found = [np.full((16, 16, 1), 51, "u1")] * 39 + [np.full((16, 16, 3), (0, 9, 65535), "u2")]
    a = load(write(tmp_path / "a", found), noise(40, 16, 16))[0].a
    seen = np.unique(np.concatenate([a.train, a.validation])[:, 0, 0], axis=0)
    assert seen.tolist() == [[0, 9, 65535], [13107] * 3]


def test_crops_are_cached_and_follow_the_files(tmp_path, cache_folder, monkeypatch):
    image, reads, read = noise(600, 600, 1), [], images.read
    monkeypatch.setattr(images, "read", lambda *given: reads.append(given) or read(*given))
    a, b = write(tmp_path / "a", {"x": image}), write(tmp_path / "b", {"y": image})
    digest = load(a, b)[0].a.digest
    assert (load(a, b)[0].a.digest, len(reads)) == (digest, 2)
    (entry,) = cache_folder.glob("*.crops")
    content = entry.read_bytes()
    entry.write_bytes(content[:5000] + bytes(500) + content[5500:])
    assert (load(a, b)[0].a.digest, len(reads)) == (digest, 4)
    image[0, 0] += 1
    assert load(write(a, {"x": image}), b)[0].a.digest != digest
    assert len(list(cache_folder.glob("*.crops"))) == 1


def test_bad_files_are_named_and_skipped_only_on_request(tmp_path):
    found = list(noise(45, 16, 16, 1, dtype="f4", high=2))
    found[3] = noise(16, 16, 2, dtype="f4", high=2)
    a = write(tmp_path / "a", found)
    (a / "empty.png").touch()
    with pytest.raises(InputError, match=r"3\.tif \(2 channels.*empty\.png"):
        load(a, noise(40, 16, 16))
    task, _ = load(a, noise(40, 16, 16), skip_bad_files=True)
    assert len(task.a.train) + len(task.a.validation) == 44


@pytest.mark.parametrize(
    ("shape", "message"),
    [((2, 128, 128), "room for only 8 .*larger images"), ((50, 12, 12), "12 pixels across")],
)
def test_too_little_is_refused(shape, message):
    with pytest.raises(InputError, match=message):
        load(noise(*shape), noise(40, 64, 64))


@pytest.mark.parametrize("native", [False, True])
def test_a_blank_side_is_refused(native):
    with pytest.raises(InputError, match="Array B are blank: every pixel is 7"):
        loading.load(a=noise(40, 16, 16), b=np.full((40, 16, 16), 7, np.uint8), native=native)


def test_true_pairs_are_middles_of_one_size(tmp_path, caplog):
    found = [noise(600, 30, 1), noise(520, 40, 1), noise(20, 20, 1)]
    x = write(tmp_path / "x", found)
    y = write(tmp_path / "y", [255 - found[0], 255 - found[1], noise(40, 40, 1)])
    _, pairs = load(noise(40, 16, 16), noise(40, 16, 16), pairs_a=x, pairs_b=y)
    np.testing.assert_array_equal(pairs.inputs, [found[0][44:556], found[1][4:516, 5:35]])
    np.testing.assert_array_equal(pairs.targets, 255 - pairs.inputs)
    assert "differ in size: 2.tif" in caplog.text


def test_test_folders_of_the_same_names_are_offered(tmp_path, folder):
    a, b = folder("trainA"), folder("trainB")
    x, y = folder("testA", 3, "{}.png"), folder("testB", 3, "{}.png")
    flags = f"--config.data.pairs_a={x} --config.data.pairs_b={y}"
    assert load(a, b)[0].notes[-1].endswith(flags)
    assert loading.load(root=str(tmp_path), native=True)[0].notes[-1].endswith(flags)
    assert "pairs_a" not in "".join(load(a, b, pairs_a=x, pairs_b=y)[0].notes)


def test_side_by_side_files_give_their_halves(tmp_path, save):
    for n in range(80):
        save(tmp_path / f"train/{n}.png", np.repeat(np.uint8([[n, 255 - n]] * 20), 20, axis=1))
    task, _ = loading.load(root=str(tmp_path), native=True)
    a, b = (np.concatenate([side.train, side.validation]) for side in (task.a, task.b))
    assert a.shape == (40, 20, 20, 1)
    assert sorted([*a.max((1, 2, 3)), *(255 - b.min((1, 2, 3)))]) == list(range(80))


def test_a_task_from_lists():
    task = crops.task("two", [noise(300, 400, 3), noise(500, 200, 3)], [noise(512, 512)])
    assert (task.a.item_shape, task.b.item_shape) == ((64, 64, 3), (64, 64, 1))


def test_a_built_in_task_keeps_its_arrays():
    task, pairs = loading.builtin("bags2edges", native=True)
    plain, plain_pairs = task.reduced(), pairs.reduced()
    assert task.a.format.native and not plain.a.format.native
    assert task.a.train is plain.a.train and pairs.inputs is plain_pairs.inputs
    np.testing.assert_array_equal(task.wholes(), plain.a.held_out()[:500])


def test_a_side_knows_the_range_of_each_channel():
    image = noise(400, 400, 2, dtype=np.uint16, low=100, high=1000) * np.uint16([4, 1])
    form = load(image[None], image[None])[0].a.format
    np.testing.assert_allclose(form.known, [[400, 3996], [100, 999]], rtol=0.02)
    assert not form.unfamiliar(image + np.uint16(50))
    brighter = image.copy()
    brighter[0, 0, 1] = 4000  # a hot pixel
    assert not form.unfamiliar(brighter)
    brighter[:40, :, 1] = 2000
    assert form.unfamiliar(brighter).startswith("10% of channel 2 lies far outside the 100 to 999")


def test_squares_say_that_they_lose_levels(tmp_path):
    for number in range(40):
        tifffile.imwrite(tmp_path / f"{number}.tif", np.eye(16, dtype="u2") * 65535)
    task, _ = loading.load(a=tmp_path, b=tmp_path, paired="no")
    assert any("reduced to 8 bits; --config.ladder=full" in note for note in task.notes)


def test_too_few_readable_images_for_squares_still_give_crops(folder):
    a, b = folder("a"), folder("b")
    assert loading.load(a=str(a), b=str(b), native=True)[0].reduced
    (a / "a0.png").write_bytes(b"no image")
    task, _ = loading.load(a=str(a), b=str(b), native=True, skip_bad_files=True)
    assert len(task.a.train) + len(task.a.validation) == 39
    assert task.reduced is None
