import pkgutil
import re
from pathlib import Path

import pytest

from mcm import config
from mcm.data import builtin

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")


def mentions(pattern, text=PAGE):
    found = set(re.findall(pattern, text))
    assert found, f"Nothing on the page matches {pattern}."
    return sorted(found)


def test_every_dotted_name_exists():
    for name in mentions(r"`(mcm(?:\.\w+)+)"):
        pkgutil.resolve_name(name)


def test_every_config_file_task_and_key_exists():
    for file, task in mentions(r"(configs/\w+\.py)(?::(\w+))?`"):
        assert (ROOT / file).is_file()
        assert not task or task in builtin.TASKS
    for key in mentions(r"`--config\.([\w.]+)"):
        config.check_key(key)


@pytest.mark.parametrize(
    ("paper", "label", "count"),
    [
        ("mapping", r"Eq\.", 147),
        ("mapping", "Table", 6),
        ("mapping", "Algorithm", 1),
        ("invariance", r"Eq\.", 2),
    ],
)
def test_every_number_has_a_row(paper, label, count):
    section = PAGE.partition(f"## The {paper} paper")[2].partition("\n## ")[0]
    items = "\n".join(mentions(r"(?m)^\|(.*?)\|", section))
    runs = mentions(rf"{label} (\d+)(?: (?:to|and) (\d+))?", items)
    listed = {n for first, last in runs for n in range(int(first), int(last or first) + 1)}
    assert listed == set(range(1, count + 1))
