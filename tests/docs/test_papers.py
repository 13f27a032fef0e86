"""Holds each item of docs/papers.md to the code and the tests that it names.

A row either names code and the tests that exercise it, or says why there is no code. What a test
exercises is read from its source, so no cited test has to run here.
"""

import ast
import contextlib
import functools
import inspect
import pkgutil
import re
from pathlib import Path
from typing import NamedTuple

import pytest

import mcm
from mcm.config import keys
from mcm.kinds import loading

ROOT = Path(__file__).parents[2]
TESTS = ROOT / "tests"
PAGE = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
CODE = re.compile(r"`(mcm\.[\w.]+|configs/[\w.:]+|--config\.[\w.=]+)`")
WHERE, TESTED_BY, REASON = "In mcm", "Tested by", "Why it has no code"


def rows(text):
    for table in re.findall(r"^\| Item \|.*\n(?:\|.*\n)+", text, re.MULTILINE):
        headings, _, *lines = (line[1:-1].split("|") for line in table.splitlines())
        for line in lines:
            yield dict(zip(map(str.strip, headings), map(str.strip, line), strict=True))


class Usage(NamedTuple):
    """What a test mentions, itself or through its parameters, fixtures, helpers and constants."""

    objects: list  # of mcm, by identity, so that an alias or a re-export counts
    attributes: set[str]
    words: set[str]  # strings and keyword names, split at dots

    def has(self, wanted):
        return any(each is wanted for each in self.objects)


@functools.cache
def _parsed(path):
    """A file's top-level definitions, and the dotted names of its imports."""
    definitions, imports = {}, {}
    for node in ast.parse(path.read_bytes()).body if path.exists() else ():
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            definitions[node.name] = node
        elif isinstance(node, ast.Assign):
            targets = (each for target in node.targets for each in ast.walk(target))
            definitions |= {each.id: node for each in targets if isinstance(each, ast.Name)}
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imports |= {each.asname or each.name: prefix + each.name for each in node.names}
    return definitions, imports


def usage(citation):
    file, _, function = citation.partition("::")
    path = TESTS / file
    is_test = function.startswith("test_") and function in _parsed(path)[0]
    assert is_test, f"There is no test {citation}."
    conftests = [folder / "conftest.py" for folder in path.parents if folder.is_relative_to(TESTS)]
    found, seen = Usage([], set(), set()), set()

    def visit(name, files):
        home = next((file for file in files if name in _parsed(file)[0]), None)
        if home is None or (home, name) in seen:
            return
        seen.add((home, name))
        definitions, imports = _parsed(home)
        for node in ast.walk(definitions[name]):
            if isinstance(node, ast.arg):  # perhaps a fixture
                visit(node.arg, [path, *conftests])
            elif isinstance(node, ast.keyword):
                found.words.add(node.arg)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                found.words.update(node.value.split("."))
            elif isinstance(node, ast.Name | ast.Attribute):
                first, *rest = ast.unparse(node).split(".")
                found.attributes.update(rest[-1:])
                visit(first, [home])
                if imports.get(first, "").partition(".")[0] == "mcm":
                    with contextlib.suppress(AttributeError, ValueError):  # not a plain dotted name
                        found.objects.append(
                            pkgutil.resolve_name(".".join([imports[first], *rest]))
                        )

    visit(function, [path])
    return found


def check_exists(name):
    if name.startswith("--config."):
        keys.check_key(name.removeprefix("--config.").partition("=")[0])
    elif name.startswith("configs/"):
        assert (ROOT / name.partition(":")[0]).is_file(), f"There is no {name}."
        assert mcm.load_config(name).data.task in loading.TASKS, f"There is no task {name}."
    else:
        pkgutil.resolve_name(name)


