"""The user's own rungs, on tables and on images."""

import sys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import mcm

POWER = """
    def rung(a, b):
        x, y = np.log(a), np.log(b)
        power = y.std(0) / x.std(0)
        factor = np.exp(y.mean(0) - power * x.mean(0))
        return lambda rows: factor * jnp.maximum(rows, 0) ** power
"""
SMEAR = """
    def smeared(x, share):
        return (1 - share) * x + share * (jnp.roll(x, 3, 2) + jnp.roll(x, -3, 2)) / 2

    def rung(a, b):
        roughness = lambda x: np.square(np.diff(x[:, :, 4:-4], axis=2)).mean()
        shares = np.linspace(0, 0.6, 13)
        share = min(shares, key=lambda s: abs(roughness(smeared(a, s)) - roughness(b)))
        return lambda images: smeared(images, share)
"""


def truth(rows):
    return 5 * rows ** np.array([2.0, 0.5, 1.5])


def draw(seed, count=1000):
    generator = np.random.default_rng(seed)
    return generator.uniform(1, 3, (count, 1)) * generator.uniform(1, 2, (count, 3))


def fit(workdir, b=None, **settings):
    b = truth(draw(1)) if b is None else b
    data = {} if "k1" in settings else {"same_columns": "yes"}
    return mcm.fit(draw(0), b, workdir=workdir, rungs="lab:rung", data=data, **settings)


def chosen(workdir):
    return mcm.runtime.records.read(workdir / "summary.json")["rung"]


def test_a_right_rung_is_chosen_opens_without_its_code_and_refuses_an_edit(lab, tmp_path):
    lab(POWER)
    workdir, new = tmp_path / "run", draw(2, 50)
    assert fit(workdir).verdict == "trust"
    assert chosen(workdir) == "your rung lab:rung"
    lab(POWER.replace("x, y", "# Logarithms.\n        x, y"))
    fit(workdir)
    lab(POWER.replace("y.std(0)", "1.01 * y.std(0)"))
    with pytest.raises(mcm.InputError, match="computed something else: lab:rung"):
        fit(workdir)

    lab("raise SystemExit('imported')")
    mapping = mcm.load(workdir)
    np.testing.assert_allclose(mapping(new), truth(new), rtol=0.15)
    assert mapping.uncertainty(new).max() < 0.2
    mcm.export_file(mapping, tmp_path / "one.jax")
    assert "lab" not in sys.modules


def test_a_wrong_rung_is_tried_and_passed_over(lab, tmp_path):
    lab("def rung(a, b): return lambda rows: rows[:, ::-1]")
    fit(tmp_path / "run", 3 * draw(1) + [0, 5, 9], anchors=(draw(3, 8), 3 * draw(3, 8) + [0, 5, 9]))
    assert "rescaling" in chosen(tmp_path / "run")
    assert list(tmp_path.glob("run/stages/rung-own-lab.rung-*"))


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("def rung(a, b): return b", {}, "Return the map"),
        ("def rung(a, b): return np.log", {}, "write the function that you return with jax.numpy"),
        ("def rung(a, b): return lambda x: x[:, 0]", {}, r"Let it give \(1, 3\)"),
        ("def rung(a, b): return lambda x: jnp.log(-x)", {}, "NaN or infinity"),
        (POWER, {"k1": 1}, "join the full ladder"),
    ],
    ids=range(5),
)
def test_a_rung_that_cannot_work_is_refused(source, settings, message, lab, tmp_path):
    lab(source)
    with pytest.raises(mcm.InputError, match=message):
        fit(tmp_path / "run", **settings)


def scene(seed):
    noise = np.random.default_rng(seed).normal(size=(128, 128))
    return np.clip(0.5 + 0.5 * ndimage.gaussian_filter(noise, 1), 0, 1)


def smeared(image):
    return 0.6 * image + 0.2 * (np.roll(image, 3, 1) + np.roll(image, -3, 1))


@pytest.fixture
def folders(tmp_path):
    for first, (name, change) in enumerate({"sharp": np.asarray, "smeared": smeared}.items()):
        (tmp_path / name).mkdir()
        for seed in range(first, 24, 2):
            image = Image.fromarray(np.uint8(np.rint(255 * change(scene(seed)))))
            image.save(tmp_path / name / f"{seed}.png")
    return tmp_path / "sharp", tmp_path / "smeared"


def fit_images(a, b, workdir):
    train = {"steps": 2, "h_steps": 4}
    return mcm.fit(a, b, workdir=workdir, rungs=["lab:rung"], train=train, allow_rejected=True)


@pytest.mark.slow
def test_a_filter_joins_the_ladder_of_images(lab, folders, hub, tmp_path):
    lab(SMEAR)
    mapping = fit_images(*folders, tmp_path / "run")
    assert chosen(tmp_path / "run") == "your rung lab:rung"
    large = np.tile(scene(99), (5, 6))[:601]
    outputs = mapping(np.float32(large)[None, ..., None])[0, ..., 0]
    np.testing.assert_allclose(outputs[:, 3:-3], smeared(large)[:, 3:-3], atol=0.03)
    mcm.export_file(mapping, tmp_path / "one.jax")

    fit_images(*folders[::-1], tmp_path / "back")
    assert chosen(tmp_path / "back") == "your rung lab:rung, from B to A"


@pytest.mark.parametrize(
    "body", ["x - x.mean((1, 2), keepdims=True)", "x * jnp.linspace(0, 1, x.shape[1])[:, None]"]
)
def test_a_map_of_images_must_be_local(body, lab, folders, hub, tmp_path):
    lab(f"def rung(a, b): return lambda x: {body}")
    with pytest.raises(mcm.InputError, match="applied in tiles"):
        fit_images(*folders, tmp_path / "run")
