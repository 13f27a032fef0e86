import hashlib
import shutil

import numpy as np
import pytest

from mcm.data import splits
from mcm.errors import InputError
from mcm.kinds import loading

ROWS = np.arange(80, dtype=np.uint8).reshape(80, 1, 1) * np.ones((1, 16, 16), np.uint8)


def load(a, b, pairs_a="", pairs_b="", **options):
    return loading.load(kind="images", a=a, b=b, pairs_a=pairs_a, pairs_b=pairs_b, **options)


def test_two_folders_may_differ_in_count_and_channels(folder, numbers):
    task, pairs = load(folder("my photos", 50), folder("sketches", grey=True))
    assert (task.name, task.kind, pairs) == ("my_photos-sketches", "images", None)
    assert (task.a.sample(5).shape, task.b.held_out().shape) == ((5, 16, 16, 3), (8, 16, 16, 1))
    assert (numbers(task.a), numbers(task.b)) == (list(range(50)), list(range(40)))


@pytest.mark.parametrize("channels", [1, 3])
def test_any_mix_of_files_loads_to_the_configured_shape(folder, save, channels):
    mixed = folder("a")
    save(mixed / "grey.jpg", 9, (70, 20))
    save(mixed / "nested/alpha.PNG", (1, 2, 3, 4), (5, 9))
    save(mixed / "deep.tif", np.ones((8, 8), np.uint16))
    task, _ = load(mixed, ROWS, channels=channels, image_size=24)
    assert task.a.sample(99).shape == (35, 24, 24, channels)


@pytest.mark.parametrize(("side", "chosen"), [(8, 16), (28, 32), (40, 32), (200, 64)])
def test_size_follows_the_data(side, chosen):
    task, _ = load(*(np.broadcast_to(np.eye(n, dtype=bool), (40, n, n)) for n in (side, 64)))
    assert task.a.format.size == task.b.format.size == chosen


def test_grey_saved_as_colour_is_grey(tmp_path, save):
    for n in range(40):
        save(tmp_path / f"a/{n}.jpg", (n, n, n))
    assert load(tmp_path / "a", ROWS)[0].a.format.channels == 1


def test_arrays_load_alike_from_memory_and_files(tmp_path, numbers):
    np.save(tmp_path / "c.npy", ROWS / 255)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(ROWS))
    np.savez(tmp_path / "d.npz", images=ROWS, labels=np.arange(80))
    expected = load(ROWS, ROWS)[0].a
    assert numbers(expected) == list(range(80))
    for name in ("c.npy", "fortran.npy", "d.npz"):
        assert load(str(tmp_path / name), ROWS)[0].a.digest == expected.digest


def test_digest_follows_content_not_place(tmp_path, folder, save):
    digest = load(folder("a"), ROWS)[0].a.digest
    copy = shutil.copytree(tmp_path / "a", tmp_path / "copy", copy_function=shutil.copy)
    assert load(copy, ROWS)[0].a.digest == digest
    save(copy / "a7.png", (0, 0, 0))
    assert load(copy, ROWS)[0].a.digest != digest


