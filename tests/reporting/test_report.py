import shlex

from mcm.reporting import report, tables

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
        "checks": [{"word": "trust", "finding": markup}],
    }
    sections = [
        report.Section(markup, markup, table=[[markup], [markup]], sources=[(markup, markup)]),
        report.Section(markup, "", b"x"),
    ]
    report.write(tmp_path / "report.html", summary=summary, sections=sections, command=markup)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 20


def test_the_command_names_the_run_as_one_word(tmp_path):
    workdir = tmp_path / "my run; $(rm it's)"
    assert shlex.split(report.apply_command(str(workdir), "images"))[3:] == [
        f"--mapping={workdir}",
        *("--input=NEW", "--output=MAPPED", "--full_size"),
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
