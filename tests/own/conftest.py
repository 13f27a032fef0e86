import importlib
import shutil
import sys
import textwrap

import numpy as np
import pytest

import mcm

PREAMBLE = """
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from mcm import recipes
from mcm.training import Objective, Pass, Term
"""


@pytest.fixture(autouse=True)
def _no_plots(blank_plots):
    pass


@pytest.fixture
def nnx():
    """It uses JAX's private names, so it can fail to import until Flax follows a new JAX."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


@pytest.fixture
def lab(tmp_path, monkeypatch, request):
    """Writes or edits the user's module `lab`, as a new process would find it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(*sources):
        code = "\n".join(map(textwrap.dedent, sources))
        if "nnx" in code:
            request.getfixturevalue("nnx")
            code = f"from flax import nnx\n{code}"
        (tmp_path / "lab.py").write_text(PREAMBLE + code)
        sys.modules.pop("lab", None)
        importlib.invalidate_caches()

    yield write
    sys.modules.pop("lab", None)


@pytest.fixture(scope="session")
def tables(once):
    """The keys of two small tables, and of a few steps of training."""

    def write(folder):
        generator = np.random.default_rng(0)
        for side, factor in {"a": 1, "b": 3}.items():
            np.save(folder / f"{side}.npy", factor * generator.gamma(3, size=(200, 3)))

    data = {f"data.{side}": str(once("own_tables", write) / f"{side}.npy") for side in "ab"}
    train = {"train.steps": 4, "train.h_steps": 4, "train.batch_size": 16}
    train |= {"train.checkpoint_every": 2, "train.log_every": 2}
    sizes = {"network.width": 8, "network.critic_width": 8}
    return data | train | sizes | {"k1": 1, "num_seeds": 1}


@pytest.fixture
def finished(once, tables, make_config, tmp_path):
    """Puts a finished run on the tables in `tmp_path / "run"`, and gives its config.

    Each `name` is trained only once, so it must always come with the same settings and code.
    """

    def copy(name, settings):
        config = make_config(tables, settings)
        shutil.copytree(once(name, lambda workdir: mcm.run(config, workdir)), tmp_path / "run")
        return config

    return copy


@pytest.fixture
def plain_run(finished):
    """The config of such a run with none of the user's parts."""
    return finished("plain_run", {"search": False, "start_from_g": False})
