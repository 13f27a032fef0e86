import numpy as np
import pytest
from PIL import Image

from mcm.errors import InputError
from mcm.kinds.images import KIND
from mcm.kinds.images.format import ImageFormat
from mcm.kinds.kind import Mapper

FORMAT = ImageFormat(16, 1)


def invert(input, output, **options):
    def function(batch, full_size=False, dtypes=()):
        if full_size:
            return [255 - image for image in batch]
        assert len(batch) <= 64
        return 1 - FORMAT.encode(batch)

    return KIND.map_files(Mapper(function, FORMAT, FORMAT), input, output, **options)


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): int(np.asarray(Image.open(path)).flat[0])
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize(("full_size", "suffix"), [(True, "bmp"), (False, "png")])
def test_every_input_gets_its_own_output(tmp_path, folder, full_size, suffix):
    input = folder("in", 70, "é x/v1.{}.bmp", grey=True)
    assert invert(input, tmp_path / "out", full_size=full_size) == 70
    assert contents(tmp_path / "out") == {f"é x/v1.{n}.{suffix}": 255 - n for n in range(70)}


def test_shared_stems_do_not_collide(tmp_path, save):
    for value, name in enumerate(["a.bmp", "a.png", "a.bmp.tif", "b.tif"]):
        save(tmp_path / "in" / name, value)
    invert(tmp_path / "in", tmp_path / "out", full_size=False)
    expected = {"a.bmp_.png": 255, "a.png": 254, "a.bmp.png": 253, "b.png": 252}
    assert contents(tmp_path / "out") == expected


def test_files_that_share_a_stem_keep_their_names(tmp_path, save):
    for value, name in enumerate(["a.bmp", "a.png", "a.tif"]):
        save(tmp_path / "in" / name, value)
    invert(tmp_path / "in", tmp_path / "out")
    assert contents(tmp_path / "out") == {"a.bmp": 255, "a.png": 254, "a.tif": 253}


def test_one_image_goes_to_a_file_or_a_folder(tmp_path, save):
    image = save(tmp_path / "a.bmp", 5)
    assert invert(image, tmp_path / "out/b.JPG") == invert(image, tmp_path / "out") == 1
    assert contents(tmp_path / "out") == {"b.JPG": 250, "a.bmp": 250}


def test_an_output_is_a_file_if_it_is_named_like_one(tmp_path, save):
    image = save(tmp_path / "a.bmp", 5)
    for name in ("v1.2", "o.gif/"):
        invert(image, f"{tmp_path}/out/{name}")
    assert contents(tmp_path / "out") == {"v1.2/a.bmp": 250, "o.gif/a.bmp": 250}
    with pytest.raises(InputError, match=r"Cannot write to .*\.png"):
        invert(image, tmp_path / "o.pdf")


def test_a_table_is_refused_as_such(tmp_path):
    (tmp_path / "a.csv").touch()
    with pytest.raises(InputError, match="takes image files"):
        invert(tmp_path / "a.csv", tmp_path / "b.csv")


def test_existing_outputs_need_overwrite(tmp_path, save):
    save(tmp_path / "in/a.png", 5)
    save(tmp_path / "out/a.png", 9)
    with pytest.raises(InputError, match="--overwrite"):
        invert(tmp_path / "in", tmp_path / "out")
    invert(tmp_path / "in", tmp_path / "out", overwrite=True)
    assert contents(tmp_path / "out") == {"a.png": 250}


@pytest.mark.parametrize(
    ("input", "output"),
    [
        ("in", "in"),
        ("in", "in/out"),
        ("in", "alias"),
        ("in", "links"),
        ("links", "in"),
        ("in", "."),
        ("in", "in/a.png"),
        ("in/a.png", "in"),
        ("in/a.png", "alias/a.png"),
        ("in/a.png", "absent/../in/a.png"),
        ("in/a.png", "absent/../in"),
    ],
)
def test_inputs_are_never_overwritten(tmp_path, save, input, output):
    save(tmp_path / "in/a.png", 5)
    save(tmp_path / "in/in/a.png", 6)
    (tmp_path / "alias").symlink_to(tmp_path / "in")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.png").symlink_to(tmp_path / "in/a.png")
    with pytest.raises(InputError, match="--output"):
        invert(tmp_path / input, tmp_path / output, overwrite=True)
    assert contents(tmp_path / "in") == {"a.png": 5, "in/a.png": 6}


def test_bad_files_stop_it_before_any_write_unless_skipped(tmp_path, folder, caplog):
    input = folder("in", 70, grey=True)
    (input / "z.jpg").write_text("no image")
    with pytest.raises(InputError, match=r"(?s)z\.jpg.*--skip_bad_files"):
        invert(input, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert invert(input, tmp_path / "out", skip_bad_files=True) == 70
    assert "Skipped 1 unusable image" in caplog.text