def test_bad_files_of_both_sides_are_named_and_skipped_only_on_request(folder):
    a, b = folder("a"), folder("b")
    clean, _ = load(a, b)
    (a / "a3cut.png").write_bytes((a / "a3.png").read_bytes()[:50])
    (b / "empty.jpg").touch()
    (b / "gone.jpg").symlink_to("nowhere")
    with pytest.raises(InputError, match=r"a3cut\.png.*empty\.jpg.*gone\.jpg.*\n.*skip_bad_files"):
        load(a, b)
    task, _ = load(a, b, skip_bad_files=True)
    assert (task.a.digest, task.b.digest) == (clean.a.digest, clean.b.digest)
    assert any(note.startswith("Skipped 2 unreadable images") for note in task.notes)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing", "does not exist"),
        ("missing.npy", "does not exist"),
        ("empty", "holds no images"),
        ("few", "3 items, too few"),
        ("few/few0.png", "is a file"),
        ("tables", "tables or arrays, not images"),
        ("tables/cut.npy", "not a whole NumPy file"),
        ("tables/scale.npy", r"scale\.npy: .*\[0, 1\]"),
        ("tables/two.npz", "one array of images"),
    ],
)
def test_bad_sources_are_refused_before_decoding(tmp_path, folder, cache_folder, name, message):
    folder("few", 3)
    (tmp_path / "empty").mkdir()
    (tmp_path / "tables").mkdir()
    np.save(tmp_path / "tables/scale.npy", ROWS.astype(np.float32))
    np.savez(tmp_path / "tables/two.npz", x=ROWS, y=ROWS)
    (tmp_path / "tables/cut.npy").write_bytes((tmp_path / "tables/scale.npy").read_bytes()[:999])
    with pytest.raises(InputError, match=message):
        load(ROWS, tmp_path / name)
    assert not cache_folder.exists()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("image_size", 28),
        ("image_size", 1024),
        ("channels", 4),
        ("fit", "pad"),
        ("background", 256),
        ("paired", "true"),
        ("reverse", True),
    ],
)
def test_bad_options_are_named(key, value):
    with pytest.raises(InputError, match=rf"--config\.data\.{key}"):
        load(ROWS, ROWS, **{key: value})


def test_folders_with_the_same_distinctive_names_are_halved(tmp_path, save, numbers):
    for n in range(80):
        stem = hashlib.sha256(bytes(n)).hexdigest()[:8]
        save(tmp_path / f"a/{stem}.png", n)
        save(tmp_path / f"b/{stem}.bmp", n)
    task, _ = load(tmp_path / "a", tmp_path / "b")
    assert sorted(numbers(task.a) + numbers(task.b)) == list(range(80))
    assert "disjoint halves" in task.notes[0]
    assert len(numbers(load(tmp_path / "a", tmp_path / "b", paired="no")[0].a)) == 80


@pytest.mark.parametrize("pattern", ["{:04}.png", "IMG_1{:03}.png"])
def test_folders_that_only_count_up_are_halved_on_request(folder, numbers, pattern):
    a, b = folder("a", 80, pattern), folder("b", 80, pattern)
    task, _ = load(a, b)
    assert len(numbers(task.a)) == 80
    assert "--config.data.paired=yes" in task.notes[0]
    task, _ = load(a, b, paired="yes")
    assert sorted(numbers(task.a) + numbers(task.b)) == list(range(80))


def test_true_pairs_match_by_stem_and_leave_the_task_alone(folder):
    a, b = folder("a", grey=True), folder("b")
    plain, _ = load(a, b)
    task, pairs = load(a, b, folder("x", 12, "{}.png", (99, 99)), folder("y", 11, "{}.bmp"))
    assert (task.name, task.notes) == (plain.name, plain.notes)
    assert (task.a.digest, task.a.format) == (plain.a.digest, plain.a.format)
    assert (pairs.inputs.shape, pairs.targets.shape) == ((11, 16, 16, 1), (11, 16, 16, 3))
    grey = np.rint(pairs.targets[:, 0, 0] @ [0.299, 0.587, 0.114])
    np.testing.assert_allclose(pairs.inputs[:, 0, 0, 0], grey, atol=1)


def test_true_pairs_of_arrays_go_row_by_row_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(splits, "MAX_PAIRS", 7)
    _, pairs = load(ROWS, ROWS, ROWS, 255 - ROWS)
    assert len(pairs.inputs) == 7
    np.testing.assert_array_equal(pairs.targets, 255 - pairs.inputs)


def test_bad_true_pairs_are_explained(folder):
    with pytest.raises(InputError, match="need both"):
        load(ROWS, ROWS, ROWS)
    with pytest.raises(InputError, match="row by row"):
        load(ROWS, ROWS, ROWS, ROWS[:5])
    with pytest.raises(InputError, match="namesake"):
        load(ROWS, ROWS, folder("x", 2), folder("y", 2))
    x, y = folder("v", 2, "{}.png"), folder("w", 2, "{}.png")
    (y / "1.png").write_text("no image")
    with pytest.raises(InputError, match=r"1\.png"):
        load(ROWS, ROWS, x, y)
    assert len(load(ROWS, ROWS, x, y, skip_bad_files=True)[1].inputs) == 1
