"""A missing extra is named, and what needs none works without them all."""

import io
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import mcm
from mcm.config import validation
from mcm.errors import MissingExtraError
from mcm.io import image_files, images, libraries
from mcm.kinds import loading

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
HIDDEN = [*libraries.EXTRAS, "pandas"]  # which anndata brings
DEEP = np.random.default_rng(0).integers(2**16, size=(24, 32, 3), dtype=np.uint16)
COLOUR, FLOATS = (DEEP >> 8).astype(np.uint8), (DEEP[..., 0] / 2**16).astype(np.float32)


def tiff(values, **settings):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **settings)
    return file.getvalue()


def saved(image, format):
    file = io.BytesIO()
    image.save(file, format=format)
    return file.getvalue()


NEED_AN_EXTRA = {
    "lzw.tif": ("codecs", lambda: tiff(DEEP, compression="lzw")),
    "packbits.tif": ("codecs", lambda: tiff(COLOUR, compression="packbits")),
    "jpeg.tif": ("codecs", lambda: tiff(COLOUR, compression="jpeg")),
    "twelve.tif": ("codecs", lambda: tiff(DEEP[..., 0] >> 4, bitspersample=12)),
    "floats.tif": ("codecs", lambda: tiff(FLOATS, compression="zlib", predictor=3)),
    "deep.png": ("codecs", lambda: imagecodecs.png_encode(DEEP)),
    "deep_alpha.png": ("codecs", lambda: imagecodecs.png_encode(DEEP[..., :2].copy())),
    "phone.heic": ("heic", lambda: saved(pillow_heif.from_pillow(Image.fromarray(COLOUR)), "HEIF")),
}


@pytest.fixture
def without_extras(monkeypatch):
    """Hides them from mcm alone, as imagecodecs would remember a failed import of its own parts."""
    importlib = mock.Mock(**{"import_module.side_effect": ImportError})
    monkeypatch.setattr(libraries, "importlib", importlib)


def naming(extra):
    return pytest.raises(MissingExtraError, match=rf"mcm\[{extra}\].*pip install '\.\[{extra}\]'")


def run_without_extras(code, folder):
    """In a new process, as tifffile keeps imagecodecs once it has imported it."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({HIDDEN}))\n"
    command = [sys.executable, "-c", hide + code]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("package", "extra"), libraries.EXTRAS.values())
def test_the_extra_that_an_error_names_installs_the_package(package, extra):
    name = {"h5py": "anndata"}.get(package, package.split()[0])  # which brings it
    assert any(each.startswith(f"{name}>=") for each in PROJECT["optional-dependencies"][extra])
    assert not any(each.startswith(name) for each in PROJECT["dependencies"])


@pytest.mark.parametrize("name", NEED_AN_EXTRA)
@pytest.mark.usefixtures("without_extras")
def test_reading_names_the_extra(tmp_path, name):
    extra, content = NEED_AN_EXTRA[name]
    (tmp_path / name).write_bytes(content())
    for read in (images.read, image_files.read):
        with naming(extra):
            read(tmp_path / name)


@pytest.mark.parametrize("name", ["lzw.tif", "phone.heic"])
@pytest.mark.parametrize("native", [False, True])
@pytest.mark.usefixtures("without_extras")
def test_such_a_file_is_not_skipped_as_a_bad_one(tmp_path, name, native):
    extra, content = NEED_AN_EXTRA[name]
    for number in range(100):
        Image.fromarray(np.roll(COLOUR, number)).resize((64, 64)).save(tmp_path / f"{number}.png")
    (tmp_path / name).write_bytes(content())
    with naming(extra):
        loading.load(a=str(tmp_path), b=str(tmp_path), native=native, skip_bad_files=True)


@pytest.mark.usefixtures("without_extras")
def test_an_avif_is_not_mapped_while_its_depth_is_unknown(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.avif")
    with naming("codecs"):
        image_files.read(tmp_path / "a.avif")


@pytest.mark.parametrize(
    ("name", "values", "extra"), [("a.png", DEEP, "codecs"), ("a.heic", COLOUR, "heic")]
)
@pytest.mark.usefixtures("without_extras")
def test_writing_names_the_extra(tmp_path, name, values, extra):
    (tmp_path / "input.tif").write_bytes(tiff(values, metadata=None))
    original = image_files.read(tmp_path / "input.tif")
    with naming(extra):
        original.write(original.pictures, tmp_path / name)
    with naming(extra):
        images.write([values], tmp_path / name)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["a.xlsx", "a.h5ad"])
@pytest.mark.usefixtures("without_extras")
def test_a_table_names_the_extra(tmp_path, name):
    (tmp_path / name).touch()
    with naming("formats"):
        loading.load(a=str(tmp_path / name), b=str(tmp_path / name))


@pytest.mark.usefixtures("without_extras")
def test_tensorboard_is_named_before_the_data_are_read():
    with naming("tensorboard"):
        validation.check(mcm.load_config("alg1", tensorboard=True))


def test_common_images_keep_every_bit_without_extras(tmp_path):
    packed = {"compression": "zlib", "predictor": 2}
    contents = {
        "colour.png": imagecodecs.png_encode(COLOUR),
        "grey.png": imagecodecs.png_encode(DEEP[..., 0].copy()),
        "raw.tif": tiff(DEEP),
        "floats.tif": tiff(FLOATS, compression="zlib"),
        "lzma.tif": tiff(COLOUR, compression="lzma"),
        "differences.tif": tiff(DEEP, **packed),
        "big_endian.tif": tiff(DEEP, byteorder=">", **packed),
        "tiles.tif": tiff(DEEP[..., 0].view(np.int16), tile=(16, 16), **packed),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    code = """
from pathlib import Path
from mcm.io import image_files

for path in list(Path().iterdir()):
    file = image_files.read(path)
    turned = [picture._replace(values=picture.values[::-1]) for picture in file.pictures]
    file.write(turned, path.with_stem(f"turned_{path.stem}"))
"""
    run_without_extras(code, tmp_path)
    for name in contents:
        before, after = (imagecodecs.imread(tmp_path / each) for each in (name, f"turned_{name}"))
        np.testing.assert_array_equal(after, before[::-1], name, strict=True)


@pytest.mark.slow
def test_runs_on_images_and_tables_need_no_extra(tmp_path, tiny_settings, tiny_backbone):
    rng = np.random.default_rng(0)
    for side, suffix in (("a", "png"), ("b", "jpg")):
        (tmp_path / side).mkdir()
        for number, values in enumerate(rng.integers(256, size=(60, 16, 16, 3), dtype=np.uint8)):
            Image.fromarray(values).save(tmp_path / side / f"{side}{number}.{suffix}")
    np.savetxt(tmp_path / "a.csv", rng.gamma(2, size=(500, 1)))
    np.save(tmp_path / "b.npy", rng.gamma(2, size=(500, 1)) + 5)
    networks = {"network.critic": "projected", "network.backbone": str(tiny_backbone)}
    short = {"num_seeds": 1, "train.steps": 2, "train.h_steps": 2}
    settings = tiny_settings | networks | short | {"data.a": "a", "data.b": "b"}
    code = f"""
import mcm

mcm.run(mcm.load_config("alg1", **{settings}), "images")
mcm.run(mcm.load_config("alg1", data=dict(a="a.csv", b="b.npy")), "tables")
"""
    run_without_extras(code, tmp_path)
    assert (tmp_path / "images/report.html").exists()
    assert (tmp_path / "tables/report.html").exists()
