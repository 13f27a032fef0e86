"""Runs the manual's code and commands in an empty folder, as typed but for a few steps."""

import ast
import contextlib
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mcm
from mcm.config import keys, resolution, validation
from mcm.kinds import loading

ROOT = Path(__file__).parents[2]
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
OWN = "own_parts.md"  # Its examples are files, which test_own_parts_page.py runs.
STEP = re.compile(r"```python\n((?s:.*?))```|^    python -m (.*)", re.MULTILINE)
FEW_STEPS = {"train.steps": 2, "train.h_steps": 2}


@pytest.fixture
def follow(command, tmp_path, monkeypatch, capsys):
    """Takes a page's steps in order. What it prints must be what its comments say."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: pytest.fail("A download"))

    def run(page, settings=FEW_STEPS, *, commands="", flags=()):
        """Only the commands whose modules start with `commands` run."""

        def briefly(given, *others, resolve=resolution.resolve):
            keys.override(given, settings)
            return resolve(given, *others)

        monkeypatch.setattr(resolution, "resolve", briefly)
        names = {"__name__": "example"}
        assert "print(" in PAGES[page]
        for code, line in STEP.findall(PAGES[page]):
            if code:
                exec(code, names)
                said = re.findall(r"print\(.*  # (.*)", code)
                assert capsys.readouterr().out.splitlines() == said
            elif line.startswith(commands):
                done = command(*shlex.split(line), *flags, cwd=tmp_path)
                assert done.returncode == 0, done.stderr

    return run


def test_every_page_with_code_is_followed():
    with_code = {name for name, text in PAGES.items() if "```python" in text}
    tutorials = {f"tutorial-{name}.md" for name in ("images", "tables", "research")}
    assert with_code == {*tutorials, "tables.md", "runs.md", OWN}


def test_the_readmes_commands_are_the_tutorials():
    lines = STEP.findall(PAGES["README.md"])
    assert lines
    assert set(lines) <= set(STEP.findall(PAGES["tutorial-images.md"]))


@pytest.mark.slow
def test_the_tutorial_for_images_restores_the_cat(follow):
    # A closed form comes within this threshold, which ends the climb among the maps of colours.
    follow("tutorial-images.md", FEW_STEPS | {"threshold": 0.75, "train.batch_size": 2})
    assert Path("runs/alg1-faded-fresh/report.html").is_file()
    with Image.open("new/cat.png") as faded, Image.open("restored/cat.png") as restored:
        assert restored.size == faded.size


@pytest.mark.slow
def test_the_tutorial_for_tables_converts_the_units(follow):
    follow("tutorial-tables.md")
    assert Path("runs/alg1-lab1-lab2/report.html").is_file()
    usual, extreme = np.genfromtxt("uncertainty.csv", delimiter=",", names=True)["uncertainty"]
    assert usual < extreme


@pytest.mark.slow
def test_the_tutorial_for_research_runs(follow):
    # So few steps do not learn to draw, so the first depth is let through.
    small = {"network.width": 4, "network.critic_width": 4, "train.batch_size": 8}
    small |= {"data.image_size": 16, "loss.circularity": 0.0}
    settings = FEW_STEPS | small | {"num_seeds": 1, "threshold": 50.0, "depths": (2,)}
    follow("tutorial-research.md", settings, flags=["--allow_rejected"])
    assert len(list(Path().glob("runs/*/report.html"))) == 2
    assert list(Path().glob("runs/alg1-edges2shoes/stages/*/samples.png"))


@pytest.mark.slow
@pytest.mark.parametrize("page", ["runs.md", "tables.md"])
def test_python_examples_run_and_print_what_they_say(page, follow):
    follow(page, commands="mcm.export")


def test_every_other_command_names_a_valid_config():
    texts = [text for name, text in PAGES.items() if name != OWN]
    texts += [path.read_text() for path in ROOT.glob("configs/*.py")]
    lines = re.findall(r"^    .*? --config=(.*)", "\n".join(texts), re.MULTILINE)
    assert len(lines) > 25
    for line in lines:
        name, *flags = shlex.split(re.sub(r"\[.*?\]", "", line), comments=True)
        given = dict(re.findall(r"--config\.([\w.]+)=(\S+)", " ".join(flags)))
        for key, text in given.items():
            with contextlib.suppress(ValueError, SyntaxError):
                given[key] = ast.literal_eval(text)
        loaded = mcm.load_config(name, **{k: v for k, v in given.items() if v != "DEPTHS"})
        validation.check(loaded)
        assert loaded.data.task in (*loading.TASKS, *loading.PRESETS), line