def exercises(test, name):
    if name.startswith("--config."):  # it sets the key, and to that value if the value is a name
        key, _, value = name.rpartition(".")[2].partition("=")
        return key in test.words and (not value.islower() or value in test.words)
    if name.startswith("configs/"):  # it runs that experiment, by name or by default
        experiment = mcm.load_config(name).experiment
        by_default = experiment == keys.defaults().experiment and "experiment" not in test.words
        return (test.has(mcm.run) or test.has(mcm.fit)) and (by_default or experiment in test.words)
    owner, _, member = name.rpartition(".")
    if inspect.isclass(owner := pkgutil.resolve_name(owner)):
        return test.has(owner) and member in test.attributes
    return test.has(pkgutil.resolve_name(name))


def check_row(where, tested_by):
    for name in CODE.findall(where):
        check_exists(name)
    names = CODE.findall(re.sub(r"\(.*?\)", "", where))  # those in parentheses need only exist
    tests = {citation: usage(citation) for citation in re.findall(r"`(.*?)`", tested_by)}
    assert names, "The row names no code."
    for name in names:
        assert any(exercises(test, name) for test in tests.values()), f"No test exercises {name}."
    for citation, test in tests.items():
        assert any(exercises(test, name) for name in names), f"{citation} is about other code."


@pytest.mark.parametrize("row", list(rows(PAGE)), ids=lambda row: row["Item"])
def test_a_row_names_tested_code_or_says_why_there_is_none(row):
    if REASON in row:
        assert re.fullmatch(r"[A-Z]\S*( \S+){4,}\.", row[REASON]), "Give the reason as a sentence."
        assert not CODE.search(row[REASON]), "A row that names code must name its test."
    else:
        check_row(row[WHERE], row[TESTED_BY])


_COMPOSITION = "`theory/test_leaky.py::test_composition_adds_depths`"
_TENT = "`theory/test_toy.py::test_the_tent_folds_the_segment_and_keeps_it_uniform`"


@pytest.mark.parametrize(
    ("where", "tested_by", "message"),
    [
        ("Somewhere", _TENT, "names no code"),
        ("`mcm.theory.tent`", _TENT, "has no attribute"),
        ("`mcm.theory.tent_mapping` (`mcm.theory.tent`)", _TENT, "has no attribute"),
        ("`mcm.theory.tent_mapping`", "", "No test exercises"),
        ("`mcm.theory.tent_mapping`", "`theory/test_toy.py::test_gone`", "There is no test"),
        ("`mcm.theory.tent_mapping`", f"{_TENT}, {_COMPOSITION}", "about other code"),
        ("`mcm.theory.toy_mapping`", _TENT, "No test exercises"),  # its file does import that
        ("`mcm.theory.LeakyNetwork.padded`", _COMPOSITION, "No test exercises"),
        ("`configs/toy.py`", _TENT, "No test exercises"),
        ("`configs/gone.py`", _TENT, "There is no configs"),
        ("`--config.lam`", _TENT, "No test exercises"),
        ("`--config.lambda`", _TENT, "no config key"),
    ],
)
def test_a_wrong_row_fails(where, tested_by, message):
    with pytest.raises((AssertionError, AttributeError, mcm.InputError), match=message):
        check_row(where, tested_by)


COUNTS = {
    "mapping": {
        **{"Eq.": 147, "Table": 6, "Figure": 37, "Algorithm": 1, "Prediction": 3},
        **{"Definition": 10, "Assumption": 4, "Lemma": 23, "Theorem": 2},
    },
    "invariance": {
        **{"Eq.": 2, "Figure": 4, "Example": 2, "Remark": 2},
        **{"Definition": 4, "Proposition": 5, "Lemma": 1, "Theorem": 4},
    },
}


@pytest.mark.parametrize("paper", COUNTS)
def test_every_numbered_item_has_a_row(paper):
    section = PAGE.partition(f"## The {paper} paper")[2].partition("\n## ")[0]
    items = "\n".join(row["Item"] for row in rows(section))
    for label, count in COUNTS[paper].items():
        listed = set()
        for first, word, last in re.findall(rf"{label}s? (\d+)(?: (to|and) (\d+))?", items):
            ends = int(first), int(last or first)
            listed.update(range(ends[0], ends[1] + 1) if word == "to" else ends)
        assert listed == set(range(1, count + 1)), label
