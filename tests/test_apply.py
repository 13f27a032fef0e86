import functools

import numpy as np
import pytest
from PIL import Image

import mcm

load = functools.partial(mcm.load, allow_rejected=True)  # as so short a run is


@pytest.fixture
def images(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 30, 40, 3), np.uint8)
    (tmp_path / "new/sub").mkdir(parents=True)
    for name, image in zip(("one.png", "sub/two.png"), pixels, strict=True):
        Image.fromarray(image).save(tmp_path / "new" / name)
    return pixels


@pytest.fixture
def apply(command, tiny_run, tmp_path):
    return lambda *flags: command(
        "mcm.apply", f"--mapping={tiny_run[0]}", "--allow_rejected", *flags, cwd=tmp_path
    )


def _matches(path, expected):
    return np.abs(np.asarray(Image.open(path)) / 255 - expected[..., 0]).max() < 0.6 / 255


def test_a_folder(apply, images, tiny_run, tmp_path):
    assert apply("--input=new", "--output=mapped").stdout == "Mapped 2 images to mapped\n"
    first, second = load(tiny_run[0])(images)
    assert _matches(tmp_path / "mapped/one.png", first)
    assert _matches(tmp_path / "mapped/sub/two.png", second)


def test_one_image_from_b_to_a(apply, images, tiny_run, tmp_path):
    assert apply("--input=new/one.png", "--output=back.png", "--reverse").returncode == 0
    assert _matches(tmp_path / "back.png", load(tiny_run[0], reverse=True)(images)[0])


def test_a_papers_network_says_what_it_does_to_sizes(apply, images, tiny_run, tmp_path, caplog):
    apply("--input=new", "--output=small", "--nofull_size")
    apply("--input=new", "--output=full")
    assert caplog.text.count("Shrinking outputs to 16x16") == caplog.text.count("enlarged") == 1
    expected = load(tiny_run[0])(images)
    assert expected.shape == (2, 30, 40, 1)
    assert _matches(tmp_path / "full/sub/two.png", expected[1])
    squares = load(tiny_run[0])(images, full_size=False)
    assert _matches(tmp_path / "small/one.png", squares[0])
    small = Image.fromarray(squares[0, ..., 0])
    np.testing.assert_allclose(
        expected[0, ..., 0], np.clip(small.resize((40, 30)), 0, 1), atol=1e-5
    )


def test_an_input_is_never_overwritten(apply, images, tmp_path):
    done = apply("--input=new/one.png", "--output=new/one.png", "--overwrite")
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "Error: new/one.png is an input, and is never replaced. Give another --output."
    ]
    np.testing.assert_array_equal(Image.open(tmp_path / "new/one.png"), images[0])


@pytest.mark.parametrize("flag", ["--matches=new/one.png", "--float32"])
def test_flags_for_tables_are_refused_for_images(flag, apply, images):
    done = apply("--input=new", "--output=mapped", flag)
    assert done.returncode == 1
    assert "is for tables, and this mapping takes images" in done.stderr
