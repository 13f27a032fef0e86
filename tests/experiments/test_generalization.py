import math

import numpy as np
import pytest

import mcm
from mcm.experiments.generalization import presentation, problems


@pytest.fixture(scope="module")
def study(make_config, tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("generalization"), np.random.default_rng(0)
    for name, spread in {"a": 1, "b": 3}.items():
        np.save(folder / f"{name}.npy", generator.normal(0, spread, (200, 6, 1)))
    sizes = {"generalization.n": (6,), "generalization.m": (64,), "generalization.widths": (16,)}
    keys = {"experiment": "generalization", "network.width": 16, "train.steps": 400}
    config = make_config(sizes, keys, {"data.a": folder / "a.npy", "data.b": folder / "b.npy"})
    return config, mcm.run(config, folder / "run")


def _mean(rows, metric, **facts):
    return np.mean([row["metrics"][metric] for row in rows if facts.items() <= row.items()])


def test_sorting_helps_an_invariant_target_and_hurts_the_control(study):
    cells = study[1]["cells"]
    plain, ordered = (_mean(cells["grid"], "test_error", model=m) for m in ("plain", "sorted"))
    assert ordered < 0.7 * plain
    control = {
        model: _mean(cells["targets"], "test_error", model=model, target="ordered")
        for model in ("plain", "augmented", "sorted", "deep sets")
    }
    assert control.pop("plain") < 0.3 < 0.6 < min(control.values())
    assert _mean(cells["clouds"], "accuracy", model="deep sets") > 0.85


def test_cells_are_done_once_and_refuse_other_settings(study, capsys):
    config, summary = study
    assert mcm.run(config, summary["workdir"]) == summary
    assert "seeds together" not in capsys.readouterr().err
    config.train.steps += 1
    with pytest.raises(mcm.InputError, match=r"train\.steps \(was 400"):
        mcm.run(config, summary["workdir"])


@pytest.mark.parametrize("name", problems.TARGETS)
def test_only_the_control_depends_on_order(name):
    x = np.random.default_rng(0).random((50, 5))
    target = problems.TARGETS[name]
    assert np.allclose(target(x), target(x[:, ::-1])) == (name != "ordered")
    assert problems.regression(name, 5).test[1].std() == pytest.approx(1, abs=0.06)


def test_samples_needed_follows_a_power_law_and_says_when_it_cannot_tell():
    errors = {m: m**-0.5 for m in (4, 16, 256)}
    assert presentation.samples_needed(errors, 0.1) == pytest.approx(100)
    assert [presentation.samples_needed(errors, goal) for goal in (0.6, 0.01)] == [0, math.inf]
