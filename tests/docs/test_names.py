"""The links and names in the manual exist, and the public names are in it."""

import pkgutil
import re
import tomllib
from pathlib import Path

import pytest

import mcm
from mcm.config import keys
from mcm.experiments import methods
from mcm.kinds import KINDS, loading

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# The changelog also names what is gone.
CURRENT = [path for path in PAGES if path.name != "CHANGELOG.md"]
KEYS = set(keys.flatten(keys.defaults()))
OWN_KEYS = {"loss.contrast"}  # of the recipe in own_parts.md


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def named(path):
    return str(path.relative_to(ROOT))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", read(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_to_files_and_headings(page):
    def resolves(target, anchor):
        path = page.parent / target if target else page
        return path.exists() and (not anchor or anchor in anchors(path))

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page))
    assert not [link for link in links if not resolves(*link)]


def test_the_code_names_only_pages_that_exist():
    folders = "benchmarks", "colabs", "configs", "launch", "mcm", "scripts", "tests"
    files = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    sources = [path for path in files if path.suffix in (".py", ".ipynb", ".sh", ".html")]
    found = [
        (path, page) for path in sources for page in re.findall(r"docs/[\w-]+\.md", read(path))
    ]
    assert not [(named(path), page) for path, page in found if not (ROOT / page).exists()]


@pytest.mark.parametrize("page", CURRENT, ids=named)
def test_the_names_and_keys_that_a_page_shows_exist(page):
    text = read(page)
    for name in re.findall(r"(?:`|-m )(mcm(?:\.\w+)+)", text):
        if not (ROOT / f"{name.replace('.', '/')}.py").exists():  # Importing a command adds flags.
            pkgutil.resolve_name(name)
    groups = "|".join({key.partition(".")[0] for key in KEYS if "." in key})
    shown = re.findall(rf"`((?:{groups})\.\w+)[=`]", text)
    shown += re.findall(r"--config\.(?:grid\.)?([a-z][a-z\d_.]*)[=`]", text)
    assert {key for key in shown if not key.endswith(".py")} <= KEYS | OWN_KEYS


def test_the_manual_shows_every_flag_of_the_commands_and_no_other():
    sources = "".join(map(read, ROOT.glob("mcm/*.py")))
    defined = set(re.findall(r'flags\.DEFINE_(?!config)\w+\(\s*"(\w+)"', sources))
    defined |= {option for kind in KINDS.values() for option in kind.apply_options}
    pages = "method", "images", "tables", "sets", "runs", "papers", "tutorial-tables"
    text = "".join(read(f"docs/{page}.md") for page in pages)
    shown = set(re.findall(r"--(?:no(?=full_size|keep))?(\w+)(?![\w-])", text))
    of_other_programs = {"file_format", "gres", "logdir"}
    assert shown - defined <= {"config", "help", *of_other_programs}
    assert not [flag for flag in defined - shown if f"`{flag}`" not in text]


def test_the_manual_lists_every_public_name_task_and_recipe():
    for name in mcm.__all__:
        assert getattr(mcm, name)
        assert re.search(rf"`(mcm\.)?{name}\b", read("docs/runs.md")), name
    text = read("docs/papers.md") + read("docs/images.md")
    names = *loading.TASKS, *loading.PRESETS, *methods.RECIPES
    assert not [name for name in names if f"`{name}`" not in text]


def test_the_manual_lists_the_extras_that_users_install():
    extras = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]
    table = read("docs/runs.md").partition("| Extra |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", " ".join(row.split("|")[1] for row in table.splitlines()[1:]))
    assert set(listed) == set(extras) - {"benchmark", "dev", "docs"}
