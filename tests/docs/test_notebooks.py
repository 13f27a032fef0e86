"""Executes each notebook in a real kernel, with small settings in place of its parameters."""

import importlib.util
import shutil
import subprocess
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from PIL import Image

import mcm

NOTEBOOKS = sorted((Path(__file__).parents[2] / "colabs").glob("*.ipynb"))


def _parameters(tiny, folder):
    searched = {key: value for key, value in tiny.items() if key != "k1"}
    images = searched | {"depths": (4,), "num_seeds": 1}
    sizes = {"n": (2,), "m": (16,), "widths": (4,)}
    return {
        "algorithm_1": {
            "SETTINGS": tiny | {"num_seeds": 1},
            **{f"FOLDER_{side.upper()}": str(folder / side) for side in "ab"},
        },
        "why_depth_matters": {
            "TOY": {"num_seeds": 2, "depths": (0,), "train.steps": 5, "threshold": 50.0},
            "SWEEP": images | {"descriptor": "pca"},
            "SEARCH": images,
        },
        "sorting_and_invariance": {
            "STUDY": {
                "num_seeds": 1,
                "train.steps": 2,
                "generalization": sizes,
                "data.task": "spirals",
            }
        },
    }


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_shows_pictures(path, tiny_settings, tiny_data, tmp_path):
    for side in "ab":
        (tmp_path / side).mkdir()
        for index, pixels in enumerate(np.load(tiny_data[f"data.{side}"])):
            Image.fromarray(pixels[..., 0]).save(tmp_path / side / f"{index}.png")
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    small = _parameters(tiny_settings, tmp_path)[path.stem]
    exec(cell.source, {}, shipped := {})
    assert shipped.keys() == small.keys()
    for settings in (value for value in shipped.values() if isinstance(value, dict)):
        mcm.load_config("alg1", **settings)  # refuses a wrong key or type
    cell.source += "".join(f"\n{name} = {value!r}" for name, value in small.items())
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in (cell for cell in code if "mcm.report(" in cell.source):
        assert "data:image/png" in cell.outputs[-1].data["text/html"]
    drawing = [cell for cell in code if "plt." in cell.source]
    assert all("image/png" in cell.outputs[-1].data for cell in drawing)


@pytest.mark.parametrize(
    ("source", "requirement"),
    [("file:///repo", "git+file:///repo"), ("git@host:x", "git+ssh://git@host/x"), ("mcm", None)],
)
def test_the_first_cell_installs_from_the_users_source(source, requirement, monkeypatch):
    (first,) = {nbformat.read(path, as_version=4).cells[0].source for path in NOTEBOOKS}
    calls, done = [], subprocess.CompletedProcess([], 0)
    monkeypatch.setattr(subprocess, "run", lambda line, **_: calls.append(line[-2:]) or done)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    exec(first, {})
    assert not calls
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match="Set SOURCE"):
        exec(first, {})
    exec(first.replace('SOURCE = ""', f"SOURCE = {source!r}"), {})
    # A bare name must stay a path, or pip would fetch a stranger's package.
    assert calls == [[requirement or (Path.cwd() / source).as_uri(), "jax[cuda12]"]]
