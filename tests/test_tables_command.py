"""python -m mcm.tables, mostly on records that are edited copies of the first release's."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

import mcm
from mcm.reporting import joined, tables
from mcm.runtime import finished_runs

FIRST_RELEASE = Path(__file__).parent / "formats/version-1/run"
PCA = "principal components of A and B"


def _row(role="g", depth=4, seed=0, value=1.0, **others):
    metrics = others.pop("metrics", {"discrepancy": value, "similarity": 0.5, "separation": 0.9})
    row = {"role": role, "depth": depth, "seed": seed, "mapping": "stages/x", "metrics": metrics}
    return row | others


@pytest.fixture
def stored(tmp_path):
    """Writes a finished run's two records. `settings` are config keys that the user gave."""

    def store(task="shoes", rows=None, settings=None, *, descriptor=PCA, record=None, **fields):
        folder = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        folder.mkdir()
        run = json.loads((FIRST_RELEASE / "run.json").read_text())
        for key, value in (settings or {}).items():
            group, _, name = key.rpartition(".")
            (run["config"][group] if group else run["config"])[name] = value
        run |= {"origins": dict.fromkeys(settings or {}, "given")} | (record or {})
        summary = json.loads((FIRST_RELEASE / "summary.json").read_text())
        summary["rows"][:2] = [_row()] if rows is None else rows
        summary["notes"].append(f"Descriptor: {descriptor}.")
        summary |= {"experiment": "depth_sweep", "task": task} | fields
        (folder / "run.json").write_text(json.dumps(run))
        (folder / "summary.json").write_text(json.dumps(summary))
        return folder

    return store


def _join(*folders):
    return joined.join([finished_runs.read(str(folder)) for folder in folders])


def _discrepancies(*folders):
    (table,) = _join(*folders)
    return [line for line in tables.cells(table) if "discrepancy" in line]


def test_table_1_has_each_tasks_measures_against_depth(stored, command, tmp_path):
    shoes = stored("shoes", [_row(depth=10, value=2.0), _row(), _row("supervised", value=9.0)])
    bags = stored("bags", [_row(depth=6, value=1 / 3)])
    done = command("mcm.tables", shoes, bags, f"--output={tmp_path / 'out'}")
    assert done.returncode == 0, done.stderr
    caption, _, *lines = done.stdout.strip().splitlines()
    assert caption == f"The paper's Table 1. Scores by depth. Descriptor: {PCA}. One seed."
    assert [re.split(" {2,}", line.strip()) for line in lines[:5]] == [
        ["task", "measure", "k = 4", "k = 6", "k = 10"],
        ["shoes", "discrepancy", "1.000", "2.000"],
        ["shoes", "similarity", "0.500", "0.500"],
        ["shoes", "separation", "0.900", "0.900"],
        ["bags", "discrepancy", "0.333"],
    ]
    assert {path.name for path in tmp_path.glob("out/*")} == {
        f"table1.{suffix}" for suffix in ("md", "csv", "tex")
    }
    line = list(csv.DictReader((tmp_path / "out/table1.csv").read_text().splitlines()))[3]
    assert (line["task"], line["k4"], float(line["k6"])) == ("bags", "", 1 / 3)


def test_each_experiment_fills_its_own_table(stored):
    moved = {"distance_from_identity": 0.4, "discrepancy": 0.2}
    search = stored(rows=[_row("dpm", metrics=moved)], experiment="dpm_search", descriptor="other")
    labels = stored(rows=[_row(metrics={"discrepancy": 1.0, "class_iou": 0.1})])
    rows = [_row("h", 8, lam=3.0), _row("h", 6, lam=3.0), _row("baseline", 6), _row()]
    compared = stored(rows=rows, settings={"compare": True}, experiment="alg1")
    found = {table.name: tables.cells(table) for table in _join(compared, search, labels)}
    assert list(found) == ["table1", "table3", "table4", "table6"]
    assert found["table3"][1:] == [
        ["shoes", "distance", "0.400"],
        ["shoes", "discrepancy", "0.200"],
    ]
    assert [line[1:4] for line in found["table4"][1:]] == [
        *[["g", "4", ""], ["plain", "6", ""]],
        *[["h", "6", "3"], ["h", "8", "3"]],
    ]
    assert found["table6"][1:] == [["shoes", "class IoU", "0.100"]]


def test_seeds_pool_and_each_counts_once(stored):
    first = stored(rows=[_row(seed=0, value=1.0), _row(seed=1, value=2.0)])
    rows = [_row(seed=1, value=50.0), _row(seed=2, value=3.0), _row(depth=6, seed=2)]
    later_release = {"seed": 1, "data.a": "moved/a.npy", "train.stop_early": False}
    second = stored(rows=rows, settings=later_release, descriptor=f"{PCA}, as x was not fetched")
    assert _discrepancies(first, second, first) == [
        ["shoes", "discrepancy", "2.000 ± 1.000", "1.000"]
    ]
    assert _join(first, second)[0].caption.endswith("of 1 to 3 seeds.")


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({"recipe": "wgan"}, ["recipe=discogan", "recipe=wgan"]),
        ({"network.critic": "patch"}, ["network.critic=encoder", "network.critic=patch"]),
        ({"train.steps": 9}, ["train.steps=4", "train.steps=9"]),
    ],
)
def test_other_settings_stay_apart_under_a_label(stored, settings, labels):
    assert _discrepancies(stored(), stored(rows=[_row(value=2.0)], settings=settings)) == [
        ["shoes", labels[0], "discrepancy", "1.000"],
        ["shoes", labels[1], "discrepancy", "2.000"],
    ]


