import shlex
from types import SimpleNamespace

import numpy as np
import pytest

from mcm.reporting import privacy, report, tables

ROWS = [
    {"role": "g", "depth": 4, "seed": 0, "metrics": {"discrepancy": 0.5, "top1": 0.9614}},
    {"role": "do_nothing", "depth": None, "seed": None, "metrics": {"discrepancy": 207.5}},
]


def test_users_text_stays_text(tmp_path):
    markup = '"><script>alert(1)</script>'
    summary = {
        "task": markup,
        "experiment": markup,
        "warnings": [markup],
        "findings": [markup],
        "notes": [markup],
        "verdict": "check",
        "rung": markup,
        "reasons": [f"{markup}!"],
        "next_step": markup,
        "assumptions": [markup],
        "evidence": {"words": {"Spread": markup}},
    }
    sections = [
        report.Section(markup, markup, table=[[markup], [markup]], sources=[(markup, markup)]),
        report.Section(markup, "", b"x"),
    ]
    report.write(tmp_path / "report.html", summary=summary, sections=sections, command=markup)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 20


def test_the_command_names_the_run_as_one_word(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workdir = "runs/my run; $(rm it's)"
    assert shlex.split(report.apply_command(str(tmp_path / workdir)))[3:] == [
        f"--mapping={workdir}",
        *("--input=NEW", "--output=MAPPED"),
    ]


@pytest.mark.parametrize("workdir", ["/home/jane/run", "file:///home/jane/run"])
@pytest.mark.parametrize("here", ["/", ""])
def test_the_command_names_no_folder_above_the_run(workdir, here, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/jane")
    monkeypatch.chdir(here or tmp_path)
    assert shlex.split(report.apply_command(workdir))[3] == "--mapping=RUN"


def test_a_report_names_files_but_not_their_folders(tmp_path):
    (home := tmp_path / "Jane Doe (lab)").mkdir()
    note = f"Read {home}/scans, 3/4 in mg/dl, and --g='{home}/g'. Columns /a/b and x / y / z stay."
    summary = {"task": "", "experiment": "", "verdict": None}
    summary |= {"warnings": [note], "findings": [note], "notes": [note]}
    report.write(tmp_path / "report.html", summary=summary, sections=[])
    page = (tmp_path / "report.html").read_text().replace("&#39;", "'")
    assert page.count(note.replace(str(home), "...")) == 3
    assert "Jane" not in page


@pytest.mark.parametrize(("word", "flag"), [("check", ""), ("reject", " --allow_rejected")])
def test_the_command_works_whatever_the_verdict(word, flag, tmp_path):
    summary = dict.fromkeys(("task", "experiment", "rung", "next_step"), "") | {"verdict": word}
    summary |= dict.fromkeys(("reasons", "assumptions", "warnings", "findings", "notes"), ())
    report.write(tmp_path / "report.html", summary=summary, sections=[], command="apply")
    assert f">apply{flag}</pre>" in (tmp_path / "report.html").read_text()


def test_labels_keep_paths_apart_without_their_folders():
    first, second = (privacy.setting(f"/home/{user}/pairs.npy") for user in ("jane", "john"))
    assert first != second
    assert (first[8:], second[8:], privacy.setting(0.5)) == ("/pairs.npy", "/pairs.npy", "0.5")


def test_disagreement_on_a_table_is_told_without_its_rows():
    source = SimpleNamespace(item_shape=(3,), validation=np.full((101, 3), 502158.0))
    section = report.least_certain(source, np.linspace(2, 0, 101), draw=None)
    assert section.table[1:] == [
        ["50%", "1.00"],
        ["90%", "1.80"],
        ["99%", "1.98"],
        ["100%", "2.00"],
    ]


def test_seeds_of_g_get_a_mean_and_a_spread():
    again = ROWS[0] | {"role": "g_repeat", "metrics": {"discrepancy": 0.7, "top1": 0.9614}}
    mean, spread = (
        [cell for cell in row if cell] for row in tables.result_cells([*ROWS, again])[-2:]
    )
    assert mean == ["g, mean of 2", "0.600", "0.961"]
    assert spread == ["g, std. dev. of 2", "0.141", "0.000"]


def test_the_text_table():
    assert tables.as_text(tables.result_cells(ROWS, brief=True)).splitlines() == [
        "              depth    seed    discrepancy    top-1",
        "g                 4       0          0.500    0.961",
        "do nothing                         207.500",
    ]
