import ast
import re
from pathlib import Path

import pytest

from mcm import config, recipes, validation
from mcm.data import builtin

PAGE = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
DEFAULTS = {
    key: cell.strip()
    for table in re.findall(r"\| Key \| Default .*?\n\n", PAGE + "\n", re.DOTALL)
    for key, cell in re.findall(r"^\| `([\w.]+)` \|([^|]*)\|", table, re.MULTILINE)
}
_VALUE = r"(?:[\d.]+|true|false|`[^`]+`)"


def test_it_lists_every_key_and_no_other():
    assert set(DEFAULTS) == set(config.flatten(config.defaults()))


def test_it_lists_every_task_and_recipe():
    assert all(re.search(rf"[|,] {name}\b", PAGE) for name in builtin.TASKS)
    assert all(f"| `{name}` |" in PAGE for name in recipes.RECIPES)


def _parsed(text):
    try:
        return ast.literal_eval(text.strip("`").capitalize())
    except ValueError:
        return text.strip("`")


@pytest.mark.parametrize(("task", "column"), [("edges2shoes", 0), ("squares", -1)])
def test_its_plain_defaults_are_the_real_ones(task, column):
    resolved = validation.resolve(config.defaults(), builtin.load(task)[0])
    stated = {
        key: _parsed(re.findall(_VALUE, cell)[column])
        for key, cell in DEFAULTS.items()
        if re.fullmatch(f"{_VALUE}(, {_VALUE})?", cell)
    }
    assert len(stated) > 50
    assert stated == {key: resolved[key] for key in stated}
