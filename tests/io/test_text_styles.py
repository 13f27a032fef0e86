"""A known table, written in random ordinary styles, gives that table or a refusal."""

import csv
import io
import random

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.io import table
from mcm.kinds.tables.loading import TableOptions, open_table

NAMES = ["age", "Annual income", "größe", "NO2", "# of visits", "dose (mg/l)", "x", "pH"]
IDS = ["s{}", "Doe, J{}", "lab {}", "TP53|{}", "é{}", "{}.jpg", "2020-01-{}", 'the "{}th"']


def _column(choose, count):
    size, digits = choose([(3, 2), (3, 6), (50, 1), (900, 0), (5000, 0), (5000, 2), (2, 3)])
    values = np.random.default_rng(choose(range(10**6))).normal(size, size, count)
    return (abs(values) if choose([0, 1]) else values).round(digits).tolist(), digits


def _written(seed):
    """A file's bytes, and its values, names and ids."""
    generator = random.Random(seed)
    choose = generator.choice
    count, width, mark = choose([40, 130]), choose([1, 2, 3, 7]), choose("..,")
    delimiter, grouping = choose(",;\t| "), choose(["", "", "", " ", "'", ".,".replace(mark, "")])
    columns = [_column(choose, count) for _ in range(width)]
    names = generator.sample(NAMES, width) if choose([1, 1, 1, 0]) else []
    ids = [*map(choose(IDS).format, generator.sample(range(10, 999), count))] * choose([0, 1])
    marks, is_fixed = str.maketrans({".": mark, ",": grouping}), choose([0, 1])

    def spelled(value, digits):
        text = f"{value:,.{digits}f}"
        return (text if is_fixed or not digits else text.rstrip("0").rstrip(".")).translate(marks)

    rows = [[spelled(values[at], digits) for values, digits in columns] for at in range(count)]
    rows = [[*ids[at : at + 1], *row] for at, row in enumerate(rows)]
    rows[:0] = [[choose(["id", "Sample", "who"])] * bool(ids) + names] * bool(names)
    if delimiter != " " and (width > 1 or (ids and names)):  # or a title would be a header
        rows[:0] = choose([[], [], [["Lab results"], []], [["Exported on 3 May, 2020"]]])
        rows = [[*row, ""] for row in rows] if choose([1, 0, 0]) else rows
    file, end = io.StringIO(), choose(["\n", "\r\n"])
    quoting = choose([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=end).writerows(rows)
    content = file.getvalue().encode(choose(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return content, ([[values[at] for values, _ in columns] for at in range(count)], names, ids)


def _read(path, **options):
    opened = open_table(path, TableOptions(**options))
    whole = table.joined(list(opened.chunks), opened.width)
    return whole.values.tolist(), list(opened.columns), whole.ids


def test_any_ordinary_style_gives_the_table_or_a_refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_CELLS_PER_CHUNK", 32)
    refused = 0
    for seed in range(count := 200):
        content, known = _written(seed)
        (tmp_path / "table.csv").write_bytes(content)
        try:
            assert _read(tmp_path / "table.csv") == known, seed
        except InputError:
            refused += 1
    assert refused < 0.1 * count


def _lines(header, row, *after):
    normal = np.random.default_rng(0).normal(5, 2, (50, 4))
    rows = (row.format(*each, at=at, n=100 + 37 * at % 61) for at, each in enumerate(normal))
    return "\n".join([*filter(None, [header]), *rows, *after]) + "\n"


@pytest.mark.parametrize(
    ("content", "option", "value", "names", "first"),
    [
        ("a\tb\n2.978\t50\n833\t35\n", "decimal", "comma", ["a", "b"], 2978),
        ("Annual income\n6 284\n5 870\n", "delimiter", "none", ["Annual income"], 6284),
        ("a b\n6 284\n5 870\n", "delimiter", "space", ["a", "b"], 6),
        (_lines("price;x", "{n}.460,50 €;{at}"), "ignore_columns", "price", ["x"], 0),
        (_lines("mass,x", "{n}kg,{at}"), "ignore_columns", "mass", ["x"], 0),
        (_lines("bp,x", "{n}/80,{at}"), "ignore_columns", "bp", ["x"], 0),
        (_lines("NO,NO2", "{n},{:.2f}"), "id_column", "none", ["NO", "NO2"], 100),
        (_lines("ID,OD", "{n}.5,{:.2f}"), "id_column", "none", ["ID", "OD"], 100.5),
        (_lines("gene,0,0.5", "g{at},{n},{:.1f}"), "header", "yes", ["0", "0.5"], 100),
        (_lines("2019;2020", "{n}0;{:.0f}000"), "header", "yes", ["2019", "2020"], 1000),
        (_lines("4,6,8", "{n}e-2,{:.2f},{:.2f}"), "header", "yes", ["4", "6", "8"], 1),
    ],
    ids=range(11),
)
def test_two_plausible_readings_name_an_option(content, option, value, names, first, tmp_path):
    (path := tmp_path / "table.csv").write_text(content)
    with pytest.raises(InputError, match=rf"--config\.data\.{option}={value}"):
        _read(path)
    values, found, _ = _read(path, **{option: value})
    assert (found, values[0][0]) == (names, first)


@pytest.mark.parametrize(
    ("content", "known"),
    [
        ('a,b\n"1,845",5.71\n"1,425",6.29\n', ([[1845, 5.71], [1425, 6.29]], ["a", "b"], [])),
        ("# of visits,x\n17,3.26\n", ([[17, 3.26]], ["# of visits", "x"], [])),
        ("a b\n1,5 2,25\n0,5 3\n", ([[1.5, 2.25], [0.5, 3]], ["a", "b"], [])),
        ('id,x\n"a\nb",1\nc,2\n', ([[1], [2]], ["x"], ["a\nb", "c"])),
    ],
)
def test_a_file_that_shows_its_style_needs_no_option(content, known, tmp_path):
    (path := tmp_path / "table.csv").write_text(content)
    assert _read(path) == known
