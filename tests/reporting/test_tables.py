import csv
import io
import re

from mcm.reporting import tables

ROWS = [
    {"role": "h", "depth": 6, "lam": 0.5, "metrics": {"l1": 1.0, "top1": 0.5}},
    {"role": "h", "depth": 6, "lam": 0.5, "metrics": {"l1": 3.0, "top1": 0.5}},
    {"role": "do_nothing", "depth": None, "metrics": {"l1": 2500.25}},
    {"role": "floor", "depth": None, "metrics": {"discrepancy": 0.1}},
]


def _table(rows=ROWS, caption="Caption."):
    by, metrics = ("role", "depth", "lam", "code"), ("l1", "top1", "class_iou")
    return tables.over_seeds("t", caption, metrics, rows, by)


def test_seeds_become_a_mean_and_a_spread():
    assert tables.cells(_table()) == [
        ["", "depth", "lambda", "L1", "top-1"],
        ["h", "6", "0.5", "2.000 ± 1.414", "0.500 ± 0.000"],
        ["do nothing", "", "", "2,500", ""],
    ]
    assert r"h & 6 & 0.5 & 2.000 $\pm$ 1.414 &" in tables.as_latex(_table())
    markdown = re.sub(" +", " ", tables.as_markdown(_table()))
    assert "| h | 6 | 0.5 | 2.000 ± 1.414 |" in markdown


def test_csv_keeps_every_digit():
    first, second = csv.DictReader(io.StringIO(tables.as_csv(_table())))
    assert (first["seeds"], float(first["l1_std"])) == ("2", 2**0.5)
    assert (second["l1"], second["l1_std"], second["top1"]) == ("2500.25", "", "")


def test_users_text_stays_text():
    text = r"=\input{a}|<b>_5%"
    table = _table([ROWS[0] | {"role": "h", "code": text}], caption=text)
    latex = r"=\textbackslash{}input\{a\}\textbar{}\textless{}b\textgreater{}\_5\%"
    assert tables.as_latex(table).count(latex) == 2
    assert tables.as_markdown(table).count(r"=\\input{a}\|\<b\>\_5%") == 2
    assert f",'{text}," in tables.as_csv(table)
