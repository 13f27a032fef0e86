"""The published settings, on small files in the real data sets' layouts."""

import json
import math

import jax
import numpy as np
import pytest
from PIL import Image

import mcm
from mcm.config import keys, resolution
from mcm.experiments import stages
from mcm.experiments.study import Study
from mcm.kinds import loading
from mcm.networks import families

BRIEF = {"preset": "paper", "num_seeds": 1, "descriptor": "pca", "train.steps": 2}
SMALL = {"train.batch_size": 2, "depths": (4,)}
ONE_WAY = {"loss.circularity": 0}
NARROW = {"network.width": 4, "network.critic_width": 4, "data.image_size": 32}


def _config(name, *layers):
    loaded = mcm.load_config(name)
    for layer in layers:
        keys.override(loaded, layer)
    return loaded


def _parameters(run, depth):
    """Those of the mapping that the run would train, counted without making them."""
    network = stages.network_at(Study(run.config, run.task, run.workdir), depth)
    mapping = families.build(network.architecture(run.task.b.item_shape))
    weights = jax.eval_shape(mapping.init, jax.random.key(0), run.task.a.sample(1))
    return sum(math.prod(each.shape) for each in jax.tree.leaves(weights["params"]))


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
    published = resolution.prepare(_config(name, BRIEF, data, changes), tmp_path, {})
    config = _config(name, BRIEF, data, changes, NARROW)
    narrow, summary = resolution.prepare(config, tmp_path, {}), mcm.run(config, tmp_path)
    assert (tmp_path / f"tables/{table}.tex").exists()
    assert not [warning for warning in summary["warnings"] if warning.startswith("Failed")]
    first = summary["rows"][0]
    assert ("class_iou" in first["metrics"]) == (layout == "cityscapes")
    assert first["parameters"] == _parameters(narrow, first["depth"])

    expected = 1_936_899 if layout == "cityscapes" else 268_672
    assert _parameters(published, first["depth"]) == expected
    assert (published.config.data.image_size, published.task.a.item_shape) == (64, (64, 64, 3))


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


@pytest.fixture(scope="module")
def shoes():
    return loading.builtin("edges2shoes", size=16)[0]


@pytest.mark.parametrize(
    ("name", "changes", "k1"),
    [
        ("alg1", {}, 6),
        ("alg1", {"compare": True}, 6),
        ("alg1", {"k1": 4}, 4),
        ("alg1", {"depths": (4, 8)}, None),
        ("alg1", {"g": "runs/earlier"}, None),
        ("alg1", {"preset": ""}, None),
        ("depth_sweep", {}, None),
    ],
)
def test_algorithm_1_takes_the_papers_k1_unless_told_otherwise(shoes, name, changes, k1):
    config = _config(name, {"preset": "paper"}, changes)
    assert resolution.resolve(config, shoes).config.k1 == k1


def _recorded(run):
    return json.loads(json.dumps({"config": run.config.to_dict(), "origins": run.origins}))


@pytest.mark.parametrize("has_origins", [True, False])
def test_a_run_that_began_with_a_search_resumes_with_it(shoes, has_origins):
    config = _config("alg1", {"preset": "paper"})
    recorded = _recorded(resolution.resolve(config, shoes))
    assert resolution.resolve(config, shoes, recorded).config.k1 == 6

    recorded["config"]["k1"] = None
    recorded["origins"] = recorded["origins"] | {"k1": "default"} if has_origins else {}
    resumed = resolution.resolve(config, shoes, recorded)
    assert (resumed.config.k1, resumed.config.depths) == (None, (4, 6, 8, 10, 12, 14))
    assert resolution.resolve(config, shoes, _recorded(resumed)).config.k1 is None
    config.k1 = 8
    assert resolution.resolve(config, shoes, recorded).config.k1 == 8
