"""Runs the files and the commands of docs/own_parts.md, as they are printed."""

import importlib
import re
import shlex
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import mcm
from mcm.runtime import history, records

PAGE = (Path(__file__).parents[2] / "docs/own_parts.md").read_text(encoding="utf-8")
CUT, LAB = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
COMMANDS = [shlex.split(line) for line in re.findall(r"^    python -m (.*)", PAGE, re.MULTILINE)]


@pytest.fixture
def cut(lab, tmp_path):
    (tmp_path / "cut.py").write_text(CUT)
    yield importlib.import_module("cut")
    del sys.modules["cut"]


def test_cuts_loss_is_the_cross_entropy_of_finding_each_patch(cut):
    assert len(CUT.splitlines()) < 60
    before, after = np.random.default_rng(0).normal(size=(2, 3, 4, 5, 6)).astype(np.float32)
    logits = after.reshape(3, 20, 6) @ before.reshape(3, 20, 6).swapaxes(1, 2) / 2
    expected = np.log(np.exp(logits).sum(2)) - logits.diagonal(axis1=1, axis2=2)
    found = cut.patch_nce(jax.random.key(0), [before], [after], temperature=2)
    np.testing.assert_allclose(found, expected.mean(), rtol=1e-5)


@pytest.mark.slow
def test_cut_trains(cut, command, few_shoes, tiny_settings, tiny_backbone, tmp_path):
    brief = {k: v for k, v in tiny_settings.items() if k not in ("network.critic", "k1")}
    brief |= {"network.backbone": tiny_backbone, "k1": 2, "num_seeds": 1, "data.image_size": 32}
    flags = [f"--config.{key}={value}" for key, value in (brief | {"search_size": 16}).items()]
    done = command(*COMMANDS[0], *flags, f"--workdir={tmp_path}/run", "--allow_rejected")
    assert done.returncode == 0, done.stderr
    stages = list(tmp_path.glob("run/stages/*"))
    assert len(stages) == 2
    for stage in stages:
        first, *_, last = (line["mapping/nce"] for line in history.read(stage))
        assert last < first
    mapping = mcm.load(tmp_path / "run", allow_rejected=True)
    assert mapping(np.ones((2, 32, 32, 3), np.float32)).shape == (2, 32, 32, 3)


def test_the_power_law_joins_the_ladder_and_matches(lab, command, tmp_path):
    lab(LAB)
    a, b = np.random.default_rng(0).uniform(3, 9, (2, 1000, 1))
    for name, rows in {"lab1": a, "lab2": 2 * b**3}.items():
        np.savetxt(tmp_path / f"{name}.csv", rows, header="level", comments="")
    done = command(*COMMANDS[1], "--workdir=run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    rows = records.read(tmp_path / "run/summary.json")["rows"]
    distances = {
        row["rung"]: row["metrics"]["discrepancy"] for row in rows if row["role"] == "rung"
    }
    assert distances["your rung lab:power_law"] < 0.05 < distances["a rescaling of each column"]
