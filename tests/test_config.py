import ast
import re
from pathlib import Path

import numpy as np
import pytest

import mcm
from mcm.config import keys, resolution
from mcm.kinds import loading


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k1": 3}, "k1 is 3. Use 2, 4, 6"),
        ({"k1": None, "depths": (2, 5)}, "depths"),
        ({"k1": None, "depths": ()}, "depths"),
        ({"k2": 4}, "deeper than g"),
        ({"g": "somewhere"}, "not both"),
        ({"recipe": "cut"}, "discogan, gan_only"),
        ({"lam": float("nan")}, "lam"),
        ({"train.steps": 0}, "1 or more"),
        ({"train.steps": "ten"}, "must be int"),
        ({"train.average_decay": 1}, "less than 1"),
        ({"network.family": "dense"}, "encoder_decoder, same_grid, residual"),
        ({"recipe": "wgan_gp", "network.critic": "encoder"}, "unnormalized"),
        ({"train.batch_size": 1}, "2 or more"),
        ({"train.turns": (0, 1)}, "two whole numbers"),
        ({"train.betas": (0.5,)}, "two numbers"),
        ({"sweep.lam": (1,)}, "compare=True"),
        ({"compare": True, "sweep.k2": (4, 6)}, "deeper than g"),
        ({"experiment": "norms"}, "k1 does not apply to norms"),
        ({"dpm.margin": 0.3}, "dpm.margin does not apply to alg1"),
        ({"descriptor": "numpy:ravel"}, "one row of finite numbers"),
        ({"descriptor": "numpy:pi"}, "no function"),
        ({"compare": True, "k2": 6, "sweep.k2": (8,)}, "not both"),
        ({"seed": None}, "seed is None. Use a value of type int"),
        ({"train.decay_share": 1.5}, "at most 1"),
        ({"steps": 10}, "Did you mean train.steps"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(
    make_config, tiny_settings, tiny_data, tmp_path, settings, message
):
    with pytest.raises(mcm.InputError, match=message):
        mcm.run(make_config(tiny_settings, tiny_data, settings), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_config_loads_by_name_or_path_with_its_task_and_settings(tmp_path):
    config = mcm.load_config("toy:ramps", seed=3, train={"steps": 5})
    found = config.name, config.experiment, config.data.task, config.seed, config.train.steps
    assert found == ("toy", "toy", "ramps", 3, 5)
    (tmp_path / "mine.py").write_text("def get_config(): return {'k1': 6}")
    mine = mcm.load_config(tmp_path / "mine.py")
    assert (mine.name, mine.k1, mine.seed) == ("mine", 6, 0)
    (tmp_path / "empty.py").touch()
    for name, message in {"tyo": "one of: alg1", tmp_path / "empty.py": "no get_config"}.items():
        with pytest.raises(mcm.InputError, match=message):
            mcm.load_config(name)


@pytest.mark.parametrize("pairs", [(np.zeros((5, 1)),), np.zeros((2, 5, 1)), "pairs.csv"])
def test_fit_wants_pairs_as_two_things(pairs):
    with pytest.raises(mcm.InputError, match="two things"):
        mcm.fit(np.zeros((50, 1)), np.zeros((50, 1)), pairs=pairs)


def test_the_main_config_file_sets_nothing_and_its_comments_are_true():
    config = mcm.load_config("alg1")
    assert keys.flatten(config) == keys.flatten(keys.defaults()) | {"name": "alg1"}
    text = (Path(__file__).parent.parent / "configs/alg1.py").read_text()
    stated = re.findall(r"config\.(\S+) = None  # images: (.*); tables: (.*)", text)
    assert len(stated) > 5
    for column, task in enumerate(("edges2shoes", "squares"), 1):
        resolved = resolution.resolve(config, loading.builtin(task)[0]).config
        assert [resolved[s[0]] for s in stated] == [ast.literal_eval(s[column]) for s in stated]