def test_discrepancies_on_two_scales_never_pool(stored):
    in_parts = _row(seed=1, metrics={"discrepancy": 0.1, "layout": 0.1})
    assert _discrepancies(stored(), stored(rows=[in_parts])) == [
        ["shoes", "layout_only=True", "discrepancy", "1.000"],
        ["shoes", "layout_only=False", "discrepancy", "0.100"],
    ]


def test_labels_name_the_recipe_in_every_task_but_not_its_defaults(stored):
    wgan = stored(settings={"recipe": "wgan", "loss.adversarial": 1.0}, record={"origins": {}})
    assert [line[:2] for line in _discrepancies(stored(), stored("bags"), wgan)] == [
        *[["shoes", "recipe=discogan"], ["shoes", "recipe=wgan"]],
        ["bags", "recipe=discogan"],
    ]


def test_namesakes_with_other_data_or_another_k1_stay_apart(stored):
    runs = [stored(record={"data": {"data.a": letter * 64}}) for letter in "ab"]
    assert [line[1] for line in _discrepancies(*runs)] == ["data.a=aaaaaaaa", "data.a=bbbbbbbb"]
    rows, compare = [_row("h", 8, lam=3.0)], {"compare": True}
    runs = [stored(rows=rows, settings=compare, experiment="alg1", k1=k1) for k1 in (4, 6)]
    assert [line[1] for line in tables.cells(_join(*runs)[0])] == ["settings", "k1=4", "k1=6"]


def test_a_tasks_name_stays_text(stored, command, tmp_path):
    command("mcm.tables", stored("=a_b|5%"), f"--output={tmp_path}")
    assert r"=a\_b\textbar{}5\% & discrepancy" in (tmp_path / "table1.tex").read_text()
    assert r"| =a\_b\|5% " in (tmp_path / "table1.md").read_text()
    assert "\n'=a_b|5%,discrepancy" in (tmp_path / "table1.csv").read_text()


def test_bad_input_gets_its_cause_and_fix(stored, command, tmp_path):
    good, unfinished = stored(), stored()
    (unfinished / "summary.json").unlink()
    (tmp_path / "file").touch()
    cases = {
        "No run was given. Use": [],
        "does not exist. Give": [good, tmp_path / "absent"],
        "is not a run. Give": [good / "summary.json"],
        "has not finished. Repeat": [unfinished],
        "run of alg1, which has no table to join. Give": [FIRST_RELEASE],
        "has no results.* Leave it out": [stored(rows=[])],
        "summary.json is damaged.* Delete": [stored(rows=[_row(value="many")])],
        "cannot mix descriptors.* used mine.\nRepeat": [good, stored("bags", descriptor="mine")],
        "Cannot write to .* Give": [good, f"--output={tmp_path / 'file'}"],
        "is a URL. Give": [good, "--output=memory://tables"],
    }
    for message, arguments in cases.items():
        done = command("mcm.tables", *arguments)
        assert (done.returncode, done.stdout) == (1, ""), message
        assert re.search(message, done.stderr), done.stderr
        assert len(done.stderr.splitlines()) <= 2


def test_it_writes_into_no_run_and_replaces_tables_only_if_asked(stored, command, tmp_path):
    run, other = stored(), stored()
    (tmp_path / "link").symlink_to(other)
    for output in (run, run / "tables", tmp_path / "link/tables"):
        done = command("mcm.tables", run, f"--output={output}", "--overwrite")
        assert "belongs to the run" in done.stderr
    assert {path.name for path in tmp_path.glob("run*/*")} == {"run.json", "summary.json"}

    (tmp_path / "table1.tex").write_text("edited")
    assert "Add --overwrite" in command("mcm.tables", run, f"--output={tmp_path}").stderr
    assert [path.read_text() for path in tmp_path.glob("table1.*")] == ["edited"]
    assert command("mcm.tables", run, f"--output={tmp_path}", "--overwrite").returncode == 0
    assert "tabular" in (tmp_path / "table1.tex").read_text()


@pytest.mark.slow
def test_real_runs_join_with_the_numbers_of_their_own_tables(
    make_config, tiny_settings, tiny_data, tiny_run, tmp_path
):
    def sweep(name, **seeds):
        shutil.copytree(tiny_run[0], tmp_path / name)  # which holds the stages of both seeds
        keys = {"experiment": "depth_sweep", "k1": None, "depths": (4,), "descriptor": "pca"}
        return mcm.run(make_config(tiny_settings, tiny_data, keys, seeds), tmp_path / name)

    both = sweep("both")
    sweep("second", seed=1, num_seeds=1)
    runs = [finished_runs.read(str(tmp_path / name)) for name in ("second", "both")]
    (table,) = joined.join(runs)
    headings, g = next(t["cells"][:2] for t in both["tables"] if t["name"] == "semantics")
    assert ["a-b", "similarity", g[headings.index("similarity")]] in tables.cells(table)
    assert table.caption.endswith(f"Descriptor: {PCA}. Mean ± standard deviation of 2 seeds.")
