import dataclasses

import numpy as np
import pytest

import mcm
from mcm import validation
from mcm.data import builtin


@pytest.fixture(scope="module")
def tasks():
    unlike = builtin.load("edges2shoes", size=16)[0]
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
    assert validation.resolve(make_config(settings), tasks[sides]).loss.identity == weight


def test_identity_needs_sides_of_one_shape(tmp_path):
    grey, colour = (np.zeros((40, 16, 16, channels), np.uint8) for channels in (1, 3))
    with pytest.raises(mcm.InputError, match="differ in shape"):
        mcm.fit(grey, colour, workdir=tmp_path, **{"loss.identity": 1.0})
