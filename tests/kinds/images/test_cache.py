import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.io import formats
from mcm.kinds.images import cache
from mcm.kinds.images.collection import Collection
from mcm.kinds.images.format import ImageFormat


def load(folder, size=16, cache_dir=""):
    return cache.load(Collection.of_files(folder), ImageFormat(size, 1), cache_dir=cache_dir)


def values(entry):
    return entry.images[np.arange(len(entry.images))][:, 0, 0, 0].tolist()


@pytest.fixture
def decoded(monkeypatch):
    files, decode = [], formats.FORMATS[".bmp"]["image"].read
    counting = formats.Codec(lambda f, **k: files.append(f) or decode(f, **k))
    monkeypatch.setitem(formats.FORMATS, ".bmp", {"image": counting})
    return files


@pytest.fixture
def three(folder):
    return folder("a", 3, "{}.bmp", grey=True)


def test_files_are_decoded_once_even_by_concurrent_runs(three, decoded):
    with ThreadPoolExecutor(3) as pool:
        entries = list(pool.map(load, [three] * 3))
    assert [values(entry) for entry in (*entries, load(three))] == [[0, 1, 2]] * 4
    assert len(decoded) == 3


def test_changes_are_noticed_and_replace_the_old_entry(three, save, cache_folder):
    first = load(three)
    before = (three / "1.bmp").stat()
    save(three / "new.bmp", 9).replace(three / "1.bmp")
    os.utime(three / "1.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert values(load(three)) == [0, 9, 2]
    save(three / "3.bmp", 3)
    assert values(load(three)) == [0, 9, 2, 3]
    (three / "0.bmp").unlink()
    assert values(load(three)) == [9, 2, 3]
    assert len(list(cache_folder.glob("*.images"))) == 1
    assert values(first) == [0, 1, 2]


def test_other_preprocessing_gets_another_entry(three, decoded):
    widths = [load(three, size).images[np.arange(1)].shape[1] for size in (16, 24, 16)]
    assert (widths, len(decoded)) == ([16, 24, 16], 6)


@pytest.mark.parametrize("length", [0, 300, -3])
def test_a_cut_entry_is_rebuilt_and_a_killed_runs_file_removed(three, cache_folder, length):
    load(three)
    (entry,) = cache_folder.glob("*.images")
    entry.write_bytes(entry.read_bytes()[:length])
    leftover = cache_folder / f".{entry.stem}.1.partial.images"
    leftover.touch()
    assert values(load(three)) == [0, 1, 2]
    assert not leftover.exists()


def test_an_entry_with_damaged_pixels_is_rebuilt(three, cache_folder):
    load(three)
    (entry,) = cache_folder.glob("*.images")
    entry.write_bytes(bytes(600) + entry.read_bytes()[600:])
    assert values(load(three)) == [0, 1, 2]


def test_an_unusable_cache_folder_is_explained(three):
    with pytest.raises(InputError, match=r"--config\.data\.cache_dir"):
        load(three, cache_dir=str(three / "0.bmp"))


def test_the_default_is_the_users_cache(three, tmp_path, monkeypatch):
    monkeypatch.delenv("MCM_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    load(three)
    assert list((tmp_path / "xdg/mcm/images").glob("*.images"))


def test_pixels_are_not_held_in_memory(tmp_path):
    pixels = np.zeros((1500, 64, 64, 3), np.uint8)
    np.save(tmp_path / "a.npy", pixels)
    tracemalloc.start()
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    images = Collection.of_array(mapped, label="a", path=tmp_path / "a.npy")
    entry = cache.load(images, ImageFormat(64, 3), cache_dir="")
    entry.images[np.arange(64)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.nbytes / 4
