import dataclasses

import numpy as np
import pytest
from PIL import Image

from mcm import InputError, kinds
from mcm.io.options import Options
from mcm.kinds import loading


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MCM_CACHE_DIR", str(tmp_path / "cache"))
    pixels = np.random.default_rng(0).integers(0, 256, (90, 16, 16), np.uint8)
    for name, images in (("trainA", pixels[:45]), ("trainB", pixels[45:])):
        (tmp_path / "root" / name).mkdir(parents=True)
        for index, image in enumerate(images):
            Image.fromarray(image).save(f"root/{name}/{index}.png")
    (tmp_path / "empty").mkdir()
    np.save("images.npy", pixels)
    np.savez("images.npz", labels=np.arange(90), images=pixels)
    np.save("rows.npy", pixels[:, 0])
    np.save("few.npy", pixels[:5, 0])
    np.save("clouds.npy", pixels[:, :, :3])
    np.savetxt("rows.csv", pixels[:, 1, :4], delimiter=",")
    (tmp_path / "broken.npy").write_text("not an array")
    (tmp_path / "book.pdf").touch()
    return lambda **keys: loading.load(**loading.all_options() | {"task": "edges2shoes"} | keys)[0]


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ({"a": "root/trainA", "b": "images.npy"}, "images"),
        ({"a": "images.npz", "b": "root/trainB"}, "images"),
        ({"root": "root"}, "images"),
        ({"a": "rows.npy", "b": "rows.csv"}, "vectors"),
        ({"a": "clouds.npy", "b": "clouds.npy"}, "sets"),
        ({"a": "images.npy", "b": "images.npz", "kind": "sets"}, "sets"),
    ],
)
def test_the_kind_follows_from_the_data(load, keys, kind):
    assert load(**keys).kind == kind


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"a": "nowhere", "b": "rows.csv"}, "nowhere does not exist"),
        ({"a": "nowhere.csv", "b": "root/trainB"}, "nowhere.csv does not exist"),
        ({"a": "empty", "b": "root/trainB"}, "empty"),
        ({"a": "few.npy", "b": "rows.csv"}, "too few"),
        ({"a": "root/trainA", "b": "rows.csv"}, "A holds images but B holds vectors"),
        ({"a": "rows.csv"}, "two sides"),
        ({"a": "rows.csv", "root": "root"}, "not both"),
        ({"a": "book.pdf", "b": "rows.csv"}, "neither a folder of images nor a table"),
        ({"a": "broken.npy", "b": "rows.csv"}, "broken.npy"),
        ({"a": "rows.npy", "b": "rows.csv", "image_size": 32}, "does not apply to tables"),
        ({"kind": "sound"}, "images, vectors"),
        ({"task": "edges2hats"}, "edges2shoes"),
        ({"task": "male2female"}, "data.root"),
        ({"reverse": True}, "data.reverse does not apply"),
        ({"task": "ramps", "image_size": 16}, "ramps holds no images"),
        ({"pairs_a": "rows.csv"}, "do not apply to a built-in task"),
    ],
)
def test_refusals_name_the_cause(load, keys, message):
    with pytest.raises(InputError, match=message):
        load(**keys)


def test_a_new_kinds_options_come_from_its_entry(load, monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class SoundOptions(Options):
        rate: int = 8000

    sound = kinds.KINDS["vectors"]._replace(
        options=SoundOptions,
        takes_path=lambda path: path.suffix == ".wav",
        load_sides=lambda sources, options: (options, None),
        has_full_ladder=False,
    )
    monkeypatch.setitem(kinds.KINDS, "sound", sound)
    assert loading.all_options()["rate"] == 8000
    assert load(a="a.wav", b="b.wav", rate=100) == SoundOptions(100)
    with pytest.raises(InputError, match=r"data\.rate does not apply to tables"):
        load(a="rows.csv", b="rows.csv", rate=100)
