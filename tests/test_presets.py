"""The published settings, for a step or two on small files in the real data sets' layouts."""

import json

import numpy as np
import pytest
from PIL import Image

import mcm
from mcm.config import keys, resolution
from mcm.kinds import loading

BRIEF = {"preset": "paper", "num_seeds": 1, "descriptor": "pca", "train.steps": 2}
SMALL = {"train.batch_size": 2, "depths": (4,)}
ONE_WAY = {"loss.circularity": 0}


def _config(name, *layers):
    loaded = mcm.load_config(name)
    for layer in layers:
        keys.override(loaded, layer)
    return loaded


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    top, generator = tmp_path_factory.mktemp("layouts"), np.random.default_rng(0)

    def save(path, pixels=None):
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        noise = generator.integers(256, size=(24, 48, 3), dtype=np.uint8)
        Image.fromarray(noise if pixels is None else pixels).save(top / path)

    attributes = ["100", "Male Eyeglasses"]
    for n in range(100):
        part = "train" if n < 90 else "val"
        save(f"celeba/img_align_celeba/{n:06}.jpg")
        attributes.append(f"{n:06}.jpg {n % 2 * 2 - 1} -1")
        save(f"edges2shoes/{part}/{n}_AB.jpg")
        save(f"cityscapes/leftImg8bit/{part}/ulm/ulm_{n:06}_000019_leftImg8bit.png")
        ids = generator.choice(np.uint8([7, 11, 26]), (24, 48))
        save(f"cityscapes/gtFine/{part}/ulm/ulm_{n:06}_000019_gtFine_labelIds.png", ids)
    (top / "celeba/list_attr_celeba.txt").write_text("\n".join(attributes))
    return top


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout", "changes", "table"),
    [
        ("gan_only", "edges2shoes", SMALL, "alignment"),
        ("depth_sweep", "celeba", SMALL, "semantics"),
        ("depth_sweep", "celeba", SMALL | ONE_WAY | {"recipe": "wgan"}, "matching"),
        ("depth_sweep", "celeba", SMALL | ONE_WAY | {"recipe": "wgan_gp"}, "matching"),
        ("depth_sweep", "cityscapes", {"recipe": "cyclegan", "depths": (2,)}, "alignment"),
        ("norms", "celeba", SMALL | ONE_WAY | {"norms.depth": 6}, "fitted_norms"),
        ("dpm_search", "celeba", SMALL | ONE_WAY, "search"),
        ("alg1", "celeba", SMALL | ONE_WAY | {"compare": True, "k1": 4, "k2": 6}, "comparison"),
    ],
)
def test_a_preset_runs_on_its_data_sets_layout(roots, tmp_path, name, layout, changes, table):
    data = {"data.root": roots / layout} | (
        {"data.task": "male2female"} if layout == "celeba" else {}
    )
    summary = mcm.run(_config(name, BRIEF, data, changes), tmp_path)
    assert (tmp_path / f"tables/{table}.tex").exists()
    assert not [warning for warning in summary["warnings"] if warning.startswith("Failed")]
    first = summary["rows"][0]
    assert first["parameters"] == (1_936_899 if layout == "cityscapes" else 268_672)
    assert ("class_iou" in first["metrics"]) == (layout == "cityscapes")
    assert json.loads((tmp_path / "run.json").read_text())["config"]["data"]["image_size"] == 64


def test_the_papers_values_give_way_only_to_the_users():
    task, _ = loading.builtin("edges2shoes")
    changes = {"preset": "paper", "compare": True, "train.learning_rate": 1e-3}
    resolved = resolution.resolve(_config("alg1", changes), task).config
    assert (resolved.k1, resolved.start_from_g, resolved.network.width) == (6, False, 64)
    train = resolved.train
    assert (train.batch_size, train.turns, train.weight_decay) == (64, (1, 2), 1e-5)
    assert (train.learning_rate, train.critic_learning_rate) == (1e-3, 2e-4)
    sweep = resolution.resolve(_config("depth_sweep", {"preset": "paper"}), task).config
    assert sweep.depths == (4, 6, 8, 10, 12, 14)
