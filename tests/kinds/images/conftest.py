import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MCM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "images"


@pytest.fixture
def save():
    """Writes pixels, or a flat colour, to a file whose folder need not exist."""

    def save(path, pixels, size=(16, 16), **options):
        if not isinstance(pixels, np.ndarray):
            pixels = np.full((size[1], size[0], *np.shape(pixels)), pixels, np.uint8)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **options)
        return path

    return save


@pytest.fixture
def folder(tmp_path, save):
    """Makes a folder of flat images whose first channel is their number."""

    def folder(name, count=40, pattern=None, size=(16, 16), grey=False):
        for n in range(count):
            file = (pattern or name.replace("/", "") + "{}.png").format(n)
            save(tmp_path / name / file, n if grey else (n, 100, 200), size)
        return tmp_path / name

    return folder


@pytest.fixture
def numbers():
    """Returns the first value of every image of a domain."""

    def numbers(domain):
        images = np.concatenate([domain.train[np.arange(len(domain.train))], domain.validation])
        return sorted(images[:, 0, 0, 0].tolist())

    return numbers
