import ast
import re
from pathlib import Path

import pytest

from mcm.config import keys, resolution
from mcm.experiments import methods
from mcm.kinds import loading

PAGE = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
TASKS = {"Images": "edges2shoes", "Tables": "squares", "Sets": "spirals"}


def _rows():
    """Each row of the tables of keys, by its table's headings."""
    for table in re.findall(r"^\| Key \|.*\n(?:\|.*\n)+", PAGE, re.MULTILINE):
        headings, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
        yield from (dict(zip(headings, row, strict=True)) for row in rows)


def _parsed(text):
    if text == "unset":
        return None
    try:
        return ast.literal_eval(text.strip("`").capitalize())
    except ValueError:
        return text.strip("`")


def test_it_lists_every_key_once_and_no_other():
    listed = [row["Key"].strip("`") for row in _rows()]
    assert sorted(listed) == sorted(keys.flatten(keys.defaults()))


def test_it_lists_every_task_and_recipe():
    assert all(re.search(rf"[|,] {name}\b", PAGE) for name in loading.TASKS)
    assert all(f"| `{name}` |" in PAGE for name in methods.RECIPES)


@pytest.mark.parametrize("kind", TASKS)
def test_every_default_is_the_real_one(kind):
    resolved = resolution.resolve(keys.defaults(), loading.builtin(TASKS[kind])[0]).config
    real = {key: None if value == "" else value for key, value in keys.flatten(resolved).items()}
    stated = {row["Key"].strip("`"): _parsed(row.get(kind) or row["Default"]) for row in _rows()}
    assert stated == real
