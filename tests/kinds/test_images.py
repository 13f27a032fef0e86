import dataclasses

import numpy as np
import pytest

import mcm
from mcm.config import resolution
from mcm.kinds import loading


@pytest.fixture(scope="module")
def tasks():
    unlike = loading.builtin("edges2shoes", size=16)[0]
    dimmer = dataclasses.replace(unlike.b, train=unlike.b.train[:500] // 4 * 3)
    return {"unlike": unlike, "alike": dataclasses.replace(unlike, a=dimmer)}


@pytest.mark.parametrize(
    ("sides", "settings", "weight"),
    [
        ("alike", {}, 5),
        ("unlike", {}, 0),
        ("unlike", {"recipe": "cyclegan"}, 10),
        ("alike", {"loss.identity": 0.0}, 0),
        ("alike", {"preset": "paper"}, 0),
        ("alike", {"network.noise": 2}, 0),
        ("alike", {"compare": True}, 0),
        ("alike", {"experiment": "depth_sweep"}, 0),
    ],
)
def test_the_weight_of_identity(sides, settings, weight, tasks, make_config):
    assert resolution.resolve(make_config(settings), tasks[sides]).config.loss.identity == weight


def test_identity_needs_sides_of_one_shape(tmp_path):
    colour = np.random.default_rng(0).integers(256, size=(40, 16, 16, 3), dtype=np.uint8)
    with pytest.raises(mcm.InputError, match="differ in shape"):
        mcm.fit(colour[..., :1], colour, workdir=tmp_path, **{"loss.identity": 1.0})


def test_the_defaults_for_sides_that_look_alike_are_named_even_without_identity(tasks, make_config):
    with_it, without, unlike = (
        " ".join(resolution.resolve(make_config(settings), tasks[sides]).notes)
        for sides, settings in (("alike", {}), ("alike", {"loss.identity": 0.0}), ("unlike", {}))
    )
    assert "--config.loss.identity=0" in with_it
    assert "loss.circularity=30.0" in without
    assert "identity" not in without
    assert not unlike
