import re
import subprocess
import sys
from pathlib import Path

import pytest

from mcm import theory
from mcm.networks import sets, sorting
from mcm.theory import bounds

ROOT = Path(__file__).parents[2]


def test_the_bounds_do_not_import_jax():
    script = "import sys, mcm.theory.bounds; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b"False"


@pytest.mark.parametrize(("module", "page"), [(theory, "theory.md"), (bounds, "bounds.md")])
def test_the_manual_lists_every_name_and_its_example_prints_what_it_says(module, page, capsys):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for name in module.__all__:
        assert callable(getattr(module, name))
        assert f"`{name}" in text
    example = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", example)


@pytest.mark.parametrize(
    ("modules", "page"),
    [([theory], "theory.md"), ([bounds], "bounds.md"), ([sorting, sets], "sorting.md")],
)
def test_public_modules_export_exactly_what_their_tables_list(modules, page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    rows = "".join(re.findall(r"^\| Name \|.*\n((?:\|.*\n)+)", text, re.MULTILINE))
    first_cells = " ".join(row.split("|")[1] for row in rows.splitlines())
    listed = re.findall(r"`(\w+)[(`]", first_cells)
    assert sorted(listed) == sorted(name for module in modules for name in module.__all__)
